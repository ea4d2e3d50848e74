"""Stockham's passes over signals in a task's own memory. They need no reordering.

    for each factor of the length, the radix:
        for each frequency so far, and each subsequence:
            load radix elements, turn them by roots of unity, and store their butterfly
        swap the two buffers

A length that is only known at run time is factored there.
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Dim, Size
from torchlin_schedule import tuning
from torchlin_schedule.kernels.fft.butterflies import butterfly, radices
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.memory import Memory
from torchlin_schedule.tiles.number import Number, NumberVar
from torchlin_schedule.tiles.tensor import Tensor
from torchlin_schedule.tiles.vector import Vector


@dataclass(frozen=True)
class Signals:
    """A complex signal in each lane. Its *slots* are a vector of real parts, then of imaginary."""

    memory: Memory
    width: int

    def slot(self, number: Size) -> Vector:
        return self.memory.load(number * self.width, self.width)

    def set_slot(self, number: Size, x: Vector) -> None:
        self.memory.store(number * self.width, x)

    def __getitem__(self, index: Size) -> Number:
        return Number(self.slot(2 * index), self.slot(2 * index + 1))

    def __setitem__(self, index: Size, x: Number) -> None:
        for n, part in enumerate(x.padded(2)):
            self.set_slot(2 * index + n, part)


class Passes:
    """Takes signals back and forth between the halves of ``memory``, which have ``room`` each.

    ``roots`` is [n, 2]: the powers of ``exp(sign * 2j * pi / n)``.
    """

    def __init__(
        self, k: KernelBuilder, memory: Memory, room: Size, roots: Tensor, sign: int
    ) -> None:
        self._k = k
        self._memory = memory
        self._room = room
        self._roots = roots
        self._sign = sign
        self._width = k.machine.width_of(memory.element)
        self._start = k.var(k.scalar(0))

    def _signals(self, start: Size) -> Signals:
        return Signals(self._memory.after(start), self._width)

    @property
    def signals(self) -> Signals:
        """Gives the half that was written last."""
        return self._signals(self._k.symbol(self._start.value.value))

    def _swap(self) -> tuple[Signals, Signals]:
        """Gives the half to read, and the one to write."""
        source = self.signals
        self._start.value = self._k.scalar(self._room) - self._start.value
        return source, self.signals

    def _root(self, index: Size) -> Number:
        return Number.of(self._roots[index].broadcast(n, self._width) for n in (0, 1))

    def _unrolled(self, radix: int, done: Size, rest: Size, unit: Size) -> None:
        """Joins transforms of the length ``done``. ``rest`` subsequences remain after that."""
        source, target = self._swap()
        for j in self._k.range(done):
            for q in self._k.range(rest):
                xs = [source[(j * radix + n) * rest + q] for n in range(radix)]
                if done != 1:
                    xs[1:] = [x * self._root(n * j * rest * unit) for n, x in enumerate(xs[1:], 1)]
                for t, x in enumerate(butterfly(xs, self._sign)):
                    target[(j + t * done) * rest + q] = x

    def _looped(self, radix: Size, done: Size, rest: Size, unit: Size) -> None:
        """Does the same for any odd radix, in loops, and with the symmetry of a butterfly."""
        k = self._k
        source, target = self._swap()
        half = radix // 2 + 1
        for j, q in k.grid([done, rest]):
            first = k.pin(j * radix * rest + q)
            total = NumberVar(k, source[first])
            for n in k.range(1, half):
                a, b = (
                    source[first + i * rest] * self._root(i * j * rest * unit)
                    for i in (n, radix - n)
                )
                source[first + n * rest] = a + b
                source[first + (radix - n) * rest] = a - b
                total.value += a + b
            target[j * rest + q] = total.value
            for t in k.range(1, half):
                even = NumberVar(k, source[first])
                odd = NumberVar(k, even.value.each(lambda part: part.like(0)))
                power = k.var(k.scalar(0))
                for n in k.range(1, half):
                    power.value = _wrapped(power.value + k.scalar(t), k.scalar(radix))
                    cosine, sine = self._root(
                        k.symbol(power.value.value) * done * rest * unit
                    ).parts
                    even.value = even.value.plus_product(source[first + n * rest], Number(cosine))
                    gap = source[first + (radix - n) * rest]
                    odd.value = odd.value.plus_product(gap, Number(sine))
                target[(j + t * done) * rest + q] = even.value + odd.value.times_i()
                target[(j + (radix - t) * done) * rest + q] = even.value - odd.value.times_i()

    def transform(self, length: Size, unit: Size) -> None:
        """Transforms signals of ``length``, whose roots are ``unit`` apart in the table."""
        if isinstance(length, Dim):
            self._factor_and_transform(length, unit)
            return
        most = self._k.machine.registers // 2
        done = 1
        for radix in radices(length, most):
            join = self._unrolled if radix <= most else self._looped
            join(radix, done, length // (done * radix), unit)
            done *= radix

    def _next_factor(self, length: Size) -> Scalar:
        """Finds an unrolled radix that divides ``length``, or else its least prime factor."""
        k = self._k
        factor = k.var(k.scalar(2))
        for _ in k.while_(lambda: k.scalar(length).trunc_rem(factor.value) != 0):
            factor.value += 1
        for radix in tuning.RUN_TIME_RADICES:
            with k.when(k.less(length % radix, 1)):
                factor.value = k.scalar(radix)
        return factor.value

    def _factor_and_transform(self, length: Size, unit: Size) -> None:
        k = self._k
        so_far = k.var(k.scalar(1))
        for _ in k.while_(lambda: so_far.value < k.scalar(length)):
            done = k.symbol(so_far.value.value, 1)
            left = k.pin(length // done)
            factor = self._next_factor(left)
            chosen = k.symbol(factor.value, 2)
            rest = k.pin(left // chosen)
            is_done = k.var(Scalar.of(False))
            for radix in tuning.RUN_TIME_RADICES:
                with k.when(factor == radix):
                    self._unrolled(radix, done, rest, unit)
                    is_done.value = Scalar.of(True)
            with k.when(~is_done.value):
                self._looped(chosen, done, rest, unit)
            so_far.value *= factor

    def untangle(self, half: Size, scale: float) -> None:
        """Converts between a real signal's spectrum, and that of its pairs as complex numbers.

        Both have the frequencies from 0 to ``half``, the number of pairs.
        """
        source, target = self._swap()
        for n in self._k.range(half // 2 + 1):
            a = source[n]
            b = source[half - n].conjugate()
            odd = ((a - b) * self._root(n)).times_i(self._sign)
            target[n] = (a + b + odd) * scale
            target[half - n] = (a + b - odd).conjugate() * scale


def _wrapped(x: Scalar, limit: Scalar) -> Scalar:
    return where(x < limit, x, x - limit)
