"""What the rules share: reading operands, copying bodies, and replacing an op."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from torch_mlir import ir

from torchlin_conversion.builders.elementwise import strict_sizes
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir import constants, emit
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import stored_as
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Dim, Size

Result: TypeAlias = Tensor | Scalar | ir.Value
#: Emits before the op, and gives what replaces its results; or None, to decline. A rule that has
#: changed the op itself gives that op.
Rule: TypeAlias = Callable[[ir.Operation], Sequence[Result] | ir.Operation | None]
RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")


def is_tensor(value: ir.Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def is_used(value: ir.Value) -> bool:
    return next(iter(value.uses), None) is not None


def inner_first(root: ir.Operation) -> list[ir.Operation]:
    """Lists all ops in order, each after those inside it. So erasing one erases no later one."""
    return emit.walk(root, ir.WalkOrder.POST_ORDER)


def body_of(op: ir.Operation) -> ir.Block:
    return op.regions[0].blocks[0]


def yielded(op: ir.Operation) -> list[ir.Value]:
    return list(emit.operations(body_of(op))[-1].operands)


def number_of(value: ir.Value) -> float | None:
    """Gives the value of a scalar constant."""
    constant = None if is_tensor(value) else emit.made_by(value, "arith.constant")
    return None if constant is None else getattr(constant.attributes["value"], "value", None)


def fill_of(tensor: ir.Value) -> float | None:
    """Gives the constant that ``tensor`` is filled with."""
    fill = emit.made_by(tensor, "linalg.fill")
    return None if fill is None else number_of(fill.operands[0])


def _array_of(value: ir.Value) -> Array | None:
    op = None if isinstance(value.owner, ir.Block) else value.owner.operation
    if op is not None and op.name == "arith.constant":
        attribute, dtype = op.attributes["value"], stored_as(str(value.type.element_type))
        return constants.to_array(attribute, dtype) if constants.is_elements(attribute) else None
    if op is None or op.name not in ("linalg.transpose", *RESHAPES):
        return None
    source = _array_of(op.operands[0]) if value.type.has_static_shape else None
    if source is None:
        return None
    if op.name in RESHAPES:
        return source.reshape(value.type.shape)
    return source.transpose(list(op.attributes["permutation"]))


def tensor_of(value: ir.Value) -> Tensor:
    """Wraps ``value``, and knows its elements if it is a constant or a view of one."""
    array = _array_of(value)
    return Tensor.wrap(value) if array is None else Tensor.constant(array)


def size_of(value: ir.Value) -> Size:
    number = number_of(value)
    return Dim.of(value, -float("inf"), float("inf")) if number is None else int(number)


def mixed(static: Iterable[int], dynamic: Iterable[ir.Value]) -> list[Size]:
    """Joins a static attribute with the operands that fill its gaps."""
    operands = iter(dynamic)
    return [size_of(next(operands)) if n == emit.DYNAMIC else n for n in static]


def value_like(result: Result, old: ir.Value) -> ir.Value:
    """Gives ``result`` in the IR, with the type of ``old``."""
    value = result.value if isinstance(result, (Tensor, Scalar)) else result
    return value if value.type == old.type else emit.value("tensor.cast", old.type, value)


def applied(rule: Rule, op: ir.Operation) -> bool:
    """Rewrites ``op`` by ``rule``, and tells whether the rule took it."""
    with ir.InsertionPoint(op), op.location, strict_sizes(True):
        try:
            results = rule(op)
        except Refusal:  # Such as for an element type that the builders do not know.
            return False
        if results is None or isinstance(results, ir.Operation):
            return results is not None
        for old, result in zip(op.results, results, strict=True):
            old.replace_all_uses_with(value_like(result, old))
    op.erase()
    return True
