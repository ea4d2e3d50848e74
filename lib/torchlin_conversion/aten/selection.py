"""Results whose size depends on the data."""

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import broadcast_shapes, broadcast_to, elementwise
from torchlin_conversion.builders.gather import require_all
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import checked_size, flatten, reshape, unsqueeze
from torchlin_conversion.builders.selection import (
    coordinate_table,
    read,
    repeated_positions,
    true_positions,
)
from torchlin_conversion.builders.slicing import select
from torchlin_conversion.builders.suppression import suppress
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.builders.unique import groups
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import BOOL, I64
from torchlin_ir.scalar import Number, where
from torchlin_ir.size import MAX_SIZE, Size


@lowers("aten.nonzero")
def nonzero(x: Tensor) -> Tensor:
    return coordinate_table(true_positions(x), x.shape)


@lowers("aten.nonzero_static")
def nonzero_static(x: Tensor, size: Size, fill: int) -> Tensor:
    found = repeated_positions(flatten(x.to(BOOL)), checked_size(size))
    table = coordinate_table(found, x.shape)
    return elementwise(lambda i, place: where(place < x.numel, i, fill), table, unsqueeze(found, 1))


@lowers("aten.masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    shape = broadcast_shapes(x.shape, mask.shape)
    return read(flatten(broadcast_to(x, shape)), 0, true_positions(broadcast_to(mask, shape)))


@lowers("aten.repeat_interleave.Tensor")
def repeat_interleave(counts: Tensor, total: Size | None) -> Tensor:
    wide = counts.to(I64)
    require_all(lambda n: (n >= 0) & (n <= MAX_SIZE), wide, message="a count is out of range")
    found = reduce(wide, None, SUM).item()
    size = checked_size(found.size if total is None else total)
    require(found == size, "output_size is not the sum of the counts")
    return repeated_positions(wide, size).to(counts.dtype)


def _unique(x: Tensor, dim: int | None, adjacent: bool, site: Site) -> tuple[Tensor, ...]:
    """The values, the inverse and the counts. What is not asked for is declared to be empty."""
    parts, axis = (flatten(x), 0) if dim is None or not x.rank else (x, x.axis(dim))
    found = groups(parts, axis, adjacent)
    inverse = reshape(found.inverse, x.shape) if dim is None else found.inverse
    results = zip([found.values, inverse, found.counts], site.results, strict=False)
    return tuple(full([0], 0, t.dtype) if kind and kind.shape == (0,) else t for t, kind in results)


@lowers("aten._unique", "aten._unique2")
def unique(x: Tensor, *_sorted_and_wanted: bool, site: Site) -> tuple[Tensor, ...]:
    return _unique(x, None, False, site)


@lowers("aten.unique_dim", adjacent=False)
@lowers("aten.unique_dim_consecutive", adjacent=True)
def unique_along(
    x: Tensor, dim: int, *_sorted_and_wanted: bool, site: Site, adjacent: bool
) -> tuple[Tensor, ...]:
    return _unique(x, dim, adjacent, site)


@lowers("aten.unique_consecutive")
def unique_consecutive(
    x: Tensor, _inverse: bool, _counts: bool, dim: int | None, site: Site
) -> tuple[Tensor, ...]:
    return _unique(x, dim, True, site)


@lowers("torchvision.nms")
def nms(boxes: Tensor, scores: Tensor, overlap: Number) -> Tensor:
    kept = suppress(
        unsqueeze(boxes, 0), unsqueeze(scores, 0, 1), scores.numel, overlap, None, False
    )
    return select(kept, 1, 2)
