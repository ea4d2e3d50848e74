"""Sampling at grids of points, and torchvision's ops that the Torch dialect knows."""

from torchlin_conversion.builders import grid, regions
from torchlin_conversion.builders.resample import LINEAR, cubic
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.builders.window import Window
from torchlin_conversion.operands import Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Refusal

_KERNELS = (LINEAR, None, cubic(-0.75))


@lowers("aten.grid_sampler", "aten.grid_sampler_2d", "aten.grid_sampler_3d")
@lowers("aten._grid_sampler_2d_cpu_fallback")
def grid_sampler(x: Tensor, points: Tensor, mode: int, padding: int, align_corners: bool) -> Tensor:
    if mode not in range(len(_KERNELS)) or padding not in range(len(grid.PADDINGS)):
        raise Refusal(f"the interpolation mode {mode} or the padding mode {padding} is not known")
    return grid.grid_sample(x, points, _KERNELS[mode], grid.PADDINGS[padding], align_corners)


@lowers("aten.affine_grid_generator")
def affine_grid(theta: Tensor, size: Sizes, align_corners: bool) -> Tensor:
    return grid.affine_grid(theta, size, align_corners)


@lowers("torchvision.roi_align")
def roi_align(
    x: Tensor, rois: Tensor, scale: float, height: int, width: int, ratio: int, aligned: bool
) -> Tensor:
    boxes, images = regions.split_regions(rois)
    return regions.region_align(x, boxes, images, [height, width], scale, ratio, aligned)


@lowers("torchvision.roi_pool")
def roi_pool(x: Tensor, rois: Tensor, scale: float, height: int, width: int) -> Tensor:
    return regions.region_max(x, *regions.split_regions(rois), [height, width], scale)


@lowers("torchvision.deform_conv2d")
def deform_conv2d(
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    mask: Tensor,
    bias: Tensor,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    groups: int,
    offset_groups: int,
    use_mask: bool,
) -> Tensor:
    steps = [stride_h, stride_w], [pad_h, pad_w], [dilation_h, dilation_w]
    window, scales = Window.symmetric(2, weight.shape[2:], *steps), mask if use_mask else None
    return grid.deformed_convolution(
        x, weight, bias, offsets, scales, window, groups, offset_groups
    )
