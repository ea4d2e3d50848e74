import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.export import Dim

import torchlin
from support import with_onnx
from support.windows import Graph, onnx_reference, randn
from support.with_torch import assert_same, check

full = pytest.mark.full
CROP = "tf_crop_and_resize"
TRANSFORMATIONS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "asymmetric",
    "align_corners",
    CROP,
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
SIZES = st.sampled_from([5, 8, 1, 2, 3, 6, 7, 12, 14])
SCALES = st.sampled_from([1.7, 0.6, 2.0, 0.5, 3.0, 1.0, 1.1, 2.1, 0.35])


def f32(*values):
    return np.array(values, np.float32)


def draw_resize(draw, graph, x, sizes):
    """Adds one Resize of the last two axes. The output size differs from the input's."""
    operand = graph.input if draw(st.booleans()) else lambda constant: constant
    how = draw(st.sampled_from(TRANSFORMATIONS))
    options = {"mode": draw(st.sampled_from(["nearest", "linear", "cubic"]))}
    if options["mode"] == "nearest":
        options["nearest_mode"] = draw(st.sampled_from(ROUNDINGS))
    else:
        options["antialias"] = draw(st.integers(0, 1))
        options["exclude_outside"] = draw(st.integers(0, 1)) * (options["mode"] == "cubic")
        options["cubic_coeff_a"] = draw(st.sampled_from([-0.75, -0.5]))
    roi = operand(f32(0, 0, 0.21, -0.13, 1, 1, 1.22, 0.71)) if how == CROP else None
    if draw(st.booleans()):
        scales = [draw(SCALES.filter(lambda s, n=n: int(s * n) not in (0, n))) for n in sizes]
        target = [operand(f32(1, 1, *scales))]
    else:
        counts = [draw(SIZES.filter(lambda count, n=n: count != n)) for n in sizes]
        target = [None, operand(np.array([2, 3, *counts]))]
    options |= {"coordinate_transformation_mode": how, "extrapolation_value": 7.0}
    graph.add("Resize", x, roi, *target, **options)


@full
@given(data=st.data())
def test_onnx_resize(data):
    draw = data.draw
    graph, sizes = Graph(draw(st.booleans())), [draw(SIZES), draw(SIZES)]
    x = graph.image(randn(2, 3, *sizes))
    for _ in range(2):
        draw_resize(draw, graph, x, sizes)
    graph.check(atol=1e-4)


@pytest.mark.parametrize("run_time", [False, pytest.param(True, marks=full)])
def test_axes_and_aspect_ratio(run_time):
    graph, sizes = Graph(run_time), np.array([7, 8])
    x, sizes = graph.image(randn(2, 3, 4, 6)), graph.input(sizes) if run_time else sizes
    for policy, mode in ("not_larger", "linear"), ("not_smaller", "nearest"), ("stretch", "cubic"):
        options = {"axes": [-1, 2], "keep_aspect_ratio_policy": policy, "mode": mode}
        graph.add("Resize", x, None, None, sizes, **options)
    graph.check(onnx_reference)


def test_any_axis_of_any_rank_and_integers():
    graph = Graph()
    x = graph.input(randn(3, 4, 2, 3, 2))
    graph.add("Resize", x, None, f32(1.5, 0.5, 1, 1, 2), mode="cubic", exclude_outside=1)
    pixels = graph.input((randn(4, 5) * 200).clip(0, 255).astype(np.uint8))
    graph.add("Resize", pixels, None, f32(1.7, 2.3), mode="cubic")
    graph.add("Resize", graph.input(np.arange(3) + 2**40), None, f32(2.5))
    graph.add("Resize", graph.input(randn(0, 3)), None, f32(1, 2), mode="linear")
    graph.check(onnx_reference)


@full
def test_a_run_time_scale_of_one_keeps_images_apart():
    graph, x = Graph(), randn(2, 2, 3, 3)
    x[1, 1] = np.nan
    graph.add("Resize", graph.input(x), None, graph.input(f32(1, 1, 2, 2)), mode="linear")
    compiled = graph.check()
    for scale in -1, np.nan, 1e30:
        with pytest.raises(torchlin.TorchlinError, match="a scale is"):
            compiled(x, f32(1, 1, 2, scale))


