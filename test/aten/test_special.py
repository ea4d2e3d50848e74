"""The special functions, in float64, against mpmath or eager PyTorch."""

import mpmath
import pytest
import torch
from torch import special

import torchlin
from support.with_torch import Function, assert_same, check

INF, NAN = float("inf"), float("nan")


def doubles(*values):
    return torch.tensor(values, dtype=torch.float64)


def grid(a, b):
    return tuple(column.contiguous() for column in torch.cartesian_prod(a, b).T)


def test_gamma_family():
    x = doubles(0, -0.0, 1, 2, -1, -4, 1 + 1e-9, 1e-20, -1e-9, 1e5, 1e200, -170.5, INF, NAN)
    x = torch.cat([x, torch.linspace(-12.3, 31.7, 97, dtype=torch.float64)])
    check(
        lambda x: (x.lgamma(), x.digamma(), x[14:].polygamma(2), special.ndtri(x / 32)),
        x,
        rtol=1e-12,
        atol=1e-14,
    )


def test_lgamma_of_float32_is_rounded_well():
    x = torch.cat([torch.linspace(0.01, 12, 4000), torch.logspace(-30, 30, 99)])
    got = torchlin.compile(Function(torch.lgamma), (x,), threads=1)(x)
    assert_same(got.double(), x.double().lgamma(), rtol=0.53 * 2**-23, atol=0)


@pytest.mark.full
def test_trigamma():
    x = doubles(-7.3, -0.5, 1e-3, 0.5, 3, 40, 1e9)
    wanted = doubles(*(float(mpmath.polygamma(1, v)) for v in x.tolist()))
    got = torchlin.compile(Function(lambda x: x.polygamma(1)), (x,), threads=1)(x)
    assert_same(got, wanted, rtol=1e-14, atol=0)


@pytest.mark.full
def test_zeta():
    s, q = grid(doubles(0.5, 1, 1.01, 2, 3, 7.5, 90, NAN), doubles(-20.3, -2, 0, 1e-3, 1, 55, 1e9))
    check(special.zeta, s, q, rtol=1e-12, atol=0)


def test_incomplete_gamma():
    values = doubles(-1, 0, 1e-3, 0.5, 1, 3, 9.5, 11, 80, 95, 1e4, 1.01e4, 4e6, 4.003e6, INF)
    check(lambda a, x: (a.igamma(x), a.igammac(x)), *grid(values, values), rtol=1e-8, atol=1e-14)


@pytest.mark.full
def test_bessel_functions():
    def scaled(function, sign):
        return lambda n, x: function(n, x) * mpmath.exp(sign * x)

    exact = {
        "bessel_j{}": mpmath.besselj,
        "bessel_y{}": mpmath.bessely,
        "modified_bessel_i{}": mpmath.besseli,
        "modified_bessel_k{}": mpmath.besselk,
        "i{}e": scaled(mpmath.besseli, -1),
        "scaled_modified_bessel_k{}": scaled(mpmath.besselk, 1),
    }
    cases = [(name, order) for name in exact for order in (0, 1)]
    x = doubles(1e-12, 0.01, 0.7, 1.99, 2.01, 3.3, 8, 14.5, 19.99, 20.01, 33, 300)

    def fn(x):
        return [getattr(special, name.format(order))(x) for name, order in cases]

    compiled = torchlin.compile(Function(fn), (x,), threads=1)
    wanted = [doubles(*(float(exact[name](n, v)) for v in x.tolist())) for name, n in cases]
    assert_same(compiled(x), wanted, rtol=1e-13, atol=0)
    corners = doubles(0, NAN, -0.5, -3, -25, 1, 1, 1, 1, 1, 1, 1)
    assert_same(compiled(corners), fn(corners), rtol=1e-6, atol=0)


@pytest.mark.full
def test_airy_and_spherical_bessel():
    x = torch.linspace(-30, 12, 85, dtype=torch.float64)

    def fn(x):
        return special.airy_ai(x), special.spherical_bessel_j0(x)

    ai = doubles(*(float(mpmath.airyai(v)) for v in x.tolist()))
    got = torchlin.compile(Function(fn), (x,), threads=1)(x)
    assert_same(got, (ai, fn(x)[1]), rtol=1e-9, atol=0)


@pytest.mark.parametrize(
    "names",
    [
        "chebyshev_polynomial_u shifted_chebyshev_polynomial_v hermite_polynomial_h"
        " laguerre_polynomial_l legendre_polynomial_p",
        pytest.param(
            "chebyshev_polynomial_t chebyshev_polynomial_v chebyshev_polynomial_w"
            " shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u"
            " shifted_chebyshev_polynomial_w hermite_polynomial_he",
            marks=pytest.mark.full,
        ),
    ],
    ids=["some", "others"],
)
def test_orthogonal_polynomials(names):
    x, n = grid(doubles(-2.5, -1, -0.3, 0, 0.4, 1, 1.7), doubles(-1, 0, 1, 2, 3.7, 8, 9, 30))
    check(
        lambda x, n: [getattr(special, name)(x, n) for name in names.split()],
        x,
        n,
        rtol=1e-11,
        atol=1e-12,
    )
