"""The files of one model of the catalogue: written once, and read by every later run."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime

import onnx
from benchmarks.harness.peers import OnnxInputs
from benchmarks.harness.reference import Reference
from benchmarks.models.catalogue import CASES, MODELS
from onnx import numpy_helper


class ModelFiles:
    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self.folder = root / name
        self.model = self.folder / "model.onnx"
        #: After ONNX Runtime's transformer optimizer. Only a transformer has one.
        self.optimized = self.folder / "optimized.onnx"
        #: The same graph with other weights.
        self.retrained = self.folder / "retrained.onnx"
        self._inputs = self.folder / "inputs.npz"
        self._expected = self.folder / "expected.npz"
        self._complete = self.folder / "complete"

    def prepare(self) -> None:
        if self._complete.exists():
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        model = MODELS[self.name]
        inputs = model.write(self.model)
        np.savez(self._inputs, *inputs)
        np.savez(self._expected, *_run_unoptimized(self.model, inputs))
        _retrain(self.model, self.retrained)
        if model.transformer:
            from onnxruntime.transformers.optimizer import optimize_model

            fused = optimize_model(str(self.model), *model.transformer, opt_level=0)
            fused.save_model_to_file(self.optimized)
        self._complete.touch()

    def with_inputs(self) -> OnnxInputs:
        return OnnxInputs(self.model, list(np.load(self._inputs).values()))

    def reference(self) -> Reference:
        expected = list(np.load(self._expected).values())
        if CASES[self.name].kind == "int8":
            return Reference.roughly(expected)
        exact = Reference.within(expected, rtol=1e-3, atol=1e-3)
        return replace(exact, rough_error=MODELS[self.name].rough_error)


def _run_unoptimized(path: Path, inputs: list[np.ndarray]) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def _retrain(source: Path, target: Path) -> None:
    """Changes each tensor of weights. Single numbers stay: they are as much a part of the graph."""
    model = onnx.load(source)
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        if array.size > 8 and array.dtype in (np.float32, np.int8):
            new = array * np.float32(0.99) if array.dtype == np.float32 else -(array // 2)
            tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
    onnx.save(model, target)
