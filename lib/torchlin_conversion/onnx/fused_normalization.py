"""The normalizations that ONNX Runtime's optimizers fuse with a residual or with embeddings."""

import functools
import operator

from torchlin_conversion.builders import normalization as build
from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.gather import take
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.slicing import cut
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F32, F64, I32, DType
from torchlin_ir.errors import Misfit, Refusal


def _added(first: Tensor, *others: Tensor | None) -> Tensor:
    """The sum in the accumulator type. The others broadcast to the first."""
    terms = [x for x in others if x is not None]
    if not first.rank or any(x.rank > first.rank for x in terms):
        raise Misfit(f"{terms} cannot be added to {first}")
    total = elementwise(
        lambda *elements: functools.reduce(operator.add, elements),
        first,
        *terms,
        dtype=first.dtype.accumulator,
    )
    for size, wanted in zip(total.shape, first.shape, strict=True):
        same_size(size, wanted, "the sizes of the input and of what is added to it")
    return total.sized(first.shape)


@lowers("onnx.SimplifiedLayerNormalization")
def simplified_layer_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: DType = F32
) -> tuple[Tensor, Tensor]:
    """ONNX Runtime's forerunner of RMSNormalization, which it files under ONNX's own domain."""
    wide = x.to(F64) if stash_type is F64 else x
    unit, inverse = build.rms_normalize(wide, range(x.axis(axis), x.rank), epsilon)
    return build.scale_and_shift(unit, scale, None, scale.dtype), inverse.to(stash_type)


@lowers("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    total = _added(x, bias, skip)
    unit, centre, inverse = build.standardize(total, [x.rank - 1], epsilon)
    result = build.scale_and_shift(unit, gamma, beta, x.dtype)
    return result, centre.to(F32), inverse.to(F32), total.to(x.dtype)


@lowers("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_simplified_layer_normalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    site: Site,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    """torch-mlir's importer leaves out unnamed outputs, so that the sum may come second."""
    total = _added(x, bias, skip)
    unit, inverse = build.rms_normalize(total, [x.rank - 1], epsilon)
    result = build.scale_and_shift(unit, gamma, None, x.dtype)
    second = site.results[1] if len(site.results) == 2 else None
    if second is not None and second.shape and second.shape[-1] == x.shape[-1] != 1:
        return result, total.to(x.dtype)
    return result, full(inverse.shape, 0, F32), inverse.to(F32), total.to(x.dtype)


@lowers("com.microsoft.EmbedLayerNormalization")
def embed_layer_normalization(
    input_ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, ...]:
    """``mask_index_type`` is only for shape inference."""
    if (segment_ids is None) != (segments is None):
        raise Refusal("segment_ids and their embedding must be given together")
    if input_ids.rank != 2 or words.rank != 2:
        raise Misfit(f"the ids {input_ids} and the embedding {words} must be matrices")
    batch, length = input_ids.shape
    total = _added(
        take(words, input_ids, 0, negative=False),
        take(positions, position_ids, 0, False) if position_ids else cut(positions, 0, 0, length),
        take(segments, segment_ids, 0, False) if segments and segment_ids else None,
    )
    result = build.scale_and_shift(
        build.standardize(total, [2], epsilon)[0], gamma, beta, words.dtype
    )
    lengths = full([batch], 0, I32)
    if mask is not None:
        lengths = reduce(elementwise(lambda m: m == 1, mask, dtype=I32), [1], SUM)
    return result, lengths, total.to(words.dtype)
