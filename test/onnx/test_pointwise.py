"""ONNX's elementwise ops, and casts to and from the narrow types."""

import ml_dtypes
import numpy as np
import pytest

import torchlin
from onnx import helper, numpy_helper
from support.with_onnx import assert_same, check, model, node

SMALL_FLOATS = "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float6_e2m3fn"
SMALL_FLOATS += " float6_e3m2fn float4_e2m1fn"


def numbered(nodes):
    """Gives each node an output of its own."""
    for position, each in enumerate(nodes):
        each.output[:] = [f"y{position}"]
    return " ".join(each.output[0] for each in nodes)


def run(nodes, **inputs):
    proto = model(nodes, inputs, outputs=numbered(nodes), opset=28)
    return torchlin.compile(proto, threads=1)(*inputs.values())


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def test_activations_take_their_attributes():
    nodes = [
        *(node(op, "x") for op in ("Relu", "Softplus", "Softsign", "Mish", "HardSwish", "Sign")),
        *(node(op, "x", alpha=0.3) for op in ("Elu", "Celu", "LeakyRelu", "ThresholdedRelu")),
        node("Selu", "x", alpha=2.0, gamma=3.0),
        node("HardSigmoid", "x", alpha=0.5, beta=0.6),
        node("Shrink", "x", bias=1.5, lambd=1.0),
        node("Gelu", "x", approximate="tanh"),
        node("PRelu", "x s"),
        node("Clip", "x _ c"),
        node("Mean", "x s c"),
        node("Max", "x s c"),
    ]
    x = np.linspace(-6, 6, 24, dtype=np.float32).reshape(8, 3)
    inputs = {"x": x, "s": np.float32([0.1, -1, 2]), "c": np.array(0.5, np.float32)}
    check(nodes, inputs, outputs=numbered(nodes), shapes={"x": ["n", 3]})


def test_a_chain_of_float16_arithmetic_is_rounded_only_at_its_end():
    """The squares overflow float16, and the sum rounds to 1 in it. A Cast still rounds."""
    nodes = [node("Mul", "x x", "s"), node("ReduceMean", "s", "m"), node("Sqrt", "m", "r")]
    nodes += [node("Div", "x r"), node("Add", "one tiny", "t"), node("Log", "t", "l")]
    nodes += [node("Cast", "t", "c", to=code(np.float32))]
    x, one, tiny = np.float16([300, -400, 500]), np.float16([1]), np.float16([2**-13])
    proto = model(nodes, {"x": x, "one": one, "tiny": tiny}, outputs="y l c s")
    exact = x.astype(np.float64)
    wanted = [np.float16(exact / np.sqrt(np.mean(exact**2))), tiny, np.float32([1])]
    got = torchlin.compile(proto, threads=1)(x, one, tiny)
    assert_same(got, [*wanted, np.full(3, np.inf, np.float16)], 1e-3, 0)


def test_old_opsets():
    nodes = [node("Clip", "x", min=-1.0), node("Dropout", "x", ratio=0.3), node("Erf", "x")]
    check(nodes, {"x": np.float32([-2, 0.5, np.inf])}, outputs=numbered(nodes), opset=9)


