"""Bytes that are stored with their top bit flipped, for the products that read them."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from support.scheduled import MACHINES, dynamic, machines, plan_of, scheduled
from support.with_onnx import assert_same, model, node, reference
from torchlin_schedule.machine import Machine

TAPS = {"w": 3, "v": 1}
#: Each reads the tensor ``a`` in another way, beside the product that wants it flipped.
READERS = {
    "a residual": [node("Cast", "a", "wide", to=6), node("Add", "d wide", "z")],
    "a pooling": [node("MaxPool", "a", "z", kernel_shape=[2, 2])],
    "a gather": [node("Gather", "a places", "z", axis=2)],
    "a copy": [node("Concat", "a x", "z", axis=3)],
    "the caller": [node("Identity", "a", "z")],
    "a sum": [node("Cast", "a", "wide", to=6), node("ReduceMax", "wide", "z")],
    "another product": [node("ConvInteger", "a w zero", "z", pads=[0, 2, 1, 0])],
}


def layers(dtype, reader, is_dynamic=False):
    """Sums wrap around into bytes, so every value occurs and all is exact."""
    rng, code = np.random.default_rng(0), {np.int8: 3, np.uint8: 2}[dtype]
    x = rng.integers(256, size=(1, 16, 7, 9), dtype=np.uint8).view(dtype)
    nodes = [node("ConvInteger", "x w zero", "c", pads=[1] * 4), node("Cast", "c", "a", to=code)]
    nodes += [node("ConvInteger", "a v zero", "d"), node("Cast", "d", "b", to=code)]
    nodes += [node("ConvInteger", "b w zero", pads=[1] * 4), *READERS[reader]]
    # Small weights, with which ONNX Runtime does not saturate.
    weights = {name: rng.integers(-9, 9, (16, 16, n, n), np.int8) for name, n in TAPS.items()}
    constants = weights | {"zero": dtype(5), "places": np.array([6, 0, 3])}
    shapes = dynamic("x", x, [2], is_dynamic)
    return model(nodes, {"x": x}, constants, outputs="y z", shapes=shapes), x


@given(machines, st.sampled_from([np.int8, np.uint8]), st.sampled_from([*READERS]), st.booleans())
@example(MACHINES[0], np.int8, "a residual", False)
@example(MACHINES[0], np.int8, "a gather", False)
def test_every_reader_sees_the_true_bytes(machine, dtype, reader, is_dynamic):
    proto, x = layers(dtype, reader, is_dynamic)
    assert_same(scheduled(proto, machine)[0](x), reference(proto, [x]))


def test_neither_a_product_nor_a_pass_of_its_own_flips_them():
    machine = Machine.with_features(["avx2", "avxvnni"])
    steps = plan_of(layers(np.int8, "a residual")[0], machine).steps
    assert [x.kernel.flips_bytes() for x in steps if x.kind == "convolution_i8"] == [False] * 3
    assert len(steps) <= len(plan_of(layers(np.uint8, "a residual")[0], machine).steps)
