"""Slices, padding, splitting and joining."""

from torchlin_conversion.builders import slicing as build
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.slicing import by_axis
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Int64, Ints, Site, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Misfit
from torchlin_ir.scalar import Number, equal
from torchlin_ir.size import ceil_div, maximum

_INT32_MAX, _INT64_MAX = 2**31 - 1, 2**63 - 1


@lowers("onnx.Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    return build.concat(parts, axis)


@lowers("onnx.Split")
def split_along(
    x: Tensor,
    split: Sizes | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    site: Site,
) -> tuple[Tensor, ...]:
    count = num_outputs or len(site.results)
    if not split and x.rank:
        size = x.shape[x.axis(axis)]
        if num_outputs is None:
            require(equal(size % count, 0), f"the axis cannot be split into {count} equal parts")
        part = size // count if num_outputs is None else ceil_div(size, count)
        split = [part] * (count - 1) + [part if num_outputs is None else size - part * (count - 1)]
    return tuple(build.split(x, axis, split or []))


@lowers("onnx.Slice")
def slice_of(
    x: Tensor,
    starts: list[Int64],
    ends: list[Int64],
    axes: Sizes | None = None,
    steps: list[Int64] | None = None,
) -> Tensor:
    axes = axes or list(range(len(starts)))
    ends = [_INT64_MAX if end == _INT32_MAX else end for end in ends]  # Both mean "to the end".
    bounds = zip(
        x.shape,
        by_axis(axes, starts, [0] * x.rank),
        by_axis(axes, ends, [_INT64_MAX] * x.rank),
        by_axis(axes, steps or [1] * len(axes), [1] * x.rank),
        strict=True,
    )
    ranges = [build.slice_range(*each) for each in bounds]
    return build.extract(x, *zip(*ranges, strict=True)) if ranges else x


@lowers("onnx.Pad")
def pad(
    x: Tensor,
    pads: Sizes,
    value: Number | None = None,
    axes: Sizes | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    axes = list(range(x.rank)) if axes is None else axes
    if len(pads) != 2 * len(axes):
        raise Misfit(f"{len(axes)} axes need {2 * len(axes)} pads, not {len(pads)}")
    sides = [by_axis(axes, side, [0] * x.rank) for side in (pads[: len(axes)], pads[len(axes) :])]
    if mode == "constant":
        return build.pad(x, sides[0], sides[1], 0 if value is None else value)
    return build.pad_cropped(x, sides[0], sides[1], mode)


@lowers("onnx.CenterCropPad")
def center_crop_pad(x: Tensor, shape: Sizes, *, axes: Ints | None = None) -> Tensor:
    wanted = by_axis(range(x.rank) if axes is None else axes, shape, x.shape)
    changes = [new - old for new, old in zip(wanted, x.shape, strict=True)]
    before = [maximum(n, 0) // 2 - maximum(-n, 0) // 2 for n in changes]
    return build.pad(x, before, [n - b for n, b in zip(changes, before, strict=True)])
