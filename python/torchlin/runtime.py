"""Runs a compiled model on IREE's runtime."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from typing import Any

import iree.runtime as rt
import numpy as np

from torchlin.errors import InputError, RunError
from torchlin.signature import REFLECTION_KEY, Port, Signature
from torchlin_ir.dtypes import DType

_ELEMENT_TYPES = {
    "i1": "BOOL_8", "i8": "INT_8", "i16": "INT_16", "i32": "INT_32", "i64": "INT_64",
    "f16": "FLOAT_16", "bf16": "BFLOAT_16", "f32": "FLOAT_32", "f64": "FLOAT_64",
    "complex<f32>": "COMPLEX_64", "complex<f64>": "COMPLEX_128",
}  # fmt: skip


class CompiledModel:
    """A compiled model: call it with NumPy arrays or Torch tensors."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        self._path = path
        instance = rt.VmInstance()
        driver = rt.get_driver("local-sync" if threads == 1 else "local-task")
        self._device = driver.create_default_device(allocators=["caching"])
        module = rt.VmModule.mmap(instance, str(path))
        hal = rt.create_hal_module(instance, self._device)
        self._context = rt.VmContext(instance, [hal, module])
        self._main = module.lookup_function("main")
        self.signature = Signature.from_json(self._main.reflection[REFLECTION_KEY])

    def _push(self, arguments: Any, port: Port, given: Any) -> None:
        dtype = DType.named(port.dtype)
        if port.shape is None:
            (arguments.push_float if dtype.is_float else arguments.push_int)(given)
            return
        if not isinstance(given, (np.ndarray, np.generic)):
            torch = sys.modules["torch"]
            flat = given.detach().resolve_conj().reshape(-1).contiguous()
            raw = flat.view(torch.uint8).numpy() if flat.numel() else np.zeros(0, np.uint8)
            given = raw.view(dtype.numpy).reshape(given.shape)
        if given.dtype != dtype.numpy:
            raise InputError(f"input '{port.name}' must be {port.dtype}, not {given.dtype}")
        raw = np.ascontiguousarray(given).reshape(-1).view(np.uint8)
        buffer = self._device.allocator.allocate_buffer_copy(
            rt.MemoryType.DEVICE_LOCAL,
            rt.BufferUsage.DEFAULT | rt.BufferUsage.MAPPING,
            self._device,
            raw,
        )
        kind = getattr(rt.HalElementType, _ELEMENT_TYPES[dtype.storage])
        arguments.push_ref(rt.HalBufferView(buffer, list(given.shape), int(kind)))

    def __call__(self, *inputs: Any) -> Any:
        ports = self.signature.inputs
        if len(inputs) != len(ports):
            raise InputError(f"the model takes {len(ports)} inputs, not {len(inputs)}")
        arguments, returned = rt.VmVariantList(len(ports)), rt.VmVariantList(1)
        for port, given in zip(ports, inputs, strict=True):
            self._push(arguments, port, given)
        try:
            self._context.invoke(self._main, arguments, returned)
        except (RuntimeError, ValueError) as error:
            raise RunError(str(error)) from None
        torch = sys.modules.get("torch")
        as_torch = torch is not None and any(isinstance(x, torch.Tensor) for x in inputs)
        results = []
        for position, port in enumerate(self.signature.outputs):
            if port.shape is None:
                results.append(returned.get_variant(position))
                continue
            view, dtype = (
                returned.get_as_object(position, rt.HalBufferView),
                DType.named(port.dtype),
            )
            raw = np.zeros(0, np.uint8)
            if view.byte_length:
                raw = view.map().asarray([view.byte_length], np.dtype(np.uint8)).copy()
            if torch is not None and as_torch:
                kind = getattr(torch, port.dtype)
                flat = torch.from_numpy(raw).view(kind) if raw.size else torch.empty(0, dtype=kind)
                results.append(flat.reshape(view.shape))
            else:
                results.append(raw.view(dtype.numpy).reshape(view.shape))
        return results[0] if len(results) == 1 else tuple(results)

    def save(self, path: str | os.PathLike[str]) -> None:
        shutil.copyfile(self._path, path)


def load(path: str | os.PathLike[str], threads: int | None = None) -> CompiledModel:
    """Opens a saved model."""
    return CompiledModel(Path(path), threads)
