"""Keeps one op's multiplication from being fused with another op's addition.

IREE allows LLVM to contract any ``mulf`` and ``addf`` that meet in a kernel. Then ``x*x - y*y`` is
not 0 for equal operands, and a value that two kernels compute differs from itself. A product that
is written as ``fma(a, b, -0.0)`` has the same bits, and LLVM makes it a multiplication that it may
not contract. Sums of products, and what one body both multiplies and adds, stay as they are.

IREE also starts a matrix product's sums from what is added to them, so ``(x @ w + c) - c`` rounds
every term to the precision of ``c``. It does not do that to ``fma(sum, 1.0, c)``.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.iree_faults.reading import behind_views, producer
from torchlin_ir import emit

#: The ops that LLVM looks through when it contracts.
_PASSING = ("arith.negf", "arith.select", "arith.extf")


def _as_fma(op: ir.Operation) -> None:
    kind, is_product = op.result.type, op.name == "arith.mulf"
    with ir.InsertionPoint(op), op.location:
        number = ir.FloatAttr.get(kind, -0.0 if is_product else 1.0)
        operands = list(op.operands)
        operands.insert(2 if is_product else 1, emit.value("arith.constant", kind, value=number))
        op.result.replace_all_uses_with(emit.value("math.fma", kind, *operands))
    op.erase()


def _is_sum(x: ir.Value) -> bool:
    if producer(x) == "linalg.generic":
        return "reduction" in str(x.owner.attributes["iterator_types"])
    return any(kind in producer(x) for kind in ("mat", "conv", "dot"))


def _visit(kernel: ir.Operation, products: dict[ir.Value, set[ir.Operation]]) -> set[ir.Operation]:
    """Gives the products and biased sums of other ops that it adds, and notes its own."""
    block = kernel.regions[0].blocks[0]
    totals = set(list(block.arguments)[len(block.arguments) - len(kernel.results) :])
    pairs = list(zip(block.arguments, kernel.operands, strict=False))
    sums = {argument for argument, x in pairs if _is_sum(behind_views(x))}
    inner = {argument: products.get(behind_views(x), set()) for argument, x in pairs}
    added: set[ir.Operation] = set()
    ops = emit.walk(kernel)[1:]
    for op in ops:
        given = set().union(*(inner.get(x, ()) for x in op.operands))
        if op.name == "arith.mulf" and str(op.result.type) in ("f32", "f64"):
            inner[op.result] = {op}
        elif op.name in _PASSING:
            inner[op.result] = given
        elif op.name == "tensor.extract":
            inner[op.result] = products.get(behind_views(op.operands[0]), set())
        elif op.name in ("arith.addf", "arith.subf") and totals.isdisjoint(op.operands):
            added |= given
            if op.name == "arith.addf" and not sums.isdisjoint(op.operands):
                inner[op.result] = {op}
    for result, x in zip(kernel.results, emit.operations(block)[-1].operands, strict=False):
        products[result] = inner.get(x, set())
    return added - set(ops)


def guard_products(root: ir.Operation) -> None:
    products: dict[ir.Value, set[ir.Operation]] = {}
    added: set[ir.Operation] = set()
    for op in emit.walk(root):
        if op.name.startswith("linalg.") and len(op.regions):
            added |= _visit(op, products)
    for product in added:
        if product.parent.name in ("linalg.generic", "linalg.map"):
            _as_fma(product)
