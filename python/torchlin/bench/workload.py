"""A model with one set of inputs, in the forms that the contenders take."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from torchlin import api
from torchlin.checking.compare import Tolerance, first_difference
from torchlin.checking.modes import EXACT, Mode
from torchlin.checking.stages import subject_of
from torchlin.checking.trials import make_trials
from torchlin.compiler.reflection import signature_of
from torchlin.errors import InputError, ModelError
from torchlin.frontends import framework_of
from torchlin.runtime import CompiledModel
from torchlin_ir.errors import TorchlinError

_TOLERANCE = Tolerance(rtol=1e-3, atol=1e-3)


def _as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, (tuple, list)) else [results]


@dataclass(frozen=True)
class Runner:
    """A contender that is ready. Only ``call`` is timed; ``arrays`` flattens what it returns."""

    call: Callable[[], Any]
    arrays: Callable[[Any], list[Any]] = _as_list
    #: Its results are judged by this mode's bound.
    mode: Mode = EXACT


class Workload:
    """A model in ONNX or MLIR. ``folder`` takes the files that contenders need."""

    def __init__(self, model: Any, args: Sequence[Any], folder: Path) -> None:
        self.model, self.folder, self.framework = model, folder, framework_of(model)
        self.inputs: list[Any] = []
        #: The reference's results, if there is a reference.
        self.expected: list[Any] | None = None
        self.is_quantized = False
        self._prepare(args)

    def _prepare(self, args: Sequence[Any]) -> None:
        subject = subject_of(self.model, args, {}, None)
        subject.has_reference &= importlib.util.find_spec("onnxruntime") is not None
        signature = None
        if self.framework == "mlir":
            signature = signature_of(api.lower(self.model))
        else:
            subject.imported()  # Refuses an unsound file before another runtime sees it.
        try:
            trial = make_trials(subject, signature)[0]
        except TorchlinError:
            raise
        except Exception as error:
            raise InputError(f"the reference cannot run the model: {error}") from error
        self.inputs, self.expected = trial.inputs, trial.expected
        self.is_quantized = subject.is_quantized()

    def compile(self, threads: int, mode: Mode = EXACT) -> CompiledModel:
        return api.compile(self.model, self.inputs, threads=threads, **mode.keywords)

    def runner(self, function: Callable[..., Any]) -> Runner:
        """``function`` applied to the inputs, in the way of the model's framework."""
        inputs = self.inputs
        return Runner(lambda: function(*inputs))

    def profiled(self) -> tuple[Any, Any]:
        """The model and the arguments to profile."""
        return self.model, self.inputs

    def onnx_file(self) -> Path:
        if self.framework != "onnx":
            raise ModelError("it does not take a model in MLIR")
        if isinstance(self.model, (str, os.PathLike)):
            return Path(self.model)
        path = self.folder / "model.onnx"
        if not path.exists():
            path.write_bytes(self.model.SerializeToString())
        return path

    def arrays(self) -> list[Any]:
        """The inputs that are tensors, as a runtime for ONNX takes them."""
        return [x for x in self.inputs if isinstance(x, np.ndarray)]

    def judge(self, results: Sequence[Any], mode: Mode = EXACT) -> tuple[bool | None, str]:
        """Whether ``results`` are right, or None if that is unknown; and what there is to say."""
        if self.expected is None:
            return None, "not checked: there is no reference"
        found = first_difference(results, self.expected, replace(_TOLERANCE, rms=mode.bound))
        if found is None:
            return True, ""
        if self.is_quantized and found.only_values and not found.is_far:
            return True, "differs by no more than quantized back ends do"
        return False, found.message
