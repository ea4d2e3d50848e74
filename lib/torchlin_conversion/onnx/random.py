"""Random tensors and Dropout. A ``seed`` gives a node a stream of its own; each call draws anew."""

from torchlin_conversion.builders import random
from torchlin_conversion.builders.checks import require, require_sizes
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reduce import MAX, reduce
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import BOOL, F32, I32, DType
from torchlin_ir.maths.functions import exp
from torchlin_ir.scalar import Scalar, where


def _stream(seed: float | None, site: Site) -> random.Stream | None:
    return None if seed is None else random.Stream(seed, site.op)


@lowers("onnx.RandomUniform")
def uniform(
    site: Site,
    *,
    shape: Sizes,
    dtype: DType = F32,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    stream = _stream(seed, site)
    return random.draw(require_sizes(shape), dtype, random.between, low, high, dtype, stream=stream)


@lowers("onnx.RandomUniformLike")
def uniform_like(
    x: Tensor,
    site: Site,
    *,
    dtype: DType | None = None,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return uniform(site, shape=list(x.shape), dtype=dtype or x.dtype, low=low, high=high, seed=seed)


@lowers("onnx.RandomNormal")
def normal(
    site: Site,
    *,
    shape: Sizes,
    dtype: DType = F32,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    def element(bits: Scalar) -> Scalar:
        return random.normal(bits, dtype) * scale + mean

    return random.draw(require_sizes(shape), dtype, element, stream=_stream(seed, site))


@lowers("onnx.RandomNormalLike")
def normal_like(
    x: Tensor,
    site: Site,
    *,
    dtype: DType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return normal(
        site, shape=list(x.shape), dtype=dtype or x.dtype, mean=mean, scale=scale, seed=seed
    )


@lowers("onnx.Bernoulli")
def bernoulli(
    x: Tensor, site: Site, *, dtype: DType | None = None, seed: float | None = None
) -> Tensor:
    return random.draw(x.shape, dtype or x.dtype, random.happens, x, stream=_stream(seed, site))


@lowers("onnx.Multinomial")
def multinomial(
    logits: Tensor,
    site: Site,
    *,
    dtype: DType = I32,
    sample_size: int = 1,
    seed: float | None = None,
) -> Tensor:
    require(logits.rank == 2, "the input must be a matrix")
    largest, wide = reduce(logits, [1], MAX, keep=True), logits.dtype.accumulator
    weights = elementwise(lambda x, top: exp(x - top), logits, largest, dtype=wide)
    count = require_sizes([sample_size])[0]
    return random.categorical(weights, count, True, _stream(seed, site)).to(dtype)


@lowers("onnx.Dropout", since=7, mask_type=None)
@lowers("onnx.Dropout", since=10, mask_type=BOOL)
def inference_dropout(
    x: Tensor, *, ratio: float = 0.5, mask_type: DType | None
) -> tuple[Tensor, Tensor]:
    return x, full(x.shape, 1, mask_type or x.dtype)


@lowers("onnx.Dropout", since=12)
def dropout(
    x: Tensor,
    ratio: Scalar | None = None,
    training: Scalar | None = None,
    *,
    site: Site,
    seed: float | None = None,
) -> tuple[Tensor, Tensor]:
    if training is None or (training.is_constant and not training.known):
        return inference_dropout(x, mask_type=BOOL)
    ratio = Scalar.of(0.5, F32) if ratio is None else ratio.to(ratio.dtype.accumulator)
    return random.dropout(x, where(training, ratio, 0), _stream(seed, site))
