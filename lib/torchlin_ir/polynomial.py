"""Polynomials over IR values, kept in a normal form, and the bounds of their values.

So ``(a * 6 * b) // 6`` is ``a * b``, two sizes can be proved equal, and no IR is made until
``to_index`` asks for it. The algebra is that of whole numbers: the conversion checks that sizes
stay within ``MAX_SIZE``, so that it also holds for int64.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NoReturn, Self, TypeAlias, TypeVar
from weakref import WeakValueDictionary

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.errors import NotConstant

#: No axis is longer than this, which lets "slice to the largest int64" fold away.
MAX_SIZE = 2**48
Bounds: TypeAlias = tuple[float, float]
_UNBOUNDED = (-math.inf, math.inf)
_serials = itertools.count()


class Atom:
    """An IR value (``kind`` is "value"), or an ``arith`` op that is not polynomial."""

    def __init__(self, kind: str, args: tuple[Any, ...], bounds: Bounds) -> None:
        self.kind, self.args, self.bounds = kind, args, bounds
        self.serial = next(_serials)

    def __lt__(self, other: Atom) -> bool:
        return self.serial < other.serial


Terms: TypeAlias = dict[tuple[Atom, ...], int]
_interned: WeakValueDictionary[tuple[Any, ...], Atom] = WeakValueDictionary()


class Polynomial:
    """A sum of products of atoms. Results have the class of their operands, or are ints."""

    __slots__ = ("_hash", "terms")
    __array_ufunc__ = None

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._hash: int | None = None

    @property
    def atom(self) -> Atom | None:
        """The atom that this size is, if it is nothing more."""
        (monomial, factor), *rest = self.terms.items()
        return monomial[0] if not rest and factor == 1 and len(monomial) == 1 else None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __repr__(self) -> str:
        return "?"

    def _not_constant(self) -> NoReturn:
        raise NotConstant("a size is only known at run time", "keep that dimension static")

    __index__ = __int__ = __float__ = __bool__ = _not_constant

    def __add__(self, other: Self | int) -> Self | int:
        if type(other) is int and not other:
            return self
        return (
            self._plus(other, 1)
            if isinstance(other, (Polynomial, int, Integral))
            else NotImplemented
        )

    def _plus(self, other: Self | int, sign: int) -> Self | int:
        total = self.terms.copy()
        for monomial, factor in terms(other).items():
            if factor := total.get(monomial, 0) + sign * factor:
                total[monomial] = factor
            else:
                del total[monomial]
        return type(self)(total) if any(total) else total.get((), 0)

    def __mul__(self, other: Self | int) -> Self | int:
        if type(other) is int and other:
            return self if other == 1 else type(self)({m: x * other for m, x in self.terms.items()})
        if not isinstance(other, (Polynomial, Integral)):
            return NotImplemented
        total: Terms = {}
        for (a, x), (b, y) in itertools.product(self.terms.items(), terms(other).items()):
            monomial = tuple(sorted(a + b))
            total[monomial] = total.get(monomial, 0) + x * y
        return _normal(total, self)

    def __radd__(self, other: Self | int) -> Self | int:
        return self + other

    def __rmul__(self, other: Self | int) -> Self | int:
        return self * other

    def __neg__(self) -> Self | int:
        return self * -1

    def __sub__(self, other: Self | int) -> Self | int:
        return self._plus(other, -1) if isinstance(other, (Polynomial, int)) else self + -other

    def __rsub__(self, other: Self | int) -> Self | int:
        return -self + other

    def __floordiv__(self, other: Self | int) -> Self | int:
        return (
            _floordiv(self, other) if isinstance(other, (Polynomial, Integral)) else NotImplemented
        )

    def __rfloordiv__(self, other: Self | int) -> Self | int:
        return _floordiv(other, self)

    def __mod__(self, other: Self | int) -> Self | int:
        return _mod(self, other) if isinstance(other, (Polynomial, Integral)) else NotImplemented

    def __rmod__(self, other: Self | int) -> Self | int:
        return _mod(other, self)


_P = TypeVar("_P", bound=Polynomial)


def terms(size: Polynomial | int) -> Terms:
    if isinstance(size, Polynomial):
        return size.terms
    return {(): int(size)} if size else {}


def _normal(total: Terms, *operands: _P | int) -> _P | int:
    total = {monomial: factor for monomial, factor in total.items() if factor}
    return _like(total, *operands) if any(total) else total.get((), 0)


def _like(total: Terms, *operands: _P | int) -> _P:
    return next(type(x) for x in operands if isinstance(x, Polynomial))(total)


def _apply(kind: str, a: _P | int, b: _P | int, limits: Bounds) -> _P:
    atom = _interned.get((kind, a, b))
    if atom is None:
        atom = _interned[kind, a, b] = Atom(kind, (a, b), limits)
    return _like({(atom,): 1}, a, b)


def bounds(size: Polynomial | int, depth: int = 3) -> Bounds:
    """The least and the greatest value that ``size`` may have.

    Up to ``depth`` minima and maxima are split into their cases, to see that ``n - min(n, 4)`` is
    never negative.
    """
    if type(size) is int:
        return size, size
    low, high = _interval(size)
    varying = [monomial for monomial in terms(size) if monomial]
    choices = [m[0] for m in varying if len(m) == 1 and m[0].kind in ("minsi", "maxsi")]
    if not depth or not choices or len(varying) < 2:
        return low, high
    atom = max(choices)
    factor = terms(size)[atom,]
    rest = size - _like({(atom,): factor}, size)
    cases = [bounds(rest + factor * case, depth - 1) for case in atom.args]
    pick = min if (atom.kind == "minsi") == (factor > 0) else max
    return max(low, pick(c[0] for c in cases)), min(high, pick(c[1] for c in cases))


def is_data(size: Polynomial | int) -> bool:
    """Whether ``size`` was read from a tensor, and so may be any int64."""
    return any(map(math.isinf, _interval(size)))


def _interval(size: Polynomial | int) -> Bounds:
    low: float = 0
    high: float = 0
    for monomial, factor in terms(size).items():
        span: Bounds = monomial[0].bounds if monomial else (1, 1)
        for atom in monomial[1:]:
            corners = [x * y if x and y else 0 for x in span for y in atom.bounds]
            span = (min(corners), max(corners))
        low, high = low + factor * span[factor < 0], high + factor * span[factor > 0]
    return low, high


def exact_quotient(a: _P | int, b: _P | int) -> _P | int | None:
    """``a / b`` if ``b`` provably divides ``a``."""
    if a == b:
        return 1
    if type(b) is int and b:
        parts = terms(a)
        if any(factor % b for factor in parts.values()):
            return None
        return _normal({monomial: factor // b for monomial, factor in parts.items()}, a)
    rest, divisor = a, terms(b)
    if not divisor:
        return None

    def degree(monomial: tuple[Atom, ...]) -> tuple[int, list[int]]:
        return len(monomial), [atom.serial for atom in reversed(monomial)]

    lead = max(divisor, key=degree)
    quotient: _P | int = 0
    while rest != 0:
        top = max(terms(rest), key=degree)
        factor, left = terms(rest)[top], list(top)
        for atom in lead:
            if atom not in left:
                return None
            left.remove(atom)
        if factor % divisor[lead]:
            return None
        step = _normal({tuple(left): factor // divisor[lead]}, a, b)
        quotient, rest = quotient + step, rest - step * b
    return quotient


def _floordiv(a: _P | int, b: _P | int) -> _P | int:
    if (quotient := exact_quotient(a, b)) is not None:
        return quotient
    if isinstance(b, Polynomial):
        # A divisor of 0 must not trap: the caller checks for it where it is an error.
        limits: Bounds
        if bounds(a)[0] >= 0 and bounds(b)[0] >= 0:
            kind, divisor, limits = "divui", maximum(b, 1), (0, bounds(a)[1])
        else:
            kind, divisor, limits = "floordivsi", b + 1 - minimum(maximum(b, -b), 1), _UNBOUNDED
        if isinstance(a, int) and isinstance(divisor, int):
            return a // divisor
        return _apply(kind, a, divisor, limits)
    if b < 0:
        return -a // -b
    whole = _normal({m: f // b for m, f in terms(a).items() if f % b == 0 or not m}, a)
    rest = a - whole * b
    low, high = (x if math.isinf(x) else int(x) // b for x in bounds(rest))
    if low == high:
        return whole + int(low)
    return whole + _apply("divui" if low >= 0 else "floordivsi", rest, b, (low, high))


def _mod(a: _P | int, b: _P | int) -> _P | int:
    quotient = a // b
    atom = quotient.atom if isinstance(quotient, Polynomial) else None
    if atom and atom.kind == "divui" and atom.args[0] == a:
        return _apply("remui", a, atom.args[1], (0, bounds(atom.args[1])[1] - 1))
    return a - quotient * b


def minimum(a: _P | int, b: _P | int) -> _P | int:
    low, high = bounds(a - b)
    if high <= 0 or (isinstance(b, int) and isinstance(a, Polynomial) and b >= 2**62):
        return a
    if low >= 0 or (isinstance(a, int) and isinstance(b, Polynomial) and a >= 2**62):
        return b
    a, b = (b, a) if isinstance(a, int) else (a, b)
    x, y = bounds(a), bounds(b)
    return _apply("minsi", a, b, (min(x[0], y[0]), min(x[1], y[1])))


def maximum(a: _P | int, b: _P | int) -> _P | int:
    low, high = bounds(a - b)
    if low >= 0 or high <= 0:
        return a if low >= 0 else b
    a, b = (b, a) if isinstance(a, int) else (a, b)
    x, y = bounds(a), bounds(b)
    return _apply("maxsi", a, b, (max(x[0], y[0]), max(x[1], y[1])))


def leaves(size: Polynomial | int) -> set[Atom]:
    """The IR values that ``size`` is computed from."""
    found: set[Atom] = set()
    seen: set[Atom] = set()  # Atoms share operands, so a walk over every path would not end.
    pending = [size]
    while pending:
        for atom in {atom for monomial in terms(pending.pop()) for atom in monomial} - seen:
            seen.add(atom)
            if atom.kind == "value":
                found.add(atom)
            else:
                pending += atom.args
    return found


def to_index(size: Polynomial | int, known: Mapping[Atom, ir.Value] | None = None) -> ir.Value:
    """Emits ``size`` as a value of type ``index``. ``known`` overrides the values of atoms."""
    kind = ir.IndexType.get()
    made = dict(known or {})

    def of_atom(atom: Atom) -> ir.Value:
        if atom not in made:
            if atom.kind == "value":
                return atom.args[0]
            made[atom] = emit.value(f"arith.{atom.kind}", kind, *map(of_size, atom.args))
        return made[atom]

    def of_size(part: Polynomial | int) -> ir.Value:
        total = None
        for monomial, factor in sorted(terms(part).items(), key=lambda t: (not t[0], t[0])):
            values = [of_atom(atom) for atom in monomial]
            if factor != 1 or not values:
                values.append(emit.index(factor))
            term = values[0]
            for other in values[1:]:
                term = emit.value("arith.muli", kind, term, other)
            total = term if total is None else emit.value("arith.addi", kind, total, term)
        return emit.index(0) if total is None else total

    return of_size(size)
