"""IREE cannot fill or pad with an element of more than 64 bits, so a kernel writes complex128.

The start of a reduction stays a ``linalg.fill``, which IREE moves into the reduction's kernel. Any
other start it would hoist out of an enclosing loop and then update in place, so that each step
began with the result of the last.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_conversion.builders.elementwise import generate
from torchlin_conversion.builders.slicing import insert
from torchlin_conversion.builders.tensor import Shape, Tensor
from torchlin_ir import constants, emit
from torchlin_ir.dtypes import C128
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Dim, Size


def _uniform(shape: Shape, element: Scalar) -> Tensor:
    """IREE would make a fill again of a kernel whose element does not depend on its index."""

    def disguised(*at: Size) -> Scalar:
        n = Scalar.of(sum(at))
        return where((n * (n + 1)) & 1 == 0, element, 0)  # Always true.

    return generate(shape, C128, disguised)


def _padded(op: ir.Operation) -> Tensor | None:
    *computed, end = emit.operations(op.regions[0].blocks[0])
    element = end.operands[0]
    if computed or element.owner == end.block:
        return None
    x, given = Tensor.wrap(op.operands[0]), iter(list(op.operands)[1:])
    low, high = (
        [Dim.of(next(given)) if n == emit.DYNAMIC else n for n in op.attributes[f"static_{side}"]]
        for side in ("low", "high")
    )
    grown: list[Size] = [sum(parts) for parts in zip(x.shape, low, high, strict=True)]
    pairs = zip(grown, op.result.type.shape, strict=True)
    shape = [found if size == emit.DYNAMIC else size for found, size in pairs]
    return insert(_uniform(shape, Scalar(element, C128)), x, low)


def _as_kernel(op: ir.Operation) -> Tensor | None:
    if op.name == "tensor.pad":
        return _padded(op)
    if op.name == "linalg.fill":
        return _uniform(Tensor.wrap(op.operands[1]).shape, Scalar(op.operands[0], C128))
    if op.name == "arith.constant":
        array = constants.to_array(op.attributes["value"], C128)
        if array.size and (array == array.flat[0]).all():
            return _uniform(array.shape, Scalar.of(array.flat[0], C128))
    return None


def _is_start(use: ir.OpOperand) -> bool:
    """Whether the user is a Linalg op that reads this operand as one of its outputs."""
    user = use.owner.operation
    if not user.name.startswith("linalg.") or not len(user.regions):
        return False
    is_output = use.operand_number >= len(user.operands) - len(user.results)
    return bool(is_output and list(user.regions[0].blocks[0].arguments[use.operand_number].uses))


def guard_complex_fills(root: ir.Operation) -> None:
    for op in emit.walk(root):
        if op.name not in ("linalg.fill", "tensor.pad", "arith.constant"):
            continue
        if len(op.results) != 1 or not str(op.result.type).endswith("complex<f64>>"):
            continue
        stays = op.name == "linalg.fill"
        uses = [use for use in op.result.uses if not (stays and _is_start(use))]
        places = [(use.owner.operation, use.operand_number) for use in uses]
        with ir.InsertionPoint(op), op.location:
            result = _as_kernel(op) if places else None
        if result is None:
            continue
        for user, position in places:
            user.operands[position] = result.value
        if not list(op.result.uses):
            op.erase()
