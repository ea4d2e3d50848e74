"""Shapes, and ops that give the same elements another shape or order."""

from torchlin_conversion.builders import reshape as build
from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.elementwise import broadcast_shapes, broadcast_to
from torchlin_conversion.builders.reshape import checked_size
from torchlin_conversion.builders.slicing import axis_flags
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Scalar, equal, where
from torchlin_ir.size import Dim, Size, is_data, product


@lowers("onnx.Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return Tensor.of(x.shape[start:end], I64)


@lowers("onnx.Size")
def size_of(x: Tensor) -> Tensor:
    return Tensor.of([x.numel], I64, ())


def _zero_copies(wanted: Size, old: Size) -> Size:
    if not isinstance(wanted, Dim) or is_data(wanted):
        return where(equal(wanted, 0), old, wanted).size
    # A size that is computed from other sizes stays symbolic, which later ops depend on.
    if wanted != old:
        require(~equal(wanted, 0) | equal(old, 0), "a computed size is 0, but allowzero is not set")
    return wanted


@lowers("onnx.Reshape")
def reshape(x: Tensor, shape: Sizes, *, allowzero: bool = False) -> Tensor:
    if not allowzero:
        if 0 in shape[x.rank :]:
            raise Misfit(f"a size of 0 in {shape} has no axis of {x} to copy")
        shape[: x.rank] = map(_zero_copies, shape, x.shape)
    return build.reshape(x, shape)


@lowers("onnx.Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    if not -x.rank <= axis <= x.rank:
        raise Misfit(f"axis {axis} is out of range for a tensor of rank {x.rank}")
    return build.reshape(x, [product(x.shape[:axis]), product(x.shape[axis:])])


@lowers("onnx.Squeeze")
def squeeze(x: Tensor, axes: Sizes | None = None) -> Tensor:
    if not axes:
        return build.squeeze(x, *build.unit_axes(x, range(x.rank)))
    if not any(isinstance(axis, Dim) for axis in axes):
        return build.squeeze(x, *map(int, axes))
    shape, place = [Scalar.of(1)] * (x.rank - len(axes)), Scalar.of(0)
    for size, gone in zip(x.shape, axis_flags(axes, x.rank), strict=True):
        require(~gone | equal(size, 1), "an axis to squeeze does not have size 1")
        shape = [where(~gone & (place == n), size, old) for n, old in enumerate(shape)]
        place += (~gone).to(I64)
    return build.reshape(x, [checked_size(size.size) for size in shape])


@lowers("onnx.Unsqueeze")
def unsqueeze(x: Tensor, axes: Sizes) -> Tensor:
    if not any(isinstance(axis, Dim) for axis in axes):
        return build.unsqueeze(x, *map(int, axes))
    shape, place = [], Scalar.of(0)
    for added in axis_flags(axes, x.rank + len(axes)):
        size = Scalar.of(1)
        for n, old in enumerate(x.shape):
            size = where(~added & (place == n), old, size)
        shape.append(checked_size(size.size))
        place += (~added).to(I64)
    return build.reshape(x, shape)


@lowers("onnx.Transpose")
def transpose(x: Tensor, *, perm: Ints | None = None) -> Tensor:
    return build.permute(x, reversed(range(x.rank)) if perm is None else perm)


@lowers("onnx.Expand")
def expand(x: Tensor, shape: Sizes) -> Tensor:
    return broadcast_to(x, broadcast_shapes(x.shape, [checked_size(size) for size in shape]))


@lowers("onnx.Tile")
def tile(x: Tensor, repeats: Sizes) -> Tensor:
    return build.tile(x, repeats)


def _by_channel(mode: str) -> bool:
    if mode not in ("DCR", "CRD"):
        raise Refusal(f"the mode '{mode}' is not supported")
    return mode == "CRD"


@lowers("onnx.DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    return build.depth_to_space(x, blocksize, _by_channel(mode))


@lowers("onnx.SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    return build.space_to_depth(x, blocksize, _by_channel(mode))
