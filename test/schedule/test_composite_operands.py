"""The kernels of scans and indices take operands in any layout, and fuse what surrounds them."""

import pytest
import torch
from torch.nn import functional

from support import with_torch

#: Each makes a [6, 40] of a [6, 40].
LAYOUTS = {
    "transposed": lambda x: x.reshape(40, 6).t(),
    "nested": lambda x: x.reshape(6, 8, 5).transpose(1, 2).reshape(6, 40),
    "nested_rows": lambda x: x.reshape(2, 3, 40).transpose(0, 1).reshape(6, 40),
    "strided": lambda x: torch.cat([x, x], 1)[:, 1::2],
    "one_row": lambda x: x[:1].expand(6, 40),
    "one_column": lambda x: x[:, :1].expand(6, 40),
    "tiled": lambda x: x[:, :8].repeat(1, 5),
    "padded": lambda x: functional.pad(x[:, 2:], [1, 1]),
    "reduced": lambda x: x.amax(1, keepdim=True) - x,
    "flipped": lambda x: x.flip(0, 1),
    "product": lambda x: (x.float() @ torch.eye(40)).to(x.dtype),
    "uniform": lambda x: torch.ones_like(x),
}
QUICK = ("nested", "one_row")


def test_only_an_extreme_may_skip_what_a_broadcast_repeats():
    def totals(x):
        return [f(x[:, None].expand(3, 4)) for f in (torch.amax, torch.prod, torch.sum)]

    with_torch.check(totals, torch.tensor([1.0, 2.0, -1.5]))


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=() if x in QUICK else pytest.mark.full) for x in LAYOUTS]
)
def test_any_layout(name):
    def program(values, indices):
        def x():  # Each use is of another tensor, since one with several uses is stored.
            return LAYOUTS[name](next(floats))

        def i():
            return LAYOUTS[name](next(integers))

        floats, integers = iter(values), iter(indices)
        lengths = torch.tensor([2, 0, 4])
        return (
            x().cumsum(0) + x(),
            x().cumsum(1) * x(),
            x().masked_scatter(i() > 2, x()),
            x().masked_select(i() > 2),
            torch.repeat_interleave(i().flatten()),
            x().scatter_add(0, i(), x()),
            x().scatter_reduce(1, i(), x(), "mean"),
            x().repeat(5, 1).gather(0, i().repeat(20, 1)),
            torch.segment_reduce(x(), "sum", lengths=lengths) + 1,
            torch.searchsorted(torch.arange(9.0), x().contiguous()) + i(),
        )

    values = [torch.randint(9, [6, 40]).float() for _ in range(14)]
    with_torch.check(program, values, [torch.randint(6, [6, 40]) for _ in range(7)])
