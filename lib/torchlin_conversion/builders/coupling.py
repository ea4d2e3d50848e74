"""One distribution over classes from the probabilities of their pairs, as libsvm finds it.

It minimizes ``p @ Q @ p`` by steps along one class at a time. The steps stop early, so only the
same steps give the same result.
"""

from __future__ import annotations

import operator

import numpy as np

from torchlin_conversion.builders.control import for_loop, while_loop
from torchlin_conversion.builders.elementwise import elementwise, generate
from torchlin_conversion.builders.reduce import MAX, SUM, any_true, reduce
from torchlin_conversion.builders.reshape import unsqueeze
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar, equal, where
from torchlin_ir.size import Size

_MOST_SWEEPS = 100
_TOLERANCE = 0.005


def _quadratic_form(wins: Tensor, classes: int) -> Tensor:
    numbers = np.zeros((classes, classes), np.int64)
    numbers[np.triu_indices(classes, 1)] = np.arange(int(wins.shape[1]))
    pair, shape = Tensor.constant(numbers + numbers.T, I64), [wins.shape[0], classes, classes]

    def losing(row: Size, i: Size, j: Size) -> Scalar:
        first = wins[row, pair[i, j]]
        return where(equal(i, j), 0, where(Scalar.of(i) < j, 1 - first, first))

    loses = generate(shape, wins.dtype, losing)
    diagonal = reduce(elementwise(lambda a: a * a, loses), [2], SUM)
    return generate(
        shape,
        wins.dtype,
        lambda row, i, j: where(
            equal(i, j), diagonal[row, i], -loses[row, i, j] * loses[row, j, i]
        ),
    )


def _gaps(form: Tensor, p: Tensor) -> Tensor:
    """``p @ Q @ p - Q @ p``, which is 0 at the minimum."""
    slopes = reduce(elementwise(operator.mul, form, unsqueeze(p, 1)), [2], SUM)
    level = reduce(elementwise(operator.mul, slopes, p), [1], SUM, keep=True)
    return elementwise(operator.sub, level, slopes)


def coupled_probabilities(wins: Tensor, classes: int) -> Tensor:
    """``wins`` has a column for each pair ``i < j``, in order: the probability that ``i`` wins."""
    form = _quadratic_form(wins, classes)

    def unsettled(p: Tensor) -> Tensor:
        worst = reduce(elementwise(abs, _gaps(form, p)), [1], MAX)
        return elementwise(lambda gap: gap >= _TOLERANCE / classes, worst)

    def sweep(count: Scalar, start: Tensor) -> list[Tensor | Scalar]:
        moving = unsettled(start)

        def step(chosen: Size, p: Tensor) -> list[Tensor]:
            gaps = _gaps(form, p)

            def moved(row: Size, n: Size) -> Scalar:
                change = where(moving[row], gaps[row, chosen] / form[row, chosen, chosen], 0)
                return (p[row, n] + where(equal(n, chosen), change, 0)) / (1 + change)

            return [generate(p.shape, p.dtype, moved)]

        return [count + 1, *for_loop(classes, [start], step)]

    even = full([wins.shape[0], classes], 1 / classes, wins.dtype)
    return while_loop(lambda n, p: (n < _MOST_SWEEPS) & any_true(unsettled(p)), [0, even], sweep)[1]
