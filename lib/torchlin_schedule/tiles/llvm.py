"""Functions and memory accesses, in the LLVM dialect. Addresses and indices are i64."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from torch_mlir import ir

from torchlin_ir import emit

#: In the indices of ``getelementptr``: the marker for an operand, and the limit of a constant.
_OPERAND = -(2**31)
_LARGEST_STEP = 2**27


def word() -> ir.Type:
    return emit.type_("i64")


def pointer() -> ir.Type:
    return emit.type_("!llvm.ptr")


def constant(number: int, kind: str = "i64") -> ir.Value:
    integer = emit.type_(kind)
    return emit.value("arith.constant", integer, value=ir.IntegerAttr.get(integer, number))


def as_pointer(address: ir.Value) -> ir.Value:
    return emit.value("llvm.inttoptr", pointer(), address)


def as_address(place: ir.Value) -> ir.Value:
    return emit.value("llvm.ptrtoint", word(), place)


def offset(base: ir.Value, steps: ir.Value | int, element: str = "i8") -> ir.Value:
    """``base`` moved by a number of elements."""
    if isinstance(steps, int) and not steps:
        return base
    if isinstance(steps, int) and abs(steps) >= _LARGEST_STEP:
        steps = constant(steps)
    fixed, operands = ([steps], []) if isinstance(steps, int) else ([_OPERAND], [steps])
    many = operands and isinstance(operands[0].type, ir.VectorType)
    return emit.value(
        "llvm.getelementptr",
        ir.VectorType.get(operands[0].type.shape, pointer()) if many else base.type,
        base,
        *operands,
        rawConstantIndices=ir.DenseI32ArrayAttr.get(fixed),
        elem_type=ir.TypeAttr.get(emit.type_(element)),
    )


def load(place: ir.Value, kind: ir.Type, alignment: int, **flags: ir.Attribute) -> ir.Value:
    return emit.value("llvm.load", kind, place, alignment=emit.integer(alignment), **flags)


def store(place: ir.Value, value: ir.Value, alignment: int, **flags: ir.Attribute) -> None:
    emit.op("llvm.store", [value, place], alignment=emit.integer(alignment), **flags)


def stack(size: int) -> ir.Value:
    """``size`` bytes on the stack."""
    kind = ir.TypeAttr.get(emit.type_("i8"))
    return emit.value(
        "llvm.alloca", pointer(), constant(size), elem_type=kind, alignment=emit.integer(16)
    )


def _call(
    name: str, operands: Sequence[ir.Value], result: ir.Type | None, **attributes: ir.Attribute
) -> ir.Value:
    op = emit.op(
        name,
        operands,
        [] if result is None else [result],
        op_bundle_sizes=ir.DenseI32ArrayAttr.get([]),
        **emit.segments(len(operands), 0),
        **attributes,
    )
    return None if result is None else op.result


def in_register(place: ir.Value) -> ir.Value:
    """Keeps LLVM from folding the sum that made ``place`` into each access.

    An access by base and index costs Intel's cores a second slot.
    """
    nothing, same = ir.StringAttr.get(""), ir.StringAttr.get("=r,0")
    return emit.value("llvm.inline_asm", place.type, place, asm_string=nothing, constraints=same)


def intrinsic(name: str, result: ir.Type | None, *operands: ir.Value) -> ir.Value:
    return _call("llvm.call_intrinsic", operands, result, intrin=ir.StringAttr.get(name))


def call(callee: str | ir.Value, result: ir.Type | None, *operands: ir.Value) -> ir.Value:
    """Calls a function by its name, or by its address."""
    if isinstance(callee, str):
        return _call("llvm.call", operands, result, callee=ir.FlatSymbolRefAttr.get(callee))
    return _call("llvm.call", [as_pointer(callee), *operands], result)


def address_of(function: str) -> ir.Value:
    name = ir.FlatSymbolRefAttr.get(function)
    return as_address(emit.value("llvm.mlir.addressof", pointer(), global_name=name))


def declare(name: str, inputs: Sequence[str], result: str = "void", *flags: str) -> ir.Operation:
    return emit.op(
        "llvm.func",
        regions=1,
        sym_name=ir.StringAttr.get(name),
        function_type=ir.TypeAttr.get(emit.type_(f"!llvm.func<{result} ({', '.join(inputs)})>")),
        **dict.fromkeys(flags, ir.UnitAttr.get()),
    )


@contextmanager
def function(
    name: str, inputs: Sequence[str], result: str = "void", *flags: str
) -> Iterator[list[ir.Value]]:
    """Defines a function. One without a result gets its return."""
    with emit.body(declare(name, inputs, result, *flags), [*map(emit.type_, inputs)]) as arguments:
        yield arguments
        if result == "void":
            emit.op("llvm.return")
