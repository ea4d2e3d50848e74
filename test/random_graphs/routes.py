"""The ways from an ONNX model to functions that run it: on one thread, and on several."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from iree import runtime as rt

import onnx
import torchlin
from onnx import helper
from random_graphs.oracle import Runner
from torchlin.errors import CompileError, RunError
from torchlin.system.targets import compiler_program

#: Just those of docs/cli.md.
PLAIN_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
)
_ELEMENT_TYPES = {
    "bool": "BOOL_8", "uint8": "INT_8", "int8": "INT_8", "int16": "INT_16", "int32": "INT_32",
    "int64": "INT_64", "float16": "FLOAT_16", "bfloat16": "BFLOAT_16", "float32": "FLOAT_32",
    "float64": "FLOAT_64",
}  # fmt: skip
#: What IREE's bindings turn a failed status into.
_STATUSES = (RuntimeError, ValueError, IndexError)


def on_two_threads(model: torchlin.CompiledModel, **options) -> torchlin.CompiledModel:
    """``model``, saved and loaded again."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.vmfb"))
        return torchlin.load(Path(folder, "model.vmfb"), threads=2, **options)


def by_compile(model: onnx.ModelProto, target: str, **options) -> list[Runner]:
    alone = torchlin.compile(model, target=target, threads=1, **options)
    shared = on_two_threads(alone, **options)

    def listed(results) -> list[np.ndarray]:
        return list(results) if isinstance(results, tuple) else [results]

    return [lambda feeds: listed(alone(**feeds)), lambda feeds: listed(shared(**feeds))]


def by_archive(model: onnx.ModelProto, target: str) -> list[Runner]:
    with tempfile.TemporaryDirectory() as folder:
        return by_compile(model, target, weights=Path(folder, "model.irpa"))


def by_plain_iree(model: onnx.ModelProto, _target: str) -> list[Runner]:
    """``torchlin.lower``, then only IREE's own compiler and runtime."""
    with tempfile.TemporaryDirectory() as folder:
        source, product = Path(folder, "model.mlirbc"), Path(folder, "model.vmfb")
        lowered = torchlin.lower(model)
        with source.open("wb") as file:
            lowered.operation.write_bytecode(file)
        command = [compiler_program(), source, "-o", product, *PLAIN_FLAGS]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            errors = [line for line in done.stderr.splitlines() if "error" in line]
            raise CompileError(f"status {done.returncode}: {(errors or [done.stderr])[0][:1000]}")
        binary = product.read_bytes()
    return [_PlainModule(binary, model, driver) for driver in ("local-sync", "local-task")]


def _element_type(dtype: np.dtype) -> int:
    return int(getattr(rt.HalElementType, _ELEMENT_TYPES[dtype.name]))


class _PlainModule:
    def __init__(self, binary: bytes, model: onnx.ModelProto, driver: str) -> None:
        self.graph, self.device, instance = model.graph, rt.get_device(driver), rt.VmInstance()
        try:
            module = rt.VmModule.copy_buffer(instance, binary)
            hal = rt.create_hal_module(instance, self.device)
            self.context = rt.VmContext(instance, [hal, module])
        except _STATUSES as error:
            raise RunError(f"cannot load: {error}") from None
        self.main = module.lookup_function("main")

    def _put(self, array: np.ndarray):
        memory = int(rt.MemoryType.DEVICE_LOCAL | rt.MemoryType.HOST_VISIBLE)
        usage = int(rt.BufferUsage.DEFAULT | rt.BufferUsage.MAPPING)
        bits = np.ascontiguousarray(array).view(f"i{array.itemsize}")
        buffer = self.device.allocator.allocate_buffer_copy(memory, usage, self.device, bits)
        return rt.HalBufferView(buffer, array.shape, _element_type(array.dtype))

    def _get(self, view, port: onnx.ValueInfoProto) -> np.ndarray:
        dtype = helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        if int(view.element_type) != _element_type(dtype):
            raise RunError(f"{port.name} has the element type {view.element_type}, not {dtype}")
        return view.map().asarray(view.shape, np.dtype(f"i{dtype.itemsize}")).copy().view(dtype)

    def __call__(self, feeds: dict[str, np.ndarray]) -> list[np.ndarray]:
        inputs, outputs = self.graph.input, self.graph.output
        arguments, returned = rt.VmVariantList(len(inputs)), rt.VmVariantList(len(outputs))
        for port in inputs:
            arguments.push_ref(self._put(feeds[port.name]))
        try:
            self.context.invoke(self.main, arguments, returned)
        except _STATUSES as error:
            raise RunError(str(error)) from None
        views = (returned.get_as_object(n, rt.HalBufferView) for n in range(len(outputs)))
        return list(map(self._get, views, outputs))
