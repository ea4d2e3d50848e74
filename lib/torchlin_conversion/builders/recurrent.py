"""Recurrent layers: one large product for all the inputs, then a loop over time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.consumer import is_for_schedule
from torchlin_conversion.builders.contraction import matmul, scaled_sum
from torchlin_conversion.builders.control import for_loop
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reshape import squeeze, swap_axes, unsqueeze
from torchlin_conversion.builders.slicing import concat, insert, narrow
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Size

Activation: TypeAlias = Callable[[Scalar], Scalar]
#: From one step's projected input and the states, the next states. The first is the output.
Cell: TypeAlias = Callable[..., Sequence[Tensor]]

#: A runtime that launches kernels, as IREE's, waits for them at the end of each turn of a loop.
_UNROLLED_STEPS = 10


def projection(weight: Tensor, bias: Tensor | None = None) -> Callable[[Tensor], Tensor]:
    """``x @ weight.T + bias`` in the accumulator type. The transpose stays outside any loop."""
    wide, transposed = weight.dtype.accumulator, swap_axes(weight, 0, 1)
    return lambda x: scaled_sum(matmul(x, transposed, wide), 1, bias, 1, wide)


def gates(x: Tensor, count: int, axis: int = -1) -> list[Tensor]:
    """``x`` cut into ``count`` equal parts."""
    size = x.shape[axis] // count
    same_size(size * count, x.shape[axis], "the sizes of the weights and of the gates")
    return [narrow(x, axis, n * size, size) for n in range(count)]


def plain_cell(recur: Callable[[Tensor], Tensor], f: Activation) -> Cell:
    return lambda x, h: [elementwise(lambda a, b: f(a + b), x, recur(h))]


def gru_cell(
    weight: Tensor,
    bias: Tensor | None,
    f: Activation,
    g: Activation,
    reset_first: bool,
    linear_before_reset: bool = True,
) -> Cell:
    """The gates are update and reset, or with ``reset_first`` the reverse; then the candidate."""
    if not linear_before_reset:
        biases = [None] * 3 if bias is None else gates(bias, 3)
        parts = list(map(projection, gates(weight, 3, 0), biases))
    whole = projection(weight, bias)

    def step(x: Tensor, h: Tensor) -> list[Tensor]:
        given = gates(x, 3)
        own = gates(whole(h), 3) if linear_before_reset else [part(h) for part in parts[:2]]
        first, second = (elementwise(lambda a, b: f(a + b), given[n], own[n]) for n in (0, 1))
        update, reset = (second, first) if reset_first else (first, second)
        past = elementwise(lambda r, a: r * a, reset, own[2] if linear_before_reset else h)
        past = past if linear_before_reset else parts[2](past)
        return [
            elementwise(
                lambda z, a, b, old: (1 - z) * g(a + b) + z * old, update, given[2], past, h
            )
        ]

    return step


def lstm_cell(
    recur: Callable[[Tensor], Tensor],
    order: str,
    activations: Sequence[Activation],
    peepholes: Tensor | None = None,
    coupled: bool = False,
) -> Cell:
    """``order`` spells the gates: input, forget, output and candidate. Peepholes come as "iof"."""
    f, g, squash = activations
    peeps = dict(zip("iof", gates(peepholes, 3), strict=True)) if peepholes else {}

    def step(x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        total = dict(
            zip(order, gates(elementwise(lambda a, b: a + b, x, recur(h)), 4), strict=True)
        )

        def gate(name: str, state: Tensor) -> Tensor:
            if not peeps:
                return elementwise(f, total[name])
            operands = total[name], peeps[name].to(state.dtype), state
            return elementwise(lambda a, peep, b: f(a + peep * b), *operands)

        admit = gate("i", c)
        keep = elementwise(lambda i: 1 - i, admit) if coupled else gate("f", c)
        c = elementwise(lambda k, old, i, a: k * old + i * g(a), keep, c, admit, total["c"])
        return [elementwise(lambda o, a: o * squash(a), gate("o", c), c), c]

    return step


def recurrence(
    inputs: Tensor,
    initial: Sequence[Tensor],
    cell: Cell,
    reverse: bool = False,
    lengths: Tensor | None = None,
) -> list[Tensor]:
    """Runs ``cell`` along axis 0 of [time, batch, features]. Gives all outputs, then the states.

    Past its entry in ``lengths``, a sequence keeps its states and its outputs are 0.
    """
    steps, batch, _ = inputs.shape
    for state in initial:
        same_size(state.shape[0], batch, "the batch sizes of the input and of the state")
    states = [state.sized([batch, state.shape[1]]).to(inputs.dtype) for state in initial]
    ends = None if lengths is None else unsqueeze(lengths.to(I64), 1)

    def step(time: Size, old: Sequence[Tensor]) -> list[Tensor]:
        def until_end(a: Tensor, b: Tensor | int) -> Tensor:
            if ends is not None:
                return elementwise(lambda end, p, q: where(end > time, p, q), ends, a, b).sized(
                    a.shape
                )
            return a

        new = list(cell(squeeze(narrow(inputs, 0, time, 1), 0), *old))
        for n, state in enumerate(old):
            same_size(new[n].shape[1], state.shape[1], "the sizes of the weights and of the state")
            new[n] = new[n].sized(state.shape)
        return [unsqueeze(until_end(new[0], 0), 0), *map(until_end, new, old)]

    def turns(first: Size, count: int, outputs: Tensor, *carried: Tensor) -> list[Tensor]:
        rows, latest = [], list(carried)
        for n in range(count):
            row, *latest = step(steps - 1 - first - n if reverse else first + n, latest)
            rows.append(row)
        part = concat(rows[::-1] if reverse else rows, 0) if count > 1 else rows[0]
        return [insert(outputs, part, [steps - first - count if reverse else first, 0, 0]), *latest]

    is_long = isinstance(steps, int) and steps >= _UNROLLED_STEPS
    each = _UNROLLED_STEPS if is_long and not is_for_schedule() else 1
    start = [full([steps, *states[0].shape], 0, inputs.dtype), *states]
    results = for_loop(steps // each, start, lambda n, *carried: turns(n * each, each, *carried))
    rest = int(steps % each)
    return turns(steps - rest, rest, *results) if rest else results
