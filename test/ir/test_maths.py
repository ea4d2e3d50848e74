"""The elementary functions, over their whole range, against mpmath."""

import mpmath
import numpy as np
import pytest
import torch

import torchlin
from support.with_torch import Function, assert_same, check

INF, NAN = float("inf"), float("nan")
SPECIAL = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 2.5, INF, -INF, NAN]
FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def _erfcx(x):
    with mpmath.extraprec(64):  # The square must be exact.
        return mpmath.erfc(x) * mpmath.exp(x * x) if x < 1e9 else 1 / (x * mpmath.sqrt(mpmath.pi))


#: Each function's exact form, and its bound in units of the last place.
EXACT = {
    "exp": (mpmath.exp, 2),
    "exp2": (lambda x: mpmath.power(2, x), 1),
    "expm1": (mpmath.expm1, 3),
    "log": (mpmath.log, 2),
    "log2": (lambda x: mpmath.log(x, 2), 3),
    "log10": (mpmath.log10, 1),
    "log1p": (mpmath.log1p, 2),
    "sin": (mpmath.sin, 3),
    "cos": (mpmath.cos, 3),
    "tan": (mpmath.tan, 5),
    "asin": (mpmath.asin, 4),
    "acos": (mpmath.acos, 4),
    "atan": (mpmath.atan, 3),
    "sinh": (mpmath.sinh, 3),
    "cosh": (mpmath.cosh, 3),
    "tanh": (mpmath.tanh, 6),
    "asinh": (mpmath.asinh, 3),
    "acosh": (mpmath.acosh, 3),
    "atanh": (mpmath.atanh, 3),
    "erf": (mpmath.erf, 6),
    "erfc": (lambda x: mpmath.erfc(min(x, 100)), 6),
    "erfcx": (_erfcx, 6),
    "erfinv": (lambda x: mpmath.erfinv(x) if abs(x) <= 1 else NAN, 6),
}


def run(fn, *arrays):
    args = tuple(map(torch.from_numpy, arrays))
    return [y.numpy() for y in torchlin.compile(Function(fn), args, threads=1)(*args)]


def spread(dtype, count, seed=0):
    """Numbers of every magnitude, and more of them where the functions change their method."""
    rng, top = np.random.default_rng(seed), np.log(np.finfo(dtype).max) - 2
    parts = [
        np.exp(rng.uniform(-top, top, count)),
        np.exp(rng.uniform(-18, 18, count)),
        rng.uniform(0, 1, count),
        rng.uniform(0, 12, count),
        rng.uniform(0, top + 3, count),
        1 + rng.normal(size=count) * 10.0 ** rng.uniform(-7, -1, count),
        rng.integers(1, 10**5, count) * np.pi / 2,
    ]
    return (np.concatenate(parts) * rng.choice([-1, 1], 7 * count)).astype(dtype)


def worst_error(got, exact, *arguments):
    """The greatest error in units of the last place, and where. A subnormal may be flushed."""
    info, worst = np.finfo(got.dtype), (0.0, None)
    with mpmath.workprec(100):
        for value, *point in zip(got.tolist(), *(a.tolist() for a in arguments), strict=True):
            true = exact(*map(mpmath.mpf, point))
            if isinstance(true, mpmath.mpc) or true != true:
                error = 0 if value != value else INF
            elif abs(true) > info.max:
                error = 0 if value == mpmath.sign(true) * INF else INF
            elif abs(true) < 2 * info.tiny:
                error = 0 if abs(value) < 2.01 * info.tiny else INF
            else:
                step = mpmath.ldexp(1, mpmath.frexp(true)[1] - info.nmant - 1)
                error = float(abs(value - true) / step) if value == value else INF
            worst = max(worst, (error, point), key=lambda pair: pair[0])
    return worst


@FLOATS
@pytest.mark.parametrize("count", [25, pytest.param(500, marks=pytest.mark.full)])
def test_functions_are_within_their_bounds(dtype, count):
    def every(x):
        return [(getattr(torch, name, None) or getattr(torch.special, name))(x) for name in EXACT]

    x = np.concatenate([np.array(SPECIAL, dtype), spread(dtype, count)])
    n, results = len(SPECIAL), run(every, x)
    errors = {}
    for name, got, eager in zip(EXACT, results, every(torch.from_numpy(x[:n])), strict=True):
        np.testing.assert_allclose(got[:n], eager, rtol=1e-6, err_msg=name)
        errors[name] = worst_error(got[n:], EXACT[name][0], x[n:])
    print({name: round(error, 2) for name, (error, _) in errors.items()})  # Shown by -rP.
    assert not {name: e for name, e in errors.items() if e[0] > EXACT[name][1]}


@FLOATS
def test_functions_of_two_arguments(dtype):
    def every(x, y):
        return [x**y, torch.atan2(x, y), torch.hypot(x, y), torch.nextafter(x, y), x.copysign(y)]

    corners = [a.ravel() for a in np.meshgrid(SPECIAL, SPECIAL)]
    x, y = spread(dtype, 100), np.random.default_rng(1).permutation(spread(dtype, 100, 1))
    y[::3] = np.round(np.random.default_rng(2).normal(size=len(y[::3])) * 12)
    a, b = (np.concatenate(pair).astype(dtype) for pair in zip(corners, (x, y), strict=True))
    n, results = len(corners[0]), run(every, a, b)
    with np.errstate(all="ignore"):
        expected = [f(a, b) for f in (np.power, np.arctan2, np.hypot, np.nextafter, np.copysign)]
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(got[:n], wanted[:n], rtol=1e-6)
        assert (np.signbit(got) == np.signbit(wanted))[wanted == wanted].all()
    np.testing.assert_array_equal(results[3], expected[3])
    exact = [(mpmath.power, 16), (mpmath.atan2, 4), (mpmath.hypot, 2)]
    for got, (function, bound) in zip(results, exact, strict=False):
        error, point = worst_error(got[n:], function, x, y)
        assert error <= bound, (function, point)


