"""Tells from a kernel's description what it needs when it runs, and which others are just like it.

A description is a tree of dataclasses, tuples and plain values. Its buffers, variables and run-time
sizes are the kernel's arguments. All else in it decides the code, so two descriptions that differ
only in their arguments share one kernel, and that is known before any IR is built.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from torchlin_ir.size import Atom, Dim, Size, product
from torchlin_schedule.graph.code import Block
from torchlin_schedule.graph.expression import Buffer, Expr, Variable, nodes

Argument: TypeAlias = Buffer | Variable | Atom
_T = TypeVar("_T")
_PLAIN = (int, float, str, range, np.generic, type(None), Block)

#: What the symbol of a ``local_size`` stands for.
_LOCAL = object()


def local_size(low: int, high: int) -> Dim:
    """Makes a size that is no argument: the kernel finds it, and gives it to ``k.define``."""
    return Dim.of(_LOCAL, low, high)


def _is_local(x: Argument) -> bool:
    return isinstance(x, Atom) and x.args[0] is _LOCAL


@functools.cache
def _fields(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


class Template:
    """A description's ``arguments``, and a ``key`` that is equal where the code is."""

    def __init__(self, description: object) -> None:
        self._numbers: dict[Argument, int] = {}
        self._nodes: dict[Expr, int] = {}
        self._words: list[object] = []
        self._visit(description)
        self.arguments = [x for x in self._numbers if not _is_local(x)]
        self.key = hashlib.sha256(repr(self._words).encode()).hexdigest()
        del self._words, self._nodes

    def _number(self, argument: Argument) -> int:
        return self._numbers.setdefault(argument, len(self._numbers))

    def _visit(self, item: Any) -> None:
        if isinstance(item, _PLAIN):
            self._words.append(item)
        elif isinstance(item, Dim):
            terms = sorted(item.terms.items())
            self._words.append([(n, [(self._number(a), a.bounds) for a in m]) for m, n in terms])
        elif isinstance(item, Buffer):
            self._words.append(("buffer", self._number(item), item.element))
        elif isinstance(item, Variable):
            self._words.append(("variable", self._number(item), item.type))
        elif isinstance(item, Expr):
            for node in nodes(item, self._nodes):
                if node not in self._nodes:
                    self._nodes[node] = len(self._nodes)
                    self._visit_fields(node)
            self._words.append(("node", self._nodes[item]))
        elif isinstance(item, (tuple, list, dict)):
            self._words.append((len(item),))
            for part in item.items() if isinstance(item, dict) else item:
                self._visit(part)
        else:
            self._visit_fields(item)

    def _visit_fields(self, item: Any) -> None:
        kind: type = type(item)
        self._words.append((kind.__name__,))
        for name in _fields(kind):
            self._visit(getattr(item, name))


def buffers_in(description: object) -> set[Buffer]:
    return {x for x in Template(description).arguments if isinstance(x, Buffer)}


def rebuilt(description: _T, change: Callable[[Any], Any]) -> _T:
    """Copies a description, and applies ``change`` to each ``Dim`` and node from the leaves up."""
    made: dict[Expr, Expr] = {}

    def fields(item: Any) -> Any:
        kind: type = type(item)
        return kind(**{name: visit(getattr(item, name)) for name in _fields(kind)})

    def visit(item: Any) -> Any:
        if isinstance(item, (*_PLAIN, Buffer, Variable)):
            return item
        if isinstance(item, Dim):
            return change(item)
        if isinstance(item, Expr):
            for node in nodes(item, made):
                if node not in made:
                    made[node] = change(fields(node))
            return made[item]
        if isinstance(item, dict):
            return {key: visit(value) for key, value in item.items()}
        if isinstance(item, (tuple, list)):
            return getattr(item, "_make", type(item))(map(visit, item))
        return fields(item)

    return visit(description)


def abstracted(description: _T, template: Template) -> tuple[_T, list[Argument]]:
    """Gives ``description`` with a new symbol for each run-time size, and its arguments.

    A kernel that is built from this cannot rely on how a size came about, which the key leaves out.
    """
    atoms = {
        old: Atom("value", (None,), old.bounds)
        for old in template.arguments
        if isinstance(old, Atom)
    }

    def renamed(size: Dim) -> Size:
        return sum(
            factor * product(Dim({(atoms.get(atom, atom),): 1}) for atom in monomial)
            for monomial, factor in size.terms.items()
        )

    if atoms:
        description = rebuilt(description, lambda x: renamed(x) if isinstance(x, Dim) else x)
    return description, [atoms[x] if isinstance(x, Atom) else x for x in template.arguments]
