"""Small models in portable Linalg, for tests of the API that need no front end and no rule."""

from torch_mlir import ir

from torchlin.api import compile_lowered
from torchlin.frontends.mlir import new_context

#: ``x + y`` on two f32[n,4]. It stops unless ``x`` is empty or starts with less than 1000.
ADD = """
func.func @main(%x: tensor<?x4xf32> {torchlin.name = "x", torchlin.sizes = ["n", ""]},
                %y: tensor<?x4xf32> {torchlin.name = "y", torchlin.sizes = ["n", ""]})
    -> (tensor<?x4xf32> {torchlin.name = "sum"}) {
  %zero = arith.constant 0 : index
  %n = tensor.dim %x, %zero : tensor<?x4xf32>
  %some = arith.cmpi ne, %n, %zero : index
  scf.if %some {
    %first = tensor.extract %x[%zero, %zero] : tensor<?x4xf32>
    %limit = arith.constant 1000.0 : f32
    %small = arith.cmpf olt, %first, %limit : f32
    cf.assert %small, "x starts too high; try less"
  }
  %sum = arith.addf %x, %y : tensor<?x4xf32>
  return %sum : tensor<?x4xf32>
}
"""


def compile_text(text, threads=1, **options):
    return compile_lowered(ir.Module.parse(text, new_context()), threads=threads, **options)
