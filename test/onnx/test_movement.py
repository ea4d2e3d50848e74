"""ONNX's views, slices, pads and gathers, against ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support.with_onnx import assert_same, check, model, node, reference

FAR = 2**63 - 1


def i64(*values):
    return np.array(values, np.int64)


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def graph(calls):
    """Nodes, operands and outputs for ``calls``: (op, operands after ``x``, attributes)."""
    nodes, operands = [], {}
    for n, (op, arrays, attributes) in enumerate(calls):
        names = ["_" if a is None else f"c{n}_{k}" for k, a in enumerate(arrays)]
        operands |= {name: a for name, a in zip(names, arrays, strict=True) if a is not None}
        nodes.append(node(op, " ".join(["x", *names]), f"y{n}", **attributes))
    return nodes, operands, " ".join(f"y{n}" for n in range(len(calls)))


def check_calls(x, calls, form):
    nodes, operands, outputs = graph(calls)
    if form == "operands are inputs":
        return check(nodes, {"x": x, **operands}, outputs=outputs)
    shapes = {"x": list("abcd"[: x.ndim])} if form == "dynamic" else None
    return check(nodes, {"x": x}, operands, outputs=outputs, shapes=shapes)


FORMS = pytest.mark.parametrize(
    "form", [pytest.param("static", marks=pytest.mark.full), "dynamic", "operands are inputs"]
)


@FORMS
def test_views(form):
    calls = [
        ("Shape", [], {"start": -2}),
        ("Size", [], {}),
        ("Reshape", [i64(0, -1, 3)], {}),
        ("Reshape", [i64(3, 2, 2, 2)], {}),
        ("Flatten", [], {"axis": -1}),
        ("Flatten", [], {"axis": 0}),
        ("Squeeze", [i64(-3)], {}),
        ("Unsqueeze", [i64(4, -6)], {}),
        ("Transpose", [], {}),
        ("Expand", [i64(2, 1, 3, 1, 4)], {}),
        ("Tile", [i64(2, 3, 1, 2)], {}),
    ]
    check_calls(counting(2, 1, 3, 4), calls, form)


@FORMS
def test_slices_and_pads(form):
    calls = [
        ("Slice", [i64(1, -2), i64(FAR, 9), i64(-1, 0)], {}),
        ("Slice", [i64(9, 0), i64(-FAR - 1, 4), i64(1, 0), i64(-2, 3)], {}),
        ("Slice", [i64(7), i64(9)], {}),
        ("Pad", [i64(1, -1, 0, 2), np.array(7, np.float32)], {}),
        ("Pad", [i64(2, 3), None, i64(-1)], {"mode": "reflect"}),
        ("Pad", [i64(2, -1, 6, 3)], {"mode": "edge"}),
        ("Pad", [i64(1, 2, 3, 4)], {"mode": "wrap"}),
        ("CenterCropPad", [i64(7, 2)], {}),
    ]
    check_calls(counting(4, 5), calls, form)


@FORMS
def test_gathers(form):
    calls = [
        ("Gather", [np.array(-1)], {"axis": 1}),
        ("Gather", [i64([0, 2], [4, 6])], {"axis": 2}),
        ("Gather", [np.array([-1, 0, 2, 2], np.int32)], {"axis": -2}),
        ("GatherElements", [i64([[6, -7]], [[1, 3]])], {"axis": 2}),
        ("GatherND", [i64([1, -1], [0, 2], [0, 0])], {}),
        ("GatherND", [i64([[2], [0]], [[-1], [1]])], {"batch_dims": 1}),
    ]
    check_calls(counting(2, 3, 7, dtype=np.uint8), calls, form)


@pytest.mark.parametrize(
    "shapes", [pytest.param(None, marks=pytest.mark.full), {"x": ["n", "c", "h", "w"]}]
)
def test_splits_joins_and_blocks(shapes):
    nodes = [
        node("Split", "x", "a b c", axis=1, num_outputs=3),
        node("Split", "x lengths", "d e f", axis=-1),
        node("Concat", "c a c", "g", axis=-3),
        node("DepthToSpace", "x", "h", blocksize=2),
        node("DepthToSpace", "x", "i", blocksize=2, mode="CRD"),
        node("SpaceToDepth", "x", "j", blocksize=2),
    ]
    inputs, constants = {"x": counting(2, 8, 2, 4)}, {"lengths": i64(1, 0, 3)}
    check(nodes, inputs, constants, outputs="a b c d e f g h i j", shapes=shapes)


def test_old_opsets_take_attributes():
    nodes = [
        node("Slice", "x", "a", starts=[1], ends=[-1], axes=[1]),
        node("Pad", "x", "b", pads=[0, 1, 2, 0], value=1.5),
        node("Unsqueeze", "x", "u", axes=[0, 2]),
        node("Squeeze", "u", "c"),
        node("Split", "x", "d e", axis=1, split=[1, 3]),
        node("Split", "x", "f g"),
    ]
    check(nodes, {"x": counting(2, 4)}, outputs="a b c d e f g", opset=7)


@pytest.fixture(scope="module")
def any_slice():
    inputs = {"x": counting(5), "start": i64(0), "end": i64(1), "step": i64(1)}
    slices = [node("Slice", "x start end _ step")]
    proto = model(slices, inputs, shapes={"x": ["n"]})
    return proto, torchlin.compile(proto, threads=1)


POSITIONS = st.integers(-8, 8) | st.sampled_from([FAR - 1, -FAR - 1])


@given(
    st.lists(
        st.tuples(st.integers(1, 6), POSITIONS, POSITIONS, st.integers(-4, 4).filter(bool)),
        min_size=30,
        max_size=30,
    )
)
def test_any_slice_at_run_time(any_slice, cases):
    proto, compiled = any_slice
    for size, *bounds in cases:
        inputs = [counting(size), *map(i64, bounds)]
        assert_same(compiled(*inputs), reference(proto, inputs))


def test_slices_of_a_dynamic_axis_at_every_size():
    bounds = [(1, FAR, 1), (0, -1, 2), (-3, FAR, 1), (-2, 3, 1), (-1, -FAR, -1), (4, 0, -3)]
    calls = [("Slice", [i64(a), i64(b), None, i64(c)], {}) for a, b, c in bounds]
    compiled = check_calls(counting(5), calls, "dynamic")
    for size in range(8):
        x = counting(size)
        assert_same(compiled(x), [x[a:b:c] for a, b, c in bounds])


@pytest.mark.parametrize("op", ["Gather", "GatherElements", "GatherND"])
def test_index_out_of_range_is_an_error(op):
    x = counting(3, 1)
    compiled = check([node(op, "x i")], {"x": x, "i": i64([-3], [2])})
    for wrong in 3, -4, 2**40, -FAR - 1:
        with pytest.raises(torchlin.TorchlinError, match="out of range"):
            compiled(x, i64([0], [wrong]))


@pytest.mark.parametrize(
    ("op", "operands", "message"),
    [
        ("Gather", [i64(0, 2)], "out of range"),
        ("Reshape", [i64(4, -1)], "element counts"),
        ("Reshape", [i64(-1, -1)], "not a valid shape"),
        ("Squeeze", [i64(1)], "does not have size 1"),
        ("Slice", [i64(0), i64(1), i64(0), i64(0)], "step"),
        ("Slice", [i64(0, 0), i64(1, 1), i64(0, -2)], "repeated"),
        ("Expand", [i64(4, 3)], "broadcast"),
        ("Tile", [i64(-1, 1)], "negative"),
        ("Pad", [i64(-2, 0, -1, 0)], "negative"),
    ],
)
def test_wrong_constant_is_refused(op, operands, message):
    nodes, constants, outputs = graph([(op, operands, {})])
    with pytest.raises(torchlin.TorchlinError, match=message):
        torchlin.lower(model(nodes, {"x": counting(2, 3)}, constants, outputs=outputs))
