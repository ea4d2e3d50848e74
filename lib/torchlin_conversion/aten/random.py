"""Random tensors and dropout. The compiled module has its own generator, apart from PyTorch's."""

import math
from typing import Any

from torchlin_conversion.aten.promotion import Operand
from torchlin_conversion.builders import random
from torchlin_conversion.builders.checks import require, require_sizes
from torchlin_conversion.builders.elementwise import broadcast_shapes, elementwise
from torchlin_conversion.builders.reduce import any_true
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import BOOL, F32, F64, I64
from torchlin_ir.floats import LAYOUTS
from torchlin_ir.maths import functions as f
from torchlin_ir.maths.trigonometry import sin_cos_pi
from torchlin_ir.scalar import Number, Scalar, where
from torchlin_ir.size import Size


def _shape(like: Tensor | Sizes) -> Sizes:
    return list(like.shape) if isinstance(like, Tensor) else require_sizes(like)


def _require_all(test: Any, x: Operand, message: str) -> None:
    failed = elementwise(lambda element: ~test(Scalar.of(element)), x)
    require(~any_true(failed), message)


@lowers("aten.rand", "aten.rand.generator", element=random.uniform)
@lowers("aten.rand_like", "aten.rand_like.generator", element=random.uniform)
@lowers("aten.randn", "aten.randn.generator", element=random.normal)
@lowers("aten.randn_like", "aten.randn_like.generator", element=random.normal)
def standard(like: Tensor | Sizes, site: Site, *_options: Any, element: Any) -> Tensor:
    return random.draw(_shape(like), site.dtype, element, site.dtype)


@lowers("aten.uniform")
def uniform(x: Tensor, low: Scalar, high: Scalar, _generator: Any) -> Tensor:
    require(low.to(F64) <= high.to(F64), "the lower bound is above the upper one")
    return random.draw(x.shape, x.dtype, random.between, low, high, x.dtype)


@lowers("aten.normal.float_float")
def normal_of_shape(
    mean: Operand, std: Operand, shape: Sizes, site: Site, *_options: Any
) -> Tensor:
    def element(bits: Scalar, centre: Number, spread: Number) -> Scalar:
        z = random.normal(bits, site.dtype)
        return z * Scalar.of(spread, z.dtype) + Scalar.of(centre, z.dtype)

    _require_all(lambda spread: spread >= 0, std, "the standard deviation is negative")
    return random.draw(require_sizes(shape), site.dtype, element, mean, std)


@lowers("aten.normal.Tensor_Tensor", "aten.normal.Tensor_float", "aten.normal.float_Tensor")
def normal(mean: Operand, std: Operand, _generator: Any, site: Site) -> Tensor:
    shape = broadcast_shapes(*(x.shape for x in (mean, std) if isinstance(x, Tensor)))
    return normal_of_shape(mean, std, shape, site)


@lowers("aten.normal_functional")
def normal_like(x: Tensor, mean: Number, std: Number, _generator: Any, site: Site) -> Tensor:
    return normal_of_shape(mean, std, list(x.shape), site)


@lowers("aten.log_normal")
def log_normal(x: Tensor, mean: Number, std: Number, _generator: Any, site: Site) -> Tensor:
    return elementwise(f.exp, normal_of_shape(mean, std, list(x.shape), site))


@lowers("aten.exponential")
def exponential(x: Tensor, rate: float, _generator: Any) -> Tensor:
    require(rate > 0, "the rate must be positive")
    return random.draw(x.shape, x.dtype, lambda b: -f.log(random.open_uniform(b, x.dtype)) / rate)


@lowers("aten.cauchy")
def cauchy(x: Tensor, median: float, sigma: float, _generator: Any) -> Tensor:
    def element(bits: Scalar) -> Scalar:
        s, c = sin_cos_pi(random.open_uniform(bits, x.dtype))
        return c / s * sigma + median

    require(sigma > 0, "sigma must be positive")
    return random.draw(x.shape, x.dtype, element)


