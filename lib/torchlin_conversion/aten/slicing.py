"""Slices, writes into slices, padding, splitting and joining."""

from torchlin_conversion.builders import slicing as build
from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.reshape import unsqueeze
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Int64, Ints, Site, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Number, Scalar
from torchlin_ir.size import MAX_SIZE, Size, bounds, ceil_div, is_data, minimum


def _size(x: Tensor, dim: int) -> Size:
    if not x.rank:
        raise Refusal("a tensor of rank 0 has no axis to index")
    return x.shape[x.axis(dim)]


@lowers("aten.cat", "aten.concat")
def cat(parts: list[Tensor], dim: int, site: Site) -> Tensor:
    """An empty vector may stand among tensors of any rank."""
    kept = [x.to(site.dtype) for x in parts if x.shape != (0,)]
    return build.concat(kept, dim) if kept else parts[0].to(site.dtype)


@lowers("aten.stack")
def stack(parts: list[Tensor], dim: int, site: Site) -> Tensor:
    return build.concat([unsqueeze(x.to(site.dtype), dim) for x in parts], dim)


def _range(size: Size, start: Size | None, end: Size | None, step: Size) -> tuple[Size, Size, Size]:
    require(Scalar.of(step) > 0, "the step of a slice must be positive")
    first = 0 if start is None else start
    return build.slice_range(size, first, size if end is None else end, step)


@lowers("aten.slice.Tensor", "aten.slice_copy.Tensor")
def slice_of(x: Tensor, dim: int, start: Int64 | None, end: Int64 | None, step: Int64) -> Tensor:
    return build.narrow(x, dim, *_range(_size(x, dim), start, end, step))


@lowers("aten.narrow", "aten.narrow_copy", "aten.narrow.Tensor")
def narrow(x: Tensor, dim: int, start: Size, length: Size) -> Tensor:
    return build.cut(x, dim, start, length)


@lowers("aten.select.int", "aten.select_copy.int")
def select(x: Tensor, dim: int, index: Int64) -> Tensor:
    return build.select(x, dim, index)


@lowers("aten.slice_scatter")
def slice_scatter(
    x: Tensor, part: Tensor, dim: int, start: Int64 | None, end: Int64 | None, step: Int64
) -> Tensor:
    first, length, step = _range(_size(x, dim), start, end, step)
    if part.rank != x.rank:
        raise Refusal(f"{part} does not fit a slice of {x}")
    for given, wanted in zip(part.shape, build.by_axis([dim], [length], x.shape), strict=True):
        same_size(given, wanted, "the sizes of the slice and of its new contents")
    starts = build.by_axis([dim], [first], [0] * x.rank)
    return build.insert(x, part.to(x.dtype), starts, build.by_axis([dim], [step], [1] * x.rank))


@lowers("aten.select_scatter")
def select_scatter(x: Tensor, part: Tensor, dim: int, index: Size) -> Tensor:
    size = _size(x, dim)
    require((Scalar.of(index) >= -size) & (Scalar.of(index) < size), build.out_of_range(size))
    start = build.from_front(index, size)
    return slice_scatter(x, unsqueeze(part, dim), dim, start, start + 1, 1)


def _count(site: Site, computed: Size) -> int:
    """The length of the list that the op gives. Where sizes are dynamic, its unpacking tells."""
    if not isinstance(computed, int):
        for use in site.op.results[0].uses:
            if use.owner.operation.name == "torch.prim.ListUnpack":
                return len(use.owner.results)
    return int(computed)


@lowers("aten.split_with_sizes", "aten.split_with_sizes_copy", "aten.split.sizes")
def split_with_sizes(x: Tensor, lengths: Sizes, dim: int) -> list[Tensor]:
    return build.split(x, dim, lengths)


@lowers("aten.split.Tensor", "aten.split_copy.Tensor")
def split(x: Tensor, length: Int64, dim: int, site: Site) -> list[Tensor]:
    size = _size(x, dim)
    require(Scalar.of(length) >= 0, "the length of a part is negative")
    if bounds(length)[0] > MAX_SIZE or is_data(length):
        length = minimum(length, MAX_SIZE)
    whole = 0 if size == 0 or length == 0 else _count(site, ceil_div(size, length)) - 1
    last = size - whole * length
    fits = (Scalar.of(last) <= length) & ((Scalar.of(last) > 0) | (whole == 0))
    require(fits, "the number of parts differs from the one that the model was exported with")
    return build.split(x, dim, [*[length] * whole, last])


@lowers("aten.unbind.int", "aten.unbind_copy.int")
def unbind(x: Tensor, dim: int, site: Site) -> list[Tensor]:
    count = _count(site, _size(x, dim))
    same_size(count, _size(x, dim), "the numbers of parts")
    return [build.select(x, dim, index) for index in range(count)]


@lowers("aten.flip")
def flip(x: Tensor, dims: Ints) -> Tensor:
    return build.flip(x, dims)


def _sides(x: Tensor, amounts: Sizes) -> tuple[Sizes, Sizes]:
    """PyTorch lists the amounts in pairs, from the last axis backward."""
    if len(amounts) % 2 or len(amounts) > 2 * x.rank:
        raise Refusal(f"{len(amounts)} amounts of padding do not fit {x}")
    amounts = amounts + [0] * (2 * x.rank - len(amounts))
    return amounts[-2::-2], amounts[::-2]


@lowers("aten.constant_pad_nd")
def constant_pad(x: Tensor, amounts: Sizes, value: Number) -> Tensor:
    return build.pad(x, *_sides(x, amounts), value)


@lowers(*(f"aten.reflection_pad{rank}d" for rank in (1, 2, 3)), mode="reflect")
@lowers(*(f"aten.replication_pad{rank}d" for rank in (1, 2, 3)), mode="edge")
def border_pad(x: Tensor, amounts: Sizes, *, mode: str) -> Tensor:
    return build.pad_from_border(x, *_sides(x, amounts), mode)


@lowers("aten.pad")
def pad(x: Tensor, amounts: Sizes, mode: str, value: Number | None) -> Tensor:
    if mode == "constant":
        return constant_pad(x, amounts, 0 if value is None else value)
    if mode == "circular":
        return build.pad_cropped(x, *_sides(x, amounts), "wrap")
    return border_pad(x, amounts, mode="edge" if mode == "replicate" else mode)
