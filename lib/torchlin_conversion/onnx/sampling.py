"""Sampling at grids of points, and in regions of interest."""

from torchlin_conversion.builders import grid, regions
from torchlin_conversion.builders.resample import LINEAR, cubic
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Ints, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Refusal

_KERNELS = {"nearest": None, "linear": LINEAR, "cubic": cubic(-0.75)}


@lowers("onnx.GridSample")
def grid_sample(
    x: Tensor,
    points: Tensor,
    *,
    align_corners: bool = False,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    if mode.removeprefix("bi") not in _KERNELS:
        raise Refusal(f"the mode {mode!r} is not known")
    kernel = _KERNELS[mode.removeprefix("bi")]
    return grid.grid_sample(x, points, kernel, padding_mode, align_corners, round_first=True)


@lowers("onnx.AffineGrid")
def affine_grid(theta: Tensor, size: Sizes, *, align_corners: bool = False) -> Tensor:
    return grid.affine_grid(theta, size, align_corners)


@lowers("onnx.RoiAlign", usual="output_half_pixel")
@lowers("onnx.RoiAlign", since=16, usual="half_pixel")
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    usual: str,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    how, counts = coordinate_transformation_mode or usual, [output_height, output_width]
    if how not in ("half_pixel", "output_half_pixel") or mode not in ("avg", "max"):
        raise Refusal(f"the transformation {how!r} or the mode {mode!r} is not known")
    half, largest = how == "half_pixel", mode == "max"
    return regions.region_align(
        x, rois, batch_indices, counts, spatial_scale, sampling_ratio, half, largest
    )


@lowers("onnx.MaxRoiPool")
def max_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: Ints, spatial_scale: float = 1.0
) -> Tensor:
    return regions.region_max(x, *regions.split_regions(rois), pooled_shape, spatial_scale)
