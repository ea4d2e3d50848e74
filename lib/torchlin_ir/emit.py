"""Creates ops at the current insertion point and location.

Ops are made by name: the generated dialect modules take longer to import than ``torchlin-opt`` has.
"""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from torch_mlir import ir
from torch_mlir._mlir_libs._mlir import globals as bindings
from torch_mlir._mlir_libs._torchMlir import register_dialect

from torchlin_ir.extensions import DIALECTS
from torchlin_ir.float_mode import default_float_mode

DYNAMIC: int = ir.ShapedType.get_dynamic_size()


_create = ir.Operation.create
_OBJECTS_A_COLLECTION = 200_000
#: During a ``stage``: the type of each name, and the name of each type.
_types: ContextVar[dict[Any, Any] | None] = ContextVar("types", default=None)


def new_context() -> ir.Context:
    """A context with Torch's and the users' dialects, and one thread: patterns are Python."""
    context = ir.Context()
    context.enable_multithreading(False)
    register_dialect(context)
    for name in DIALECTS:
        with context, ir.Location.unknown():
            DIALECTS[name][0].load()
    return context


@contextmanager
def in_bulk() -> Iterator[None]:
    """For work on millions of small objects, which the collector would visit many times.

    The bindings do not look for the Python classes of ops meanwhile, as they would import them.
    """
    limits, folders = gc.get_threshold(), bindings.dialect_search_modules
    if is_raised := 0 < limits[0] < _OBJECTS_A_COLLECTION:
        gc.set_threshold(_OBJECTS_A_COLLECTION)
    if folders:
        bindings.dialect_search_modules = []
    try:
        yield
    finally:
        if is_raised:
            gc.set_threshold(*limits)
        if folders:
            bindings.dialect_search_modules = folders


@contextmanager
def with_op_classes() -> Iterator[None]:
    """Undoes ``in_bulk`` for a user's pass, which expects each op to be of its own class."""
    folders = bindings.dialect_search_modules
    bindings.dialect_search_modules = folders or ["torch_mlir.dialects"]
    try:
        yield
    finally:
        bindings.dialect_search_modules = folders


@contextmanager
def stage(context: ir.Context) -> Iterator[None]:
    """For reading or making much IR, all of it in ``context``."""
    token = _types.set({})
    try:
        with context, ir.Location.unknown(), in_bulk(), default_float_mode():
            yield
    finally:
        _types.reset(token)


def op(
    name: str,
    /,
    operands: Iterable[ir.Value] = (),
    results: Iterable[ir.Type] = (),
    regions: int = 0,
    **attributes: ir.Attribute,
) -> ir.Operation:
    return _create(name, list(results), list(operands), attributes, None, regions).operation


def value(
    name: str, result: ir.Type, /, *operands: ir.Value, **attributes: ir.Attribute
) -> ir.Value:
    """The one result of a new op."""
    return _create(name, (result,), operands, attributes).result


@contextmanager
def body(owner: ir.Operation, types: Sequence[ir.Type], region: int = 0) -> Iterator[list[Any]]:
    """Adds a block to a region of ``owner``, inserts into it, and gives its arguments."""
    block = owner.regions[region].blocks.append(*types)
    with ir.InsertionPoint(block):
        yield list(block.arguments)


def type_(name: str) -> ir.Type:
    if (known := _types.get()) is None:
        return ir.Type.parse(name)
    if (kind := known.get(name)) is None:
        kind = known[name] = ir.Type.parse(name)
    return kind


def name_of(kind: ir.Type) -> str:
    """As ``str``, which starts a printer each time."""
    if (known := _types.get()) is None:
        return str(kind)
    if (name := known.get(kind)) is None:
        name = known[kind] = str(kind)
    return name


def integer(number: int, bits: int = 64) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(bits), number)


def index(number: int) -> ir.Value:
    kind = ir.IndexType.get()
    return value("arith.constant", kind, value=ir.IntegerAttr.get(kind, number))


def i64s(numbers: Iterable[int]) -> ir.Attribute:
    return ir.DenseI64ArrayAttr.get(list(numbers))


def segments(*counts: int) -> dict[str, Any]:
    """The attribute that divides the operands of an op into its variadic groups."""
    return {"operandSegmentSizes": ir.DenseI32ArrayAttr.get(list(counts))}


def operations(block: ir.Block) -> list[ir.Operation]:
    return [view.operation for view in block.operations]


def walk(root: ir.Operation, order: ir.WalkOrder = ir.WalkOrder.PRE_ORDER) -> list[ir.Operation]:
    """``root`` and every op in it, in order."""
    found: list[ir.Operation] = []

    def visit(inner: ir.Operation) -> ir.WalkResult:
        found.append(inner)
        return ir.WalkResult.ADVANCE

    root.walk(visit, order)
    return found


def made_by(value: ir.Value, name: str) -> ir.Operation | None:
    """The op that gives ``value``, if it is of this name."""
    op = None if isinstance(value.owner, ir.Block) else value.owner.operation
    return op if op is not None and op.name == name else None


def cloned(
    ops: Sequence[ir.Operation], given: Mapping[ir.Value, ir.Value]
) -> dict[ir.Value, ir.Value]:
    """Emits copies of ``ops`` that use ``given`` values. Maps each old value to its new one."""
    copies = dict(given)
    for op in ops:
        clone = op.clone().operation
        for inner in walk(clone):
            for position, value in enumerate(list(inner.operands)):
                inner.operands[position] = copies.get(value, value)
        copies.update(zip(op.results, clone.results, strict=True))
    return copies


def inlined(block: ir.Block, arguments: Sequence[ir.Value]) -> list[ir.Value]:
    """Emits a copy of ``block``, and gives the operands of its terminator."""
    *ops, end = operations(block)
    copies = cloned(ops, dict(zip(block.arguments, arguments, strict=True)))
    return [copies.get(x, x) for x in end.operands]
