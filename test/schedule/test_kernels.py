"""Each float kernel against ``schedule=False``, on awkward sizes and for several kinds of CPU."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support.host import HOST
from support.scheduled import dynamic, machines, plan_of, scheduled, windows
from support.with_onnx import assert_same, model, node, reference
from torchlin_schedule.kernels.pairs.formats import bf16_format

channels = st.sampled_from([17, 1, 3, 8, 16, 24, 45, 64, 70])


def randn(*shape, scale=1.0):
    seed = [len(shape), *shape]
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


def compare(machine, nodes, inputs, constants, kinds, tolerance=1e-4, winograd=True, **options):
    """The scheduled model agrees with the plain one, and uses the kernels ``kinds``."""
    proto, arrays = model(nodes, inputs, constants, **options), list(inputs.values())
    compiled, used = scheduled(proto, machine, winograd)
    expected = torchlin.compile(proto, threads=1, schedule=False)(*arrays)
    expected = expected if isinstance(expected, tuple) else [expected]
    got = compiled(*arrays)
    assert_same(got, expected, tolerance, tolerance)
    assert set(kinds) <= set(used), used
    return used


@given(machines, st.integers(1, 70), st.integers(1, 70), st.integers(2, 140), st.booleans())
def test_matmul_with_an_epilogue(machine, rows, depth, columns, is_dynamic):
    x, nodes = randn(2, rows, depth), [node("MatMul", "x w", "m"), node("Add", "m b", "a")]
    nodes += [node("Gelu", "a", "g"), node("MatMul", "g v", "p"), node("Add", "p x")]
    constants = {"w": randn(depth, columns, scale=0.2), "b": randn(columns)}
    constants["v"] = randn(columns, depth, scale=0.2)
    shapes = dynamic("x", x, [0, 1], is_dynamic)
    compare(machine, nodes, {"x": x}, constants, ["matmul"], shapes=shapes)


@given(machines, st.integers(1, 30), st.integers(1, 30), st.integers(2, 70), st.booleans())
def test_product_of_two_inputs(machine, rows, depth, columns, is_dynamic):
    a, b = randn(2, 3, rows, depth), randn(3, columns, depth)
    nodes = [node("Transpose", "b", "t", perm=[0, 2, 1]), node("MatMul", "a t")]
    shapes = {"a": [2, 3, "m", "k"], "b": [3, "n", "k"]} if is_dynamic else None
    compare(machine, nodes, {"a": a, "b": b}, None, ["matmul"], shapes=shapes)


def batch_norm(source, result, count):
    constants = {name: randn(count, n + 1)[:, 0] for n, name in enumerate(["s", "t", "mean"])}
    constants["var"] = 1 + randn(count) ** 2
    return node("BatchNormalization", f"{source} s t mean var", result), constants


@given(machines, windows(), channels, channels, st.integers(1, 2), st.booleans())
def test_convolution(machine, window, depth, filters, groups, is_dynamic):
    (attributes, sizes), filters = window, (filters + 1) * groups
    x, (norm, constants) = randn(2, depth * groups, *sizes), batch_norm("c", "n", filters)
    constants["w"] = randn(filters, depth, *attributes["kernel_shape"], scale=0.1)
    nodes = [node("Conv", "x w", "c", group=groups, **attributes), norm, node("Relu", "n")]
    shapes = dynamic("x", x, [0, 2, 3, 4], is_dynamic)
    compare(machine, nodes, {"x": x}, constants, ["convolution"], winograd=False, shapes=shapes)


@given(
    machines,
    st.sampled_from([(3, 3), (3,), (1, 3, 3), (3, 1, 1), (3, 3, 3), (3, 1)]),
    st.sampled_from([72, 64, 130]),
    st.sampled_from([81, 64, 150]),
    st.integers(9, 23),
    st.integers(0, 2),
    st.booleans(),
)
def test_winograd(machine, kernel, depth, filters, size, pad, is_dynamic):
    sizes = {1: [size * 7], 2: [size, size + 3], 3: [size // 2, 7, size]}[len(kernel)]
    pads = [pad if taps == 3 else 0 for taps in kernel] + [taps // 2 for taps in kernel]
    x, (norm, constants) = randn(2, depth, *sizes), batch_norm("c", "n", filters)
    constants["w"] = randn(filters, depth, *kernel, scale=(depth * np.prod(kernel)) ** -0.5)
    constants["v"] = randn(filters, depth, *kernel, scale=0.02)
    nodes = [node("Conv", "x v", "r", pads=pads), node("Conv", "x w", "c", pads=pads), norm]
    nodes += [node("Add", "n r", "a"), node("Relu", "a")]
    shapes = dynamic("x", x, [0, 2, 3, 4], is_dynamic)
    compare(machine, nodes, {"x": x}, constants, ["winograd"], 2e-4, shapes=shapes)


@given(machines, windows(), st.integers(1, 3), st.integers(1, 3), st.booleans())
def test_few_filters_put_positions_in_the_lanes(machine, window, filters, groups, is_dynamic):
    attributes, sizes = window
    attributes["strides"][-1], sizes[-1], filters = 1, sizes[-1] + 16, filters * groups
    x, (norm, constants) = randn(2, 33 * groups, *sizes), batch_norm("c", "n", filters)
    constants["w"] = randn(filters, 33, *attributes["kernel_shape"], scale=0.1)
    nodes = [node("Conv", "x w", "c", group=groups, **attributes), norm, node("Relu", "n")]
    shapes = dynamic("x", x, [0, 2, 3, 4], is_dynamic)
    compare(machine, nodes, {"x": x}, constants, ["convolution"], shapes=shapes)


@given(machines, st.sampled_from([(3, 3), (3,)]), st.sampled_from([64, 45, 150]), st.booleans())
def test_winograd_fetches_ahead_in_large_tensors(machine, kernel, filters, is_dynamic):
    x = randn(1, 72, *{1: [9001], 2: [93, 98]}[len(kernel)])
    inputs = {"x": x, "r": randn(1, filters, *x.shape[2:])}
    constants = {"w": randn(filters, 72, *kernel, scale=0.05)}
    nodes = [node("Conv", "x w", "c", pads=[1, 1] * len(kernel)), node("Add", "c r")]
    shapes = dynamic("x", x, [2], is_dynamic)
    compare(machine, nodes, inputs, constants, ["winograd"] * (not is_dynamic), 2e-4, shapes=shapes)


def test_winograd_keeps_its_error_bound_and_can_be_turned_off():
    """The bound that the docs state: 2e-5 of the largest output."""
    x, w = np.maximum(randn(1, 128, 28, 28), 0), randn(128, 128, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x[0].astype(np.float64), (3, 3), (1, 2))
    exact = np.tensordot(w.astype(np.float64), windows, ([1, 2, 3], [0, 3, 4]))
    proto = model([node("Conv", "x w")], {"x": x}, {"w": w})
    fast, direct = (torchlin.compile(proto, threads=1, winograd=on)(x)[0] for on in (True, False))
    assert np.abs(direct - exact).max() < np.abs(fast - exact).max() < 2e-5 * np.abs(exact).max()


def test_taps_that_see_only_padding_are_dropped():
    nodes = [node("Conv", "x w", pads=[1, 2, 1, 1, 2, 1], strides=[2, 1, 1])]
    inputs, constants = {"x": randn(1, 9, 1, 2, 5)}, {"w": randn(20, 9, 3, 5, 3)}
    compare(HOST, nodes, inputs, constants, ["convolution"], winograd=False)


@given(machines, windows(5), channels, st.booleans())
def test_depthwise(machine, window, count, is_dynamic):
    (attributes, sizes), count = window, count + 1
    x, (norm, constants) = randn(2, count, *sizes), batch_norm("c", "n", count)
    constants["w"] = randn(count, 1, *attributes["kernel_shape"])
    nodes = [node("Conv", "x w", "c", group=count, **attributes), norm, node("Relu", "n")]
    shapes = dynamic("x", x, [0, 2, 3, 4], is_dynamic)
    compare(machine, nodes, {"x": x}, constants, ["depthwise"], shapes=shapes)


@given(machines, windows(), channels, st.integers(0, 1), st.booleans())
def test_pooling(machine, window, count, ceil_mode, is_dynamic):
    attributes, sizes = window
    sizes[-1] += attributes["strides"][-1]  # One window over all the input would be a reduction.
    x = randn(2, count, *sizes)
    x.flat[::37] = np.nan
    nodes = [node("MaxPool", "x", ceil_mode=ceil_mode, **attributes)]
    nodes += [node("AveragePool", "x", "z", ceil_mode=ceil_mode, **attributes)]
    shapes = dynamic("x", x, [0, 1, 2, 3, 4], is_dynamic)
    compare(machine, nodes, {"x": x}, None, ["pooling"], shapes=shapes, outputs="y z")


@given(machines, st.integers(16, 150), st.integers(1, 9), st.integers(1, 2), st.booleans())
def test_softmax_and_norms(machine, long, short, axis, is_dynamic):
    x = randn(3, short, long, scale=3) if axis == 2 else randn(3, long, short, scale=3)
    nodes = [node("Softmax", "x", axis=axis), node("LogSoftmax", "x", "l", axis=axis)]
    nodes += [node("LayerNormalization", "x s", "n", axis=axis), node("ReduceMax", "n a", "m")]
    constants = {"s": randn(*x.shape[axis:]), "a": np.array([0, axis])}
    shapes = dynamic("x", x, [0], is_dynamic)
    compare(machine, nodes, {"x": x}, constants, ["reduce"], shapes=shapes, outputs="y l n m")


@pytest.mark.parametrize("is_dynamic", [pytest.param(False, marks=pytest.mark.full), True])
def test_a_long_sum_keeps_its_digits_in_a_kernel(is_dynamic):
    x, constants = (
        randn(2, 3, 150, 131) + 1000,
        {"w": np.eye(19, 3, dtype=np.float32)[..., None, None]},
    )
    constants |= {"s": randn(19), "b": randn(19, 2)[:, 0]}
    nodes = [node("Conv", "x w", "c"), node("InstanceNormalization", "c s b")]
    nodes += [node("GlobalAveragePool", "c", "z")]
    options = {"shapes": dynamic("x", x, [0, 2, 3], is_dynamic), "outputs": "y z"}
    compiled, used = scheduled(model(nodes, {"x": x}, constants, **options))
    assert "general" not in used
    c = np.pad(x.astype(np.float64), [(0, 0), (0, 16), (0, 0), (0, 0)])
    mean, variance = c.mean((2, 3), keepdims=True), c.var((2, 3), keepdims=True)
    scale, bias = (constants[name][:, None, None] for name in "sb")
    y, z = compiled(x)
    assert_same(y, [np.float32((c - mean) / np.sqrt(variance + 1e-5) * scale + bias)], 2e-4, 2e-4)
    assert_same(z, [np.float32(mean)], 2e-7, 0)


def test_parts_whose_sizes_are_equal_only_at_run_time_are_joined_in_a_kernel():
    x, nodes = randn(1, 3, 6, 8), [node("Conv", "x w", "c")]
    nodes += [node("MaxPool", "c", "p", kernel_shape=[2, 2], strides=[2, 2])]
    nodes += [node("Resize", "p _ scales", "r", mode="linear"), node("Concat", "r c", axis=1)]
    constants = {"w": randn(20, 3, 1, 1), "scales": np.float32([1, 1, 2, 2])}
    shapes = dynamic("x", x, [2, 3], True)
    compare(HOST, nodes, {"x": x}, constants, ["concat"], shapes=shapes)
    compiled = torchlin.compile(model(nodes, {"x": x}, constants, shapes=shapes))
    with pytest.raises(torchlin.TorchlinError, match="sizes along axis 2 differ"):
        compiled(randn(1, 3, 7, 8))


def attention(guard):
    nodes = [node("Transpose", name, f"{name}t", perm=[0, 2, 1, 3]) for name in "qv"]
    nodes += [node("Transpose", "k", "kt", perm=[0, 2, 3, 1]), node("MatMul", "qt kt", "d")]
    nodes += [node("Mul", "d scale", "e"), node("Add", "e mask", "s"), node("Softmax", "s", "p")]
    if guard:
        nodes += [node("IsNaN", "p", "bad"), node("Where", "bad zero p", "safe")]
    return [*nodes, node("MatMul", "safe vt" if guard else "p vt")]


@given(
    machines,
    st.integers(16, 90),
    st.integers(2, 150),
    st.sampled_from([20, 16, 64]),
    st.sampled_from([35, 16, 64]),
    st.booleans(),
    st.booleans(),
)
def test_attention(machine, length, keys, depth, features, guard, is_dynamic):
    length = length - 15 if is_dynamic else length
    mask = np.where(randn(2, 1, length, keys) > 0.5, -np.inf, 0).astype(np.float32)
    mask[0, 0, 0] = -np.inf  # A row with no key.
    mask[1, 0, -1, :-1] = -np.inf  # One whose first blocks have none.
    inputs = {"q": randn(2, length, 3, depth), "k": randn(2, keys, 3, depth, scale=2)}
    inputs |= {"v": randn(2, keys, 3, features), "mask": mask}
    shapes = {"q": ["b", "l", 3, depth], "k": ["b", "s", 3, depth], "v": ["b", "s", 3, features]}
    shapes["mask"] = ["b", 1, "l", "s"]
    constants = {"scale": np.float32(0.3), "zero": np.float32(0)}
    used = compare(
        machine, attention(guard), inputs, constants, [], shapes=shapes if is_dynamic else None
    )
    assert "attention" in used and "matmul" not in used


@given(machines, channels, st.integers(3, 12), st.booleans())
def test_layouts_pass_through_data_movement(machine, count, size, is_dynamic):
    """Channels last must be right under every view, and for the ops that the schedule leaves."""
    x = randn(2, 5, size, 6)
    nodes = [node("Conv", "x w", "c"), node("Relu", "c", "r"), node("Concat", "r x c", "j", axis=1)]
    nodes += [node("Slice", "j from to axes steps", "s"), node("Pad", "s pads half", "p")]
    nodes += [node("Flatten", "p", "y"), node("DepthToSpace", "c", "d", blocksize=2)]
    nodes += [node("Sigmoid", "d", "z"), node("ArgMax", "r", "a", axis=2)]
    nodes += [node("GlobalAveragePool", "j", "g"), node("Mul", "j g", "e")]
    constants = {"w": randn(4 * count, 5, 1, 1), "half": np.float32(0.5)}
    constants |= {"from": [1, 1], "to": [99, -1], "axes": [1, 3], "steps": [2, 1]}
    constants["pads"] = [0, 1, 2, 0, 0, 0, 1, 3]
    shapes = dynamic("x", x, [0, 2], is_dynamic)
    compare(
        machine, nodes, {"x": x}, constants, ["concat", "pad"], shapes=shapes, outputs="y z a e"
    )


@given(machines, st.sampled_from([np.float16, ml_dtypes.bfloat16]), channels, st.booleans())
def test_half_precision(machine, dtype, count, is_dynamic):
    x, count = randn(2, 64, 12, 9).astype(dtype), count + 1
    nodes = [node("Conv", "x w", "c", pads=[1] * 4), node("Relu", "c", "r")]
    nodes += [node("Conv", "r d b", "e", pads=[1] * 4, group=64), node("Pad", "e pads half", "p")]
    nodes += [node("Transpose", "p", "t", perm=[0, 2, 3, 1]), node("MatMul", "t v", "m")]
    nodes += [node("Softmax", "m", axis=-1), node("AveragePool", "r", "z", kernel_shape=[2, 3])]
    constants = {"w": randn(64, 64, 3, 3, scale=0.04), "d": randn(64, 1, 3, 3, scale=0.3)}
    constants |= {"b": randn(64), "v": randn(64, count, scale=0.1), "half": np.float32(-0.5)}
    constants = {name: array.astype(dtype) for name, array in constants.items()}
    constants["pads"] = [0, 0, 1, 0, 0, 0, 0, 2]
    kinds, step = ["depthwise", "matmul", "pooling"], float(ml_dtypes.finfo(dtype).eps)
    options = {"shapes": dynamic("x", x, [0, 2], is_dynamic), "outputs": "y z m", "opset": 22}
    used = compare(machine, nodes, {"x": x}, constants, kinds, 2 * step, **options)
    multiplies_halves = dtype is ml_dtypes.bfloat16 and bf16_format(machine) is not None
    assert "winograd" in used or multiplies_halves


@given(
    machines,
    channels,
    st.integers(3, 9),
    st.sampled_from(["linear", "cubic", "nearest"]),
    st.sampled_from(["reflect", "edge", "wrap"]),
    st.booleans(),
)
def test_look_ups(machine, count, size, filter_, border, is_dynamic):
    x, picks = randn(2, 5, size, 6), np.array([2, -1, 0, 2])
    nodes = [node("Conv", "x w", "c"), node("Resize", "c _ scales", "r", mode=filter_)]
    nodes += [node("Relu", "r"), node("Pad", "c pads", "p", mode=border)]
    nodes += [node("Gather", "p picks", "z", axis=2)]
    constants = {"w": randn(count + 1, 5, 1, 1), "scales": np.float32([1, 1, 1.7, 0.6])}
    constants["pads"] = [0, 0, 2, 1, 0, 0, 1, 2]
    options = {"shapes": dynamic("x", x, [0, 2], is_dynamic), "outputs": "y z"}
    used = compare(machine, nodes, {"x": x, "picks": picks}, constants, [], **options)
    assert used.count("look_up") >= 3, used


def test_a_look_up_checks_its_indices():
    nodes = [node("Conv", "x w", "c"), node("Gather", "c picks", axis=2)]
    inputs = {"x": randn(1, 5, 4, 6), "picks": np.array([0, 1 << 40])}
    compiled = torchlin.compile(model(nodes, inputs, {"w": randn(20, 5, 1, 1)}), threads=1)
    with pytest.raises(torchlin.TorchlinError, match="out of range"):
        compiled(*inputs.values())


def test_activations_keep_their_special_values():
    values = np.float32([np.nan, np.inf, -np.inf, 0, 1e-20, -1e6, 1e6, -4.5, 3.9, 88.7, 88.75])
    nodes = [node("MatMul", "x w", "m"), node("Erf", "m"), node("Relu", "m", "r")]
    nodes += [node("Gelu", "m", "g"), node("Tanh", "m", "t"), node("Sigmoid", "m", "s")]
    nodes += [node("Exp", "m", "e")]
    inputs = {"x": np.concatenate([values, np.linspace(-6, 6, 500, dtype=np.float32)])[:, None]}
    proto = model(nodes, inputs, {"w": np.ones((1, 20), np.float32)}, outputs="y r g t s e")
    got = torchlin.compile(proto, threads=1)(inputs["x"])
    assert_same(got, reference(proto, [inputs["x"]]), 2e-6, 2e-6)


def test_an_empty_batch_runs():
    x = randn(3, 8, 9, 9)
    nodes = [node("Conv", "x w", "c", pads=[1] * 4), node("Softmax", "c", axis=1)]
    proto = model(nodes, {"x": x}, {"w": randn(20, 8, 3, 3)}, shapes={"x": ["n", 8, 9, 9]})
    assert torchlin.compile(proto, threads=1)(x[:0]).shape == (0, 20, 9, 9)


def test_windows_over_an_empty_image_see_only_padding():
    nodes = [node("Pad", "x pads", "p"), node("Conv", "p w b")]
    nodes += [node("Pad", "x more", "q"), node("Conv", "q d b", "z", group=64)]
    constants = {"w": randn(64, 64, 3, 3), "d": randn(64, 1, 3, 3), "b": randn(64)}
    constants |= {"pads": [0, 0, 2, 2] * 2, "more": [0, 0, 2, 3] * 2}
    x, shapes = randn(1, 64, 5, 0), {"x": [1, 64, "h", "w"]}
    proto = model(nodes, {"x": x}, constants, shapes=shapes, outputs="y z")
    compiled, used = scheduled(proto)
    assert {"winograd", "depthwise"} <= set(used) and "pad" not in used
    expected = [np.broadcast_to(constants["b"][:, None, None], (1, 64, 7, n)) for n in (2, 4)]
    assert_same(compiled(x), expected)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_a_tied_table_is_stored_once(tmp_path, dtype):
    table, tokens = randn(1003, 160).round().astype(dtype), np.array([[0, 991, 992, 1002, 517]])
    nodes = [node("Gather", "e tokens", "h"), node("Transpose", "e", "t"), node("MatMul", "h t")]
    proto = model(nodes, {"tokens": tokens}, {"e": table})
    compiled = torchlin.compile(proto, threads=1)
    assert_same(compiled(tokens), [(table[tokens].astype(np.float32) @ table.T).astype(dtype)])
    compiled.save(tmp_path / "tied.vmfb")
    assert (tmp_path / "tied.vmfb").stat().st_size < 1.3 * table.nbytes


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_deep_product_goes_in_chunks(is_dynamic):
    x, constants = randn(53, 3000), {"w": randn(3000, 100, scale=0.02), "b": randn(100)}
    shapes = dynamic("x", x, [0], is_dynamic)
    compare(HOST, [node("Gemm", "x w b")], {"x": x}, constants, ["matmul"], shapes=shapes)


def test_attention_over_no_keys_is_zero():
    inputs = {"q": randn(1, 20, 2, 16), "k": randn(1, 0, 2, 16), "v": randn(1, 0, 2, 16)}
    inputs["mask"] = randn(1, 1, 20, 0)
    shapes = {"k": [1, "s", 2, 16], "v": [1, "s", 2, 16], "mask": [1, 1, 20, "s"]}
    proto = model(attention(False), inputs, {"scale": np.float32(1)}, shapes=shapes)
    got = torchlin.compile(proto, threads=1)(*inputs.values())
    assert_same(got, [np.zeros((1, 2, 20, 16), np.float32)])


@given(machines, st.sampled_from([(3, 3), (3,), (3, 3, 3)]), st.integers(0, 2), st.integers(0, 99))
def test_winograd_keeps_an_outlier_to_the_outputs_that_see_it(machine, kernel, pad, seed):
    numbers, rank = np.random.default_rng(seed), len(kernel)
    sizes = {1: [150], 2: [21, 18], 3: [4, 11, 13]}[rank]
    x, w = randn(1, 64, *sizes), randn(64, 64, *kernel, scale=(64 * 3**rank) ** -0.5)
    for outlier in np.inf, np.nan, -9999, 1e30:
        x[(0, *(numbers.integers(size) for size in x.shape[1:]))] = outlier
    proto = model([node("Conv", "x w", pads=[pad] * 2 * rank)], {"x": x}, {"w": w})
    compiled, used = scheduled(proto, machine)
    assert "winograd" in used
    assert_same(compiled(x), reference(proto, [x]), 1e-3, 2e-4)


@given(machines, windows(), channels, st.sampled_from([1, 24]), st.booleans(), st.booleans())
def test_a_job_writes_into_padding(machine, window, filters, groups, is_shared, is_dynamic):
    """Unless something else reads its result too."""
    attributes, sizes = window
    x, ones = randn(2, 24, *sizes), [1] * len(sizes)
    attributes["pads"][0] += 1
    constants = {"v": randn(24, 24 // groups, *ones, scale=0.2)}
    constants["w"] = randn(filters + 8, 24, *attributes["kernel_shape"], scale=0.1)
    nodes = [node("Conv", "x v", "c", group=groups), node("Relu", "c", "r")]
    nodes += [node("Conv", "r w", "d" if is_shared else "y", **attributes)]
    if is_shared:
        nodes += [node("ReduceMean", "r", "m"), node("Add", "d m")]
    shapes = dynamic("x", x, [0, 2], is_dynamic)
    compare(machine, nodes, {"x": x}, constants, ["pad"], winograd=False, shapes=shapes)
    steps = plan_of(model(nodes, {"x": x}, constants, shapes=shapes), machine).steps
    if not is_dynamic and sizes[-1] > 1:
        assert any(step.kind == "pad" and step.reads for step in steps) == is_shared


@given(machines, st.integers(2, 21), st.integers(3, 40), st.sampled_from([(3, 3), (2, 1), (1, 5)]))
def test_a_transposition_whose_rows_are_short(machine, channels, filters, taps):
    x = randn(*taps, channels, filters)
    proto = model([node("Transpose", "x", perm=[3, 2, 0, 1])], {"x": x})
    assert_same(scheduled(proto, machine)[0](x), [x.transpose(3, 2, 0, 1)], 0, 0)
