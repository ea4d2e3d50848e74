"""PyTorch's views, slices, pads and gathers, against eager."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.export import Dim

import torchlin
from support.with_torch import Function, assert_same, check

ANY = Dim.DYNAMIC


def counting(*shape, dtype=torch.float32):
    return torch.arange(torch.Size(shape).numel()).reshape(shape).to(dtype)


def check_sizes(fn, *shapes, dtype=torch.float32):
    """Compiles for the first shape with every size dynamic, and compares at all of them."""
    first, *others = (counting(*shape, dtype=dtype) for shape in shapes)
    compiled = check(fn, first, dynamic=[dict.fromkeys(range(first.ndim), ANY)])
    for x in others:
        assert_same(compiled(x), fn(x))


REPEATERS = {
    "expand": lambda x, n: x[:, :1].expand(2, -1, n, -1),
    "repeat": lambda x, n: x.repeat(2, 1, n, 2),
}


@pytest.mark.parametrize("name", REPEATERS)
@pytest.mark.parametrize("form", [pytest.param("static", marks=pytest.mark.full), "dynamic bf16"])
def test_expand_and_repeat_among_other_ops(name, form):
    def fn(x):
        def op(t):
            return REPEATERS[name](t, x.shape[1])

        cloned = op(x.clone()).clone()
        return op(x), op(x) + 1, op(x * 2), op(x - 3).abs(), cloned, op(x).sum(2), op(x).mT

    if form == "static":
        check(fn, counting(2, 3, 4))
    else:
        check_sizes(fn, (2, 3, 4), (3, 2, 2), dtype=torch.bfloat16)


@pytest.mark.parametrize("dynamic", [None, ([{0: ANY}, {0: ANY, 1: ANY}],)])
def test_expand_before_elementwise_op_is_never_stored(dynamic):
    """IREE's list of what runs has one kernel, which reads the operand as it was given."""
    module = Function(lambda x, y: (x + 1).clone().expand(y.shape[0], -1).clone() * y)
    shapes = dynamic and (tuple(dynamic[0]),)
    linalg = torchlin.lower(module, (counting(64), counting(32, 64)), dynamic_shapes=shapes)
    command = [Path(sys.executable).with_name("iree-compile"), "-", "--compile-to=flow"]
    command += [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
    ]
    flow = subprocess.run(command, input=str(linalg), capture_output=True, text=True, check=True)
    matrices = re.findall(r"flow\.dispatch @.* -> tensor<[\d?]+x[\d?]+xf32>", flow.stdout)
    assert len(matrices) == 1


def test_views_merge_and_split_dynamic_axes():
    def fn(x):
        a, b, c = x.shape
        heads = (x.reshape(a * b, c) + 1).view(b, a, c).transpose(0, 1)
        return (
            heads.reshape(c, -1),
            (x * 2).view(c, b, a) + 1,
            x.flatten(1).unflatten(1, (c, -1)).sum(1),
            torch.cat([x, x], 2).view(a, b * 2, c).softmax(1),
            x.unsqueeze(1).squeeze(1).permute(2, 0, 1).flatten(),
        )

    check_sizes(fn, (2, 3, 4), (5, 2, 3))


def slices(x):
    y = x.clone()
    y[1:, ::2] = -x[:-1, ::2]
    y[-1] = x[0]
    return (
        x[1:, -3:],
        x[:, 1::3],
        x[-2],
        x.flip(0, 1),
        x.roll((1, -2), (0, 1)),
        y,
        torch.stack([x, y], 1),
        x.diagonal(),
        x.triu(1),
        x.unfold(1, 3, 2),
        F.pad(x, (1, -1, 2, 0), value=1),
        F.pad(x, (2, 1), "reflect"),
        F.pad(x, (3, -1), "replicate"),
        F.pad(x, (1, 2), "circular"),
    )


@pytest.mark.full
def test_slices_of_dynamic_axes():
    check_sizes(slices, (5, 8), (6, 11))


@pytest.mark.parametrize(
    "dtype", [torch.int8, pytest.param(torch.complex64, marks=pytest.mark.full)], ids=str
)
def test_slices(dtype):
    def fn(x):
        parts = *x.split(3, 1), *x.unbind(), *x.split([1, 0, 3])
        strided = x.as_strided((2, 3), (3, 2), 1), x.t().as_strided((3,), (2,))
        diagonals = x.diag_embed(1), x.diagonal_scatter(x[0, :3], -1)
        return slices(x), parts, strided, diagonals, x[9:], torch.cat([x[:0], x])

    check(fn, counting(4, 7, dtype=dtype))


