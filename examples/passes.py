"""A pass of your own, for ``torchlin-opt --load-patterns examples/passes.py --fast-math``."""

from torch_mlir import ir

import torchlin


@torchlin.register_pass("fast-math", stage="linalg")
def fast_math(module: ir.Operation, flags: str = "fast") -> None:
    """Lets LLVM treat float arithmetic as exact."""

    def visit(op: ir.Operation) -> ir.WalkResult:
        if "fastmath" in op.attributes:
            op.attributes["fastmath"] = ir.Attribute.parse(f"#arith.fastmath<{flags}>")
        return ir.WalkResult.ADVANCE

    module.walk(visit)
