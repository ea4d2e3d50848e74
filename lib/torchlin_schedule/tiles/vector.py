"""Vectors with Python's operators. Each operation emits an op at the insertion point."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import DType, stored_as
from torchlin_schedule.graph.elements import BYTES, COMPLEX, HALVES, identity
from torchlin_schedule.tiles import llvm

#: MLIR's numbers for the predicates of ``arith.cmpf``, and of ``arith.cmpi``.
_FLOAT_PREDICATES = {"oeq": 1, "ogt": 2, "oge": 3, "olt": 4, "ole": 5, "ule": 12, "une": 13}
_INTEGER_PREDICATES = {"oeq": 0, "une": 1, "olt": 2, "ole": 3, "ogt": 4, "oge": 5}


def held_as(element: str) -> str:
    """The type of a lane. 16-bit floats and complex numbers are held as their bits."""
    return f"i{8 * BYTES[element]}" if element in (*HALVES, *COMPLEX) else element


def vector_type(width: int, element: str) -> ir.Type:
    return emit.type_(f"vector<{width}x{element}>")


class Vector:
    """``width`` lanes of one element type. An operand that is a Python number fills every lane.

    Integers count as signed. A comparison gives a mask, which is false for NaN. LLVM may fuse
    ``a * b + c``: write ``fma`` to be sure that it does, and ``rounded`` to keep it from that.
    """

    __slots__ = ("element", "ssa", "width")

    def __init__(self, ssa: ir.Value, width: int, element: str) -> None:
        self.ssa = ssa
        self.width = width
        self.element = element

    @staticmethod
    def made_by(
        name: str, width: int, element: str, *operands: ir.Value, **attributes: ir.Attribute
    ) -> Vector:
        """Emits the MLIR op ``name``, which gives a vector."""
        ssa = emit.value(name, vector_type(width, element), *operands, **attributes)
        return Vector(ssa, width, element)

    @property
    def is_float(self) -> bool:
        return self.element[0] == "f"

    def like(self, other: Vector | float) -> Vector:
        """``other`` as a vector of this one's type."""
        return other if isinstance(other, Vector) else full(other, self.width, self.element)

    def apply(self, name: str, *others: Vector | float) -> Vector:
        """Emits an op whose operands and result all have this vector's type."""
        operands = (self.like(other).ssa for other in others)
        return Vector.made_by(name, self.width, self.element, self.ssa, *operands)

    def __bool__(self) -> bool:
        raise TypeError("a vector's value is known only at run time: branch on it with k.when")

    # Arithmetic

    def __add__(self, other: Vector | float) -> Vector:
        return self.apply("arith.addf" if self.is_float else "arith.addi", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self.apply("arith.subf" if self.is_float else "arith.subi", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self.apply("arith.mulf" if self.is_float else "arith.muli", other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self.apply("arith.divf", other)

    def __radd__(self, other: float) -> Vector:
        return self.like(other) + self

    def __rsub__(self, other: float) -> Vector:
        return self.like(other) - self

    def __rmul__(self, other: float) -> Vector:
        return self.like(other) * self

    def __rtruediv__(self, other: float) -> Vector:
        return self.like(other) / self

    def __neg__(self) -> Vector:
        return self.apply("arith.negf") if self.is_float else 0 - self

    def __abs__(self) -> Vector:
        return self.apply("math.absf" if self.is_float else "math.absi")

    def __and__(self, other: Vector | int) -> Vector:
        return self.apply("arith.andi", other)

    def __or__(self, other: Vector | int) -> Vector:
        return self.apply("arith.ori", other)

    def __xor__(self, other: Vector | int) -> Vector:
        return self.apply("arith.xori", other)

    def __lshift__(self, bits: Vector | int) -> Vector:
        return self.apply("arith.shli", bits)

    def __rshift__(self, bits: Vector | int) -> Vector:
        return self.apply("arith.shrsi", bits)

    def shift_right_unsigned(self, bits: Vector | int) -> Vector:
        return self.apply("arith.shrui", bits)

    # Comparisons

    def compare(self, predicate: str, other: Vector | float) -> Vector:
        """Compares by a predicate of ``arith.cmpf``. An unordered one holds for NaN."""
        name = "arith.cmpf" if self.is_float else "arith.cmpi"
        number = (_FLOAT_PREDICATES if self.is_float else _INTEGER_PREDICATES)[predicate]
        operands = self.ssa, self.like(other).ssa
        return Vector.made_by(name, self.width, "i1", *operands, predicate=emit.integer(number))

    def __lt__(self, other: Vector | float) -> Vector:
        return self.compare("olt", other)

    def __le__(self, other: Vector | float) -> Vector:
        return self.compare("ole", other)

    def __gt__(self, other: Vector | float) -> Vector:
        return self.compare("ogt", other)

    def __ge__(self, other: Vector | float) -> Vector:
        return self.compare("oge", other)

    def equals(self, other: Vector | float) -> Vector:
        return self.compare("oeq", other)

    def differs_from(self, other: Vector | float) -> Vector:
        """The opposite of ``equals``, so it holds for NaN."""
        return self.compare("une", other)

    # Types

    def cast(self, name: str, element: str) -> Vector:
        """Converts each lane by the op ``arith.<name>``, such as ``sitofp``."""
        return Vector.made_by(f"arith.{name}", self.width, element, self.ssa)

    def bitcast(self, element: str) -> Vector:
        """The same bits as another element type, and so perhaps another width."""
        bits = self.width * int(self.element[1:])
        return Vector.made_by("vector.bitcast", bits // int(element[1:]), element, self.ssa)

    def widened(self, element: str) -> Vector:
        """Converts the bits of f16 or bf16 to f32. Any other ``element`` stays as it is."""
        if element == "f16":
            return self.cast("bitcast", "f16").cast("extf", "f32")
        if element == "bf16":
            return (self.cast("extui", "i32") << 16).bitcast("f32")
        return self

    # Lanes

    def shuffle(self, lanes: Iterable[int], other: Vector | None = None) -> Vector:
        """Picks lanes by number. Those of ``other`` are numbered after this vector's."""
        mask = list(lanes)
        operands = self.ssa, (self if other is None else other).ssa
        return Vector.made_by(
            "vector.shuffle", len(mask), self.element, *operands, mask=emit.i64s(mask)
        )

    def broadcast(self, width: int) -> Vector:
        """Repeats the first lane."""
        return self.shuffle([0] * width)

    def scalar(self) -> ir.Value:
        """Extracts the first lane."""
        kind = emit.type_(self.element)
        return emit.value("vector.extract", kind, self.ssa, static_position=emit.i64s([0]))

    def reduce(self, combiner: str) -> Vector:
        """Combines the lanes in a tree, into a vector of one."""
        if combiner in _EXTREMES:  # NaN is looked for beside the tree, which is then shorter.
            extreme = self._folded(_EXTREMES[combiner])
            return where(self.differs_from(self).any(), extreme.like(math.nan), extreme)
        return self._folded(lambda a, b: a.apply(combiner, b))

    def _folded(self, combine: Callable[[Vector, Vector], Vector]) -> Vector:
        x = self
        while x.width > 1 and x.width % 2 == 0:
            half = x.width // 2
            x = combine(x.shuffle(range(half)), x.shuffle(range(half, x.width)))
        return functools.reduce(combine, (x.shuffle([n]) for n in range(x.width)))

    def sum(self) -> Vector:
        """Adds the lanes, into a vector of one."""
        return self.reduce("arith.addf" if self.is_float else "arith.addi")

    def any(self) -> Vector:
        """Whether some lane of a mask holds, as a mask of one lane."""
        return self.bitcast(f"i{self.width}").differs_from(0)

    def all(self) -> Vector:
        """Whether every lane of a mask holds, as a mask of one lane."""
        return self.cast("extui", "i32").reduce("arith.andi").differs_from(0)


def full(number: float, width: int, element: str = "f32") -> Vector:
    """A constant with ``number`` in every lane."""
    if element in HALVES:
        number = int(np.array(number, stored_as(element).numpy).view(np.int16))
    assert number == 0 or element not in COMPLEX
    element = held_as(element)
    if element in ("f32", "f64"):
        lane = ir.FloatAttr.get(emit.type_(element), number)
    elif element == "i1":
        lane = ir.BoolAttr.get(bool(number))
    else:
        lane = ir.IntegerAttr.get(emit.type_(element), number)
    lanes = ir.DenseElementsAttr.get_splat(vector_type(width, element), lane)
    return Vector.made_by("arith.constant", width, element, value=lanes)


def zeros(width: int, element: str = "f32") -> Vector:
    return full(0, width, element)


def of_lanes(numbers: Array) -> Vector:
    """A constant with one of ``numbers`` in each lane."""
    width, element = len(numbers), DType.of(numbers.dtype).storage
    lanes = ir.DenseElementsAttr.get(numbers, type=vector_type(width, element))
    return Vector.made_by("arith.constant", width, element, value=lanes)


def iota(width: int, element: str = "i64") -> Vector:
    """Each lane's own number."""
    return of_lanes(np.arange(width, dtype=f"i{BYTES[element]}"))


def splat(scalar: ir.Value, width: int) -> Vector:
    """A run-time scalar in every lane."""
    return Vector.made_by("vector.broadcast", width, emit.name_of(scalar.type), scalar)


def first_lanes(count: ir.Value, width: int) -> Vector:
    """A mask of the first ``count`` lanes. ``count`` is any i64."""
    count = emit.value("arith.minsi", count.type, count, llvm.constant(width))
    count = emit.value("arith.maxsi", count.type, count, llvm.constant(0))
    limits = splat(emit.value("arith.trunci", emit.type_("i32"), count), width)
    return iota(width, "i32") < limits


def intrinsic(name: str, width: int, element: str, *operands: Vector) -> Vector:
    """Calls an intrinsic of LLVM that gives ``width`` lanes of ``element``."""
    ssa = llvm.intrinsic(name, vector_type(width, element), *(x.ssa for x in operands))
    return Vector(ssa, width, element)


def fma(a: Vector, b: Vector | float, c: Vector | float) -> Vector:
    """``a * b + c``. Floats are rounded once where the CPU can, and no library is ever called."""
    return a.apply("vector.fma", b, c) if a.is_float else a * b + c


def rounded(product: Vector) -> Vector:
    """Keeps LLVM from fusing a multiplication with an addition, which IREE allows it everywhere."""
    return intrinsic("llvm.arithmetic.fence", product.width, product.element, product)


def where(mask: Vector, a: Vector, b: Vector | float) -> Vector:
    """Takes ``a`` in the lanes where ``mask`` holds, and ``b`` in the others."""
    return Vector.made_by("arith.select", a.width, a.element, mask.ssa, a.ssa, a.like(b).ssa)


def at_least(x: Vector, low: Vector | float) -> Vector:
    """A maximum in one instruction. NaN in ``x`` stays, and NaN in ``low`` is ignored."""
    low = x.like(low)
    return where(low > x, low, x)


def at_most(x: Vector, high: Vector | float) -> Vector:
    """A minimum in one instruction. NaN in ``x`` stays, and NaN in ``high`` is ignored."""
    high = x.like(high)
    return where(high < x, high, x)


_EXTREMES = {"arith.maximumf": at_least, "arith.minimumf": at_most}


def neutral(combiner: str, width: int, element: str) -> Vector:
    """Gives the total of no terms, from which a reduction starts."""
    number = identity(combiner, element)
    assert number is not None
    return full(number, width, element)


def combined(combiner: str, total: Vector, x: Vector) -> Vector:
    """Takes a term into a reduction. NaN wins an extreme, and either of two zeros may."""
    if combiner not in _EXTREMES:
        return total.apply(combiner, x)
    return where(total.equals(total), _EXTREMES[combiner](x, total), total)


def add_all(vectors: Iterable[Vector]) -> Vector:
    """Adds the vectors in their order."""
    total, *rest = vectors
    for x in rest:
        total = total + x
    return total


def concat(parts: Sequence[Vector]) -> Vector:
    """Joins a power of two of equal vectors into one."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    low = concat(parts[:half])
    return low.shuffle(range(2 * low.width), concat(parts[half:]))


def interleave(a: Vector, b: Vector) -> Vector:
    """Takes a lane of ``a`` and a lane of ``b`` in turn."""
    return a.shuffle((n // 2 + a.width * (n % 2) for n in range(2 * a.width)), b)


def transpose(rows: Sequence[Vector]) -> list[Vector]:
    """Transposes a square block whose side is a power of two, by repeated interleaving."""
    side = len(rows)
    half = side // 2
    masks = [[start + n // 2 + side * (n % 2) for n in range(side)] for start in (0, half)]
    for _ in range(side.bit_length() - 1):
        rows = [rows[n].shuffle(mask, rows[n + half]) for n in range(half) for mask in masks]
    return list(rows)


def reduce_each(vectors: Sequence[Vector], combiner: str) -> Vector:
    """Puts the bits of ``vectors[n].reduce`` in lane ``n``. They are as many as the lanes."""
    width = len(vectors)
    while bit := len(vectors) // 2:
        own, other = (
            [(n ^ flip) + width * bool(n & bit) for n in range(width)] for flip in (0, bit)
        )
        pairs = zip(vectors[:bit], vectors[bit:], strict=True)
        vectors = [a.shuffle(own, b).apply(combiner, a.shuffle(other, b)) for a, b in pairs]
    return vectors[0]


def sum_each(vectors: Sequence[Vector]) -> Vector:
    """Puts the sum of the lanes of ``vectors[n]`` in lane ``n``."""
    return reduce_each(vectors, "arith.addf" if vectors[0].is_float else "arith.addi")
