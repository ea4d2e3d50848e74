"""Short transforms, unrolled on vectors in registers."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Sequence

from torchlin_schedule.tiles.number import Number


def _least_factor(number: int) -> int:
    return next(n for n in range(2, number + 1) if number % n == 0)


@functools.cache
def radices(length: int, most: int) -> tuple[int, ...]:
    """Splits ``length`` into the fewest, most even factors that are prime or at ``most`` that."""
    if length == 1:
        return ()
    firsts = [n for n in range(2, most + 1) if length % n == 0] or [_least_factor(length)]
    splits = ((first, *radices(length // first, most)) for first in reversed(firsts))
    return min(splits, key=lambda split: (len(split), sum(split)))


def _turned(x: Number, steps: int, length: int, sign: int) -> Number:
    """Multiplies by a root of unity. Quarter turns cost nothing."""
    if 4 * steps % length == 0:
        return [x, x.times_i(sign), -x, x.times_i(-sign)][4 * steps // length % 4]
    root = cmath.exp(sign * 2j * math.pi * steps / length)
    return x * Number(x.real.like(root.real), x.real.like(root.imag))


def _of_odd_prime(xs: Sequence[Number], sign: int) -> list[Number]:
    """Opposite terms share their cosine and their sine, and so do opposite results."""
    length = len(xs)
    pairs = [(xs[n] + xs[-n], xs[n] - xs[-n]) for n in range(1, length // 2 + 1)]
    results = [sum((both for both, _ in pairs), xs[0])] * length
    for t in range(1, length // 2 + 1):
        even = xs[0]
        odd = None
        for n, (both, gap) in enumerate(pairs, 1):
            root = cmath.exp(sign * 2j * math.pi * (n * t % length) / length)
            even = even.plus_product(both, both.like(root.real))
            odd = gap * root.imag if odd is None else odd.plus_product(gap, gap.like(root.imag))
        assert odd is not None
        results[t] = even + odd.times_i()
        results[-t] = even - odd.times_i()
    return results


def butterfly(xs: Sequence[Number], sign: int) -> list[Number]:
    """Gives the sums of ``xs[n] * exp(sign * 2j * pi * n * t / len(xs))``, for each ``t``."""
    length = len(xs)
    if length == 2:
        return [xs[0] + xs[1], xs[0] - xs[1]]
    outer = 4 if length % 4 == 0 and length > 4 else _least_factor(length)
    if outer == length:
        return _of_odd_prime(xs, sign)
    parts = [butterfly(xs[n::outer], sign) for n in range(outer)]
    results = list(xs)
    for t, column in enumerate(zip(*parts, strict=True)):
        turned = [_turned(x, n * t, length, sign) for n, x in enumerate(column)]
        results[t :: length // outer] = butterfly(turned, sign)
    return results
