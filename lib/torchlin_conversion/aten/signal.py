"""Fourier transforms and window functions."""

from typing import Any

from torchlin_conversion.builders.checks import require, require_sizes
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.fourier import cosine_window, divided, fourier
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints, Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F64
from torchlin_ir.maths import functions
from torchlin_ir.scalar import Scalar, equal, where
from torchlin_ir.size import Size, product

_NORMS = ("backward", "ortho", "forward")


def _normalized(x: Tensor, count: Size, mode: int) -> Tensor:
    """The modes divide by 1, by the root of ``count``, and by ``count``."""
    require(mode in range(len(_NORMS)), f"the normalization {mode} is not known")
    if mode == 0:
        return x
    divisor = Scalar.of(count, x.dtype).real
    return divided(x, functions.sqrt(divisor) if mode == 1 else divisor)


@lowers("aten._fft_c2c")
def complex_to_complex(x: Tensor, dim: Ints, normalization: int, forward: bool) -> Tensor:
    for axis in reversed(dim):
        x = fourier(x, axis, inverse=not forward)
    return _normalized(x, product(x.shape[axis] for axis in dim), normalization)


@lowers("aten._fft_r2c")
def real_to_complex(x: Tensor, dim: Ints, normalization: int, onesided: bool) -> Tensor:
    signal = fourier(x, dim[-1], half=onesided)
    for axis in dim[:-1]:
        signal = fourier(signal, axis)
    return _normalized(signal, product(x.shape[axis] for axis in dim), normalization)


@lowers("aten._fft_c2r")
def complex_to_real(x: Tensor, dim: Ints, normalization: int, last_dim_size: Size) -> Tensor:
    for axis in dim[:-1]:
        x = fourier(x, axis, inverse=True)
    signal = fourier(x, dim[-1], last_dim_size, inverse=True, half=True)
    return _normalized(signal, product(signal.shape[axis] for axis in dim), normalization)


@lowers("aten.fft_rfft")
def rfft(x: Tensor, n: Size | None, dim: int, norm: str | None, site: Site) -> Tensor:
    require(norm is None or norm in _NORMS, f"the normalization {norm!r} is not known")
    signal = fourier(x.to(Scalar.of(0, site.dtype).real.dtype), dim, n, half=True)
    return _normalized(signal, x.shape[dim] if n is None else n, _NORMS.index(norm or "backward"))


@lowers("aten.fft_fftfreq", half=False)
@lowers("aten.fft_rfftfreq", half=True)
def frequencies(n: Size, d: float, site: Site, *_options: Any, half: bool) -> Tensor:
    def element(k: Size) -> Scalar:
        signed = where(half or Scalar.of(2 * k) < n, Scalar.of(k), k - n)
        return signed.to(F64) / (Scalar.of(n, F64) * d)

    require_sizes([n])
    return generate([n // 2 + 1 if half else n], site.dtype, element)


def _settings(options: tuple[Any, ...], *defaults: Any) -> list[Any]:
    """Whether the window is periodic, then its coefficients. Four tensor options follow them."""
    given = options[:-4]
    return [*given, *(True, *defaults)[len(given) :]]


def _one_if_single(window: Tensor) -> Tensor:
    return elementwise(lambda a: where(equal(window.shape[0], 1), 1, a), window)


@lowers("aten.hann_window", "aten.hann_window.periodic", weights=(0.5, 0.5))
@lowers("aten.blackman_window", "aten.blackman_window.periodic", weights=(0.42, 0.5, 0.08))
@lowers("aten.hamming_window", "aten.hamming_window.periodic", weights=(0.54, 0.46))
@lowers("aten.hamming_window.periodic_alpha", weights=(0.54, 0.46))
@lowers("aten.hamming_window.periodic_alpha_beta", weights=(0.54, 0.46))
def window(length: Size, site: Site, *options: Any, weights: tuple[float, ...]) -> Tensor:
    periodic, *sizes = _settings(options, *weights)
    signed = [size * (-1) ** n for n, size in enumerate(sizes)]
    return _one_if_single(cosine_window(length, periodic, signed, site.dtype))


@lowers("aten.bartlett_window", "aten.bartlett_window.periodic")
def bartlett_window(length: Size, site: Site, *options: Any) -> Tensor:
    (periodic,), shape = _settings(options), require_sizes([length])
    period = length if periodic else length - 1
    return _one_if_single(
        generate(shape, site.dtype, lambda k: 1 - abs(Scalar.of(2 * k, F64) / period - 1))
    )
