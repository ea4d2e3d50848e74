"""Convolutions, pools and resizing."""

from __future__ import annotations

import math

import numpy as np

from random_graphs.graph import CHANNELS, Graph
from random_graphs.values import (
    EXACT,
    F32,
    SUMS,
    Value,
    require,
)


def window(g: Graph, count: int) -> tuple[list[int], dict]:
    if g.chance(0.4):
        return [3] * count, {"pads": [g.one([1, 1, 0])] * 2 * count}
    kernel, attributes = [g.one([1, 1, 2, 3, 3, 4, 5]) for _ in range(count)], {}
    if g.chance(0.7):
        attributes["pads"] = [g.between(0, k - 1) for k in kernel * 2]
    if g.chance(0.5):
        attributes["strides"] = [g.one([1, 2, 2, 3]) for _ in kernel]
    if g.chance(0.25):
        attributes["dilations"] = [g.one([1, 2, 3]) for _ in kernel]
    elif "pads" not in attributes and g.chance(0.5):
        attributes["auto_pad"] = g.one(["SAME_UPPER", "SAME_LOWER"])
    return kernel, attributes


def image(g: Graph, kinds: str = "f") -> Value:
    x = g.pick(kinds, (3, 4, 5))
    require(x.is_static(1) and 0 < x.shape[1] <= 160)
    return x


def filters(g: Graph, x: Value) -> tuple[list[int], dict]:
    channels, (kernel, attributes) = x.shape[1], window(g, x.rank - 2)
    divisors = [n for n in range(1, channels + 1) if channels % n == 0]
    group = g.one([1, 1, 1, channels, g.one(divisors)])
    each = g.one([channels, *CHANNELS]) if group == 1 else g.one([1, 1, 1, 2, 3, 17])
    return [group * each, channels // group, *kernel], {**attributes, "group": group}


def conv(g: Graph, x: Value | None = None):
    x = x or image(g)
    shape, attributes = filters(g, x)
    bias = [g.weights(x.dtype, shape[:1])] * g.chance(0.6)
    w = g.weights(x.dtype, shape, math.prod(shape[1:]))
    return g.op("Conv", x, w, *bias, noise=SUMS, **attributes)


def conv_transpose(g: Graph):
    x = image(g)
    (count, depth, *kernel), attributes = filters(g, x)
    attributes.pop("auto_pad", None)
    if "strides" in attributes and g.chance(0.5):
        attributes["output_padding"] = [g.between(0, s - 1) for s in attributes["strides"]]
    w = g.weights(
        x.dtype, [x.shape[1], count // attributes["group"], *kernel], depth * math.prod(kernel)
    )
    bias = [g.weights(x.dtype, [count])] * g.chance(0.5)
    return g.op("ConvTranspose", x, w, *bias, noise=SUMS, **attributes)


def pool(g: Graph, x: Value | None = None):
    x = x or g.pick(ranks=(3, 4, 5))
    kind = g.one(["MaxPool"] * 3 + ["AveragePool"] * 3 + ["GlobalAveragePool", "GlobalMaxPool"])
    require(all(0 not in x.runs[t][0].shape[1:] for t in g.trials))
    if kind.startswith("Global"):
        return g.op(kind, x, noise=SUMS)
    kernel, attributes = window(g, x.rank - 2)
    attributes.pop("auto_pad", None)
    pads, steps = attributes.get("pads", [0] * 6), attributes.get("dilations", [1] * 3)
    for t in g.trials:  # Every window must hold a real element, and fit.
        for n, (size, k) in enumerate(zip(x.runs[t][0].shape[2:], kernel, strict=True)):
            require(
                size >= steps[n] and size + pads[n] + pads[n + len(kernel)] > (k - 1) * steps[n]
            )
    attributes["ceil_mode"] = int(g.chance(0.25))
    if kind == "AveragePool":
        attributes["count_include_pad"] = int(g.chance(0.5))
    return g.op(
        kind, x, kernel_shape=kernel, noise=EXACT if kind == "MaxPool" else SUMS, **attributes
    )


def resize(g: Graph):
    x, mode = g.pick(ranks=(3, 4)), g.one(["nearest", "nearest", "linear", "linear", "cubic"])
    scales = np.array([1, 1, *(g.one([0.5, 1, 2, 2, 3]) for _ in x.shape[2:])], F32)
    how = g.one(["half_pixel", "asymmetric", "pytorch_half_pixel"])
    require(all(0 not in x.runs[t][0].shape[1:] for t in g.trials))
    return g.op(
        "Resize",
        x,
        None,
        scales,
        mode=mode,
        coordinate_transformation_mode=how,
        noise=EXACT if mode == "nearest" else SUMS,
    )