@pytest.mark.parametrize("dynamic", [None, pytest.param([{0: ANY}, None], marks=pytest.mark.full)])
def test_look_ups_in_a_large_widened_tensor(dynamic):
    """IREE would compute the cast inside the kernel that reads it, on the stack."""

    def fn(x, i):
        wide = x.long()
        return wide[i], wide[1:, 1][i], wide.cumsum(1), (wide + torch.arange(3))[i]

    check(fn, counting(5000, 3, dtype=torch.uint8), torch.tensor([7, 2, -1]), dynamic=dynamic)


@pytest.mark.full
def test_pad_of_the_widest_type():
    check(lambda x: F.pad(x, (1, 2, -1, 1), value=3), counting(3, 4, dtype=torch.complex128) * 1j)


def test_vector_gathers_from_slices():
    def fn(x, i):
        return x[..., 1::2][i], x[:, 1].index_select(0, i), x[:, 1:, 3:][i, :, i], x[:, 0, 0][i]

    check(fn, counting(32, 3, 40), torch.arange(16) * 7 % 32)


@pytest.mark.parametrize("dynamic", [None, pytest.param([{0: ANY}] * 3, marks=pytest.mark.full)])
def test_writes_leave_the_inputs_alone(dynamic):
    def fn(x, y, z):
        twice = x.slice_scatter(-x[:, :2], 1, 2).select_scatter(x[0] * 3, 0, 1)
        return twice, y.select_scatter(x[0], 0, 1), z.scatter(1, torch.tensor([[2]]), 9.0)

    inputs = [counting(3, 4) + n for n in range(3)]
    check(fn, *inputs, dynamic=dynamic)
    assert_same(inputs, [counting(3, 4) + n for n in range(3)])


def test_gathers():
    def fn(x, i):
        return (
            F.embedding(i, x[0]),
            x.index_select(2, i[0]),
            x.gather(1, i[None]),
            x.take(-i),
            x[:, i, i[0] - 2],
            x[i % 2, :, i[:, :1]],
            x[..., [2, 0, -1]],
            F.one_hot(i, 4),
            F.embedding_bag(i.flatten(), x[1], torch.tensor([0, 2, 2]), mode="max", padding_idx=1),
        )

    x, i = counting(2, 4, 5), torch.tensor([[3, 0, 1], [2, 2, 1]])
    compiled = check(fn, x, i)
    for wrong in i + 1, i - 1:
        with pytest.raises(torchlin.TorchlinError, match="out of range"):
            compiled(x, wrong)


def test_as_strided_outside_its_operand_is_an_error():
    def fn(x, y):
        return x.as_strided((y.shape[0],), (2,))

    compiled = check(fn, counting(8), counting(3), dynamic=[{0: ANY}, {0: ANY}])
    with pytest.raises(torchlin.TorchlinError):
        compiled(counting(8), counting(5))


MOVES = {
    "reshape": lambda x, axis, n: x.reshape(x.shape[axis], x.shape[axis - 2], -1),
    "permute": lambda x, axis, n: x.movedim(axis, n % 3),
    "slice": lambda x, axis, n: x[(slice(None),) * axis + (slice(None, None, abs(n) + 1),)],
    "narrow": lambda x, axis, n: x.narrow(axis, x.shape[axis] // 2, (x.shape[axis] + 1) // 2),
    "flip": lambda x, axis, n: x.flip(axis),
    "pad": lambda x, axis, n: F.pad(x, [0, 0] * axis + [abs(n), 1], value=n),
    "repeat": lambda x, axis, n: x.repeat([1 + (k == axis) for k in range(3)]),
    "cat": lambda x, axis, n: torch.cat([x, x.narrow(axis, -1, 1)], axis),
    "take": lambda x, axis, n: x.index_select(axis, torch.tensor([x.shape[axis] - 1, 0, 0])),
    "add": lambda x, axis, n: x + n,
}
MOVE = st.tuples(st.sampled_from(list(MOVES)), st.integers(0, 2), st.integers(-2, 3))


@given(st.lists(MOVE, min_size=4, max_size=8))
def test_chains_of_movement(moves):
    """IREE folds neighbouring views, slices and pads into each other."""

    def fn(x):
        for name, axis, n in moves:
            x = MOVES[name](x, axis, n)
        return x

    check(fn, counting(3, 4, 9))