@lowers("aten.geometric")
def geometric(x: Tensor, p: float, _generator: Any) -> Tensor:
    require(0 < p < 1, "the probability must be between 0 and 1")
    wide, scale = F64 if x.dtype is F64 else F32, 1 / math.log1p(-p)
    return random.draw(
        x.shape, x.dtype, lambda b: f.ceil(f.log(random.open_uniform(b, wide)) * scale)
    )


@lowers("aten.bernoulli.p", "aten.bernoulli.Tensor", "valsem.aten.bernoulli.float")
def bernoulli_like(x: Tensor, p: Operand, _generator: Any) -> Tensor:
    _require_all(lambda q: (q >= 0) & (q <= 1), p, "a probability is not between 0 and 1")
    return random.draw(
        x.shape, x.dtype, random.happens, p if isinstance(p, Tensor) else Scalar.of(p, F32)
    )


@lowers("aten.bernoulli")
def bernoulli(p: Tensor, _generator: Any) -> Tensor:
    return bernoulli_like(p, p, None)


@lowers("aten.randint.low", "aten.randint.low_generator")
def integers(low: Scalar, high: Scalar, like: Tensor | Sizes, site: Site, *_options: Any) -> Tensor:
    start, end = low.to(I64), high.to(I64)
    require(start < end, "the range of the integers is empty")
    return random.draw(_shape(like), site.dtype, lambda b: start + random.below(b, end - start))


@lowers("aten.randint", "aten.randint.generator")
def naturals(high: Scalar, shape: Sizes, site: Site, *_options: Any) -> Tensor:
    return integers(Scalar.of(0), high, shape, site)


@lowers("aten.randint_like.low_dtype", "aten.randint_like.low_generator_dtype", "aten.random.from")
def integers_like(
    x: Tensor, low: Scalar, high: Scalar | None, site: Site, *_options: Any
) -> Tensor:
    if high is not None:
        return integers(low, high, x, site)
    dtype = site.dtype  # Up to the greatest integer below which the type holds them all.
    top = 2 << LAYOUTS[dtype].fraction_bits if dtype in LAYOUTS else int(dtype.highest)
    return random.draw(x.shape, dtype, lambda bits: low + random.below(bits, top - low + 1))


@lowers("aten.randint_like", "aten.randint_like.generator", "aten.random.to")
@lowers("aten.randint_like.Tensor", "aten.randint_like.Tensor_generator")
def naturals_like(x: Tensor, high: Scalar, site: Site, *_options: Any) -> Tensor:
    return integers_like(x, Scalar.of(0), high, site)


@lowers("aten.random")
def any_natural(x: Tensor, _generator: Any, site: Site) -> Tensor:
    return integers_like(x, Scalar.of(0), None, site)


@lowers("aten.randperm", "aten.randperm.generator")
def permutation(length: Size, site: Site, *_options: Any) -> Tensor:
    return random.permutation(require_sizes([length])[0]).to(site.dtype)


@lowers("aten.multinomial")
def multinomial(weights: Tensor, count: Size, replacement: bool, _generator: Any) -> Tensor:
    require(weights.rank in (1, 2), "the probabilities must be a vector or a matrix")
    return random.categorical(weights, require_sizes([count])[0], replacement)


@lowers("aten.native_dropout")
def dropout_with_mask(x: Tensor, p: Scalar, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False or p.known == 0:
        return x, full(x.shape, True, BOOL)
    return random.dropout(x, p.to(F64))


@lowers("aten.dropout")
def dropout(x: Tensor, p: Scalar, train: bool) -> Tensor:
    return dropout_with_mask(x, p, train)[0]


@lowers("aten.rrelu_with_noise_functional")
def random_leaky_relu(
    x: Tensor, noise: Tensor, low: float, high: float, training: bool, _generator: Any
) -> tuple[Tensor, Tensor]:
    def slope(bits: Scalar, element: Scalar) -> Scalar:
        return where(element <= 0, random.between(bits, low, high, x.dtype), 1)

    if not training:
        return elementwise(lambda e: where(e > 0, e, e * ((low + high) / 2)), x), noise
    noise = random.draw(x.shape, x.dtype, slope, x)
    return elementwise(lambda element, factor: element * factor, x, noise), noise
