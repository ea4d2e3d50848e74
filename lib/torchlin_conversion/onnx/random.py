"""Random tensors and Dropout. A ``seed`` picks the stream; each call draws anew from it."""

from torchlin_conversion.builders import random
from torchlin_conversion.builders.checks import require, require_sizes
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reduce import MAX, reduce
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import BOOL, F32, I32, DType
from torchlin_ir.maths.functions import exp
from torchlin_ir.scalar import Scalar, where


@lowers("onnx.RandomUniform")
def uniform(
    *, shape: Sizes, dtype: DType = F32, low: float = 0.0, high: float = 1.0, seed: float = 0.0
) -> Tensor:
    return random.draw(require_sizes(shape), dtype, random.between, low, high, dtype, seed=seed)


@lowers("onnx.RandomUniformLike")
def uniform_like(
    x: Tensor, *, dtype: DType | None = None, low: float = 0.0, high: float = 1.0, seed: float = 0.0
) -> Tensor:
    return uniform(shape=list(x.shape), dtype=dtype or x.dtype, low=low, high=high, seed=seed)


@lowers("onnx.RandomNormal")
def normal(
    *, shape: Sizes, dtype: DType = F32, mean: float = 0.0, scale: float = 1.0, seed: float = 0.0
) -> Tensor:
    def element(bits: Scalar) -> Scalar:
        return random.normal(bits, dtype) * scale + mean

    return random.draw(require_sizes(shape), dtype, element, seed=seed)


@lowers("onnx.RandomNormalLike")
def normal_like(
    x: Tensor,
    *,
    dtype: DType | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float = 0.0,
) -> Tensor:
    return normal(shape=list(x.shape), dtype=dtype or x.dtype, mean=mean, scale=scale, seed=seed)


@lowers("onnx.Bernoulli")
def bernoulli(x: Tensor, *, dtype: DType | None = None, seed: float = 0.0) -> Tensor:
    return random.draw(x.shape, dtype or x.dtype, random.happens, x, seed=seed)


@lowers("onnx.Multinomial")
def multinomial(
    logits: Tensor, *, dtype: DType = I32, sample_size: int = 1, seed: float = 0.0
) -> Tensor:
    require(logits.rank == 2, "the input must be a matrix")
    largest, wide = reduce(logits, [1], MAX, keep=True), logits.dtype.accumulator
    weights = elementwise(lambda x, top: exp(x - top), logits, largest, dtype=wide)
    return random.categorical(weights, require_sizes([sample_size])[0], True, seed).to(dtype)


@lowers("onnx.Dropout", since=7, mask_type=None)
@lowers("onnx.Dropout", since=10, mask_type=BOOL)
def inference_dropout(
    x: Tensor, *, ratio: float = 0.5, mask_type: DType | None
) -> tuple[Tensor, Tensor]:
    return x, full(x.shape, 1, mask_type or x.dtype)


@lowers("onnx.Dropout", since=12)
def dropout(
    x: Tensor, ratio: Scalar | None = None, training: Scalar | None = None, *, seed: float = 0.0
) -> tuple[Tensor, Tensor]:
    if training is None or (training.is_constant and not training.known):
        return inference_dropout(x, mask_type=BOOL)
    ratio = Scalar.of(0.5, F32) if ratio is None else ratio.to(ratio.dtype.accumulator)
    return random.dropout(x, where(training, ratio, 0), seed)
