"""Eager PyTorch's promotion, integer arithmetic, casts, creation ops and Python numbers."""

import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.export import Dim

import torchlin
from support.with_torch import Function, assert_same, check
from torchlin_conversion.aten.promotion import result_type
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.dtypes import DType

INF, NAN = float("inf"), float("nan")
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
REAL = [torch.bool, *INTEGERS, torch.float16, torch.bfloat16, torch.float32, torch.float64]
EXACTLY = {"rtol": 0, "atol": 0}


def grid(values, dtype):
    column = torch.tensor(values, dtype=dtype)
    return column.repeat_interleave(len(values)), column.repeat(len(values))


def test_result_type_is_pytorchs():
    def ours(x):
        if not isinstance(x, torch.Tensor):
            return x
        return Tensor(None, x.shape, DType.named(str(x.dtype).removeprefix("torch.")))

    dtypes = [*REAL, torch.complex64, torch.complex128]
    operands = [torch.zeros(shape, dtype=t) for t in dtypes for shape in ([], [1])]
    for a, b in itertools.product(operands, [*operands, True, 1, 1.0, 1j]):
        if (wanted := torch.result_type(a, b)) != torch.complex32:
            assert f"torch.{result_type(ours(a), ours(b)).name}" == str(wanted), (a, b)


@given(st.sampled_from(REAL), st.sampled_from(REAL), st.sampled_from([(), (1,), (6,), (2, 1)]))
def test_mixed_operands(left, right, shape):
    def fn(a, b):
        return a + b, a * b, a / b, a >= b, a.maximum(b), a.where(a != 1, b), a * 2.5, a < 2.5

    a = torch.tensor([0, 1, 2, 3, 200, 251]).to(left)
    check(
        fn,
        a,
        torch.tensor([3, 130, 1, 0, 7, 90])[: torch.Size(shape).numel()].to(right).view(shape),
    )


@pytest.mark.parametrize(
    "dtype", [torch.uint8, pytest.param(torch.int8, marks=pytest.mark.full), torch.int64]
)
def test_integer_arithmetic_is_exact(dtype):
    def fn(a, b):
        d = b.where(b != 0, 5)
        divisions = a // d, a % d, a.fmod(d), a.div(d, rounding_mode="trunc"), a // 3, a % 7
        return *divisions, a << b, a >> b, a**b, a**5, a.gcd(b), a.sign(), a.abs(), ~a, a ^ b, -a

    info = torch.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 8, 39, 63, 64, 100, info.max - 2, info.max]
    values += [-1, -2, -7, -64, info.min + 1] if dtype.is_signed else []
    check(fn, *grid(values, dtype))


