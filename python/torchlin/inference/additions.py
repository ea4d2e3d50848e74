"""Finds the weights and sizes that were added to ONNX Runtime's options, which have no getters.

ONNX Runtime applies them by name to any model that it opens. So it gets a *probe*: a model without
nodes, whose inputs are those of the user's, and whose outputs are empty stand-ins for its weights.
What comes back changed has been added.
"""

from __future__ import annotations

import copy
import ctypes
import functools
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torchlin.errors import UsageError
from torchlin.frontends.onnx.file import TensorReader, element_type, quoted, text
from torchlin.frontends.onnx.library import pb
from torchlin.frontends.onnx.order import subgraphs
from torchlin.frontends.onnx.types import Fixed, Typed, tensor_kind, true_inputs
from torchlin.frontends.onnx.wire import OWN_FILE
from torchlin.inference.options import CPU
from torchlin_ir.constants import Array

#: Examples for ``compile``, by the name of an initializer or an input.
Additions = Mapping[str, Fixed | Typed]

_BINDINGS = "onnxruntime.capi.onnxruntime_pybind11_state"
_STAND_IN_SHAPE = [0, 3, 0, 7]
#: A name that no model has.
_OWN = f"torchlin-{OWN_FILE}"
_ONLY_FATAL_LOGS = 4
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


def _is_onnxruntimes(options: Any) -> bool:
    return any(kind.__module__ == _BINDINGS for kind in type(options).__mro__)


@contextmanager
def _reading(what: str) -> Iterator[None]:
    """ONNX Runtime's errors have no common class."""
    try:
        yield
    except Exception as error:
        raise UsageError(f"{what} do not fit the model: {error}") from None


def _header(name: str, tensor: pb.TensorProto) -> pb.TensorProto:
    """Describes a tensor without its elements. If they are in another file, it says where."""
    header = pb.TensorProto(name=text(name), data_type=tensor.data_type, dims=tensor.dims)
    places = [entry.value for entry in tensor.external_data]
    if tensor.data_location == tensor.EXTERNAL and OWN_FILE not in places:
        header.data_location = tensor.EXTERNAL
        header.external_data.extend(tensor.external_data)
    return header


def _initializers(graph: pb.GraphProto) -> Iterator[pb.TensorProto]:
    for tensor in graph.initializer:
        yield _header(tensor.name, tensor)
    for sparse in graph.sparse_initializer:
        yield pb.TensorProto(
            name=text(sparse.values.name), data_type=sparse.values.data_type, dims=sparse.dims
        )


def _inner_weights(graph: pb.GraphProto) -> Iterator[pb.TensorProto]:
    """Gives what else ONNX Runtime takes for initializers: constants, and those of subgraphs."""
    for node in graph.node:
        if node.op_type == "Constant" and node.output and node.attribute:
            yield _header(node.output[0], node.attribute[0].t)
        for inner in subgraphs(node):
            yield from _initializers(inner)
            yield from _inner_weights(inner)


def _stand_in(name: str, code: int = pb.TensorProto.FLOAT) -> pb.TensorProto:
    return pb.TensorProto(name=name, data_type=code, dims=_STAND_IN_SHAPE)


def _loaded(
    options: Any, inputs: Iterable[pb.ValueInfoProto], weights: Iterable[pb.TensorProto]
) -> Any:
    """Loads a probe. ONNX Runtime applies the options only when the session is initialized."""
    model = pb.ModelProto(ir_version=8, opset_import=[pb.OperatorSetIdProto(version=13)])
    model.graph.input.extend(inputs)
    for tensor in *weights, _stand_in(_OWN):
        model.graph.initializer.append(tensor)
        model.graph.output.add(name=tensor.name, type=tensor_kind(tensor.data_type, None))
    return sys.modules[_BINDINGS].InferenceSession(options, model.SerializeToString(), False, False)


class _Probe:
    def __init__(
        self, options: Any, inputs: Iterable[pb.ValueInfoProto], weights: Iterable[pb.TensorProto]
    ) -> None:
        self._session = _loaded(options, inputs, weights)
        self._session.initialize_session([CPU], [{}], set())
        self._names = [output.name for output in self._session.outputs_meta]

    def input_shapes(self) -> list[list[Any]]:
        return [each.shape for each in self._session.inputs_meta]

    def weights(self, run_options: Any = None) -> dict[str, Array]:
        """Gives copies of the weights that are no stand-ins."""
        values = self._session.run_with_ort_values({}, self._names, run_options)
        found = {}
        for position, name in enumerate(self._names):
            if (value := values[position]).shape() != _STAND_IN_SHAPE:
                found[name] = _array_of(name, value)
        return found


