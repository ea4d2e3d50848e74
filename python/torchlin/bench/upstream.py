"""The baseline: torch-mlir's own lowering, compiled by IREE with data tiling.

It is only ever timed, never used to compile a user's model. Each step is a child process, since
some models crash it.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from iree import runtime as rt

from torchlin.artifact import vm_instance
from torchlin.bench.workload import Runner
from torchlin.errors import CompileError
from torchlin.interface.signature import Port
from torchlin.runtime.devices import open_device
from torchlin.runtime.ports import Converter
from torchlin.system import settings
from torchlin.system.targets import compiler_program

_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-opt-data-tiling",
)


def _step(name: str, command: Sequence[object]) -> None:
    done = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=settings.compile_seconds(),
    )
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines() or [""]
        cause = next((line for line in lines if "error:" in line), lines[-1])
        raise CompileError(f"its {name} failed: {cause.rpartition('error: ')[2]}")


def _converter(array: Any) -> Converter:
    return Converter(Port("", array.dtype.name, list(array.shape)))


def start(workload: Any, threads: int) -> Runner:
    source, product = workload.folder / "upstream.mlir", workload.folder / "upstream.vmfb"
    if workload.framework == "onnx":
        importer = ["-m", "iree.compiler.tools.import_onnx", workload.onnx_file(), "-o", source]
        _step("import", [sys.executable, *importer])
    else:
        _step("lowering", [sys.executable, "-P", __file__, workload.saved_program(), source])
    _step("compiler", [compiler_program(), source, "-o", product, *_FLAGS])
    device = open_device(None, threads)
    module = rt.VmModule.copy_buffer(vm_instance(), product.read_bytes())
    context = rt.VmContext(vm_instance(), [device.module, module])
    name = next(n for n in module.function_names if n != "__init" and "$" not in n)
    main, arrays = module.lookup_function(name), workload.arrays()
    kinds = [_converter(array).element_type for array in arrays]

    def call() -> Any:
        arguments, returned = rt.VmVariantList(len(arrays)), rt.VmVariantList(1)
        for array, kind in zip(arrays, kinds, strict=True):
            arguments.push_ref(rt.HalBufferView(device.put(array, []), array.shape, kind))
        context.invoke(main, arguments, returned)
        return returned

    def results(returned: Any) -> list[Any]:
        views = (returned.get_as_object(n, rt.HalBufferView) for n in range(len(returned)))
        got = [device.get(v, rt.HalElementType.map_to_dtype(v.element_type)) for v in views]
        # Its integers have no sign.
        pairs = zip(got, workload.expected or got, strict=True)
        return [a.view(b.dtype) if a.itemsize == b.itemsize else a for a, b in pairs]

    return Runner(call, results)


def _lower_program(source: str, target: str) -> None:
    import torch
    from torch_mlir import fx

    module = fx.export_and_import(torch.export.load(source), output_type="linalg-on-tensors")
    with open(target, "wb") as file:
        module.operation.write_bytecode(file)


if __name__ == "__main__":
    _lower_program(*sys.argv[1:])