@pytest.mark.parametrize("opset", [7, *(pytest.param(n, marks=full) for n in (9, 10, 11))])
def test_old_opsets(opset):
    graph = Graph(opset=opset)
    x = graph.image(randn(1, 2, 5, 4))
    for mode in "nearest", "linear":
        if opset == 7:
            graph.add("Upsample", x, scales=[1.0, 1.0, 2.0, 1.7], mode=mode)
        elif opset == 9:
            graph.add("Upsample", x, graph.input(f32(1, 1, 2, 1.7)), mode=mode)
        elif opset == 10:
            graph.add("Resize", x, f32(1, 1, 0.6, 1.7), mode=mode)
        else:
            how = {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}
            graph.add("Resize", x, f32(), f32(), np.array([1, 2, 3, 9]), mode=mode, **how)
    graph.check()


def test_one_compile_serves_every_size():
    graph = Graph(dynamic=True)
    x = graph.image(randn(1, 2, 8, 9))
    graph.add("Resize", x, None, f32(1, 1, 2, 0.7))
    graph.add("Resize", x, None, None, np.array([4, 5]), axes=[2, 3], mode="linear", antialias=1)
    from_onnx = graph.check()

    def resize(x):
        return F.interpolate(x, scale_factor=1.5), F.interpolate(x, (4, 5), mode="bicubic")

    from_torch = check(resize, torch.randn(1, 2, 8, 9), dynamic=[{2: Dim.AUTO, 3: Dim.AUTO}])
    for size in range(3, 14):
        x = randn(1, 2, size, 16 - size)
        with_onnx.assert_same(from_onnx(x), with_onnx.reference(graph.model(), [x]))
        assert_same(from_torch(torch.from_numpy(x)), resize(torch.from_numpy(x)))


def all_modes(x, align_corners, antialias=True, **target):
    """``x`` resized in each way that eager offers for its rank."""
    smooth = {3: ["linear"], 4: ["bilinear", "bicubic"], 5: ["trilinear"]}[x.dim()]
    modes = [{"mode": mode, "align_corners": align_corners} for mode in smooth]
    if x.dim() == 4 and x.dtype.itemsize > 2 and antialias:
        modes += [options | {"antialias": True} for options in modes]
    modes += [{"mode": "nearest"}, {"mode": "nearest-exact"}]
    return [F.interpolate(x, **target, **options) for options in modes]


@full
@pytest.mark.parametrize("rank", [1, 2, 3])
@given(data=st.data())
def test_torch_interpolate(rank, data):
    draw = data.draw
    sizes, align = [draw(SIZES) for _ in range(rank)], draw(st.booleans())
    target = {"size": [draw(SIZES) for _ in sizes]}
    if draw(st.booleans()):
        target = {"scale_factor": [draw(SCALES.filter(lambda s, n=n: s * n >= 1)) for n in sizes]}
    x = torch.from_numpy(randn(2, 2, *sizes)).to(draw(st.sampled_from([torch.float, torch.double])))
    dynamic = [dict.fromkeys(range(rank + 2), Dim.AUTO)] if draw(st.booleans()) else None
    # With antialiasing, eager repeats the first row of a result that has one column.
    is_wide = F.interpolate(x, **target).shape[-1] > 1
    check(lambda x: all_modes(x, align, is_wide, **target), x, dynamic=dynamic)


def test_every_torch_mode():
    def resize(x):
        return (
            all_modes(x, False, scale_factor=(1.7, 0.45)),
            F.interpolate(x[0], 13, mode="linear", align_corners=True),
            F.interpolate(x, (3, 11), mode="lanczos", antialias=True),
        )

    check(resize, torch.from_numpy(randn(1, 2, 5, 9)))


@full
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_floats_round_once(dtype):
    x = torch.from_numpy(randn(1, 2, 5, 9)).to(dtype)
    compiled = check(lambda x: all_modes(x, False, size=(8, 4)), x, rtol=0.02, atol=0.02)
    wide = all_modes(x.float(), False, size=(8, 4))
    assert_same(compiled(x)[:2], [y.to(dtype) for y in wide[:2]])


@full
@pytest.mark.parametrize("antialias", [False, True])
def test_bytes_are_interpolated_in_fixed_point(antialias):
    def resize(x):
        modes = ["bilinear", "bicubic"][: 1 + antialias]
        return [F.interpolate(x, (23, 7), mode=mode, antialias=antialias) for mode in modes]

    torch.manual_seed(0)
    check(resize, torch.randint(256, (1, 3, 9, 17), dtype=torch.uint8))


@full
def test_nearest_gradient():
    def backward(gradient):
        return torch.ops.aten.upsample_nearest2d_backward(gradient, [19, 3], [1, 2, 4, 5])

    check(backward, torch.from_numpy(randn(1, 2, 19, 3)))
