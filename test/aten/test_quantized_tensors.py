"""The Torch dialect's quantized tensors against PyTorch's own, and above all their mean."""

import functools
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support.quantized import accumulators, assert_within_one_step, full_range
from support.with_onnx import model, node

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

_ELEMENTS = {
    torch.int8: "si8", torch.uint8: "ui8", torch.int32: "si32", torch.int64: "si64",
    torch.float32: "f32", torch.float64: "f64", torch.qint8: "!torch.qint8",
    torch.quint8: "!torch.quint8", torch.qint32: "!torch.qint32",
}  # fmt: skip
_CODES = {torch.qint8: 12, torch.quint8: 13, torch.qint32: 14}


class Program:
    """Runs ops on PyTorch's tensors, and writes them in the Torch dialect as it goes.

    ``torch.export`` cannot capture quantized tensors.
    """

    def __init__(self):
        self.lines, self.inputs, self.names = [], [], {}

    def _typed(self, x):
        if isinstance(x, torch.Tensor):
            if id(x) not in self.names:
                self.names[id(x)] = f"%arg{len(self.inputs)}", x
                self.inputs.append(x)
            sizes = ",".join(map(str, x.shape))
            return self.names[id(x)][0], f"!torch.vtensor<[{sizes}],{_ELEMENTS[x.dtype]}>"
        if isinstance(x, list):
            names, kinds = zip(*map(self._typed, x), strict=True)
            kind = "!torch.list<int>" if isinstance(x[0], int) else "!torch.list<vtensor>"
            text = f"prim.ListConstruct {', '.join(names)} : ({', '.join(kinds)}) -> {kind}"
        else:
            x = _CODES.get(x, x)
            word = "none" if x is None else type(x).__name__
            literal = "" if x is None else f"{x:.17e}" if word == "float" else str(x).lower()
            text, kind = f"constant.{word} {literal}", f"!torch.{word}"
        return self._line(text), kind

    def _line(self, text):
        self.lines.append(f"%{len(self.lines)} = torch.{text}")
        return f"%{len(self.lines) - 1}"

    def op(self, name, *arguments, gives=None):
        """``gives`` is the result, for a form that eager PyTorch does not have."""
        call = functools.reduce(getattr, name.split("."), torch.ops.aten)
        result = call(*arguments) if gives is None else gives
        names, kinds = zip(*map(self._typed, arguments), strict=True)
        self.names[id(result)] = f"%{len(self.lines)}", result
        kind = self._typed(result)[1]
        self._line(
            f'operator "torch.aten.{name}"({", ".join(names)}) : ({", ".join(kinds)}) -> {kind}'
        )
        return result

    def quantized(self, ints, scale, zero):
        return self.op("_make_per_tensor_quantized_tensor", torch.from_numpy(ints), scale, zero)

    def run(self, *results):
        """What torchlin gives for ``results``, and the accumulators that it uses."""
        results = [self.op("int_repr", x) if x.is_quantized else x for x in results]
        names, kinds = (", ".join(x) for x in zip(*map(self._typed, results), strict=True))
        ports = ", ".join(": ".join(self._typed(x)) for x in self.inputs)
        lines = [f"func.func @main({ports}) -> ({kinds}) {{", *self.lines]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.mlir")
            path.write_text("\n".join([*lines, f"return {names} : {kinds}", "}"]))
            self.accumulators = accumulators(torchlin.lower(path))
            got = torchlin.compile(path, threads=1)(*(x.numpy() for x in self.inputs))
        return list(got) if isinstance(got, tuple) else [got]

    def check(self, *results, share=0.03):
        expected = [(x.int_repr() if x.is_quantized else x).numpy() for x in results]
        assert_within_one_step(self.run(*results), expected, share)


def exact_mean(ints, scale, zero, axes, keep, out_scale, out_zero, dtype):
    """In rational numbers. Python rounds a fraction's ties to even."""
    sums = (ints.astype(np.int64) - zero).sum(tuple(axes), keepdims=keep)
    ratio = Fraction(float(scale)) / Fraction(float(out_scale)) * sums.size / ints.size
    steps = [round(int(total) * ratio) + out_zero for total in sums.flat]
    limits = np.iinfo(dtype)
    return np.clip(steps, limits.min, limits.max).astype(dtype).reshape(sums.shape)


