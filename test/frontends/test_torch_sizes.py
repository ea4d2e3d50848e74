"""Dynamic and data-dependent sizes, arithmetic on them, and control flow."""

import math

import pytest
import torch
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim

import torchlin
from support.with_torch import Function, assert_same, check
from torchlin.errors import InputError, RunError


def test_arithmetic_on_numbers_is_pythons():
    def fn(x, integer, real):
        n, i, r = x.shape[0], integer.item(), real.item()
        integers = (
            i % n,
            i // n,
            n % -3,
            3 - n,
            n**2,
            -n,
            abs(i),
            torch.sym_max(i, n),
            n << 2,
            i >> 1,
        )
        reals = n / 4, r * n, 1 - r, 2.0**n, torch.sym_float(n) ** 0.5, r % 2.0, torch._sym_sqrt(n)
        rounded = math.floor(r), math.ceil(r), math.trunc(r), round(r), torch.sym_sum([n, i, 1])
        truths = i > 3, i <= n, r >= n, i != n, (i < 0) & (r < 0), torch.sym_not(i == n)
        return integers, reals, rounded, truths, torch.sym_ite(i < 0, n, i), x * r + i, x * 2j

    def inputs(n, i, r):
        return torch.ones(n), torch.tensor(i), torch.tensor(r, dtype=torch.float64)

    compiled = check(fn, *inputs(5, -7, -2.5), dynamic=[{0: Dim.DYNAMIC}, None, None])
    for numbers in (4, 4, 3.5), (1, 2**40 + 1, 1e-9):
        got, expected = compiled(*inputs(*numbers)), fn(*inputs(*numbers))
        assert_same(got, expected)
        assert [list(map(type, x)) for x in got[:4]] == [list(map(type, x)) for x in expected[:4]]


def test_an_integer_input_may_be_dynamic():
    compiled = check(lambda x, n: x.repeat(n) * n, torch.ones(2), 3, dynamic=[None, Dim.DYNAMIC])
    assert_same(compiled(torch.ones(2), 5), torch.full([10], 5.0))


def test_sizes_may_depend_on_data():
    def fn(x, length):
        n = length.item()
        torch._check(n >= 0)
        torch._check(n <= x.shape[0])
        positive = x[x > 0]
        return positive * positive.shape[0], torch.cat([x[:n], torch.arange(n)]), x.nonzero()

    compiled = check(fn, torch.tensor([1.0, -2, 0, 4]), torch.tensor(3))
    assert_same(compiled(-torch.ones(4), torch.tensor(0)), fn(-torch.ones(4), torch.tensor(0)))
    with pytest.raises(RunError, match="<= 4"):
        compiled(torch.ones(4), torch.tensor(5))


def test_declared_ranges_and_derived_sizes_are_checked():
    def fn(x, y, z):
        return torch.cat([x, x]) + y[1:], z.view(-1, 3)

    n, m = Dim("n", min=2, max=8), Dim("m")
    dynamic = [{0: n}, {0: 2 * n + 1}, {0: 3 * m}]
    compiled = check(fn, *map(torch.randn, (3, 7, 6)), dynamic=dynamic)
    inputs = [*map(torch.randn, (8, 17, 12))]
    assert_same(compiled(*inputs), fn(*inputs))
    for size in 1, 9:
        with pytest.raises(InputError, match=f"'n'. of input 'args_0' .* 2 and 8, not {size}"):
            compiled(*map(torch.ones, (size, 2 * size + 1, 6)))
    with pytest.raises(RunError, match=r"axis 0 of input 'args_1' must be 2\*n \+ 1"):
        compiled(*map(torch.ones, (3, 9, 6)))
    with pytest.raises(RunError, match=r"axis 0 of input 'args_2' must be 3\*m"):
        compiled(*map(torch.ones, (3, 7, 7)))


@pytest.mark.parametrize("saved", [False, True])
def test_a_branch_that_was_taken_on_a_size_is_checked(saved, tmp_path):
    def fn(x):
        return x.add_(1) if x.shape[0] % 3 else x - 1

    program = torch.export.export(
        Function(fn), (torch.ones(4),), dynamic_shapes=(({0: Dim.AUTO},),)
    )
    torch.export.save(program, tmp_path / "model.pt2")
    compiled = torchlin.compile(tmp_path / "model.pt2" if saved else program, threads=1)
    assert_same(compiled(torch.ones(5)), fn(torch.ones(5)))
    with pytest.raises(RunError, match=r"exported for sizes with .*% 3"):
        compiled(torch.ones(6))


@pytest.mark.parametrize("asked", [0, 1])
def test_a_branch_is_checked_if_its_size_later_equals_another(asked):
    def fn(*inputs):
        scale = 1 if inputs[asked].shape[0] % 3 == 1 else 2
        return (inputs[0] + inputs[1]) * scale

    shapes = (({0: Dim.AUTO},) * 2,)
    compiled = torchlin.compile(Function(fn), (torch.ones(4), torch.ones(4)), dynamic_shapes=shapes)
    assert_same(compiled(torch.ones(7), torch.ones(7)), fn(torch.ones(7), torch.ones(7)))
    with pytest.raises(RunError, match=r"exported for sizes with .*% 3"):
        compiled(torch.ones(5), torch.ones(5))


def test_control_flow():
    def fn(x, limit):
        def inner(x):
            return torch.cond(x.shape[0] > 3, lambda x: x * limit, torch.neg, (x,))

        either = torch.cond(x.sum() > 0, inner, lambda x: x[:1] + limit, (x,))
        count, grown = torch.while_loop(
            lambda _, y: y.abs().sum() < limit, lambda n, y: (n + 1, y * 2), (0, x)
        )
        last, history = scan(lambda c, row: (c + row, c * row), torch.ones(2), x, reverse=True)
        return either, count, grown, last, history, map_rows(lambda r, k: r.sum() * k, x, limit)

    def eager(x, limit):
        either = (x * limit if len(x) > 3 else -x) if x.sum() > 0 else x[:1] + limit
        count = max(math.ceil(math.log2(limit / x.abs().sum())), 0)
        sums = 1 + x.flip(0).cumsum(0).flip(0)
        return either, count, x * 2**count, sums[0], (sums - x) * x, x.sum(1) * limit

    example = torch.ones(5, 2), torch.tensor(1.0)
    shapes = (({0: Dim.DYNAMIC}, None),)
    compiled = torchlin.compile(Function(fn), example, dynamic_shapes=shapes, threads=1)
    for rows, sign, limit in (5, 1, 100.0), (2, 1, 0.5), (3, -1, 70.0), (1, 1, 9.0):
        inputs = sign * torch.arange(rows * 2.0).reshape(rows, 2), torch.tensor(limit)
        assert_same(compiled(*inputs), eager(*inputs))