def test_integer_division_by_zero_is_an_error():
    compiled = check(lambda a, b: a // b, torch.tensor([7, -7]), torch.tensor([2, 2]))
    with pytest.raises(torchlin.TorchlinError, match="division by zero"):
        compiled(torch.tensor([7, -7]), torch.tensor([2, 0]))
    with pytest.raises(torchlin.TorchlinError, match="division by zero"):
        torchlin.lower(Function(lambda a: a % 0), (torch.tensor([1]),))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_float_remainders_are_exact(dtype):
    def fn(a, b):
        return a.fmod(b), a % b, a // b, a.fmax(b), a.fmin(b), a.isclose(b, 0.5, equal_nan=True)

    large = torch.finfo(dtype).max / 3
    a, b = grid([0, 0.1, -0.1, 1, -3, 7.5, 1e-30, 123456.7, -1e20, large, INF, -INF, NAN], dtype)
    got = torchlin.compile(Function(fn), (a, b), threads=1)(a, b)
    # One at a time: eager's vector code gives NaN where the quotient overflows.
    rows = [fn(x, y) for x, y in zip(a, b, strict=True)]
    assert_same(got, [torch.stack(column) for column in zip(*rows, strict=True)], **EXACTLY)


def test_composite_functions():
    def fn(a, b):
        return [
            *(getattr(a, name)(b) for name in ("logaddexp", "logaddexp2", "xlogy", "heaviside")),
            *(
                getattr(a, name)()
                for name in ("frac", "round", "trunc", "sign", "signbit", "angle")
            ),
            *(getattr(a, name)() for name in ("isinf", "isposinf", "isfinite", "deg2rad", "sinc")),
            a.round(decimals=1),
            a.nan_to_num(2.0, neginf=-5.0),
            a.half().nan_to_num(),
            a.ldexp(b),
            a.ldexp(b.clamp(-9, 9).nan_to_num().int() * 14),
            a.clamp(-9, 9).lerp(b.clamp(-9, 9), 0.75),
            a.addcdiv(b, a, value=3),
            torch.rsub(a, b, alpha=2),
        ]

    check(fn, *grid([0, -0.0, 0.25, -1.5, 2.5, 30, INF, -INF, NAN], torch.float32))


def test_rounding_to_half_types_is_kept():
    def fn(x):
        h, b = x.half(), x.bfloat16()
        return h.float(), b.float(), x.double().half(), h.bfloat16(), (h * h + h).float(), b * b + b

    x = torch.tensor([1 + 2**-11, 1 + 2**-8, 1 + 3 * 2**-8, 65520, 1e-7, -3.3e-5, 3.4e38, NAN])
    check(fn, torch.cat([x, torch.linspace(-9, 9, 101)]), **EXACTLY)


def test_numbers_that_meet_half_tensors():
    def fn(h):
        return h + 0.1, h - torch.tensor(0.1), h * 0.1, h / 0.3, h // 0.3, h % 0.3, h**0.3, h == 0.1

    check(fn, torch.tensor([0.1, 0.3, 1000, -3.7, 6e4], dtype=torch.float16), **EXACTLY)


def test_a_bound_that_the_type_cannot_hold_is_refused():
    aten = Function(lambda x: torch.ops.aten.clamp_max(x, 300))
    with pytest.raises(torchlin.TorchlinError, match="300 is not a value of type ui8"):
        torchlin.lower(aten, (torch.ones(2, dtype=torch.uint8),))


def test_casts_between_all_types():
    x = torch.tensor([0, 1, 2.9, 100.5, 127])
    check(lambda *xs: [v.to(t) for v in xs for t in REAL], *(x.to(t) for t in REAL[::3]), **EXACTLY)


def test_float8_casts():
    kinds = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
    x = torch.tensor([0, 1e-3, -0.3, 17, 460, 470, -6e4, 1e9, INF, NAN])
    check(lambda x: [x.to(t).float() for t in [*kinds, torch.float8_e8m0fnu]], x, **EXACTLY)


def test_views_as_another_type():
    def fn(x):
        as_bytes = x.view(torch.uint8)
        others = torch.int32, torch.int16, torch.int64, torch.complex64
        return as_bytes, as_bytes.view(torch.float64), *(x.view(t) for t in others)

    check(fn, torch.linspace(-3, 4, 12).view(3, 4), dynamic=[{0: Dim("n")}], **EXACTLY)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_complex_parts(dtype):
    def fn(x, z):
        w = torch.view_as_complex(x)
        made = torch.polar(x[:, 0], x[:, 1]), torch.complex(x[:, 1], x[:, 0]), torch.ones_like(z)
        mixed = w * z.conj() + 2j, w / z, z * x[:, 0], z == w, z.where(x[:, 0] > 0, w)
        return *made, *mixed, z.real, z.conj().imag, torch.view_as_real(z), z.sum()

    x = torch.linspace(-2, 3, 10, dtype=dtype).view(5, 2)
    check(fn, x, torch.view_as_complex(x.flip(0) + 0.5))


def test_creation_with_dynamic_sizes():
    def fn(x):
        n = x.shape[0]
        return [
            torch.arange(n),
            torch.arange(2 * n, 1, -3, dtype=torch.int32),
            torch.arange(0.5, 30, 0.3),
            torch.linspace(-1, 2, 7),
            torch.linspace(0, 9, 4, dtype=torch.int64),
            torch.logspace(0, 3, 4),
            torch.eye(n, 3),
            torch.full((n, 2), n),
            x.new_ones(n + 1, dtype=torch.bool),
            torch.zeros_like(x, dtype=torch.uint8),
            x * (n // 2) + n % 3 - n / 4,
        ]

    compiled = check(fn, torch.ones(5, 2), dynamic=[{0: Dim.DYNAMIC}])
    assert_same(compiled(torch.ones(8, 2)), fn(torch.ones(8, 2)))


def test_numbers_read_from_tensors():
    def fn(x, count):
        n = count.item()
        torch._check(n >= 1)
        torch._check(n <= 9)
        return torch.arange(n) * x[0].item(), x + n * 2

    compiled = check(fn, torch.tensor([1.5, 2]), torch.tensor(3))
    with pytest.raises(torchlin.TorchlinError, match="<= 9"):
        compiled(torch.tensor([1.5, 2]), torch.tensor(10))


def test_empty_and_rank_zero_tensors():
    check(
        lambda e, s: (e + s, e.sin(), s.exp(), s > 0, s % 0.3), torch.ones(0, 3), torch.tensor(2.0)
    )


def test_float_numbers_at_run_time():
    def fn(x, h):
        n, first = x.shape[0], x[0].item()
        sizes = int(n * 1.7), math.ceil(n / 4), math.trunc(n * 0.9)
        return *(x.new_ones(size) for size in sizes), x * (first / 3), x + h[1].item() / n**0.5

    x, h = torch.tensor([1.1, 2, 3, 4, 5]), torch.tensor([1, 2.5], dtype=torch.float16)
    check(fn, x, h, dynamic=[{0: Dim.DYNAMIC}, None])


@pytest.mark.full
def test_loops_in_elements_fuse_with_their_neighbours():
    def fn(x, w):
        return ((x @ w) % 1.5).sum(1), x.fmod(2.5) @ w, (x.long() ** x.long().abs()).amax(0)

    x = torch.arange(64 * 96).remainder(7).view(64, 96).float() - 3
    check(fn, x, x.T[:, :48].contiguous())
