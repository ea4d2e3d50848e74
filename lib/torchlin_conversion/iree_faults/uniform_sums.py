"""Works around a fault in MLIR's vectorizer that makes sums of equal terms wrong.

When IREE finds that the term of a reduction is the same in every step, it hoists the term out of
the loop, and the vectorizer then adds it once: the sum of 15 ones is 1. No list can hold all that
IREE may find, such as ``m | ~m``. So every sum and product is guarded, unless its term comes from
data by ops that never fold to a constant. A guarded term depends on an input that is hidden.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from torch_mlir import ir

from torchlin_conversion.builders.structured import blank, generic
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.iree_faults.opaque import Opaque
from torchlin_conversion.iree_faults.reading import (
    functions,
    host_ops,
    is_tensor,
    producer,
)
from torchlin_ir import emit
from torchlin_ir.dtypes import I32
from torchlin_ir.scalar import Scalar, where

#: What is certain of a value: nothing; that it varies; that each slice of it varies too.
_UNKNOWN, _VARIES, _VARIES_EVERYWHERE = range(3)

_RESHAPES = ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape")
_ARITH = "addf subf mulf divf negf maximumf minimumf maxnumf minnumf"
_CASTS = "extf truncf extsi extui sitofp uitofp fptosi bitcast"
_MATH = "absf ceil erf exp floor fma log roundeven rsqrt sqrt tanh"
#: With an operand that varies, these fold to no constant but NaN, and any sum of NaN is right.
_NEVER_CONSTANT = {f"arith.{name}" for name in f"{_ARITH} {_CASTS}".split()}
_NEVER_CONSTANT |= {f"math.{name}" for name in _MATH.split()}
#: The ways to combine terms for which their number matters.
_COUNTING = ("arith.addf", "arith.addi", "arith.mulf", "arith.muli", "arith.xori")
#: An op in a body that adds a term to a total, and the position of the term.
_Term: TypeAlias = tuple[ir.Operation, int]


def _shape(value: ir.Value) -> list[int]:
    return list(value.type.shape) if is_tensor(value) else []


def _is_single(value: ir.Value) -> bool:
    return set(_shape(value)) <= {1}


def _loops_read(op: ir.Operation) -> list[list[str]] | None:
    """For each operand, how each of its axes is indexed, if ``op`` tells."""
    if "indexing_maps" not in op.attributes:
        return None
    results = [re.search(r"-> \((.*)\)>", str(each)) for each in op.attributes["indexing_maps"]]
    return [found[1].split(", ") if found and found[1] else [] for found in results]


def _long_loops(op: ir.Operation) -> list[set[str]] | None:
    """For each operand, the loops of more than one step that it is read along."""
    if (read := _loops_read(op)) is None:
        return None
    return [
        {at for at, n in zip(axes, _shape(x), strict=True) if n != 1 and re.fullmatch(r"d\d+", at)}
        for x, axes in zip(op.operands, read, strict=True)
    ]


def _terms(op: ir.Operation) -> Iterator[_Term]:
    arguments = list(op.regions[0].blocks[0].arguments)
    for total in arguments[len(arguments) - len(op.results) :]:
        for use in list(total.uses):
            if use.owner.operation.name in _COUNTING:
                yield use.owner.operation, 1 - use.operand_number


def _disguise_terms(op: ir.Operation, terms: list[_Term], zero: Tensor) -> ir.Operation:
    """A copy of a generic. Each choice folds only if its term is neutral, which does no harm."""
    maps = list(op.attributes["indexing_maps"])
    everywhere = ir.AffineMapAttr.get(ir.AffineMap.get(maps[0].value.n_dims, 0, []))
    new = emit.op(
        op.name,
        [zero.value, *op.operands],
        [x.type for x in op.results],
        1,
        indexing_maps=ir.ArrayAttr.get([everywhere, *maps]),
        iterator_types=op.attributes["iterator_types"],
        **emit.segments(1 + len(maps) - len(op.results), len(op.results)),
    )
    old = op.regions[0].blocks[0]
    with emit.body(new, [emit.type_("i32"), *(x.type for x in old.arguments)]) as arguments:
        always = (Scalar(arguments[0], I32) == 0).value
        copies = emit.cloned(
            emit.operations(old), dict(zip(old.arguments, arguments[1:], strict=True))
        )
    for original, position in terms:
        adding = copies[original.result].owner.operation
        term, neutral = adding.operands[position], int(adding.name.startswith("arith.mul"))
        attribute = ir.FloatAttr if isinstance(term.type, ir.FloatType) else ir.IntegerAttr
        with ir.InsertionPoint(adding):
            other = emit.value("arith.constant", term.type, value=attribute.get(term.type, neutral))
            adding.operands[position] = emit.value("arith.select", term.type, always, term, other)
    return new


def _disguise_input(op: ir.Operation, zero: Tensor) -> None:
    """For a named op, whose body is fixed."""
    x = Tensor.wrap(op.operands[0])
    axes, out = range(x.rank), blank(x.shape, x.dtype)
    inputs = [(x, axes), (zero, range(0))]
    (same,) = generic(x.rank, inputs, [(out, axes)], lambda e, z, _: where(z == 0, e, 0))
    op.operands[0] = same.value


def _disguise(op: ir.Operation, terms: list[_Term], opaque: Opaque) -> None:
    with ir.InsertionPoint(op), op.location:
        number = opaque.zero().to(I32).value
        zero = Tensor.wrap(emit.value("tensor.from_elements", emit.type_("tensor<i32>"), number))
        if op.name != "linalg.generic":
            return _disguise_input(op, zero)
        new = _disguise_terms(op, terms, zero)
    for old, result in zip(op.results, new.results, strict=True):
        old.replace_all_uses_with(result)
    op.erase()


class _Variation:
    """Visits the ops of a function in order."""

    def __init__(self, function: ir.Operation) -> None:
        self.known: dict[ir.Value, int] = defaultdict(int)
        self.doubtful: dict[ir.Operation, list[_Term]] = {}
        if "sym_visibility" not in function.attributes:  # Others may be inlined.
            inputs = function.regions[0].blocks[0].arguments
            self.known.update({x: _VARIES_EVERYWHERE for x in inputs if not _is_single(x)})

    def _of_element(self, op: ir.Operation) -> int:
        given = [self.known[x] for x in op.operands]
        if op.name == "arith.select":
            return max(min(given[0], max(given[1:])), min(given[1:]))
        has_constant = "arith.constant" in map(producer, op.operands)
        is_shift = has_constant and op.name in ("arith.addi", "arith.subi")
        return max(given) if is_shift or op.name in _NEVER_CONSTANT else _UNKNOWN

    def _of_tensor(self, op: ir.Operation) -> int:
        given = [self.known[x] for x in op.operands if is_tensor(x)]
        if op.name == "arith.constant":
            return _UNKNOWN if getattr(op.attributes["value"], "is_splat", False) else _VARIES
        if op.name in _RESHAPES:
            return given[0]
        if op.name == "tensor.extract_slice":
            return given[0] if given[0] == _VARIES_EVERYWHERE else _UNKNOWN
        if op.name in ("tensor.concat", "tensor.pad"):
            whole = min(given) if op.name == "tensor.concat" else _UNKNOWN
            return max(whole, min(max(given), _VARIES))
        return _UNKNOWN

    def _varies(self, adding: ir.Operation, position: int) -> bool:
        """A product of integers can fold only to 0, and any sum of zeros is right."""
        term = adding.operands[position]
        if adding.name == "arith.addi" and producer(term) == "arith.muli":
            return any(self.known[x] for x in term.owner.operands)
        return bool(self.known[term])

    def _visit_kernel(self, op: ir.Operation) -> list[int]:
        block, along = op.regions[0].blocks[0], _long_loops(op)
        loops = set().union(*along or ())
        for n, (argument, x) in enumerate(zip(block.arguments, op.operands, strict=False)):
            is_repeated = op.name == "linalg.broadcast" or (along is not None and along[n] != loops)
            self.known[argument] = min(self.known[x], _VARIES) if is_repeated else self.known[x]
        *ops, end = emit.operations(block)
        for inner in ops:
            self.known.update(dict.fromkeys(inner.results, self._of_element(inner)))
        reduces = along is None or loops != along[-1]
        if reduces and (doubtful := [term for term in _terms(op) if not self._varies(*term)]):
            self.doubtful[op] = doubtful
        if reduces and along is not None:  # IREE stores the result, and does not look into it.
            return [_VARIES_EVERYWHERE] * len(op.results)
        return [self.known[x] for x in end.operands]

    def visit(self, op: ir.Operation) -> None:
        if not len(op.results) or not is_tensor(op.results[0]):
            return
        is_kernel = op.name.startswith("linalg.") and len(op.regions)
        found = self._visit_kernel(op) if is_kernel else [self._of_tensor(op)]
        for result, level in zip(op.results, found, strict=False):
            self.known[result] = _UNKNOWN if _is_single(result) else level


def guard_uniform_sums(root: ir.Operation) -> None:
    opaque = Opaque(root)
    for function in functions(root):
        variation = _Variation(function)
        for op in host_ops(function):
            variation.visit(op)
        for op, terms in variation.doubtful.items():
            _disguise(op, terms, opaque)
