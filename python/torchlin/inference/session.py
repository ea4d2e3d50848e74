"""``InferenceSession``: ONNX Runtime's way to open a model and to call it."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from torchlin.errors import InputError, ModelError, UsageError
from torchlin.frontends.onnx.file import element_type, parsed, quoted, read_graph, text
from torchlin.frontends.onnx.library import pb
from torchlin.frontends.onnx.types import Typed, true_inputs
from torchlin.inference import description
from torchlin.inference.additions import Adapters, added_to
from torchlin.inference.description import ModelMetadata, NodeArg
from torchlin.inference.options import CPU, check_providers, check_run_options, compile_options
from torchlin.inference.variants import Variants
from torchlin.interface.signature import listed
from torchlin.system.files import check_readable

#: Before it, every initializer had to be listed as an input, and so none can be overridden.
_OVERRIDING_IR_VERSION = 4


class MissingInputError(InputError, ValueError):
    """A call lacks an input. ONNX Runtime raises a ``ValueError`` for that."""


def _opened(given: Any) -> tuple[pb.ModelProto | Path, pb.ModelProto]:
    """Gives the model as ``compile`` takes it, and its description, which may lack the weights."""
    if isinstance(given, bytes):
        model = parsed(given, "the data")
        return model, model
    if not isinstance(given, (str, os.PathLike)):
        raise ModelError(f"expected a path or bytes, not a {type(given).__name__}")
    path = Path(given).absolute()
    check_readable(path, ModelError)
    if path.suffix.lower() == ".ort":
        raise ModelError(f"{quoted(path)} is in ONNX Runtime's own format: pass the .onnx file")
    if path.suffix.lower() != ".onnx":
        model = parsed(path.read_bytes(), quoted(path))
        return model, model
    return path, read_graph(path, mapped=True)[0]


def _converted(name: str, kind: pb.TypeProto, value: Any) -> Any:
    """Makes an array of each tensor in ``value``. A list takes the input's element type."""
    if kind.HasField("optional_type"):
        return None if value is None else _converted(name, kind.optional_type.elem_type, value)
    if kind.HasField("sequence_type") and isinstance(value, (list, tuple)):
        return [_converted(name, kind.sequence_type.elem_type, item) for item in value]
    if not kind.HasField("tensor_type"):
        return value
    dtype = element_type(kind.tensor_type.elem_type, f"input {quoted(name)}")
    try:
        if type(value).__name__ == "OrtValue":
            return value.numpy()
        return np.asarray(value, None if hasattr(value, "__array__") else dtype.numpy)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"input {quoted(name)} is no array of {dtype.name}: {error}") from None


class InferenceSession:
    """Stands in for ONNX Runtime's class of this name. Several threads may call ``run``.

    ``sess_options`` is ONNX Runtime's ``SessionOptions``, or any object with its
    ``intra_op_num_threads``. The keywords ``precision`` and ``quantize`` are those of ``compile``.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        options = compile_options(sess_options, kwargs)
        check_providers(providers, provider_options)
        source, model = _opened(path_or_bytes)
        graph = model.graph
        folder = None if isinstance(path_or_bytes, bytes) else Path(path_or_bytes).absolute().parent
        added = added_to(sess_options, graph, folder)
        required = true_inputs(graph)
        for value in required:
            if isinstance(example := added.get(text(value.name)), Typed):
                value.type.CopyFrom(example.kind)
        accepted = graph.input if model.ir_version >= _OVERRIDING_IR_VERSION else required

        self._sess_options = sess_options
        self._metadata = description.metadata_of(model)
        self._inputs = list(map(description.declared, required))
        self._required = dict.fromkeys(x.name for x in self._inputs)
        self._kinds = {text(value.name): value.type for value in accepted}
        others = [value for value in accepted if text(value.name) not in self._required]
        self._overridable = list(map(description.declared, others))
        self._adapters = Adapters(others)
        self._variants = Variants(source, graph, options, added)
        compiled = self._variants.declared
        #: The version that serves every call with just the required inputs, if one does.
        self._for_arrays = compiled if all(x.shape for x in self._inputs) else None
        self._outputs = description.outputs_of(graph.output, compiled and compiled.signature)
        self._positions = {output.name: n for n, output in enumerate(self._outputs)}

    # Calls

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Gives the outputs that are named, or all of them."""
        if run_options is not None:
            check_run_options(run_options)
            if adapted := self._adapters.feeds(run_options):
                input_feed = self._feeds(input_feed) | adapted
        if not output_names:
            return list(self._results(input_feed))
        positions = self._positions_of(output_names)
        results = self._results(input_feed)
        if len(set(positions)) < len(positions):
            return [copy.deepcopy(results[n]) for n in positions]
        return [results[n] for n in positions]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Runs on a new thread, which then calls ``callback(outputs, user_data, error)``."""
        feeds = self._feeds(input_feed)

        def work() -> None:
            try:
                results = self.run(output_names, feeds, run_options)
            except Exception as error:
                callback([], user_data, str(error) or type(error).__name__)
            else:
                callback(results, user_data, "")

        threading.Thread(target=work).start()

    def _positions_of(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise InputError("output_names must be a list of names, or None")
        try:
            return [self._positions[name] for name in names]
        except KeyError as error:
            known = listed(list(self._positions))
            raise InputError(f"there is no output {error}: the model has {known}") from None

    def _results(self, given: Mapping[str, Any]) -> tuple[Any, ...]:
        """Passes arrays straight on where it can, since a tiny model takes less than the checks."""
        if self._for_arrays and type(given) is dict and len(given) == len(self._required):
            arrays = [x for name in self._required if type(x := given.get(name)) is np.ndarray]
            if len(arrays) == len(given):
                results = self._for_arrays(*arrays)
                return results if type(results) is tuple else (results,)
        return self._variants.run(self._feeds(given))

    def _feeds(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """As in ONNX Runtime, a value of None counts as no value."""
        if not hasattr(given, "items"):
            raise InputError(f"input_feed must map names to values, but is {type(given).__name__}")
        present = {name: x for name, x in given.items() if x is not None}
        needed = (x.name for x in self._inputs if not x.type.startswith("optional"))
        if missing := [name for name in needed if name not in present]:
            raise MissingInputError(f"missing {listed(missing)}: got {listed(list(present))}")
        for name in present.keys() - self._kinds.keys():
            known = listed(list(self._kinds))
            raise InputError(f"there is no input {name!r}: the model has {known}")
        return {
            name: _converted(name, kind, present.get(name))
            for name, kind in self._kinds.items()
            if name in present or name in self._required
        }

    # The model

    def get_inputs(self) -> list[NodeArg]:
        """Lists the inputs that have no initializer."""
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Lists the inputs that a call may leave out. The first call that gives one compiles."""
        return list(self._overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    # Options

    def get_session_options(self) -> Any:
        """Gives the ``sess_options`` that the session was made with."""
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        check_providers(providers, provider_options)

    def disable_fallback(self) -> None:
        """Does nothing: there is no other provider to fall back to."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """Gives no file's name, as ONNX Runtime does when it has not been profiling."""
        return ""

    def io_binding(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UsageError(
            "I/O bindings and results as OrtValue are not supported: "
            "call run, which reads its inputs where they lie"
        )

    run_with_iobinding = run_with_ort_values = run_with_ortvaluevector = io_binding
