"""Values that IREE cannot know, made from calls of functions that give 0.

IREE analyses each function alone. Only numbers pass: tensors in calls meet faults of their own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from torch_mlir import ir

from torchlin_conversion.builders.control import branch
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reshape import reshape_by_shape
from torchlin_conversion.builders.structured import blank
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir import emit
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Dim, to_index

_ZERO = "opaque_zero"
#: On the functions made here, which need no guards themselves.
_OURS = "torchlin.opaque"


def is_opaque(function: ir.Operation) -> bool:
    return _OURS in function.attributes


def _count_down() -> ir.Value:
    kind = emit.type_("i64")
    loop = emit.op("scf.while", [Scalar.of(3).value], [kind], 2)
    with emit.body(loop, [kind]) as (n,):
        emit.op("scf.condition", [(Scalar(n, I64) != 0).value, n])
    with emit.body(loop, [kind], 1) as (n,):
        emit.op("scf.yield", [(Scalar(n, I64) >> 1).value])
    return loop.result


class Opaque:
    """Adds the functions to the module that is or holds ``root``, and emits their calls."""

    def __init__(self, root: ir.Operation) -> None:
        self.module = root if root.name == "builtin.module" else root.parent
        self.marks = 0

    @functools.cached_property
    def symbols(self) -> ir.SymbolTable:
        return ir.SymbolTable(self.module)

    def _function(self, name: str, body: Callable[[], ir.Value]) -> ir.Attribute:
        with ir.InsertionPoint(self.module.regions[0].blocks[0]), ir.Location.unknown():
            function = emit.op(
                "func.func",
                regions=1,
                sym_name=ir.StringAttr.get(name),
                sym_visibility=ir.StringAttr.get("private"),
                function_type=ir.TypeAttr.get(ir.FunctionType.get([], [emit.type_("i64")])),
                noinline=ir.UnitAttr.get(),
            )
            function.attributes[_OURS] = ir.UnitAttr.get()
            with emit.body(function, []):
                emit.op("func.return", [body()])
        return ir.FlatSymbolRefAttr.get(self.symbols.insert(function).value)

    @functools.cached_property
    def _zero(self) -> ir.Attribute:
        if _ZERO in self.symbols and is_opaque(self.symbols[_ZERO]):
            return ir.FlatSymbolRefAttr.get(_ZERO)
        return self._function(_ZERO, _count_down)

    def zero(self) -> Scalar:
        return Scalar(emit.value("func.call", emit.type_("i64"), callee=self._zero), I64)

    def mark(self) -> Scalar:
        """A zero from a function that nothing else calls, so that no other block is like this."""
        self.marks += 1
        callee = self._function(f"mark_{self.marks}", lambda: self.zero().value)
        return Scalar(emit.value("func.call", emit.type_("i64"), callee=callee), I64)

    def number(self, value: ir.Value) -> ir.Value:
        """An i64 or an index, with an unknown range."""
        zero = self.zero()
        addend = to_index(zero.size) if isinstance(value.type, ir.IndexType) else zero.value
        return emit.value("arith.addi", value.type, value, addend)

    def copy(self, value: ir.Value) -> ir.Value:
        """A tensor with unknown sizes, in an allocation of its own: the branch ensures that."""
        x = Tensor.wrap(value)
        # A call for each: IREE merges equal sizes in just one region of a loop, and crashes.
        sizes = [n if isinstance(n, int) else Dim.of(self.number(to_index(n))) for n in x.shape]

        def copied() -> list[Tensor]:
            keep = self.mark() == 0
            source = x if x.is_static else reshape_by_shape(x, sizes)
            return [elementwise(lambda element: where(keep, element, 0), source, widen=False)]

        return branch(self.zero() == 0, copied, lambda: [blank(sizes, x.dtype)])[0].value
