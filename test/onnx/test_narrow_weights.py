"""MatMulNBits, MatMulBnb4 and GatherBlockQuantized, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

import onnx
import torchlin
from support.onnx_cases import Cases, Dynamic, Weight
from support.scheduled import MACHINES, plan_of, scheduled
from support.with_onnx import assert_same, model, node
from torchlin_conversion.report import LoweringError
from torchlin_schedule.machine import Machine


def octets(c, *shape):
    return Weight(c.rng.integers(0, 256, shape, np.uint8))


def scales(c, *shape, dtype=np.float32):
    return Weight((np.abs(c.floats(*shape)) / 20).astype(dtype))


def product(c, x, *rest, bits=4, **attributes):
    depth = np.shape(getattr(x, "array", x))[-1]
    blocks = -(-depth // 32)
    given = x, octets(c, 12, blocks, 4 * bits), scales(c, 12 * blocks), *rest
    c.add("MatMulNBits", *given, K=depth, N=12, bits=bits, block_size=32, **attributes)


def test_products():
    c = Cases()
    product(c, Dynamic(c.floats(2, 3, 64), "b", "n"))
    product(c, c.floats(3, 80), octets(c, 12, 2), None, c.weight(12))
    product(c, c.floats(1, 64), Weight(c.floats(12, 2) + 8))
    product(c, c.floats(1, 64), octets(c, 12, 2), bits=8)
    product(c, c.floats(1, 64), octets(c, 12, 1), bits=2)
    product(c, c.floats(2, 64), None, Weight(c.rng.permutation(64).astype(np.int32) // 32))
    product(c, c.floats(2, 80), None, Weight(c.rng.permutation(80).astype(np.int32) // 32))
    product(c, c.floats(2, 64), None, Weight(c.rng.integers(0, 2, 64, np.int32)))
    c.check(atol=1e-4)


def test_blocks_with_their_own_order_stay_narrow():
    c = Cases()
    product(c, c.floats(2, 64), None, Weight(c.rng.permutation(64).astype(np.int32) // 32))
    assert "matmul_w4" in str(plan_of(c.model(), Machine(4, 16)))


def test_gathers():
    c = Cases()
    ids = Dynamic(np.int64([[4, 0, -1], [2, 5, -6]]), "b", "n")
    c.add("GatherBlockQuantized", octets(c, 5, 24), ids, scales(c, 5, 3), block_size=16)
    given = octets(c, 5, 24), ids, scales(c, 5, 3), octets(c, 5, 2)
    c.add("GatherBlockQuantized", *given, block_size=16)
    given = octets(c, 5, 20), ids, scales(c, 5, 2), octets(c, 5, 2)
    c.add("GatherBlockQuantized", *given, block_size=16, bits=8)
    table, zero = (Weight(c.rng.integers(-8, 8, (5, n)).astype(ml_dtypes.int4)) for n in (21, 2))
    c.add("GatherBlockQuantized", table, ids, scales(c, 5, 2), zero, block_size=16)
    columns = np.int32([20, 3])
    c.add("GatherBlockQuantized", table, columns, scales(c, 5, 2), block_size=16, gather_axis=1)
    c.check()


def test_weights_stay_packed_in_linalg():
    c = Cases()
    product(c, c.floats(1, 256), accuracy_level=4)
    table = Weight(c.rng.integers(0, 16, (50, 64)).astype(ml_dtypes.uint4))
    c.add("GatherBlockQuantized", table, np.int64([3]), scales(c, 50, 2), block_size=32)
    lines = str(torchlin.lower(c.model())).splitlines()
    stored = {line.rpartition(" : ")[2] for line in lines if "dense_resource" in line}
    assert stored == {"tensor<12x8x16xi8>", "tensor<50x32xi8>"}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"bits": 3}, "2, 4 or 8"), ({"N": 13}, "size of B"), ({"weight_prepacked": 1}, "prepacked")],
)
def test_refusals(changes, reason):
    c = Cases()
    attributes = {"K": 64, "N": 12, "block_size": 32, **changes}
    c.add("MatMulNBits", c.floats(1, 64), octets(c, 12, 2, 16), scales(c, 24), **attributes)
    with pytest.raises(LoweringError, match=reason):
        torchlin.lower(c.model())


@pytest.mark.parametrize("kind", [onnx.TensorProto.INT4, onnx.TensorProto.UINT4])
def test_a_large_weight_of_four_bits_has_its_values_for_every_reader(kind):
    low, rng = -8 * (kind == onnx.TensorProto.INT4), np.random.default_rng(0)
    values, x = rng.integers(low, low + 16, (300, 256)), rng.standard_normal((2, 300), np.float32)
    w = values.astype(onnx.helper.tensor_dtype_to_np_dtype(kind))
    nodes = [node("DequantizeLinear", "w scale", "real"), node("MatMul", "x real")]
    nodes += [node("Cast", "w", "wide", to=6), node("Transpose", "w", "turned")]
    proto = model(nodes, {"x": x}, {"w": w, "scale": np.float32(0.5)}, outputs="y wide turned")
    y, wide, turned = torchlin.compile(proto)(x)
    assert_same([y, wide], [x @ np.float32(values / 2), np.int32(values)], 1e-4, 1e-3)
    np.testing.assert_array_equal(turned.astype(np.int64), values.T)


def bnb4(c, x, depth, columns, block, is_constant=True, **attributes):
    given = octets(c, -(-depth * columns // 2)), scales(c, -(-depth * columns // block))
    given = given if is_constant else [each.array for each in given]
    c.add("MatMulBnb4", x, *given, K=depth, N=columns, block_size=block, **attributes)


def test_bitsandbytes_levels_in_blocks_that_may_cross_rows():
    c = Cases()
    bnb4(c, c.floats(3, 64), 64, 24, 64, quant_type=1)
    bnb4(c, c.floats(2, 9, 96), 96, 40, 64, quant_type=0)
    bnb4(c, c.floats(1, 21), 21, 17, 16, quant_type=1)
    bnb4(c, c.floats(4, 32), 32, 24, 64, is_constant=False, quant_type=0, training_mode=1)
    c.check()


def test_bitsandbytes_weights_that_are_not_transposed():
    """ONNX Runtime's CPU kernel gives other values here, so the other form is the reference."""
    forward, backward = Cases(), Cases()
    bnb4(forward, np.eye(32, dtype=np.float32), 32, 24, 16, quant_type=1)
    bnb4(backward, np.eye(24, dtype=np.float32), 32, 24, 16, quant_type=1, transB=0)
    backward.check([forward.expected()[0].T])


def test_a_head_with_far_rows_stores_from_its_tiles():
    c = Cases()
    weights = octets(c, 2070, 5, 16), scales(c, 2070 * 5)
    c.add("MatMulNBits", Dynamic(c.floats(15, 160), "n"), *weights, K=160, N=2070, block_size=32)
    c.check(atol=1e-4)


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: f"{machine.lanes} lanes")
def test_bitsandbytes_weights_stay_packed(machine):
    c = Cases()
    bnb4(c, Dynamic(x := c.floats(9, 128), "n"), 128, 40, 64, quant_type=1)
    compiled, kinds = scheduled(c.model(), machine)
    assert kinds == ["matmul_w4"]
    for rows in 1, 9:
        assert_same(compiled(x[:rows]), [c.expected()[0][:rows]])