def _array_of(name: str, value: Any) -> Array:
    """Goes through bytes, since an ``OrtValue`` gives no array of a type that NumPy lacks."""
    size = value.tensor_size_in_bytes()
    raw = bytes((ctypes.c_char * size).from_address(value.data_ptr())) if size else b""
    tensor = pb.TensorProto(name=name, data_type=value.element_type(), dims=value.shape())
    tensor.raw_data = raw
    return TensorReader(None).dense(tensor)


def _quiet_copy(sess_options: Any, folder: Path | None) -> Any:
    options = _loaded(sess_options, [], []).session_options
    options.intra_op_num_threads = 1
    options.log_severity_level = _ONLY_FATAL_LOGS
    if folder is not None:
        options.add_session_config_entry(_DATA_FOLDER, str(folder))
    return options


def _has_external_data(options: Any) -> bool:
    """Tells whether the options hold external initializers, or the contents of their files.

    ONNX Runtime then refuses a probe whose only external tensor is not among them. That tensor is
    empty, so any file will do for it.
    """
    empty = _stand_in(f"{_OWN}-external")
    empty.data_location = empty.EXTERNAL
    empty.external_data.add(key="location", value=Path(__file__).name)
    try:
        _Probe(_quiet_copy(options, Path(__file__).parent), [], [empty])
    except Exception:
        return True
    return False


def _input_like(number: int, value: pb.ValueInfoProto) -> pb.ValueInfoProto:
    """Keeps only the shape, since ONNX Runtime may not know the element type."""
    like = pb.ValueInfoProto(name=f"{_OWN}-{number}", type=value.type)
    like.type.tensor_type.elem_type = pb.TensorProto.FLOAT
    return like


def _with_sizes(kind: pb.TypeProto, shape: Sequence[Any]) -> pb.TypeProto:
    sized = copy.deepcopy(kind)
    for dim, size in zip(sized.tensor_type.shape.dim, shape, strict=True):
        if isinstance(size, int) and size >= 0:
            dim.dim_value = size
    return sized


def _require_fit(array: Array, stored: pb.TensorProto) -> None:
    what = f"the initializer {quoted(stored.name)}"
    dtype = element_type(stored.data_type, what)
    if (array.dtype, array.shape) != (dtype.numpy, tuple(stored.dims)):
        raise UsageError(
            f"{what} is {dtype.name}{list(stored.dims)}, but the session options replace it with "
            f"{array.dtype}{list(array.shape)}"
        )


def added_to(sess_options: Any, graph: pb.GraphProto, folder: Path | None) -> Additions:
    """Gives the weights and the input types that the options put in the place of the graph's.

    ``folder`` has the model's external data.
    """
    if not _is_onnxruntimes(sess_options):
        return {}
    inputs = [value for value in true_inputs(graph) if value.type.tensor_type.shape.dim]
    outer = {tensor.name: tensor for tensor in _initializers(graph)}
    inner = {tensor.name: tensor for tensor in _inner_weights(graph)}
    with _reading("the session options"):
        reads_files = _has_external_data(sess_options)
        stored = (inner | outer).values()
        probe = _Probe(
            _quiet_copy(sess_options, folder),
            itertools.starmap(_input_like, enumerate(inputs)),
            (x if reads_files and x.external_data else _stand_in(x.name) for x in stored),
        )
        weights = probe.weights()
    added: dict[str, Fixed | Typed] = {}
    for name, array in weights.items():
        if name in inner:
            raise UsageError(
                f"the session options replace {quoted(name)}, which is a Constant node or lies in "
                "a subgraph: only initializers of the main graph can be replaced"
            )
        _require_fit(array, outer[name])
        added[name] = Fixed(array)
    for value, shape in zip(inputs, probe.input_shapes(), strict=True):
        if (kind := _with_sizes(value.type, shape)) != value.type:
            added[text(value.name)] = Typed(kind)
    return added


class Adapters:
    """Finds the values that a call's LoRA adapters give to the ``overridable`` initializers."""

    def __init__(self, overridable: Sequence[pb.ValueInfoProto]) -> None:
        self._codes = {text(x.name): x.type.tensor_type.elem_type for x in overridable}

    @functools.cached_property
    def _probe(self) -> _Probe:
        codes = self._codes.items()
        inputs = [pb.ValueInfoProto(name=x, type=tensor_kind(code, None)) for x, code in codes]
        options = _quiet_copy(sys.modules[_BINDINGS].SessionOptions(), None)
        return _Probe(options, inputs, [_stand_in(name, code) for name, code in codes])

    def feeds(self, run_options: Any) -> dict[str, Array]:
        if not _is_onnxruntimes(run_options):
            return {}
        with _reading("the run options"):
            return self._probe.weights(run_options)
