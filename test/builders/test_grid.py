import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import torchlin
from support import with_onnx
from support.windows import Graph, randn
from support.with_torch import check

full = pytest.mark.full
PADDINGS = ["zeros", "border", "reflection"]
BOXES = np.array(
    [[0, 0, 9, 7], [1.3, 2.2, 6.9, 5.1], [-6, -3, 4, 25], [3, 3, 3.2, 3.1], [30, 30, 39, 35]],
    np.float32,
)
IMAGES = np.array([0, 1, 1, 0, 1])
ROWS = np.column_stack([IMAGES, BOXES]).astype(np.float32)


def points(rank):
    """Random points in and around the image, and some on its edges and halfway between cells."""
    grid = randn(2, *[3, 8, 2][:rank], rank) * 1.5
    grid.flat[:14] = [-1, 1, 0, 0.5, -0.5, 0.25, 1.5, -1.5, 2, -2, 3, 5, -7, 1.25]
    return grid


@full
@pytest.mark.parametrize(
    ("sizes", "dtype", "dynamic"),
    [
        ([4, 5], torch.float32, False),
        ([1, 6], torch.float64, True),
        ([3, 4, 5], torch.float32, True),
    ],
)
def test_torch_grid_sample(sizes, dtype, dynamic):
    modes = ["bilinear", "nearest", "bicubic"][: 5 - len(sizes)]
    options = list(itertools.product(modes, PADDINGS, [False, True]))
    x, grid = (torch.from_numpy(a).to(dtype) for a in (randn(2, 3, *sizes), points(len(sizes))))
    axes = [dict.fromkeys(range(x.dim()), Dim.AUTO)] * 2 if dynamic else None
    check(lambda x, grid: [F.grid_sample(x, grid, *o) for o in options], x, grid, dynamic=axes)


@pytest.mark.filterwarnings("ignore:Since version 1.3.0, affine_grid")
def test_torch_affine_grid_then_sample():
    def warp(x, theta):
        grid = F.affine_grid(theta, [2, 3, 4, 6], align_corners=False)
        options = zip(
            ["bicubic", "nearest", "bilinear"], PADDINGS, [False, True, False], strict=True
        )
        line = F.affine_grid(theta, [2, 3, 1, 3], align_corners=True)
        return line, [F.grid_sample(x, grid, *o) for o in options]

    check(warp, torch.from_numpy(randn(2, 3, 4, 5)), torch.from_numpy(randn(2, 2, 3)))