@FLOATS
def test_results_that_the_type_holds_are_exact(dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    pairs = [(b, e) for b in range(-20, 21) for e in range(54) if abs(b) ** e <= limit]
    base, exponent = np.array(pairs, dtype).T.copy()
    powers = np.array([b**e for b, e in pairs], dtype)
    got = run(lambda b, e, p: [b**e, p.log10(), p.log2(), e.exp2()], base, exponent, powers)
    np.testing.assert_array_equal(got[0], powers)
    np.testing.assert_array_equal(got[1][base == 10], exponent[base == 10])
    np.testing.assert_array_equal(got[2][base == 2], exponent[base == 2])
    np.testing.assert_array_equal(got[3], 2**exponent)


@pytest.mark.parametrize(
    "dtype", [torch.float32, pytest.param(torch.float64, marks=pytest.mark.full)]
)
def test_subnormal_arguments_and_hard_reductions(dtype):
    tiny = torch.finfo(dtype).tiny
    x = torch.tensor([tiny / 100, -tiny / 7, tiny / 2**23, 1e-8, 1e5, 1e10, 1e38], dtype=dtype)
    hardest = 6381956970095103 * 2.0**797 if dtype == torch.float64 else 16367173 * 2.0**72
    x = torch.cat([x, torch.tensor([hardest], dtype=dtype)])

    def fn(x):
        return x.log(), x.log10(), x.sin(), x.cos(), x.asinh(), x.abs() ** 0.375, *x.frexp()

    check(fn, x, rtol=4 * torch.finfo(dtype).eps, atol=tiny)


@pytest.mark.parametrize(
    "dtype",
    [
        torch.float32,
        pytest.param(torch.float64, marks=pytest.mark.full),
        pytest.param(torch.bfloat16, marks=pytest.mark.full),
    ],
)
def test_activations(dtype):
    f = torch.nn.functional

    def fn(x, w):
        return [
            *(g(x) for g in (f.relu, f.relu6, f.selu, f.silu, f.mish, f.logsigmoid, f.sigmoid)),
            *(g(x) for g in (f.hardswish, f.hardsigmoid, f.hardshrink, f.softshrink, f.gelu)),
            f.gelu(x, approximate="tanh"),
            f.elu(x, 0.7),
            f.celu(x, 2.0),
            f.leaky_relu(x, 0.25),
            f.softplus(x, 2.0, 5.0),
            f.threshold(x, 0.5, -4.0),
            f.prelu(x, w),
            x.clamp(2, 1),
            x.clamp(min=w),
            x.logit(0.125),
        ]

    x = torch.tensor([NAN, 0, 1e-9, -1e-9, 95, -95, *torch.linspace(-7, 7, 30)]).reshape(12, 3)
    tolerance = {"rtol": 1e-13, "atol": 1e-15} if dtype == torch.float64 else {}
    check(fn, x.to(dtype), torch.tensor([0.5, -2, 0], dtype=dtype), **tolerance)


@pytest.mark.full
def test_backward_ops():
    aten = torch.ops.aten

    def fn(g, x):
        return [
            aten.tanh_backward(g, x),
            aten.sigmoid_backward(g, x),
            aten.threshold_backward(g, x, 0.3),
            aten.hardtanh_backward(g, x, -0.5, 1.0),
            aten.leaky_relu_backward(g, x, 0.1, False),
            aten.softplus_backward(g, x, 2.0, 1.0),
            aten.elu_backward(g, 0.5, 2.0, 1.5, False, x),
            aten.elu_backward(g, 0.5, 2.0, 1.5, True, x),
            aten.gelu_backward(g, x),
            aten.gelu_backward(g, x, approximate="tanh"),
            aten.log_sigmoid_backward(g, x, aten.log_sigmoid_forward(x)[1]),
            aten.native_dropout_backward(g, x > 0, 2.0),
        ]

    check(fn, torch.linspace(1, 2, 17), torch.linspace(-3, 3, 17))


@pytest.mark.parametrize(
    "dtype", [torch.complex64, pytest.param(torch.complex128, marks=pytest.mark.full)]
)
def test_complex_functions(dtype):
    names = "exp expm1 log log10 log1p sqrt rsqrt sin cos tan sinh cosh tanh asin acos atan asinh"
    names += " acosh atanh sigmoid abs angle sgn reciprocal"

    def fn(z):
        return [*(getattr(torch, name)(z) for name in names.split()), z ** z.flip(0), z**2]

    parts = torch.tensor([-3, -0.7, -1e-5, 0.25, 1.5], dtype=dtype.to_real())
    on_cuts = torch.tensor([complex(-2, 0.0), complex(-2, -0.0), 2, complex(0.0, 2), -0.5])
    z = torch.cat([torch.complex(*torch.cartesian_prod(parts, parts).T), on_cuts.to(dtype)])
    eps = torch.finfo(dtype).eps
    got = torchlin.compile(Function(fn), (z,), threads=1)(z)
    exact = fn(z.to(torch.complex128))
    wanted = [y.to(dtype if y.is_complex() else dtype.to_real()) for y in exact]
    assert_same(got, wanted, rtol=20 * eps, atol=eps)