def test_unsigned_and_large_integers():
    a, b = np.uint64([2**64 - 1, 2**63 + 5, 9, 3]), np.uint64([2, 64, 2**63, 39])
    nodes = [node(op, "a b") for op in ("Div", "Mod", "Greater", "Max")]
    nodes += [node("BitShift", "a b", direction="RIGHT"), node("Pow", "i b")]
    nodes += [node("Cast", "a", to=code(np.float64)), node("Cast", "f", to=code(np.uint64))]
    i, f = np.int64([-7, -1, 1, 3]), np.float64([1.5e19, 2.0**63, 3.7, 0])
    wanted = [a // b, a % b, a > b, np.maximum(a, b), a >> b, np.int64([49, 1, 1, 3**39])]
    wanted += [a.astype(np.float64), f.astype(np.uint64)]
    assert_same(run(nodes, a=a, b=b, i=i, f=f), wanted, rtol=0, atol=0)


def test_range_takes_its_length_at_run_time():
    nodes = [node("Range", "a b c"), node("Range", "i j k")]
    inputs = dict(zip("abcijk", map(np.array, [*np.float32([1, 3, 0.5]), 9, 2, -3]), strict=True))
    compiled = check(nodes, inputs, outputs=numbered(nodes))
    floats = list(inputs.values())[:3]
    assert compiled(*floats, *map(np.array, [2, 9, -3]))[1].shape == (0,)
    with pytest.raises(torchlin.TorchlinError, match="step of a range is zero"):
        compiled(*floats, *map(np.array, [2, 9, 0]))


@pytest.mark.parametrize("source", [np.float32, pytest.param(np.float64, marks=pytest.mark.full)])
def test_every_half_value_rounds_to_the_small_floats(source):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = np.append(x[x == x], np.nan).astype(source)
    kinds = [getattr(ml_dtypes, name) for name in SMALL_FLOATS.split()]
    cases = [(kind, saturate) for kind in kinds for saturate in (0, 1)]
    results = run([node("Cast", "x", to=code(t), saturate=s) for t, s in cases], x=x)
    for got, (kind, saturate) in zip(results, cases, strict=True):
        largest = float(ml_dtypes.finfo(kind).max)
        wanted = (np.clip(x, -largest, largest) if saturate else x).astype(kind)
        np.testing.assert_array_equal(got.view(np.uint8)[:-1], wanted.view(np.uint8)[:-1])
        np.testing.assert_array_equal(got[-1:].astype(source), wanted[-1:].astype(source))


def test_every_narrow_value_widens():
    names = f"{SMALL_FLOATS} float8_e8m0fnu int4 uint4 int2 uint2".split()
    inputs = {}
    for name in names:
        bits = (ml_dtypes.iinfo if "int" in name else ml_dtypes.finfo)(
            getattr(ml_dtypes, name)
        ).bits
        inputs[name] = np.arange(2**bits, dtype=np.uint8).view(getattr(ml_dtypes, name))
    results = run([node("Cast", name, to=code(np.float32)) for name in names], **inputs)
    assert_same(results, [x.astype(np.float32) for x in inputs.values()], rtol=0, atol=0)


def test_casts_to_exponents_and_small_integers():
    x = np.float32([0, 1e-40, 8e-39, 0.124, 1, 1.1, 1.5, 1.9, 3e38, np.inf, np.nan])
    i = np.arange(-9, 18, dtype=np.int32)
    f = np.arange(-9.5, 18, 0.5, dtype=np.float32)
    modes = [(mode, saturate) for mode in ("up", "down", "nearest") for saturate in (0, 1)]
    to, small = code(ml_dtypes.float8_e8m0fnu), [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2]
    nodes = [node("Cast", "x", to=to, round_mode=mode, saturate=s) for mode, s in modes]
    nodes += [node("Cast", "i", to=code(kind)) for kind in small]
    nodes += [node("Cast", "f", to=code(kind)) for kind in small]
    nodes += [node("BitCast", "x", to=code(np.uint32))]
    wanted = [numpy_helper.to_float8e8m0(x, bool(s), mode) for mode, s in modes]
    wanted += [*(v.astype(kind) for v in (i, f) for kind in small), x.view(np.uint32)]
    for got, expected in zip(run(nodes, x=x, i=i, f=f), wanted, strict=True):
        assert (got.dtype, got.tobytes()) == (expected.dtype, expected.tobytes())


def test_operands_of_different_types_are_refused():
    proto = model([node("Add", "a b")], {"a": np.float32([1]), "b": np.int32([1])})
    with pytest.raises(torchlin.TorchlinError, match="type"):
        torchlin.lower(proto)
