"""What the support functions are written in: scalars of 64 bits, in memory that threads share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar
from torchlin_schedule.tiles import llvm

Word = Scalar | int
# LLVM's numbers for orderings, and for the atomic addition.
_ACQUIRE, _RELEASE, _BOTH, _ADD = 4, 5, 6, 1


def _place(address: Word) -> ir.Value:
    return llvm.as_pointer(_value(address))


def _value(word: Word) -> ir.Value:
    return Scalar.of(word, I64).value


def get(address: Scalar) -> Scalar:
    return Scalar(llvm.load(_place(address), llvm.word(), 8, ordering=emit.integer(_ACQUIRE)), I64)


def get_narrow(address: Scalar, kind: str) -> Scalar:
    """An unsigned integer of fewer bits."""
    narrow = llvm.load(_place(address), emit.type_(kind), 1)
    return Scalar(emit.value("arith.extui", llvm.word(), narrow), I64)


def put(address: Scalar, word: Word) -> None:
    llvm.store(_place(address), _value(word), 8, ordering=emit.integer(_RELEASE))


def add(address: Scalar, amount: Word) -> Scalar:
    """Adds atomically, and gives the earlier value."""
    how = {"bin_op": emit.integer(_ADD), "ordering": emit.integer(_BOTH)}
    old = emit.value("llvm.atomicrmw", llvm.word(), _place(address), _value(amount), **how)
    return Scalar(old, I64)


def call(callee: str | Scalar, *words: Word) -> None:
    llvm.call(callee if isinstance(callee, str) else callee.value, None, *map(_value, words))


@contextmanager
def function(name: str, inputs: int, result: str = "void") -> Iterator[list[Scalar]]:
    with llvm.function(name, ["i64"] * inputs, result, "no_inline") as arguments:
        yield [Scalar(argument, I64) for argument in arguments]


@contextmanager
def when(condition: Scalar) -> Iterator[None]:
    with emit.body(emit.op("scf.if", [condition.value], regions=2), []):
        yield
        emit.op("scf.yield")


def repeat(
    condition: Callable[..., Scalar], initial: Sequence[Word], step: Callable[..., Sequence[Word]]
) -> list[Scalar]:
    """Runs ``carried = step(*carried)`` while ``condition(*carried)``."""
    types = [llvm.word()] * len(initial)
    op = emit.op("scf.while", map(_value, initial), types, 2)
    with emit.body(op, types) as carried:
        emit.op("scf.condition", [condition(*(Scalar(x, I64) for x in carried)).value, *carried])
    with emit.body(op, types, 1) as carried:
        emit.op("scf.yield", map(_value, step(*(Scalar(x, I64) for x in carried))))
    return [Scalar(x, I64) for x in op.results]


@contextmanager
def each(count: Scalar) -> Iterator[Scalar]:
    op = emit.op("scf.for", [_value(0), count.value, _value(1)], regions=1)
    with emit.body(op, [llvm.word()]) as (counter,):
        yield Scalar(counter, I64)
        emit.op("scf.yield")