@st.composite
def means(draw):
    """A quantized tensor, axes, keepdim, and the output's scale and zero point."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    dtype, planes = draw(st.sampled_from([np.uint8, np.int8])), draw(st.booleans())
    shape = rng.integers(1, 8, 4 if planes else draw(st.integers(1, 5)))
    axes = [2, 3] if planes else sorted(set(rng.integers(0, len(shape), 3).tolist()))
    scale, out_scale = rng.uniform(0.01, 0.1, 2).astype(np.float32).tolist()
    zero, out_zero = full_range(rng, dtype, 2).tolist()
    return (
        full_range(rng, dtype, *shape),
        scale,
        zero,
        axes,
        draw(st.booleans()),
        out_scale,
        out_zero,
    )


@given(st.lists(means(), min_size=4, max_size=4))
def test_mean_of_quantized_tensors(cases):
    p, default = Program(), torch.backends.quantized.engine
    results, exact, on_qnnpack = [], [], []
    for ints, scale, zero, axes, keep, out_scale, out_zero in cases:
        x = p.quantized(ints, scale, zero)
        results.append(p.op("mean.dim", x, axes, keep, None, gives=x.mean(axes, keep)))
        exact.append(exact_mean(ints, scale, zero, axes, keep, scale, zero, ints.dtype))
        real = p.op(
            "mean.dim",
            p.op("dequantize.self", x),
            axes,
            keep,
            None,
            gives=x.dequantize().mean(axes, keep),
        )
        results.append(p.op("quantize_per_tensor", real, out_scale, out_zero, x.dtype))
        exact.append(exact_mean(ints, scale, zero, axes, keep, out_scale, out_zero, ints.dtype))
        torch.backends.quantized.engine = "qnnpack"
        try:
            if x.dtype == torch.quint8 or axes != [2, 3]:  # Its pooling kernel is for quint8 only.
                on_qnnpack.append((len(results) - 2, x.mean(axes, keep).int_repr().numpy()))
        finally:
            torch.backends.quantized.engine = default
    got = p.run(*results)
    assert set(p.accumulators) <= {"i32"}
    # An even count of cells makes many ties, which each engine decides in its own way.
    assert_within_one_step(got, [x.int_repr().numpy() for x in results], share=1)
    assert_within_one_step(got[::2], exact[::2], share=1)
    assert_within_one_step(got[1::2], exact[1::2])
    for position, expected in on_qnnpack:
        assert_within_one_step([got[position]], [expected], share=1)


@pytest.mark.full
@given(st.lists(means(), min_size=3, max_size=3))
def test_mean_in_onnx(cases):
    nodes, inputs, constants, exact = [], {}, {}, {}
    for n, (ints, scale, zero, axes, keep, out_scale, out_zero) in enumerate(cases):
        kind, planes = ints.dtype.type, range(2, ints.ndim)
        inputs[f"x{n}"] = ints
        values = (
            np.float32(scale),
            kind(zero),
            np.float32(out_scale),
            kind(out_zero),
            np.array(axes),
        )
        constants |= {f"{name}{n}": value for name, value in zip("sztua", values, strict=True)}
        given, wanted = f"x{n} s{n} z{n}", f"t{n} u{n}"
        nodes += [
            node("DequantizeLinear", given, f"d{n}"),
            node("ReduceMean", f"d{n} a{n}", f"m{n}", keepdims=keep),
            node("QuantizeLinear", f"m{n} {wanted}", f"y{n}"),
            node(
                "QLinearReduceMean",
                f"{given} {wanted}",
                f"r{n}",
                axes=axes,
                keepdims=keep,
                domain="com.microsoft",
            ),
        ]
        exact[f"y{n}"] = exact[f"r{n}"] = exact_mean(*cases[n], kind)
        if planes:
            nodes += [
                node("GlobalAveragePool", f"d{n}", f"g{n}"),
                node("QuantizeLinear", f"g{n} {wanted}", f"p{n}"),
                node(
                    "QLinearGlobalAveragePool", f"{given} {wanted}", f"q{n}", domain="com.microsoft"
                ),
            ]
            pooled = exact_mean(ints, scale, zero, planes, True, out_scale, out_zero, kind)
            exact[f"p{n}"] = exact[f"q{n}"] = pooled
    proto = model(nodes, inputs, constants, outputs=" ".join(exact))
    assert set(accumulators(torchlin.lower(proto))) <= {"i32"}
    assert_within_one_step(
        torchlin.compile(proto, threads=1)(*inputs.values()), list(exact.values())
    )


def test_mean_of_a_plane_whose_sum_exceeds_32_bits():
    p, ints = Program(), np.full((1, 2, 3000, 3000), 255, np.uint8)
    ints[0, 1, :1000] = 0
    x = p.quantized(ints, 0.1, 0)
    (got,) = p.run(p.op("mean.dim", x, [2, 3], False, None, gives=x[:, :, 0, 0]))
    assert got.tolist() == [[255, 170]]
    assert p.accumulators == ["i64"]


@pytest.mark.full
@given(st.data())
def test_avg_pool3d(data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    p, rng = Program(), np.random.default_rng(pick(*range(100)))
    dtype, kernel = pick(np.uint8, np.int8), [pick(3, 2, 1) for _ in range(3)]
    x = p.quantized(full_range(rng, dtype, 2, 3, 5, 6, 7), 0.05, int(full_range(rng, dtype)))
    strides, pads = [pick(2, 1, 3) for _ in kernel], [pick(k // 2, 0) for k in kernel]
    window = kernel, strides, pads, pick(False, True), pick(False, True), pick(None, 7)
    real = F.avg_pool3d(x.dequantize(), *window)
    expected = torch.quantize_per_tensor(real, x.q_scale(), x.q_zero_point(), x.dtype)
    p.check(p.op("avg_pool3d", x, *window, gives=expected), share=0.5)
    assert p.accumulators == ["i32"]


def test_ops_keep_their_parameters():
    p, rng = Program(), np.random.default_rng(0)
    x = p.quantized(full_range(rng, np.uint8, 2, 3, 6, 6), 0.05, 131)
    real = torch.randn(3, 4, generator=torch.Generator().manual_seed(0))
    scales, zeros = torch.tensor([0.01, 0.02, 0.04], dtype=torch.float64), torch.tensor([0, 3, -5])
    w = p.op("quantize_per_channel", real, scales, zeros, 0, torch.qint8)
    p.check(
        p.op("relu", x),
        p.op("hardtanh", x, -1.0, 2.0),
        p.op("max_pool2d", x, [2, 2], [2, 2], [1, 1], [1, 1], False),
        p.op("avg_pool2d", x, [3, 3], [2, 2], [1, 1], False, True, None),
        p.op(
            "avg_pool3d",
            p.op("unsqueeze", x, 0),
            [3, 3, 3],
            [1, 1, 1],
            [0, 0, 0],
            False,
            True,
            None,
        ),
        p.op("dequantize.self", p.op("view", x, [6, 36])),
        p.op("cat", [x, p.quantized(full_range(rng, np.uint8, 2, 3, 6, 6), 0.0313, 20)], 1),
        p.op("quantize_per_tensor", real, 1e-6, 0, torch.qint32),
        p.op("dequantize.self", w),
        w,
    )


@pytest.mark.full
def test_products_give_the_integer_sums():
    """The form that torch-mlir's own fusion leaves."""
    p, rng = Program(), np.random.default_rng(0)
    x = p.quantized(full_range(rng, np.uint8, 1, 3, 5, 5), 0.05, 131)
    w = p.quantized(full_range(rng, np.int8, 3, 3, 2, 2), 0.01, -4)
    b = p.quantized(full_range(rng, np.int8, 5, 2), 0.01, 7)
    xs, ws, bs = (t.int_repr().double() - t.q_zero_point() for t in (x, w, b))
    bias = torch.tensor([2**30, -5, 77], dtype=torch.int32)
    results = [p.op("matmul", x, b, gives=(xs @ bs).int())]
    for transposed in False, True:
        options = [2, 1], [1, 1], [1, 1], transposed, [0, 0], 1
        sums = torch.convolution(xs, ws, bias.double(), *options).int()
        results.append(p.op("convolution", x, w, bias, *options, gives=sums))
    p.check(*results)


def test_other_ops_never_see_the_bare_integers():
    p = Program()
    x = p.quantized(np.zeros(3, np.uint8), 0.05, 131)
    with pytest.raises(torchlin.TorchlinError, match="not supported on quantized tensors"):
        p.run(p.op("sigmoid", x))
