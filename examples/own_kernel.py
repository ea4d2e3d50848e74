"""Keeps GELU out of the conversion, and gives it a kernel that is written in MLIR.

torchlin-opt model.mlir --load-patterns examples/own_kernel.py \\
    --torchlin-keep-as-calls=ops=aten.gelu --convert-torch-to-linalg --define-gelu
"""

from torch_mlir import ir

import torchlin

KERNEL = """
func.func private @{name}(%x: {tensor}) -> {tensor} {{
  %y = linalg.map ins(%x : {tensor}) outs(%x : {tensor}) (%a: f32, %_: f32) {{
    %slope = arith.constant -1.702 : f32
    %one = arith.constant 1.0 : f32
    %0 = arith.mulf %a, %slope : f32
    %1 = math.exp %0 : f32
    %2 = arith.addf %1, %one : f32
    %3 = arith.divf %a, %2 : f32
    linalg.yield %3 : f32
  }}
  return %y : {tensor}
}}
"""


@torchlin.register_pass("define-gelu", stage="linalg")
def define_gelu(module: ir.Operation) -> None:
    """Replaces each declaration that stands for aten.gelu with a definition."""
    for declared in list(module.regions[0].blocks[0].operations):
        notes = declared.attributes
        if "torchlin.op" in notes and notes["torchlin.op"].value == "aten.gelu":
            tensor = notes["function_type"].value.inputs[0]
            kernel = ir.Module.parse(KERNEL.format(name=notes["sym_name"].value, tensor=tensor))
            kernel.body.operations[0].move_before(declared)
            declared.erase()
