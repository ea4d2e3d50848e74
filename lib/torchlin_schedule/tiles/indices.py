"""Emits sizes and indices. Each part of one is computed once in a scope."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import Atom, Dim, Size
from torchlin_schedule.tiles import llvm


class Indices:
    """``symbol`` gives the i64 for an atom that stands for a value."""

    def __init__(self, symbol: Callable[[Atom], ir.Value]) -> None:
        self._symbol = symbol
        self._word = llvm.word()
        self._scopes: list[dict[object, ir.Value]] = [{}]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is computed inside is not used afterwards."""
        self._scopes.append({})
        yield
        self._scopes.pop()

    def once(self, key: object, make: Callable[[], ir.Value]) -> ir.Value:
        for scope in reversed(self._scopes):
            if key in scope:
                return scope[key]
        value = self._scopes[-1][key] = make()
        return value

    def __call__(self, size: Size) -> ir.Value:
        if not isinstance(size, Dim):
            return self.once(size, lambda: llvm.constant(size))
        return self.once(size, lambda: self._sum(size))

    def _op(self, name: str, a: ir.Value, b: ir.Value) -> ir.Value:
        return emit.value(f"arith.{name}", self._word, a, b)

    def _sum(self, size: Dim) -> ir.Value:
        """The newest symbols come last, so that a loop can hoist the sum of the others."""
        last = () if () in size.terms else max(size.terms, key=lambda atoms: atoms[::-1])
        factor, rest = size.terms[last], {m: n for m, n in size.terms.items() if m != last}
        if rest:
            return self._op("addi", self(Dim(rest)), self(Dim({last: factor}) if last else factor))
        *others, atom = last
        if others or factor != 1:
            left = Dim({tuple(others): factor}) if others else factor
            return self._op("muli", self(Dim({(atom,): 1})), self(left))
        if atom.kind == "value":
            return self._symbol(atom)
        return self._op(atom.kind, *map(self, atom.args))
