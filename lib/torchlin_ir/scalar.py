"""One element, with Python's operators. This is what the body of an ``elementwise`` computes with.

Operations on constants fold, and integer operations on sizes stay symbolic. So the code that lowers
``Add`` also evaluates the shape arithmetic in a graph.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from torch_mlir import ir

from torchlin_ir import emit, polynomial
from torchlin_ir.dtypes import BOOL, C64, C128, F32, F64, I32, I64, U64, DType, stored_as
from torchlin_ir.errors import NotConstant, Refusal
from torchlin_ir.polynomial import MAX_SIZE, Atom, Polynomial

# Each comparison: its Python operator, then its predicate for floats, signed and unsigned integers.
_COMPARISONS: dict[str, tuple[Callable[[Any, Any], Any], int, int, int]] = {
    "eq": (operator.eq, 1, 0, 0),
    "ne": (operator.ne, 13, 1, 1),
    "lt": (operator.lt, 4, 2, 6),
    "le": (operator.le, 5, 3, 7),
    "gt": (operator.gt, 2, 4, 8),
    "ge": (operator.ge, 3, 5, 9),
}


class Dim(Polynomial):
    """A run-time integer. It converts to a ``Scalar`` and back, and so stands beside that.

    ``==`` asks whether two sizes are *provably* equal and gives a ``bool``; use ``equal`` for the
    run-time test. ``<`` and its kin give a ``Scalar``.
    """

    __slots__ = ()

    @staticmethod
    def of(value: Any, low: float = 0, high: float = MAX_SIZE) -> Dim:
        """Wraps a value of type ``index``, or a stand-in for one, between ``low`` and ``high``."""
        return Dim({(Atom("value", (value,), (low, high)),): 1})

    def __lt__(self, other: Size | Scalar) -> Scalar:
        return Scalar.of(self) < other

    def __le__(self, other: Size | Scalar) -> Scalar:
        return Scalar.of(self) <= other

    def __gt__(self, other: Size | Scalar) -> Scalar:
        return Scalar.of(self) > other

    def __ge__(self, other: Size | Scalar) -> Scalar:
        return Scalar.of(self) >= other


Size: TypeAlias = int | Dim


class Scalar:
    """A typed element: a constant, a symbolic size, or an IR value.

    Both operands of an operator have one dtype; a Python number takes that of the other operand.
    ``//`` and ``%`` round down, as Python's do. Integer division by zero gives 0 and never traps.
    """

    __slots__ = ("_value", "dtype", "known")
    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, value: ir.Value | None, dtype: DType, known: Any = None) -> None:
        self._value = value
        self.dtype = dtype
        #: A Python number or a ``Dim``, or None if the element exists only in the IR.
        self.known = known

    @staticmethod
    def of(number: Number, dtype: DType | None = None) -> Scalar:
        """``number`` as a scalar; by default a bool, an i64, an f64 or a complex128."""
        if type(number) is int and (dtype is I64 or dtype is None) and abs(number) < 2**63:
            return Scalar(None, I64, number)
        if isinstance(number, Dim):
            number = Scalar(None, I64, number)
        if isinstance(number, Scalar):
            return number.to(dtype or number.dtype)
        if isinstance(number, np.generic):
            number = number.item()
        if dtype is None:
            dtype = {bool: BOOL, int: I64, float: F64, complex: C128}[type(number)]
        return Scalar(None, dtype, _round_to(number, dtype))

    @staticmethod
    def wrap(value: ir.Value) -> Scalar:
        """An IR value as a scalar, which is known if it is a constant. Integers are signed."""
        dtype = stored_as(emit.name_of(value.type))
        constant = emit.made_by(value, "arith.constant")
        if constant is None:
            return Scalar(value, dtype)
        return Scalar.of(constant.attributes["value"].value, dtype)

    @property
    def is_constant(self) -> bool:
        return self.known is not None and not isinstance(self.known, Dim)

    @property
    def type(self) -> ir.Type:
        return emit.type_(self.dtype.storage)

    @property
    def value(self) -> ir.Value:
        """The element in the IR. A known one is emitted anew at each use."""
        if self._value is not None:
            return self._value
        kind = self.type
        if isinstance(self.known, Dim):
            return emit.value("arith.index_cast", kind, polynomial.to_index(self.known))
        if self.dtype.is_complex:
            return emit.value("complex.create", kind, self.real.value, self.imag.value)
        if self.dtype.is_float and not self.dtype.is_narrow:
            return emit.value("arith.constant", kind, value=ir.FloatAttr.get(kind, self.known))
        stored = np.array(self.known, self.dtype.numpy)
        number = int(stored.view(f"i{stored.itemsize}"))
        attribute = ir.BoolAttr.get(bool(number)) if self.dtype is BOOL else None
        return emit.value(
            "arith.constant",
            kind,
            value=ir.IntegerAttr.get(kind, number) if attribute is None else attribute,
        )

    @property
    def size(self) -> Size:
        """This integer as a size or an index."""
        if self.known is not None:
            return self.known if isinstance(self.known, Dim) else int(self.known)
        as_index = emit.value("arith.index_cast", ir.IndexType.get(), self.to(I64).value)
        return Dim.of(as_index, -np.inf, np.inf)

    def __bool__(self) -> bool:
        if not self.is_constant:
            raise NotConstant("a condition is only known at run time")
        return bool(self.known)

    def __repr__(self) -> str:
        return f"{'?' if self.known is None else self.known}:{self.dtype}"

    def apply(self, name: str, *others: Scalar, dtype: DType | None = None) -> Scalar:
        """Emits the op ``name`` on this element and ``others``."""
        dtype = dtype or self.dtype
        operands = (x.value for x in (self, *others))
        return Scalar(emit.value(name, emit.type_(dtype.storage), *operands), dtype)

    # Conversions

    def to(self, dtype: DType) -> Scalar:
        """Converts as C does: floats truncate toward zero, and integers wrap."""
        source = self.dtype
        if dtype is source:
            return self
        if source.is_narrow or dtype.is_narrow:
            from torchlin_ir import narrow

            return narrow.convert(self, dtype)
        if self.is_constant:
            truncates = source.is_float and dtype.is_integer
            return Scalar.of(_truncate(self.known, dtype) if truncates else self.known, dtype)
        if self.known is not None and dtype in (I32, I64):
            return Scalar(None, dtype, self.known)
        if dtype is BOOL:
            return self != 0
        if dtype.is_complex:
            part = F32 if dtype is C64 else F64
            return make_complex(self.real.to(part), self.imag.to(part))
        if source.is_complex:
            return self.real.to(dtype)
        if F32 not in (source, dtype) and F32 in (source.accumulator, dtype.accumulator):
            return self.to(F32).to(dtype)
        if source.is_float and dtype.is_float:
            name = "extf" if dtype.bits > source.bits else "truncf"
        elif source.is_float:
            return self._truncated(dtype)
        elif dtype.is_float:
            name = "sitofp" if source.kind == "int" else "uitofp"
        elif dtype.bits == source.bits:
            return Scalar(self.value, dtype)
        elif dtype.bits < source.bits:
            name = "trunci"
        else:
            name = "extsi" if source.kind == "int" else "extui"
        return self.apply(f"arith.{name}", dtype=dtype)

    def _truncated(self, dtype: DType) -> Scalar:
        """A float out of range is poison to LLVM. Here it gives the lowest integer, as x86 does."""
        if dtype.bits < 32:
            return self._truncated(I32).to(dtype)
        if dtype is U64:
            upper = self >= 2.0**63
            return where(upper, self - 2.0**63, self).to(I64).to(U64) ^ (upper.to(U64) << 63)
        signed = I32 if dtype is I32 else I64
        fits = abs(self) < 2.0 ** (signed.bits - 1)
        return where(fits, self.apply("arith.fptosi", dtype=signed), signed.lowest).to(dtype)

    def bitcast(self, dtype: DType) -> Scalar:
        """The same bits, read as another type of the same width."""
        if self.is_constant:
            return Scalar.of(np.array(self.known, self.dtype.numpy).view(dtype.numpy).item(), dtype)
        if dtype.storage == self.dtype.storage:
            return Scalar(self.value, dtype)
        return self.apply("arith.bitcast", dtype=dtype)

    @property
    def real(self) -> Scalar:
        return self._part("re", "real") if self.dtype.is_complex else self

    @property
    def imag(self) -> Scalar:
        return self._part("im", "imag") if self.dtype.is_complex else Scalar.of(0, self.dtype)

    def _part(self, name: str, attribute: str) -> Scalar:
        part = F32 if self.dtype is C64 else F64
        if self.is_constant:
            return Scalar.of(getattr(self.known, attribute), part)
        return self.apply(f"complex.{name}", dtype=part)

    # Arithmetic

    def like(self, other: Number) -> Scalar:
        """``other`` as a scalar of this one's dtype."""
        if isinstance(other, Scalar) and other.dtype is not self.dtype:
            raise Refusal(f"operands have different element types: {self.dtype} and {other.dtype}")
        if isinstance(other, float) and self.dtype.is_integer and not other.is_integer():
            raise Refusal(f"{other} is not a value of type {self.dtype}")
        return Scalar.of(other, self.dtype)

    def _binary(self, other: Number, fold: Callable[[Any, Any], Any], names: str) -> Scalar:
        """``names`` lists the ``arith`` op for floats, signed, unsigned and bool; "-" is none."""
        b, dtype = self.like(other), self.dtype
        if b.known == 1 and not dtype.is_narrow and fold is operator.mul:
            return self
        if dtype.is_complex:
            return _complex_binary(self, b, fold)
        name = names.split()[("float", "int", "uint", "bool").index(dtype.kind)]
        if name == "-" or dtype.is_narrow:
            raise Refusal(f"this operation is not defined for {dtype}")
        if self.is_constant and b.is_constant:
            if dtype.is_float:
                with np.errstate(all="ignore"):
                    return Scalar.of(fold(np.float64(self.known), np.float64(b.known)), dtype)
            return Scalar.of(fold(int(self.known), int(b.known)), dtype)
        if self.known is not None and b.known is not None and name in _SYMBOLIC:
            return Scalar.of(_SYMBOLIC[name](self.known, b.known), dtype)
        return self.apply(f"arith.{name}", b)

    def __add__(self, other: Number) -> Scalar:
        return self._binary(other, operator.add, "addf addi addi ori")

    def __sub__(self, other: Number) -> Scalar:
        return self._binary(other, operator.sub, "subf subi subi xori")

    def __mul__(self, other: Number) -> Scalar:
        return self._binary(other, operator.mul, "mulf muli muli andi")

    def __truediv__(self, other: Number) -> Scalar:
        return self._binary(other, operator.truediv, "divf - - -")

    def __and__(self, other: Number) -> Scalar:
        if self.dtype is BOOL:
            for a, b in (self, self.like(other)), (self.like(other), self):
                if a.is_constant:
                    return b if a.known else a
        return self._binary(other, operator.and_, "- andi andi andi")

    def __or__(self, other: Number) -> Scalar:
        if self.dtype is BOOL:
            for a, b in (self, self.like(other)), (self.like(other), self):
                if a.is_constant:
                    return a if a.known else b
        return self._binary(other, operator.or_, "- ori ori ori")

    def __xor__(self, other: Number) -> Scalar:
        return self._binary(other, operator.xor, "- xori xori xori")

    def __lshift__(self, other: Number) -> Scalar:
        """The shift must be less than the width."""
        return self._binary(other, lambda a, b: a << (b & 63), "- shli shli -")

    def __rshift__(self, other: Number) -> Scalar:
        """The shift must be less than the width."""
        return self._binary(other, lambda a, b: a >> (b & 63), "- shrsi shrui -")

    def __neg__(self) -> Scalar:
        if self.dtype.is_complex:
            return make_complex(-self.real, -self.imag)
        if not self.dtype.is_float:
            return 0 - self
        return self.like(-self.known) if self.is_constant else self.apply("arith.negf")

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __abs__(self) -> Scalar:
        if self.dtype.is_complex:
            from torchlin_ir.floats import hypot

            return hypot(self.real, self.imag)
        if self.dtype.is_float:
            return self.like(abs(self.known)) if self.is_constant else self.apply("math.absf")
        return maximum(self, -self) if self.dtype.kind == "int" else self

    def trunc_div(self, other: Number) -> Scalar:
        """Integer division that rounds toward zero."""
        b = self.like(other)
        if not self.dtype.is_integer:
            raise Refusal(f"integer division is not defined for {self.dtype}")
        if (
            all(x.known is not None and polynomial.bounds(x.known)[0] >= 0 for x in (self, b))
            and b.known != 0
        ):
            return self.like(self.known // b.known)
        # The CPU traps on a divisor of 0, and on the lowest integer divided by -1.
        negates = (b == -1) if self.dtype.kind == "int" else Scalar.of(False)
        safe = where(negates | (b == 0), 1, b)
        quotient = self._binary(safe, _truncated_quotient, "- divsi divui -")
        return where(b == 0, 0, where(negates, -self, quotient))

    def trunc_rem(self, other: Number) -> Scalar:
        """The integer remainder that has the sign of the dividend."""
        b = self.like(other)
        return where(b == 0, 0, self - self.trunc_div(b) * b)

    def _divides_symbolically(self, divisor: Scalar) -> bool:
        """Not where data meets a negative divisor: the lowest integer cannot be negated."""
        if self.known is None or divisor.known in (None, 0) or not self.dtype.is_integer:
            return False
        is_data = polynomial.is_data(self.known) or polynomial.is_data(divisor.known)
        return not is_data or polynomial.bounds(divisor.known)[0] >= 0

    def __floordiv__(self, other: Number) -> Scalar:
        b = self.like(other)
        if self._divides_symbolically(b):
            return self.like(self.known // b.known)
        rest = self.trunc_rem(b)
        return self.trunc_div(b) - ((rest != 0) & ((rest < 0) ^ (b < 0))).to(self.dtype)

    def __mod__(self, other: Number) -> Scalar:
        b = self.like(other)
        if self._divides_symbolically(b):
            return self.like(self.known % b.known)
        return where(b == 0, 0, self - (self // b) * b)

    def __radd__(self, other: Number) -> Scalar:
        return self.like(other) + self

    def __rsub__(self, other: Number) -> Scalar:
        return self.like(other) - self

    def __rmul__(self, other: Number) -> Scalar:
        return self.like(other) * self

    def __rtruediv__(self, other: Number) -> Scalar:
        return self.like(other) / self

    def __rand__(self, other: Number) -> Scalar:
        return self.like(other) & self

    def __ror__(self, other: Number) -> Scalar:
        return self.like(other) | self

    # Comparisons

    def _compare(self, other: Number, name: str) -> Scalar:
        b, dtype = self.like(other), self.dtype
        fold, for_float, for_signed, for_unsigned = _COMPARISONS[name]
        if dtype.is_complex:
            if name not in ("eq", "ne"):
                raise Refusal("complex numbers have no order")
            same = (self.real == b.real) & (self.imag == b.imag)
            return same if name == "eq" else ~same
        if dtype.is_narrow:
            wide = F32 if dtype.is_float else I32
            return self.to(wide)._compare(b.to(wide), name)
        if self.is_constant and b.is_constant:
            return Scalar.of(fold(self.known, b.known))
        if self.known is not None and b.known is not None:
            low, high = polynomial.bounds(self.known - b.known)
            answers = {fold(x, 0) for x in (low, high, min(max(0, low), high))}
            if len(answers) == 1:
                return Scalar.of(answers.pop())
        predicate = {"float": for_float, "int": for_signed}.get(dtype.kind, for_unsigned)
        result = emit.value(
            "arith.cmpf" if dtype.is_float else "arith.cmpi",
            emit.type_("i1"),
            self.value,
            b.value,
            predicate=emit.integer(predicate),
        )
        return Scalar(result, BOOL)

    def __eq__(self, other: Number) -> Scalar:  # type: ignore[override]
        return self._compare(other, "eq")

    def __ne__(self, other: Number) -> Scalar:  # type: ignore[override]
        return self._compare(other, "ne")

    def __lt__(self, other: Number) -> Scalar:
        return self._compare(other, "lt")

    def __le__(self, other: Number) -> Scalar:
        return self._compare(other, "le")

    def __gt__(self, other: Number) -> Scalar:
        return self._compare(other, "gt")

    def __ge__(self, other: Number) -> Scalar:
        return self._compare(other, "ge")


Number: TypeAlias = bool | int | float | complex | Dim | Scalar

_SYMBOLIC: dict[str, Callable[[Any, Any], Size]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "maxsi": polynomial.maximum,
    "minsi": polynomial.minimum,
}


def _truncated_quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _truncate(number: float, dtype: DType) -> int:
    """Folds ``Scalar._truncated``, but for the wrapping around."""
    if dtype is U64 and number >= 2**63:
        return int(number) if number < 2**64 else 0
    limit = 2**31 if dtype.bits < 32 or dtype is I32 else 2**63
    return int(number) if abs(number) < limit else -limit


def _round_to(number: Any, dtype: DType) -> Any:
    """The Python number that ``number`` becomes when it is stored as ``dtype``."""
    if dtype is BOOL:
        return bool(number)
    if not dtype.is_complex:
        number = number.real
    if dtype.is_integer:
        low = int(dtype.lowest)
        whole = int(number) if isinstance(number, int) or np.isfinite(number) else low
        return (whole - low) % (1 << dtype.bits) + low
    with np.errstate(all="ignore"):
        return np.array(number if dtype.is_complex else float(number)).astype(dtype.numpy).item()


def make_complex(real: Scalar, imag: Scalar) -> Scalar:
    dtype = C64 if real.dtype is F32 else C128
    if real.is_constant and imag.is_constant:
        return Scalar.of(complex(real.known, imag.known), dtype)
    return real.apply("complex.create", imag, dtype=dtype)


def _complex_binary(x: Scalar, y: Scalar, fold: Callable[[Any, Any], Any]) -> Scalar:
    a, b, c, d = x.real, x.imag, y.real, y.imag
    if fold in (operator.add, operator.sub):
        return make_complex(fold(a, c), fold(b, d))
    if fold is operator.mul:
        return make_complex(a * c - b * d, a * d + b * c)
    if fold is not operator.truediv:
        raise Refusal("this operation is not defined for complex numbers")
    # Smith's method: p + qi is the divisor over its larger part, so no square overflows.
    is_flat = abs(c) >= abs(d)
    ratio = where(is_flat, d, c) / where(is_flat, c, d)
    p, q = where(is_flat, 1, ratio), where(is_flat, ratio, 1)
    norm = c * p + d * q
    quotient = make_complex((a * p + b * q) / norm, (b * p - a * q) / norm)
    return where(y == 0, make_complex(a / abs(c), b / abs(c)), quotient)


def _pair(a: Number, b: Number) -> tuple[Scalar, Scalar]:
    if isinstance(a, Scalar):
        return a, a.like(b)
    b = Scalar.of(b)
    return b.like(a), b


def where(condition: Scalar | bool, a: Number, b: Number) -> Scalar:
    """``a`` if ``condition`` holds, else ``b``. Both are computed."""
    condition = Scalar.of(condition, BOOL)
    a, b = _pair(a, b)
    if condition.is_constant:
        return a if condition.known else b
    if isinstance(a.known, Dim) and a.known == b.known:
        return a
    if a.dtype.is_complex:
        return make_complex(where(condition, a.real, b.real), where(condition, a.imag, b.imag))
    return condition.apply("arith.select", a, b, dtype=a.dtype)


def equal(a: Number, b: Number) -> Scalar:
    """The run-time ``a == b``, also for sizes."""
    a, b = _pair(a, b)
    return a == b


def maximum(a: Number, b: Number) -> Scalar:
    """The larger one. NaN wins."""
    a, b = _pair(a, b)
    return a._binary(b, np.maximum if a.dtype.is_float else max, "maximumf maxsi maxui ori")


def minimum(a: Number, b: Number) -> Scalar:
    """The smaller one. NaN wins."""
    a, b = _pair(a, b)
    return a._binary(b, np.minimum if a.dtype.is_float else min, "minimumf minsi minui andi")


def clamp(x: Number, low: Number, high: Number) -> Scalar:
    return minimum(maximum(x, low), high)
