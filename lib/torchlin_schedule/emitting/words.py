"""Functions on 64-bit words, in memory that threads share: what the support code is written in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.dtypes import BOOL, I64
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Dim
from torchlin_schedule.tiles import llvm
from torchlin_schedule.tiles.flow import Flow

Word = Scalar | int
# LLVM's numbers for orderings, and for atomic operations.
_RELEASE, _SEQUENTIAL = 5, 7
_SWAP, _ADD = 0, 1


def _value(word: Word) -> ir.Value:
    return Scalar.of(word, I64).value


class Words:
    """An array of words at an address. Every access is atomic."""

    def __init__(self, address: Scalar) -> None:
        self.address = address

    def at(self, index: Word) -> Words:
        """Gives the array that starts at ``index``."""
        return Words(self.address + index * 8)

    def _place(self, index: Word) -> ir.Value:
        return llvm.as_pointer(self.at(index).address.value)

    def __getitem__(self, index: Word) -> Scalar:
        ordering = emit.integer(_SEQUENTIAL)
        return Scalar(llvm.load(self._place(index), llvm.word(), 8, ordering=ordering), I64)

    def __setitem__(self, index: Word, word: Word) -> None:
        llvm.store(self._place(index), _value(word), 8, ordering=emit.integer(_RELEASE))

    def _update(self, operation: int, index: Word, word: Word) -> Scalar:
        how = {"bin_op": emit.integer(operation), "ordering": emit.integer(_SEQUENTIAL)}
        old = emit.value("llvm.atomicrmw", llvm.word(), self._place(index), _value(word), **how)
        return Scalar(old, I64)

    def fetch_add(self, index: Word, amount: Word) -> Scalar:
        return self._update(_ADD, index, amount)

    def exchange(self, index: Word, word: Word) -> Scalar:
        return self._update(_SWAP, index, word)

    def compare_exchange(self, index: Word, old: Word, new: Word) -> Scalar:
        """Stores ``new`` if the word is ``old``, and gives whether it was."""
        how = dict.fromkeys(("success_ordering", "failure_ordering"), emit.integer(_SEQUENTIAL))
        operands = self._place(index), _value(old), _value(new)
        pair = emit.value("llvm.cmpxchg", emit.type_("!llvm.struct<(i64, i1)>"), *operands, **how)
        flag = emit.value("llvm.extractvalue", emit.type_("i1"), pair, position=emit.i64s([1]))
        return Scalar(flag, BOOL)


def read_unsigned(address: Scalar, kind: str) -> Scalar:
    """Loads an integer of fewer bits."""
    narrow = llvm.load(llvm.as_pointer(address.value), emit.type_(kind), 1)
    return Scalar(emit.value("arith.extui", llvm.word(), narrow), I64)


def address_of(name: str) -> Scalar:
    return Scalar(llvm.address_of(name), I64)


def call(callee: str | Scalar, *words: Word) -> None:
    """Calls a function by its name or its address, and ignores any result."""
    llvm.call(callee if isinstance(callee, str) else callee.value, None, *map(_value, words))


def call_for(kind: str, callee: Scalar, *words: Word) -> ir.Value:
    """Calls a function by its address, for a result of the type ``kind``."""
    return llvm.call(callee.value, emit.type_(kind), *map(_value, words))


def give(word: Word) -> None:
    """Ends a function that has a result."""
    emit.op("llvm.return", [_value(word)])


class Routine(Flow):
    """The control flow of a support function, and its arguments."""

    def __init__(self, arguments: list[ir.Value]) -> None:
        super().__init__()
        self.arguments = [Scalar(argument, I64) for argument in arguments]

    def count(self, start: Word, stop: Word) -> Iterator[Scalar]:
        """Loops as ``range`` does, over words."""
        for index in self.range(start, stop):
            yield self.scalar(index) if isinstance(index, Dim) else Scalar.of(index)


@contextmanager
def function(name: str, inputs: int, result: str = "void") -> Iterator[Routine]:
    """Defines a function of ``inputs`` words."""
    with llvm.function(name, ["i64"] * inputs, result, "no_inline") as arguments:
        yield Routine(arguments)
