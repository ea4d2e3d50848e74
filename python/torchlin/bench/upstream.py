"""The baseline: torch-mlir's own lowering, compiled by IREE with data tiling.

It is only ever timed, never used to compile a user's model. Each step is a child process, since
some models crash it.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from iree import runtime as rt
from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin.artifact import vm_instance
from torchlin.bench.workload import Runner
from torchlin.errors import CompileError
from torchlin.interface.signature import Port
from torchlin.runtime.devices import open_device
from torchlin.runtime.ports import Converter
from torchlin.system import settings
from torchlin.system.targets import compiler_program
from torchlin_ir import emit

_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-input-demote-f64-to-f32=false",
)
_ONNX_PIPELINE = """builtin.module(
    torch-onnx-to-torch-backend-pipeline, torch-backend-to-linalg-on-tensors-backend-pipeline)"""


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
    source = workload.folder / "upstream.mlir"
    if workload.framework == "onnx":
        importer = ["-m", "iree.compiler.tools.import_onnx", workload.onnx_file(), "-o", source]
        _step("import", [sys.executable, *importer])
    else:
        write_linalg(workload.saved_program(), source)
    return plain_runner(source, workload, threads, ["--iree-opt-data-tiling"])


def write_linalg(model: Path, target: Path) -> None:
    """Writes torch-mlir's Linalg of a ``.pt2`` or ``.onnx`` file, as bytecode."""
    _step("lowering", [sys.executable, "-P", __file__, model, target])


def plain_runner(source: Path, workload: Any, threads: int, flags: Sequence[str] = ()) -> Runner:
    """Compiles a file of MLIR with ``iree-compile`` alone, and runs it on IREE's runtime."""
    product = source.with_suffix(".vmfb")
    _step("compiler", [compiler_program(), source, "-o", product, *_FLAGS, *flags])
    device = open_device(None, threads)
    module = rt.VmModule.copy_buffer(vm_instance(), product.read_bytes())
    context = rt.VmContext(vm_instance(), [device.module, module])
    names = [n for n in module.function_names if n != "__init" and "$" not in n]
    name = "main" if "main" in names else names[0]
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


def lowered_program(program: Any) -> ir.Module:
    """Lowers an ``ExportedProgram`` by torch-mlir's own passes."""
    from torch_mlir import fx

    return fx.export_and_import(program, output_type="linalg-on-tensors")


def lowered_graph(model: Any) -> ir.Module:
    """Lowers a ``ModelProto`` by torch-mlir's own passes."""
    from torch_mlir.extras.onnx_importer import ModelInfo, NodeImporter

    import onnx

    info = ModelInfo(onnx.shape_inference.infer_shapes(model, data_prop=True))
    module = info.create_module(context=emit.new_context())
    NodeImporter.define_function(info.main_graph, module.operation).import_all()
    PassManager.parse(_ONNX_PIPELINE, module.context).run(module.operation)
    return module


def _write_lowered(source: str, target: str) -> None:
    if source.endswith(".onnx"):
        import onnx

        module = lowered_graph(onnx.load(source))
    else:
        import torch

        module = lowered_program(torch.export.load(source))
    with open(target, "wb") as file:
        module.operation.write_bytecode(file)


if __name__ == "__main__":
    _write_lowered(*sys.argv[1:])
