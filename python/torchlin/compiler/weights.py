"""``--weights``: takes the weights out of a module, for IREE to load from a parameter archive.

They leave before the conversion, which would transpose and merge them. So the archive holds the
user's own tensors, and one with other values can take its place.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin_conversion import literals
from torchlin_conversion.builders.tensor import FOLD_LIMIT, Tensor
from torchlin_conversion.names import op_name
from torchlin_conversion.report import LoweringError
from torchlin_conversion.torch_types import load_casts, tensor_type_of
from torchlin_ir import constants, emit
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import BOOL
from torchlin_ir.modules import archived_sizes, copy_of, parameter

#: Ops that convert without their constants, but then lose their static sizes.
_SIZING = frozenset(["onnx.Resize", "onnx.Upsample"])


@dataclass
class Separated:
    module: ir.Module
    weights: dict[str, Array]
    #: Weights that stay in the module, since a rule needs their values.
    needed: list[str]


def _feeding(ops: list[ir.Operation], readers: Collection[str]) -> set[ir.Operation]:
    """Finds the constants from which alone an operand of one of the ops ``readers`` is computed."""
    roots: dict[ir.Value, frozenset[ir.Operation]] = {}
    found: set[ir.Operation] = set()
    for op in ops:
        known = [roots[x] for x in op.operands if x in roots]
        if op_name(op) in readers:
            found.update(*known)
        if len(known) == len(op.operands) and not len(op.regions):
            roots.update(dict.fromkeys(op.results, frozenset().union(*known) or frozenset([op])))
    return found


def _weight(op: ir.Operation) -> tuple[str, Tensor] | None:
    """Reads a weight. Gives None for a setting: a number, a mask, a few sizes or axes."""
    if (elements := literals.elements_of(op)) is None:
        return None
    declared = tensor_type_of(op.result.type)
    if declared is not None and declared.element is None:
        return None
    name, tensor = literals.name_of(op, elements), literals.attribute_value(elements)
    size = tensor.array.size
    if not tensor.rank or not size or tensor.dtype is BOOL:
        return None
    if name:
        return None if tensor.dtype.is_integer and size <= FOLD_LIMIT else (name, tensor)
    large = size > constants.INLINE_LIMIT and not constants.is_splat(tensor.array)
    return ("constant", tensor) if large else None


def _separate(module: ir.Module, readers: Collection[str]) -> Separated:
    done, symbols = Separated(module, {}, []), ir.SymbolTable(module.operation)
    functions = [op for op in emit.operations(module.body) if op.name == "func.func"]
    ops = [op for function in functions for op in emit.walk(function)]
    needed = _feeding(ops, readers)
    made: dict[tuple[str, ir.Attribute | None], ir.Attribute] = {}
    repeats: Counter[str] = Counter()
    for op in ops:
        if (found := _weight(op)) is None:
            continue
        name, tensor = found
        if op in needed:
            done.needed.append(name)
            continue
        with op.location:
            if (key := (name, literals.elements_of(op))) not in made:
                while name in done.weights:
                    repeats[key[0]] += 1
                    name = f"{key[0]}_{repeats[key[0]]}"
                done.weights[name] = tensor.array
                with ir.InsertionPoint(functions[0]):
                    made[key] = ir.FlatSymbolRefAttr.get(
                        symbols.insert(_global(name, tensor)).value
                    )
            with ir.InsertionPoint(op):
                value = emit.value(
                    "ml_program.global_load_const", tensor.type, **{"global": made[key]}
                )
                if op.name != "arith.constant":
                    value = emit.value("torch_c.from_builtin_tensor", op.result.type, value)
        op.result.replace_all_uses_with(value)
        op.erase()
    return done


def _global(name: str, tensor: Tensor) -> ir.Operation:
    return emit.op(
        "ml_program.global",
        sym_name=ir.StringAttr.get(name),
        sym_visibility=ir.StringAttr.get("private"),
        type=ir.TypeAttr.get(tensor.type),
        value=parameter(name, tensor.type),
    )


def lower_without_weights(imported: ir.Module, lower: Callable[[ir.Module], None]) -> Separated:
    """Converts ``imported``. If an op is refused, it tries again with that op's constants in."""
    if archived_sizes(imported):
        raise ModelError("the module already has its weights in an archive")
    load_casts(imported.context)
    readers = set(_SIZING)
    while True:
        with imported.context, ir.Location.unknown():
            done = _separate(copy_of(imported), readers)
        try:
            lower(done.module)
        except LoweringError as error:
            if (refused := {item.op for item in error.refused}) <= readers:
                raise
            readers |= refused
        else:
            return done
