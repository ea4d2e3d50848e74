"""Ops that give the same elements another shape or order, or repeat them."""

from torchlin_conversion.builders import reshape as build
from torchlin_conversion.builders.elementwise import broadcast_to
from torchlin_conversion.builders.reshape import checked_size
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints, Site, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import equal, where
from torchlin_ir.size import is_data, product


@lowers("aten.view", "aten.reshape", "aten._unsafe_view", "aten.view_copy")
def view(x: Tensor, shape: Sizes) -> Tensor:
    return build.reshape(x, shape)


@lowers("aten.view_as", "aten.reshape_as")
def view_as(x: Tensor, other: Tensor) -> Tensor:
    return build.reshape(x, other.shape)


@lowers("aten.flatten.using_ints", "prims.collapse")
def flatten(x: Tensor, first: int, last: int) -> Tensor:
    start, end = x.axis(first), x.axis(last) + 1
    if start >= end:
        raise Refusal("start_dim comes after end_dim")
    return build.reshape(x, [*x.shape[:start], product(x.shape[start:end]), *x.shape[end:]])


@lowers("aten.unflatten.int")
def unflatten(x: Tensor, dim: int, sizes: Sizes) -> Tensor:
    axis = x.axis(dim)
    sizes = build.resolved(sizes, product(x.shape[axis : axis + 1]))
    return build.reshape(x, [*x.shape[:axis], *sizes, *x.shape[axis + 1 :]])


@lowers("prims.split_dim")
def split_dim(x: Tensor, dim: int, outer: int) -> Tensor:
    return unflatten(x, dim, [outer, -1])


@lowers("aten.permute", "aten.permute_copy")
def permute(x: Tensor, order: Ints) -> Tensor:
    return build.permute(x, order)


@lowers("aten.transpose.int", "aten.transpose_copy.int")
def transpose(x: Tensor, a: int, b: int) -> Tensor:
    return build.swap_axes(x, a, b)


@lowers("aten.t", "aten.t_copy", "aten.numpy_T")
def reverse_axes(x: Tensor) -> Tensor:
    return build.permute(x, reversed(range(x.rank)))


@lowers("aten.squeeze", "aten.squeeze.dim", "aten.squeeze.dims")
@lowers("aten.squeeze_copy", "aten.squeeze_copy.dim", "aten.squeeze_copy.dims")
def squeeze(x: Tensor, dims: Ints | None = None, *, site: Site) -> Tensor:
    axes = range(x.rank) if dims is None else dims
    declared = site.results[0]
    if declared and declared.shape is not None and len(declared.shape) == x.rank - len(axes):
        return build.squeeze(x, *axes)
    return build.squeeze(x, *build.unit_axes(x, axes))


@lowers("prims.squeeze")
def squeeze_exactly(x: Tensor, dims: Ints) -> Tensor:
    return build.squeeze(x, *dims)


@lowers("aten.unsqueeze", "aten.unsqueeze_copy")
def unsqueeze(x: Tensor, dim: int) -> Tensor:
    return build.unsqueeze(x, dim)


@lowers("aten.expand", "aten.expand_copy", "aten.broadcast_to")
def expand(x: Tensor, sizes: Sizes, implicit: bool = False) -> Tensor:
    """``implicit`` only tells PyTorch's tracer who asked for the op."""
    lead = len(sizes) - x.rank
    for axis, old in enumerate(x.shape if lead >= 0 else (), lead):
        if sizes[axis] == -1 or is_data(sizes[axis]):
            sizes[axis] = where(equal(sizes[axis], -1), old, sizes[axis]).size
    return broadcast_to(x, [checked_size(size) for size in sizes])


@lowers("aten.expand_as")
def expand_as(x: Tensor, other: Tensor) -> Tensor:
    return broadcast_to(x, other.shape)


@lowers("aten.repeat")
def repeat(x: Tensor, counts: Sizes) -> Tensor:
    return build.tile(build.unsqueeze(x, *range(len(counts) - x.rank)), counts)


@lowers("aten.pixel_shuffle")
def pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    return build.depth_to_space(x, factor, by_channel=True)


@lowers("aten.pixel_unshuffle")
def pixel_unshuffle(x: Tensor, factor: int) -> Tensor:
    return build.space_to_depth(x, factor, by_channel=True)
