"""What is sorted: an element's key and its index, as one or two words of 64 bits.

No two entries of a row are equal, so any sort of them is a stable sort of the elements.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from torchlin_ir.size import Size
from torchlin_schedule.graph.elements import BYTES
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.vector import Vector, full, iota, splat, where

#: A vector for each word. The first word decides, and the second breaks a tie.
Entries: TypeAlias = tuple[Vector, ...]
#: An index shares a word with a key of 32 bits, and the greatest word is kept for padding.
LONGEST_ROW = 2**32 - 1


@dataclass(frozen=True)
class Encoding:
    element: str
    descending: bool
    #: Integers can do without indices, since their keys give them back.
    has_index: bool = True

    @property
    def words(self) -> int:
        return 2 if self.has_index and BYTES[self.element] == 8 else 1

    def vectors(self, machine: Machine) -> int:
        """Counts the vectors of entries that can be sorted in registers."""
        return machine.registers // (4 * self.words)

    def key(self, x: Vector) -> Vector:
        """Gives integers that ascend in the wanted order. NaN is the largest, and -0 equals 0."""
        x = x.widened(self.element)
        if x.is_float:
            bits = x.bitcast(f"i{x.element[1:]}")
            highest = 2 ** (8 * BYTES[x.element] - 1) - 1
            magnitude = bits & highest
            x = where(x.equals(x), where(bits < 0, -magnitude, magnitude), highest)
        elif BYTES[x.element] < 4:
            x = x.cast("extsi", "i32")
        return x ^ -1 if self.descending else x

    def entries(self, k: KernelBuilder, x: Vector, first: Size) -> Entries:
        """Makes the entries of the elements ``x``, whose indices count up from ``first``."""
        key = self.key(x)
        wide = key if key.element == "i64" else key.cast("extsi", "i64")
        if not self.has_index:
            return (wide,)
        index = splat(k.index(first), x.width) + iota(x.width)
        return (wide, index) if self.words == 2 else ((wide << 32) | index,)

    def padding(self, width: int) -> Entries:
        """Makes entries that no other one follows."""
        return (full(2**63 - 1, width, "i64"),) * self.words

    def key_of(self, entries: Entries) -> Vector:
        if BYTES[self.element] == 8:
            return entries[0]
        return (entries[0] >> 32 if self.has_index else entries[0]).cast("trunci", "i32")

    def index_of(self, entries: Entries) -> Vector:
        return entries[1] if self.words == 2 else entries[0] & (2**32 - 1)

    def integer_of(self, entries: Entries) -> Vector:
        """Gives back the elements, if they are integers."""
        key = self.key_of(entries)
        x = key ^ -1 if self.descending else key
        return x if x.element == self.element else x.cast("trunci", self.element)


def precedes(a: Entries, b: Entries) -> Vector:
    if len(a) == 1:
        return a[0] < b[0]
    return (a[0] < b[0]) | (a[0].equals(b[0]) & (a[1] < b[1]))


def ordered(a: Entries, b: Entries) -> tuple[Entries, Entries]:
    """Gives the earlier and the later entry of each lane."""
    stays = precedes(a, b)
    pairs = list(zip(a, b, strict=True))
    return tuple(where(stays, x, y) for x, y in pairs), tuple(where(stays, y, x) for x, y in pairs)
