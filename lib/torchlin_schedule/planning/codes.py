"""Finds the codes and the parameters in the expression for a matrix of constant weights.

It does not depend on how the expression is spelled: the part that reads the bytes is evaluated for
every byte, and compared with what each kind of code would give.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.dtypes import BF16, F16, I8, DType
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import all_within, assumed, is_deferred, sample_of
from torchlin_schedule.graph.elements import HALVES
from torchlin_schedule.graph.expression import (
    Expr,
    Leaf,
    Load,
    compact,
    loads,
    nodes,
    replaced,
    views,
    widened,
)
from torchlin_schedule.graph.folding import fold
from torchlin_schedule.graph.layout import View, common_runs, refined
from torchlin_schedule.kernels.weight_only.weights import WORD_BITS, Formula, QuantizedWeights

_BYTES = np.arange(256, dtype=np.uint8)[:, np.newaxis]
#: The rows of parameters that are tested first, which rules out most arrays quickly.
_SAMPLES = 64
#: Floats of both signs and all magnitudes, most of which 16 bits do not hold.
_FLOATS = np.outer([1, -1], np.geomspace(1e-30, 1e30, 1000)).astype(np.float32)
_NOT_PLAIN = "the weights are not made of plain integers"


def _argument(element: str, number: int) -> Expr:
    return Expr("argument", element, (), number)


def _offset(table: Array, codes: Array) -> int | None:
    """Finds the small integer by which ``table`` exceeds ``codes`` everywhere, if there is one."""
    excess = np.unique(table.astype(np.float64) - codes)
    return int(excess[0]) if len(excess) == 1 and excess[0] in range(-256, 257) else None


def _code_in(
    weight: Expr, data: Load, places: list[Leaf], each: int
) -> tuple[Expr, bool, int] | None:
    """Finds the last node that is a code plus a number.

    Also gives whether the code is signed, and that number. A byte holds ``each`` codes.
    """
    leaves: dict[Expr, Expr] = {
        x: _argument(x.element, int(x is not data)) for x in (data, *places)
    }
    arguments: dict[int, Array] = {0: _BYTES.view(np.int8), 1: np.arange(each)[np.newaxis]}
    bits = 8 // each
    kinds = {False: (_BYTES >> np.arange(0, 8, bits)) & (2**bits - 1)}
    if each == 1:
        kinds[True] = arguments[0]
    for node in reversed(nodes(weight)):
        inside = set(nodes(node))
        outside = set(nodes(weight, [node])) - {node}
        reads_more = any(isinstance(x, Leaf) and x not in leaves for x in inside)
        if reads_more or not outside.isdisjoint(leaves) or node.element in ("i1", *HALVES):
            continue
        table = fold(replaced(node, leaves), arguments, [256, each])
        for signed, codes in kinds.items():
            if table is not None and (offset := _offset(table, codes)) is not None:
                return node, signed, offset
    return None


def _as_type(code: Expr, element: str) -> Expr:
    if element == "i32":
        return code
    if element.startswith("f"):
        return Expr("arith.sitofp", element, (code,))
    return Expr("arith.extsi" if element == "i64" else "arith.trunci", element, (code,))


def _in_fewest_bytes(array: Array) -> tuple[Array, DType]:
    """Stores ``array`` in the fewest bytes that hold each of its elements exactly."""
    if array.shape[1] == 1 and is_deferred(array):  # It would save nothing.
        return array, DType.of(array.dtype)
    if array.dtype == np.float32:
        if assumed(array.view(np.uint32) & 0xFFFF == 0, "scaled by numbers that bf16 holds"):
            return (array.view(np.uint32) >> 16).astype(np.uint16), BF16
        with np.errstate(all="ignore"):
            first = sample_of(array)[:_SAMPLES]
            tests = (x.astype(np.float16) == x for x in (first, array))
            if all(assumed(x, "scaled by numbers that f16 holds") for x in tests):
                return array.astype(np.float16), F16
    elif array.dtype.kind == "i" and all_within(array, I8.lowest, I8.highest):
        return array.astype(np.int8, copy=False), I8
    return array, DType.of(array.dtype)


def _matrix(leaf: Load, view: View, axes: int) -> Array:
    """Gives a constant as [N, K], where K is only its first ``axes`` runs."""
    along_k = view.grouped([range(1, axes + 1)]).axes[0]
    array = leaf.through(View((view.axes[0], along_k), view.offset)).array()
    assert array is not None
    return array


def _range_of(data: Array) -> tuple[int, int]:
    """Gives the bits that hold each of the bytes, and the least number that they stand for."""
    data = compact(data)
    low = int(sample_of(data).min())
    high = int(sample_of(data).max())
    bits = next(n for n in (2, 4, 8) if high - low < 2**n)
    if bits == 8:
        return bits, int(np.iinfo(data.dtype).min)
    half = 2 ** (bits - 1)
    least = next(n for n in (-half, 0, low) if n <= low and high < n + 2 * half)
    all_within(data, least, least + 2 * half - 1)
    return bits, least


def without_rounding(weights: QuantizedWeights) -> QuantizedWeights:
    """Drops a last rounding of each weight to f16 or bf16, which hides its scale."""
    formula = weights.formula
    for node in nodes(formula.weight):
        rest = replaced(formula.weight, {node: (given := _argument("f32", 0))})
        if node.element != "f32" or [x for x in nodes(rest) if x.op == "argument"] != [given]:
            continue
        table = fold(rest, {0: _FLOATS}, _FLOATS.shape)
        with np.errstate(over="ignore"):
            rounded = [_FLOATS.astype(half.numpy).astype(np.float32) for half in (F16, BF16)]
        if table is not None and any(np.array_equal(table, x) for x in rounded):
            return replace(weights, formula=replace(formula, weight=node))
    return weights


def quantized_weights(weight: Expr, lanes: int) -> QuantizedWeights | str:
    """Splits the constant ``weight``, over [N, K], into codes and parameters.

    Gives a text with the reason if the weight-only kernels cannot take it.
    """
    columns, depth = map(int, views(weight)[0].shape)
    if columns < lanes:
        return "fewer columns than a vector"
    runs = common_runs([depth], [view.permuted([1]) for view in views(weight)])
    if runs is None:
        return "the blocks do not nest"
    sizes = list(map(int, runs[0]))
    leaves = {
        x: View((x.view.axes[0], *refined(x.view.permuted([1]), runs).axes), x.view.offset)
        for x in nodes(weight)
        if isinstance(x, Leaf)
    }

    def reach(leaf: Leaf) -> int:
        """Counts the runs of K, up to the last along which ``leaf`` varies."""
        return max((n for n in range(1, len(sizes) + 1) if leaves[leaf].varies(n)), default=0)

    data = max((x for x in loads(weight) if x.element == "i8"), key=reach, default=None)
    if data is None or any(node.op == "extract" for node in nodes(weight)):
        return _NOT_PLAIN
    places = [x for x in leaves if not isinstance(x, Load)]
    each = math.prod(sizes[reach(data) :])
    others = [x for x in loads(weight) if x is not data]
    in_byte = View.strided([columns, *sizes], [0] * len(sizes) + [1])
    is_plain = each in (1, 2, 4) and all(each == sizes[-1] and leaves[x] == in_byte for x in places)
    found = _code_in(weight, data, places, each) if is_plain else None
    if found is None:
        return _NOT_PLAIN
    node, signed, offset = found
    source = _matrix(data, leaves[data], reach(data)).view(np.int8 if signed else np.uint8)
    bits, least = _range_of(source) if each == 1 else (8 // each, 0)
    outer = max(map(reach, others), default=0)
    block = math.prod(sizes[outer:])
    if block < tuning.LEAST_QUANTIZATION_BLOCK or (block < depth and block * bits % WORD_BITS):
        return f"blocks of {block}"
    code = _argument("i32", 0)
    arrays = []
    parameters = []
    changes = {node: _as_type(code, node.element)}
    for leaf in others:
        if leaf.element == "i1":
            return "the weights have a mask"
        array, dtype = _in_fewest_bytes(_matrix(leaf, leaves[leaf], outer))
        arrays.append(array)
        stored = _argument(dtype.storage, len(arrays))
        parameters.append(stored)
        if stored.element == leaf.element:
            changes[leaf] = stored
        elif stored.element == "i8":
            changes[leaf] = Expr("arith.extsi", leaf.element, (stored,))
        else:
            changes[leaf] = widened(stored)
    formula = Formula(replaced(weight, changes), code, tuple(parameters), offset + least)
    return QuantizedWeights(formula, source, each, bits, least, arrays, block)
