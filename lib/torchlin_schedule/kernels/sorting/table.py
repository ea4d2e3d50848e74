"""A task's list of entries, which it fills from a row and sorts.

    sort:  for each block:  sort it in registers
           while there are several runs:
               for each pair of runs:
                   held = the first vectors of one
                   repeat:  merge held with the next vectors of the run whose head is earlier,
                            store the earlier half, and hold the later one

No branch of the sort depends on the data, and it takes O(n log n) steps for any input.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchlin_ir.dtypes import BOOL, I64
from torchlin_ir.scalar import Scalar, where
from torchlin_ir.size import Size, bounds, ceil_div, minimum
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Load, new_tensor
from torchlin_schedule.graph.layout import View
from torchlin_schedule.kernels.sorting.entries import Encoding, Entries, precedes
from torchlin_schedule.kernels.sorting.networks import merged, sorted_block
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.flow import Var
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector

#: The elements that one test takes, so that its mask fills a word.
_CHUNK = 64


@dataclass(frozen=True)
class Tables:
    """A table for each task. ``memory`` is [task, word, place], in two halves to merge between."""

    encoding: Encoding
    capacity: Size
    #: The vectors of a block.
    vectors: int
    memory: Load

    @staticmethod
    def sized(machine: Machine, encoding: Encoding, capacity: Size, tasks: Size) -> Tables:
        width = machine.width_of("i64")
        vectors = encoding.vectors(machine)
        while vectors > 1 and bounds(capacity)[1] <= vectors // 2 * width:
            vectors //= 2
        half = (ceil_div(capacity, vectors * width) + 1) * vectors * width
        view = View.dense([tasks, encoding.words, 2 * half])
        return Tables(encoding, capacity, vectors, new_tensor("i64", view))


class Table:
    def __init__(self, k: KernelBuilder, tables: Tables, row: Tensor) -> None:
        """Makes an empty table for the elements of ``row``."""
        self._k = k
        self._tables = tables
        self._row = row
        self._encoding = tables.encoding
        self._words = k.tensor(tables.memory)[k.task]
        self._width = k.machine.width_of("i64")
        #: Where the half that holds the entries starts.
        self._start = k.var(k.scalar(0))

    def _load(self, place: Size, width: int) -> Entries:
        lanes = Lanes(place, width)
        return tuple(self._words[n].load(lanes) for n in range(self._encoding.words))

    def _store(self, place: Size, entries: Entries) -> None:
        for n, word in enumerate(entries):
            self._words[n].store(Lanes(place, word.width), word)

    def _load_block(self, place: Size, vectors: int) -> list[Entries]:
        return [self._load(place + n * self._width, self._width) for n in range(vectors)]

    def _store_block(self, place: Size, block: Sequence[Entries]) -> None:
        for n, entries in enumerate(block):
            self._store(place + n * self._width, entries)

    def _at(self, place: Size) -> Size:
        return self._k.symbol(self._start.value.value) + place

    def read(self, place: Size, width: int) -> Entries:
        return self._load(self._at(place), width)

    def put(self, place: Size, lanes: Lanes) -> None:
        """Enters elements of the row. Idle lanes leave entries too, past the end."""
        entries = self._encoding.entries(self._k, self._row.load(lanes), lanes.start)
        self._store(self._at(place), entries)

    def collect(
        self, passes: Callable[[Vector], Vector], position: Var[Scalar], count: Var[Scalar]
    ) -> None:
        """Appends the elements from ``position`` on that pass, until the table is full."""
        k = self._k
        end, capacity = k.scalar(self._row.shape[0]), k.scalar(self._tables.capacity)
        for _ in k.while_(lambda: (position.value < end) & (count.value < capacity)):
            first = position.value
            hits = k.var(k.scalar(0))
            is_whole = end - first >= _CHUNK
            with k.when(is_whole):
                mask = passes(self._row.load(Lanes(k.symbol(first.value), _CHUNK)))
                hits.value = Scalar(mask.bitcast("i64").scalar(), I64)
            with k.otherwise():
                mask = passes(self._row.load(Lanes(k.symbol(first.value), 1)))
                hits.value = Scalar(mask.scalar(), BOOL).to(I64)
            position.value = first + where(is_whole, _CHUNK, 1)
            for _ in k.while_(lambda: hits.value != 0):  # noqa: B023
                index = first + hits.value.apply("math.cttz")
                self.put(k.symbol(count.value.value), Lanes(k.symbol(index.value), 1))
                count.value += 1
                is_full = count.value == capacity
                hits.value = where(is_full, 0, hits.value & (hits.value - 1))
                position.value = where(is_full, index + 1, position.value)

    def sort(self, count: Size) -> None:
        """Sorts the first ``count`` entries."""
        k = self._k
        vectors = self._tables.vectors
        block = vectors * self._width
        if count % block != 0:
            self._store_block(self._at(count), [self._encoding.padding(self._width)] * vectors)
        for n in k.range(ceil_div(count, block)):
            place = self._at(n * block)
            self._store_block(place, sorted_block(self._load_block(place, vectors)))
        if bounds(self._tables.capacity)[1] <= block:
            return
        padded = k.pin(ceil_div(count, block) * block)
        run = k.var(k.scalar(block))
        for _ in k.while_(lambda: run.value < k.scalar(padded)):
            length = k.symbol(run.value.value, block)
            other = k.scalar(self._words.shape[1] // 2) - self._start.value
            for pair in k.range(ceil_div(padded, 2 * length)):
                first, middle, end = (minimum((2 * pair + n) * length, padded) for n in range(3))
                self._merge(self._at(first), self._at(middle), self._at(end), other, first)
            self._start.value = other
            run.value *= 2

    def _merge(self, first: Size, middle: Size, end: Size, half: Scalar, place: Size) -> None:
        """Merges the runs before and after ``middle``, to ``place`` of another half."""
        k = self._k
        vectors = tuning.MERGED_VECTORS
        step = vectors * self._width
        target = k.symbol(half.value) + place
        held = [k.vars(entries) for entries in self._load_block(first, vectors)]
        left, right = k.vars([k.scalar(first + step), k.scalar(middle)])
        steps = k.pin((end - first) // step - 1)

        def held_block() -> list[Entries]:
            return [tuple(word.value for word in words) for words in held]

        for n in k.range(steps):
            heads = (self._load(k.symbol(side.value.value), 1) for side in (right, left))
            overtakes = Scalar(precedes(*heads).scalar(), BOOL) & (right.value < k.scalar(end))
            takes_right = overtakes | (left.value == k.scalar(middle))
            source = where(takes_right, right.value, left.value).value
            advance = takes_right.to(I64) * step
            left.value += step - advance
            right.value += advance
            both = merged(held_block() + self._load_block(k.symbol(source), vectors), 2 * step)
            self._store_block(target + n * step, both[:vectors])
            for words, entries in zip(held, both[vectors:], strict=True):
                for word, x in zip(words, entries, strict=True):
                    word.value = x
        self._store_block(target + steps * step, held_block())
