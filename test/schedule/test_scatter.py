"""The kernel that scatters in place, against NumPy and eager PyTorch."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support.scheduled import by_portable_bodies, check_composite, machines, plan_of, scheduled
from support.with_onnx import assert_same, model, node
from support.with_torch import Function, check

UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@given(
    machines,
    st.sampled_from(["add", "none", *UFUNCS]),
    st.sampled_from([np.float32, np.int64, np.uint8, np.float64]),
    st.lists(st.sampled_from([5, 1, 19, 150]), min_size=1, max_size=3),
    st.sampled_from([40, 3, 1]),
    st.integers(0, 2),
    st.booleans(),
    st.booleans(),
)
def test_updates_apply_in_turn(machine, how, dtype, shape, count, axis, by_rows, is_dynamic):
    axis, numbers = axis % len(shape), np.random.default_rng(shape)
    shape = [min(size, 19) if n < len(shape) - 1 else size for n, size in enumerate(shape)]
    space = [count if n == axis else size for n, size in enumerate(shape)]
    thin = [size if n == axis or not by_rows else 1 for n, size in enumerate(space)]
    x, u = (numbers.uniform(0, 3, sizes).astype(dtype) for sizes in (shape, space))
    i = numbers.integers(-shape[axis], shape[axis], thin)
    nodes = [node("Shape", "u", "s"), node("Expand", "i s", "e"), node("Abs", "u", "a")]
    nodes += [node("ScatterElements", "x e a", axis=axis, reduction=how), node("Abs", "x", "z")]
    free = [f"n{n}" for n in range(len(shape))]
    counted = [*free[:axis], "count", *free[axis + 1 :]]
    shapes = {"x": free, "u": counted} if is_dynamic else None
    proto = model(nodes, {"x": x, "i": i, "u": u}, outputs="y z", shapes=shapes)
    expected, at = x.copy(), list(np.indices(space))
    at[axis] = np.broadcast_to(i, space)
    if how == "none":
        expected[tuple(at)] = u
    else:
        UFUNCS[how].at(expected, tuple(at), u)
    compiled, kinds = scheduled(proto, machine)
    assert_same(compiled(x, i, u), [expected, x], 0, 0)
    assert_same(by_portable_bodies(proto, machine)(x, i, u), [expected, x], 0, 0)
    assert "scatter" in kinds and "general" not in kinds


@pytest.mark.full
@given(
    machines,
    st.sampled_from(["mean", "sum", "prod", "amin"]),
    st.sampled_from([torch.float32, torch.int32, torch.bfloat16, torch.uint8]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_indices_may_cover_only_a_corner(machine, how, dtype, include, by_rows, is_dynamic):
    def reduced(x, i, u):
        i = i[:, :1].expand(-1, 20) if by_rows else i
        return [y.scatter_reduce(0, i, u, how, include_self=include) for y in (x, x[:, :20])]

    x, u = (torch.randint(1, 3, shape).to(dtype) for shape in ([30, 23], [45, 25]))
    check_composite("scatter", reduced, [x, torch.randint(25, [40, 18]), u], machine, is_dynamic)


def test_bools_and_complex_numbers_combine():
    def combined(x, i, u):
        flags = (x.real > 0).index_add(0, i, u.real > 1)
        product = x.scatter_reduce(0, i[:, None].expand_as(u), u, "prod", include_self=False)
        return flags, x.index_add(0, i, u), product

    x, u = (torch.randn(n, 19, dtype=torch.complex64) for n in (12, 20))
    check_composite("scatter", combined, [x, torch.randint(10, [20]), u])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients_of_an_embedding(dtype):
    def gradients(rows, ids):
        backward = torch.ops.aten.embedding_dense_backward
        return backward(rows, ids, 300, 2, False), backward(rows, ids, 300, -1, True)

    rows = torch.randint(4, [3, 10, 20]).to(dtype)
    check_composite("scatter", gradients, [rows, torch.randperm(30).view(3, 10) // 2])


@pytest.mark.full
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_few_slices_of_a_long_tensor(is_dynamic):
    def updated(x, i, u):
        half = x.bfloat16().index_add(1, i, u.bfloat16())
        return half, x.index_reduce(1, i, u, "mean")

    x, u = torch.randint(9, [2, 500, 5]).float(), torch.randint(9, [2, 6, 5]).float()
    i = torch.tensor([499, 0, 7, 0, 0, 499])
    check_composite("scatter", updated, [x, i, u], is_dynamic=is_dynamic)


def test_histograms():
    def counted(x, weights, edges):
        return (
            torch.histogram(x.nan_to_num(), 8),
            torch.histogram(x, 16, range=(-2, 2), weight=weights, density=True),
            torch.histogram(x, edges),
            torch.histogram(weights * 0, 3),
        )

    x, edges = torch.randint(-12, 13, [9, 50]) / 4, torch.tensor([-1, 0, 0, 0.3, 2])
    x[0, 0] = torch.nan
    check_composite("scatter", counted, [x, torch.rand(9, 50), edges])


def test_counts_that_are_alike_along_an_outer_axis():
    def counted(x, i):
        keys = i[:, None, :, None].expand(-1, x.shape[1], -1, x.shape[3])
        zeros = x.new_zeros([i.shape[0], x.shape[1], 5, x.shape[3]])
        return zeros.scatter_add(2, keys, torch.ones_like(keys, dtype=x.dtype))

    args = [torch.randn(2, 3, 2, 4), torch.randint(5, [6, 7])]
    check_composite("scatter", counted, args, is_dynamic=True)


def test_no_indices_for_the_only_row():
    x, i, u = np.ones((1, 4), np.float32), np.int64([[3, 0]]), np.float32([[5, 6]])
    nodes = [node("ScatterElements", "x i u", axis=1)]
    free = {"i": ["n", 2], "u": ["n", 2]}
    compiled, _ = scheduled(model(nodes, {"x": x, "i": i, "u": u}, shapes=free))
    assert_same(compiled(x, i, u), [np.float32([[6, 1, 1, 5]])])
    assert_same(compiled(x, i[:0], u[:0]), [x])


def test_a_result_is_copied_only_once():
    args = torch.randn(50, 20), torch.arange(9), torch.randn(9, 20)
    steps = plan_of(Function(lambda x, i, u: x.index_add(0, i, u)), args=args).steps
    assert [step.kind for step in steps][-2:] == ["copy", "scatter"]


@pytest.mark.parametrize("how", ["sum", "prod", "amax"])
def test_the_old_value_may_be_left_out(how):
    class Reduce(torch.nn.Module):
        def forward(self, x, i, u):
            return x.scatter_reduce(0, i[:, None].expand(-1, 20), u, how, include_self=False)

    x, u = torch.randn(50, 20), -torch.rand(30, 20)
    u[0], u[1] = -0.0, torch.nan
    args = x, torch.tensor([49, *(n % 9 for n in range(29))]), u
    torch.testing.assert_close(
        torchlin.compile(Reduce(), args)(*args), Reduce()(*args), equal_nan=True
    )
    assert "scatter" in [step.kind for step in plan_of(Reduce(), args=args).steps]


def test_updates_may_come_from_the_tensor_that_they_change():
    x, i = np.arange(60, dtype=np.float32).reshape(20, 3), np.arange(20)[::-1, None].copy()
    nodes = [node("Softmax", "x", "s"), node("Mul", "s x", "m"), node("ScatterND", "m i m")]
    nodes += [node("Mul", "s x", "z")]
    y, z = scheduled(model(nodes, {"x": x, "i": i}, outputs="y z"))[0](x, i)
    np.testing.assert_array_equal(y, z[::-1], strict=True)


def test_counting_needs_no_tensor_of_ones():
    nodes = [node("Shape", "i", "s"), node("Expand", "one s", "u")]
    nodes += [node("ScatterElements", "x i u", reduction="add")]
    x, i = np.zeros(7, np.float32), np.arange(100) % 6
    for shapes in None, {"i": ["n"]}:
        proto = model(nodes, {"x": x, "i": i}, {"one": np.float32(1)}, shapes=shapes)
        compiled, kinds = scheduled(proto)
        assert_same(compiled(x, i), [np.bincount(i, minlength=7).astype(np.float32)])
        assert "scatter" in kinds


@pytest.mark.parametrize(("rows", "columns"), [(7, 6), (7, 4), (1, 6)])
def test_indices_that_are_broadcast(rows, columns):
    """They may cover all of an axis or its start, and may repeat along the scattered axis."""

    def fn(x, indices, updates):
        return x.scatter_add(0, indices.expand(7, columns), updates)

    check(fn, torch.randn(5, 6), torch.randint(5, (rows, 1)), torch.randn(7, 6))
