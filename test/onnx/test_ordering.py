"""ONNX's scatters, scans, sorts and data-dependent sizes, against ONNX Runtime."""

import numpy as np
import pytest

import torchlin
from support.with_onnx import assert_same, check, check_model, model, node, reference


def i64(*values):
    return np.array(values, np.int64)


def dynamic_model(nodes, inputs, outputs, constants=None):
    shapes = {name: [f"{name}{n}" for n in range(a.ndim)] for name, a in inputs.items()}
    return model(nodes, inputs, constants, outputs=outputs, shapes=shapes)


def check_sizes(nodes, make, sizes, outputs, constants=None):
    """Compiles once with every size dynamic, and compares on ``make(rng, size)`` for each size."""
    rng = np.random.default_rng(0)
    proto = dynamic_model(nodes, make(rng, sizes[0]), outputs, constants)
    compiled = torchlin.compile(proto, threads=1)
    for size in sizes:
        inputs = list(make(rng, size).values())
        assert_same(compiled(*inputs), reference(proto, inputs))
    return compiled


def test_scans_and_top_k():
    nodes = [
        node("CumSum", "x one", "a"),
        node("CumSum", "a one", "b", exclusive=1, reverse=1),
        node("TopK", "x k", "c d"),
        node("TopK", "b k", "e f", largest=0),
    ]
    constants = {"one": np.array(1), "k": i64(3)}
    sizes = [3, 8, 9, 64, 65, 100_000]
    check_sizes(
        nodes, lambda rng, n: {"x": rng.integers(-9, 9, (2, n))}, sizes, "a b c d e f", constants
    )


@pytest.mark.parametrize("ascending", [0, pytest.param(1, marks=pytest.mark.full)])
def test_unique(ascending):
    nodes = [
        node("Unique", "x", "a b c d", sorted=ascending),
        node("Unique", "x", "e f g h", sorted=ascending, axis=0),
    ]

    def make(rng, n):
        return {"x": rng.integers(-2, 3 + n // 50, (n, 2)).astype(np.float32)}

    check_sizes(nodes, make, [1, 7, 40, 3000], "a b c d e f g h")


def test_non_zero_and_compress():
    nodes = [node("NonZero", "x", "a"), node("Compress", "x keep", "b", axis=1)]

    def make(rng, n):
        return {"x": rng.integers(0, 2, (3, n, 2)), "keep": rng.random(n // 2) < 0.5}

    compiled = check_sizes(nodes, make, [6, 2, 0, 20_000], "a b")
    with pytest.raises(torchlin.TorchlinError, match="out of range"):
        compiled(np.zeros((3, 1, 2), np.int64), np.array([False, True]))


def test_scatter():
    nodes = [
        node("ScatterElements", "x i u", "a", axis=1, reduction="add"),
        node("ScatterElements", "a i u", "b", axis=-1),
        node("ScatterND", "x points v", "c", reduction="max"),
    ]

    def make(rng, n):
        i = rng.integers(-50, 50, (2, n))
        points = np.stack([rng.integers(-3, 3, n), i[0]], 1)
        x, u = rng.integers(-9, 9, (3, 50)), rng.integers(-9, 9, (2, n))
        return {"x": x, "i": i, "u": u, "points": points, "v": u[0]}

    inputs = make(np.random.default_rng(1), 5)
    check(nodes, inputs, outputs="a b c")
    shapes = {"x": ["r", "c"], "i": [2, "n"], "u": [2, "n"], "points": ["n", 2], "v": ["n"]}
    proto = model(nodes, inputs, outputs="a b c", shapes=shapes)
    compiled = check_model(proto, list(inputs.values()))
    for n in 1, 33, 100_000:
        many = list(make(np.random.default_rng(n), n).values())
        assert_same(compiled(*many), reference(proto, many))
    for name in "i", "points":
        with pytest.raises(torchlin.TorchlinError, match="out of range"):
            compiled(*(inputs | {name: inputs[name] - 100}).values())


def test_non_max_suppression():
    nodes = [
        node("NonMaxSuppression", "boxes scores most overlap", "a"),
        node("NonMaxSuppression", "boxes scores most overlap least", "b", center_point_box=1),
    ]
    constants = {"most": i64(20), "overlap": np.float32([0.3]), "least": np.float32([0.6])}

    def make(rng, n):
        return {"boxes": rng.random((2, n, 4), "f"), "scores": rng.random((2, 3, n), "f")}

    check_sizes(nodes, make, [9, 1, 500], "a b", constants)


@pytest.mark.full
def test_rearranging():
    rng = np.random.default_rng(0)
    nodes = [
        node("Trilu", "x k", "a", upper=0),
        node("ReverseSequence", "x lengths", "b"),
        node("OneHot", "lengths depth values", "c", axis=0),
    ]
    inputs = {"x": rng.random((4, 3, 5), "f"), "k": np.array(-1), "lengths": i64(4, 1, 2)}
    constants = {"depth": np.array(3), "values": np.float32([2, 5])}
    compiled = check(nodes, inputs, constants, outputs="a b c")
    with pytest.raises(torchlin.TorchlinError, match="out of range"):
        compiled(inputs["x"], inputs["k"], i64(5, 1, 2))
