"""From a seed to a graph. A theme is a mix of the families of ops."""

from __future__ import annotations

import math

import numpy as np

from random_graphs.case import Case
from random_graphs.families.control import branch, loop, scan
from random_graphs.families.corners import (
    equals_its_maximum,
    exact_roundings,
    folded,
    many_operands,
    masked_softmax,
    outliers,
    several_uses,
)
from random_graphs.families.elementwise import (
    binary,
    cast,
    compare,
    integer,
    logic,
    rounding,
    unary,
    where,
)
from random_graphs.families.movement import (
    concat,
    expand,
    from_sizes,
    gather,
    pad,
    rearrange,
    reshape,
    scatter,
    size_arithmetic,
    slice_,
    split,
    squeeze,
    transpose,
)
from random_graphs.families.products import attention, einsum, gemm, matmul
from random_graphs.families.quantization import quantized
from random_graphs.families.reductions import norm, order, reduce, softmax
from random_graphs.families.windows import conv, conv_transpose, pool, resize
from random_graphs.graph import CHANNELS, SIZES, Graph
from random_graphs.protos import has_body, reads
from random_graphs.values import (
    BF16,
    F16,
    F32,
    Value,
)

TARGETS = ["cpu", "x86-64-v3"]
ELEMENTWISE = [unary, unary, binary, binary, binary, where]
VIEWS = [
    transpose,
    transpose,
    transpose,
    reshape,
    reshape,
    reshape,
    slice_,
    slice_,
    concat,
    concat,
    pad,
    pad,
    split,
    squeeze,
    gather,
    expand,
    rearrange,
    size_arithmetic,
]
IMAGES = [conv, conv, conv, conv, conv, conv_transpose, pool, pool, resize, norm, pad, concat]
PRODUCTS = [matmul, matmul, matmul, gemm, einsum, attention, attention, softmax, norm, reduce]
REDUCTIONS = [reduce, reduce, reduce, softmax, norm, order]
TYPES = [cast, cast, cast, integer, integer, compare, logic, where, rounding, scatter, from_sizes]
CORNERS = [
    masked_softmax,
    masked_softmax,
    outliers,
    folded,
    folded,
    many_operands,
    several_uses,
    equals_its_maximum,
    exact_roundings,
]
CONTROL = [branch, branch, branch, loop, loop, loop, scan]
EVERYTHING = ELEMENTWISE + VIEWS + IMAGES + PRODUCTS + REDUCTIONS + TYPES
THEMES = {
    "images": IMAGES * 3 + ELEMENTWISE * 3 + VIEWS,
    "products": PRODUCTS * 2 + ELEMENTWISE * 2 + VIEWS,
    "views": VIEWS * 2 + ELEMENTWISE * 2 + REDUCTIONS + [matmul, conv, pool] * 2,
    "reductions": REDUCTIONS * 3 + ELEMENTWISE * 2 + VIEWS + [matmul],
    "types": TYPES * 3 + VIEWS + ELEMENTWISE + REDUCTIONS + [matmul, conv],
    "quantized": [quantized] * 40 + VIEWS + ELEMENTWISE,
    "control": CONTROL * 2 + ELEMENTWISE + VIEWS + [matmul, conv, reduce],
    "mixed": EVERYTHING + CORNERS + [quantized, quantized, branch, loop],
    "corners": CORNERS * 4 + ELEMENTWISE + VIEWS[::2] + REDUCTIONS + [matmul, conv],
}
#: The themes of consecutive seeds. Every graph of the theme "control" has a branch or a loop.
_CYCLE = [*THEMES, "control"]


def theme_of(seed: int) -> str:
    return _CYCLE[seed % len(_CYCLE)]


def _first_input(g: Graph, theme: str) -> Value:
    dtype = F32 if theme == "quantized" else g.one([F32] * 10 + [F16, BF16])
    is_image = theme in ("images", "quantized")
    while True:
        rank = g.one([3, 4, 4, 4, 5] if is_image else [2, 3, 3, 4, 4])
        shape = [g.one(SIZES[:12] if rank == 5 else SIZES) for _ in range(rank)]
        shape[0] = g.one([1, 1, 2, 3]) if rank > 2 else shape[0]
        shape[-1 if theme == "products" else 1] = g.one(CHANNELS)
        if theme == "products" and g.chance(0.6):
            shape[-2] = g.one([16, 17, 33, 49, 70])
        for name in list(g.symbols)[: g.between(1, 2)]:
            shape[g.one([n for n in range(rank) if n != 1 or not is_image])] = name
        if math.prod(n if isinstance(n, int) else max(g.symbols[n]) for n in shape) < 40_000:
            return g.input(dtype, shape)


def generate(seed: int) -> Case:
    g, theme = Graph(seed), theme_of(seed)
    g.pool.append(_first_input(g, theme))
    with np.errstate(all="ignore"):
        g.grow(THEMES[theme], g.between(5, 25))
        if theme == "control" and not any(map(has_body, g.nodes)):
            g.grow(CONTROL, 1)
    used = {name for node in g.nodes for name in reads(node)}
    made = {name for node in g.nodes for name in node.output}
    outputs = [x.name for x in g.pool if x.name in made and (x.name not in used or g.chance(0.08))]
    return Case(g, theme, g.one(TARGETS), tuple(dict.fromkeys(outputs)))