@full
@pytest.mark.parametrize("rank", [2, 3])
def test_onnx_grid_sample(rank):
    graph, modes = Graph(dynamic=rank == 2), ["linear", "nearest", "cubic"][: 5 - rank]
    x, grid = graph.image(randn(2, 3, *[4, 5, 3][:rank])), graph.input(points(rank), [1, 2])
    for mode, padding, align in itertools.product(modes, PADDINGS, [0, 1]):
        graph.add("GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=align)
    graph.check()


def test_wild_points_never_read_outside():
    graph = Graph(opset=16)
    x, grid = randn(2, 3, 4, 5), points(2)
    operands = graph.input(x), graph.input(grid)
    graph.add("GridSample", *operands, mode="bilinear", padding_mode="border")
    graph.add("GridSample", *operands, mode="nearest", padding_mode="reflection")
    graph.add("GridSample", *operands, mode="nearest")
    compiled = graph.check()
    for wild in np.nan, np.inf, -np.inf, 1e30, -3e9:
        border, reflected, zeros = compiled(x, np.full_like(grid, wild))
        assert np.isin(reflected, [0, *x.flat]).all()
        assert not zeros.any()
        if not np.isnan(wild):
            corner = x[..., -1:, -1:] if wild > 0 else x[..., :1, :1]
            np.testing.assert_array_equal(border, np.broadcast_to(corner, border.shape))


@full
def test_onnx_affine_grid():
    graph = Graph()
    graph.add("AffineGrid", graph.input(randn(2, 2, 3)), graph.input(np.array([2, 3, 1, 5])))
    graph.add("AffineGrid", graph.input(randn(2, 3, 4)), np.array([2, 3, 2, 4, 3]), align_corners=1)
    graph.check()


def regions(dynamic, options, opset=16):
    graph = Graph(dynamic, opset)
    x, boxes, images = (
        graph.image(randn(2, 3, 8, 10)),
        graph.input(BOXES, [0]),
        graph.input(IMAGES, [0]),
    )
    for attributes in options:
        graph.add("RoiAlign", x, boxes, images, output_height=2, output_width=3, **attributes)
    graph.add("MaxRoiPool", x, graph.input(ROWS, [0]), pooled_shape=[3, 2], spatial_scale=0.5)
    return graph


def test_regions_of_any_size_and_place():
    graph = regions(True, [{"spatial_scale": 0.8}])
    compiled, x = graph.check(), randn(2, 3, 8, 10)
    with pytest.raises(torchlin.TorchlinError, match="out of range"):
        compiled(x, BOXES, IMAGES + 1, ROWS)
    aligned, pooled = compiled(x, BOXES * 1e9, IMAGES, ROWS * np.float32([1, *[1e9] * 4]))
    np.testing.assert_allclose(aligned, 0, atol=1e-6)
    np.testing.assert_array_equal(pooled[0, :, 0, 0], x[0].max((1, 2)))


@full
@pytest.mark.parametrize("opset", [10, 16])
def test_every_roi_align_mode(opset):
    hows = [{}, {"coordinate_transformation_mode": "output_half_pixel"}][: 1 + (opset == 16)]
    choices = itertools.product(hows, ["avg", "max"], [0, 2])
    regions(False, [how | {"mode": m, "sampling_ratio": r} for how, m, r in choices], opset).check()


@full
def test_torchvision_ops_agree_with_their_onnx_forms(tmp_path):
    x, weight, offsets, bias = randn(2, 3, 8, 10), randn(4, 3, 2, 2), randn(2, 8, 7, 9), randn(4)
    image, rows = "!torch.vtensor<[2,3,8,10],f32>", "!torch.vtensor<[5,5],f32>"
    filters, moves = "!torch.vtensor<[4,3,2,2],f32>", "!torch.vtensor<[2,8,7,9],f32>"
    vector, bins = "!torch.vtensor<[4],f32>", "!torch.vtensor<[5,3,2,2],f32>"
    deformed, number = "!torch.vtensor<[2,4,7,9],f32>", "!torch.int"
    source = tmp_path / "model.mlir"
    source.write_text(f"""
      func.func @main(%x: {image}, %r: {rows}, %w: {filters}, %o: {moves}, %b: {vector})
          -> ({bins}, {bins}, {deformed}) {{
        %0 = torch.constant.int 0
        %1 = torch.constant.int 1
        %2 = torch.constant.int 2
        %s = torch.constant.float 0.5
        %no = torch.constant.bool false
        %aligned = torch.torchvision.roi_align %x, %r, %s, %2, %2, %0, %no
            : {image}, {rows}, !torch.float, {number}, {number}, {number}, !torch.bool -> {bins}
        %pooled:2 = torch.torchvision.roi_pool %x, %r, %s, %2, %2
            : {image}, {rows}, !torch.float, {number}, {number}
            -> {bins}, !torch.vtensor<[5,3,2,2],si32>
        %y = torch.torchvision.deform_conv2d %x, %w, %o, %b, %b, %1, %1, %0, %0, %1, %1, %1, %1, %no
            : {image}, {filters}, {moves}, {vector}, {vector}, {f"{number}, " * 8} !torch.bool
            -> {deformed}
        return %aligned, %pooled#0, %y : {bins}, {bins}, {deformed}
      }}""")
    graph = Graph(opset=19)
    name, half = graph.input(x), {"spatial_scale": 0.5}
    how = {"coordinate_transformation_mode": "output_half_pixel"}
    graph.add("RoiAlign", name, BOXES, IMAGES, output_height=2, output_width=2, **half, **how)
    graph.add("MaxRoiPool", name, ROWS, pooled_shape=[2, 2], **half)
    graph.add("DeformConv", name, weight, offsets, bias)
    got = torchlin.compile(source, threads=1)(x, ROWS, weight, offsets, bias)
    with_onnx.assert_same(got, with_onnx.reference(graph.model(), [x]))
