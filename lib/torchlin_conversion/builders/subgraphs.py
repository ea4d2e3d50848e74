"""Branches and loops that carry sequences and optionals, and that stack a result of each step.

What a body gives is known only once it has been emitted. So each function here guesses a layout,
and starts again with a wider one when the body does not fit it.

A body that is not valid for its operands is left out, and the model stops if it would have run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.containers import Form
from torchlin_conversion.builders.control import branch, for_loop, while_loop
from torchlin_conversion.builders.reshape import unsqueeze
from torchlin_conversion.builders.slicing import insert, narrow
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir import emit
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.scalar import Scalar, equal
from torchlin_ir.size import Dim, Size, bounds, leaves, maximum

#: Takes the number of the step and the carried values. Gives whether to go on, the carried values
#: for the next step, and the tensors to stack.
Step: TypeAlias = Callable[[Size, list[Any]], tuple[Scalar | bool, list[Any], list[Tensor]]]


class _StartAgain(Exception):
    pass


class _BadBranch(Exception):
    def __init__(self, body: Callable[[], list[Any]], misfit: Misfit) -> None:
        self.body, self.misfit = body, misfit


def _widened(forms: Sequence[Form], values: Sequence[Any]) -> list[Form]:
    if len(forms) != len(values):
        raise Refusal(f"a body gives {len(values)} values, where {len(forms)} are needed")
    return [form.widened(value) for form, value in zip(forms, values, strict=True)]


def _flatten(forms: Sequence[Form], values: Sequence[Any]) -> list[Tensor]:
    return [x for form, value in zip(forms, values, strict=True) for x in form.flatten(value)]


def _restore(forms: Sequence[Form], tensors: Sequence[Tensor]) -> list[Any]:
    left = iter(tensors)
    return [form.restore(left) for form in forms]


def choose(
    condition: Scalar, then: Callable[[], list[Any]], otherwise: Callable[[], list[Any]]
) -> list[Any]:
    """``branch`` for tensors, sequences and optionals."""
    if condition.is_constant:
        return then() if condition.known else otherwise()
    forms: list[Form] = []

    def flat(body: Callable[[], list[Any]]) -> list[Tensor]:
        try:
            values = body()
        except Misfit as misfit:
            raise _BadBranch(body, misfit) from None
        forms[:] = forms or map(Form.of, values)
        if (wider := _widened(forms, values)) != forms:
            forms[:] = wider
            raise _StartAgain
        return _flatten(forms, values)

    while True:
        try:
            return _restore(forms, branch(condition, lambda: flat(then), lambda: flat(otherwise)))
        except _StartAgain:
            continue
        except _BadBranch as bad:
            avoided, other = (~condition, otherwise) if bad.body is then else (condition, then)
            require(avoided, f"the branch that is taken is not valid: {bad.misfit.reason}")
            return other()


@dataclass(frozen=True)
class _Stack:
    """The results of all steps. A size that is known only inside the loop is None."""

    dtype: DType
    row: tuple[Size | None, ...]

    def widened(self, x: Tensor, outside: Callable[[Size], bool]) -> _Stack:
        if (x.rank, x.dtype) != (len(self.row), self.dtype):
            raise Refusal("a stacked result changes its rank or element type between steps")
        pairs = zip(self.row, x.shape, strict=True)
        return replace(self, row=tuple(a if a == b and outside(b) else None for a, b in pairs))

    def start(self, count: Size) -> Tensor:
        return full([count, *(0 if size is None else size for size in self.row)], 0, self.dtype)

    def put(self, stack: Tensor, step: Size, x: Tensor, may_be_full: bool) -> Tensor:
        for old, size in zip(stack.shape[1:], x.shape, strict=True):
            require(equal(step, 0) | equal(old, size), "a stacked result changes its shape")
        if may_be_full:
            small = stack

            def doubled() -> list[Tensor]:
                return [insert(full([2 * step + 1, *x.shape], 0, x.dtype), small, [0] * small.rank)]

            (stack,) = branch(Scalar.of(step) < stack.shape[0], lambda: [small], doubled)
        return insert(stack, unsqueeze(x, 0), [step] + [0] * x.rank)


class _Loop:
    def __init__(self, limit: Size | None, going: Scalar, initial: list[Any], step: Step) -> None:
        self.limit, self.going, self.initial, self.step = limit, going, initial, step
        self.forms = [Form.of(value) for value in initial]
        self.stacks: list[_Stack] = []
        #: Whether the loop runs just ``limit`` times.
        self.counted = limit is not None and bounds(limit)[1] > 0 and going.known is True
        (self.newest_outside,) = leaves(Dim.of(emit.index(0)))

    def _outside(self, size: Size) -> bool:
        return all(atom < self.newest_outside for atom in leaves(size))

    def _is_sized(self, stack: _Stack) -> bool:
        return self.counted and None not in stack.row

    def _body(self, number: Size, *state: Tensor) -> tuple[Scalar, list[Tensor]]:
        going, carried, rows = self.step(number, _restore(self.forms, state[len(self.stacks) :]))
        going = Scalar.of(going)
        stacks = self.stacks or [_Stack(x.dtype, x.shape) for x in rows]
        plan = (
            _widened(self.forms, carried),
            [stack.widened(x, self._outside) for stack, x in zip(stacks, rows, strict=True)],
            self.counted and going.known is True,
        )
        if plan != (self.forms, self.stacks, self.counted):
            self.forms, self.stacks, self.counted = plan
            raise _StartAgain
        filled = zip(self.stacks, state, rows, strict=False)
        stacked = [s.put(old, number, x, not self._is_sized(s)) for s, old, x in filled]
        return going, stacked + _flatten(self.forms, carried)

    def emit(self) -> tuple[list[Any], list[Tensor]]:
        count = maximum(0 if self.limit is None else self.limit, 0)
        state = [stack.start(count if self._is_sized(stack) else 0) for stack in self.stacks]
        state += _flatten(self.forms, self.initial)
        if self.counted:
            state = for_loop(count, state, lambda number, *rest: self._body(number, *rest)[1])
        else:

            def holds(number: Scalar, going: Scalar, *_: Tensor) -> Scalar:
                return going if self.limit is None else going & (number < self.limit)

            def body(number: Scalar, _: Scalar, *rest: Tensor) -> list[Any]:
                going, after = self._body(maximum(number.size, 0), *rest)
                return [number + 1, going, *after]

            steps, _, *state = while_loop(holds, [0, self.going, *state], body)
            count = maximum(steps.size, 0)
        stacked = [narrow(stack, 0, 0, count) for stack in state[: len(self.stacks)]]
        return _restore(self.forms, state[len(self.stacks) :]), stacked


def repeat(
    limit: Size | None,
    going: Scalar | bool,
    initial: list[Any],
    step: Step,
    no_steps: Callable[[], list[Tensor] | None] = list,
) -> tuple[list[Any], list[Tensor]]:
    """Runs ``step`` while it says to go on, at most ``limit`` times, and only if ``going``.

    Gives the last carried values, and the other results of the steps stacked along a new axis 0.
    If ``step`` is not valid, ``no_steps`` gives those stacks, or None if their types are unknown.
    """
    loop = _Loop(limit, Scalar.of(going), initial, step)
    while True:
        try:
            return loop.emit()
        except _StartAgain:
            continue
        except Misfit as misfit:
            runs = loop.going if limit is None else loop.going & (Scalar.of(limit) > 0)
            if runs.known is True or (stacks := no_steps()) is None:
                raise
            require(~runs, f"the body of a loop is not valid: {misfit.reason}")
            return initial, stacks
