"""Brings weights that a model unpacks by hand to the form that ``codes.py`` reads.

GPTQ and AWQ keep several codes in a word, along either axis and in any order, and may look up each
term's scale in a table of groups. The spelling does not matter: the integers are computed here, as
are the parameters, and the blocks are then found in those values.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from torchlin_ir.constants import Array
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import all_within, assumed, contiguous, sample_of
from torchlin_schedule.graph.expression import (
    Buffer,
    Expr,
    constant,
    literal,
    load,
    nodes,
    replaced,
    views,
)
from torchlin_schedule.graph.folding import INTEGERS, folded, source_of
from torchlin_schedule.graph.layout import Run, Shape, View, merged

#: The columns whose parameters tell the groups apart. All are compared afterwards.
_SAMPLES = 32


class Unpacked(NamedTuple):
    #: Over [N, K], from a byte for each code and from parameters that a block shares.
    weight: Expr
    #: If the groups were scattered along K: where each term comes from.
    order: Array | None


def _values(expr: Expr, shape: Shape) -> Array:
    array = folded(expr, shape).array()
    assert array is not None
    return array


def _bits_for(codes: Array) -> int | None:
    sample = sample_of(codes)
    span = int(sample.max()) - int(sample.min())
    return next((bits for bits in (2, 4, 8) if span < 2**bits), None)


def _codes(weight: Expr, shape: Shape) -> tuple[Expr, Array] | None:
    """Finds the integer node with the fewest bits through which all of the packed data pass."""
    sources = {x: source_of(x) for x in nodes(weight)}
    words = {x: found.buffer for x, found in sources.items() if found and x.element in INTEGERS}
    data = max(words.values(), key=lambda buffer: int(buffer.bytes), default=None)
    if data is None:
        return None
    reads = {x for x, buffer in words.items() if buffer is data}
    best = None
    fewest = 8
    known: dict[Expr, Expr] = {}
    for node in nodes(weight):
        if node.element not in INTEGERS or not reads.isdisjoint({*nodes(weight, [node])} - {node}):
            continue
        values = _values(replaced(node, known), shape)
        known = {node: constant(values)}
        if (bits := _bits_for(values)) is not None and bits <= fewest:
            best = node, values
            fewest = bits
    return best


def _block_size(parameters: list[Array], depth: int) -> int:
    """Finds the longest blocks along K within which no parameter changes."""
    changes = np.zeros(depth - 1, bool)
    for x in map(sample_of, parameters):
        bits = x.view(f"u{x.itemsize}")
        changes |= (bits[:, 1:] != bits[:, :-1]).any(0)
    return int(np.gcd.reduce([depth, *(np.flatnonzero(changes) + 1)]))


def _from_bytes(codes: Array, element: str) -> Expr:
    low = int(sample_of(codes).min())
    all_within(codes, low, low + 255)
    expr: Expr = constant(contiguous((codes - low).astype(np.int8)))
    expr = expr if element == "i8" else Expr("arith.extui", element, (expr,))
    return Expr("arith.addi", element, (expr, literal(low, element)))


def _by_blocks(parameter: Array, block: int) -> Expr:
    columns, depth = parameter.shape
    count = depth // block
    blocks = parameter.view(f"u{parameter.itemsize}").reshape(columns, count, block)
    assumed(blocks == blocks[..., :1], "quantized in the same groups")
    axes = merged([Run(columns, count)]), merged([Run(count, 1), Run(block, 0)])
    return load(Buffer.constant(parameter[:, ::block]), View(axes))


def unpacked(weight: Expr) -> Unpacked | None:
    """Rewrites the constant ``weight``, over [N, K]. Gives None if it has no small integers."""
    shape = views(weight)[0].shape
    if (found := _codes(weight, shape)) is None:
        return None
    code, codes = found
    coded = {code}
    for node in nodes(weight, [code]):
        if coded.intersection(node.args):
            coded.add(node)
    if any(node.op == "extract" for node in coded - {code}):
        return None
    others = (arg for node in nodes(weight, [code]) if node in coded - {code} for arg in node.args)
    parameters = {x: _values(x, shape) for x in others if x not in coded and views(x)}
    order = None
    block = _block_size(list(parameters.values()), codes.shape[1])
    if parameters and block < tuning.LEAST_QUANTIZATION_BLOCK:
        rows = (row for x in parameters.values() for row in sample_of(x)[:_SAMPLES])
        order = np.lexsort([row.astype(float) for row in rows])
        codes = np.take(codes, order, 1)
        parameters = {node: np.take(x, order, 1) for node, x in parameters.items()}
        block = _block_size(list(parameters.values()), codes.shape[1])
    changes = {node: _by_blocks(x, block) for node, x in parameters.items()}
    return Unpacked(replaced(weight, changes | {code: _from_bytes(codes, code.element)}), order)
