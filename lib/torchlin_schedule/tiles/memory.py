"""Loads and stores at a pointer."""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import Dim, Size, minimum, terms
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import BYTES, COMPLEX, part_of
from torchlin_schedule.tiles import llvm
from torchlin_schedule.tiles.indices import Indices
from torchlin_schedule.tiles.vector import Vector, first_lanes, full, held_as, splat, where, zeros


class Memory:
    """A typed pointer, addressed in elements. Vectors hold them as ``vector.held_as`` says."""

    def __init__(self, index: Indices, start: ir.Value, element: str) -> None:
        self._index = index
        self._start = start
        self.element = element
        self._stored = "i8" if element == "i1" else held_as(element)
        self._alignment = BYTES[element] // (2 if element in COMPLEX else 1)

    def _at(self, offset: Size) -> ir.Value:
        """Offsets that differ by a constant share their base, which becomes one register."""
        shift = terms(offset).get((), 0)
        base = self._start
        if isinstance(offset, Dim):
            rest = offset - shift
            base = self._index.once(
                (self, rest), lambda: llvm.offset(self._start, self._index(rest), self._stored)
            )
        return llvm.offset(base, shift, self._stored)

    def after(self, offset: Size) -> Memory:
        """Moves the pointer, and keeps it in a register of its own."""
        return Memory(self._index, llvm.in_register(self._at(offset)), self.element)

    def or_else(self, condition: ir.Value | bool, other: Memory) -> Memory:
        """Gives this memory if ``condition`` holds, and else ``other``."""
        if isinstance(condition, bool):
            return self if condition else other
        start = emit.value("arith.select", llvm.pointer(), condition, self._start, other._start)
        return Memory(self._index, start, self.element)

    def as_type(self, element: str, offset: Size = 0) -> Memory:
        """Views the bytes from ``offset`` on as another element type."""
        return Memory(self._index, self._at(offset), element)

    def _mask(self, width: int, active: Size) -> ir.Value:
        return self._index.once(
            ("mask", width, active), lambda: first_lanes(self._index(active), width).ssa
        )

    def _scalar(self, offset: Size) -> ir.Value:
        return llvm.load(self._at(offset), emit.type_(self._stored), self._alignment)

    def _as_loaded(self, x: Vector) -> Vector:
        """Any byte but 0 is a true bool."""
        return x.differs_from(0) if self.element == "i1" else x

    def _masked(self, name: str, place: ir.Value, mask: ir.Value, width: int) -> Vector:
        idle = zeros(width, self._stored).ssa
        loaded = llvm.intrinsic(f"llvm.masked.{name}", idle.type, place, mask, idle)
        return Vector(loaded, width, self._stored)

    def load(
        self, offset: Size, width: int, active: Size | None = None, stride: Size = 1
    ) -> Vector:
        """Loads ``width`` lanes. If ``active`` is given, no element past that many is read."""
        if stride == 0:
            loaded = splat(self._scalar(offset), width)
        elif stride == 1 and self.element in COMPLEX:
            parts = self.as_type(part_of(self.element), offset)
            loaded = parts.load(0, 2 * width, _twice(active)).bitcast(self._stored)
        elif stride == -1 and active is None:
            return self.load(offset - (width - 1), width).shuffle(reversed(range(width)))
        elif stride in range(2, 1 + tuning.MOST_SHUFFLED_STRIDE) and active is None and width > 1:
            return self._picked(offset, width, int(stride))
        elif stride != 1:  # An idle lane repeats the last active one, which may lie before lane 0.
            steps = (n if active is None else minimum(n, active - 1) for n in range(width))
            lanes = (self._scalar(offset + n * stride) for n in steps)
            loaded = Vector.made_by("vector.from_elements", width, self._stored, *lanes)
        elif active is None:
            alignment = emit.integer(self._alignment)
            place = self._at(offset)
            loaded = Vector.made_by("llvm.load", width, self._stored, place, alignment=alignment)
        else:
            loaded = self._masked("load", self._at(offset), self._mask(width, active), width)
        return self._as_loaded(loaded)

    def _picked(self, offset: Size, width: int, stride: int) -> Vector:
        """Loads the whole vectors that hold the lanes, and no element past the last lane."""
        last = (width - 1) * stride + 1 - width
        x = self.load(offset, width).shuffle(min(n * stride, width - 1) for n in range(width))
        for start in (*range(width, last, width), last):
            places = (n * stride - start for n in range(width))
            lanes = (width + i if 0 <= i < width else n for n, i in enumerate(places))
            x = x.shuffle(lanes, self.load(offset + start, width))
        return x

    def broadcast(self, offset: Size, width: int) -> Vector:
        """Loads one element into every lane."""
        return self.load(offset, width, stride=0)

    def gather(self, offsets: Vector, active: Size | None) -> Vector:
        width = offsets.width
        mask = full(1, width, "i1").ssa if active is None else self._mask(width, active)
        places = llvm.offset(self._start, offsets.ssa, self._stored)
        return self._as_loaded(self._masked("gather", places, mask, width))

    def expand(self, offset: Size, mask: Vector, others: Vector) -> Vector:
        """Loads consecutive elements into the lanes where ``mask`` holds, and reads no more."""
        loaded = self._masked("expandload", self._at(offset), mask.ssa, mask.width)
        return where(mask, self._as_loaded(loaded), others)

    def store(self, offset: Size, x: Vector, active: Size | None = None) -> None:
        if self.element == "i1":
            x = x.cast("extui", "i8")
        if x.element != self._stored:
            raise TypeError(f"a vector of {x.element} is stored to memory of {self.element}")
        if self.element in COMPLEX:
            parts = self.as_type(part_of(self.element), offset)
            parts.store(0, x.bitcast(parts.element), _twice(active))
        elif active is None:
            llvm.store(self._at(offset), x.ssa, self._alignment)
        else:
            mask = self._mask(x.width, active)
            llvm.intrinsic("llvm.masked.store", None, x.ssa, self._at(offset), mask)

    def prefetch(self, offset: Size, level: int = 2) -> None:
        """Fetches a line into L1 or L2. ``offset`` may be out of bounds."""
        _prefetch(self._at(offset), level)

    def store_address(self, offset: Size, other: Memory, place: Size) -> None:
        """Stores the address of an element of ``other``, in memory of i64."""
        llvm.store(self._at(offset), other._at(place), 8)

    def prefetch_stored(self, offset: Size) -> None:
        """Fetches the line whose address is stored at ``offset``."""
        _prefetch(llvm.load(self._at(offset), llvm.pointer(), 8), 2)

    # Scalar code has elements in their own types.

    def read(self, offset: Size | ir.Value) -> ir.Value:
        if isinstance(offset, ir.Value):
            return read_scalar(llvm.offset(self._start, offset, self._stored), self.element)
        return read_scalar(self._at(offset), self.element)

    def write(self, offset: Size, value: ir.Value) -> None:
        write_scalar(self._at(offset), value)


def _twice(active: Size | None) -> Size | None:
    return None if active is None else 2 * active


def _prefetch(place: ir.Value, level: int) -> None:
    read, hint, data = (emit.integer(n, 32) for n in (0, 4 - level, 1))
    emit.op("llvm.intr.prefetch", [place], rw=read, hint=hint, cache=data)


def read_scalar(place: ir.Value, element: str) -> ir.Value:
    if element in COMPLEX:
        parts = (llvm.offset(place, n, part_of(element)) for n in (0, 1))
        values = (read_scalar(each, part_of(element)) for each in parts)
        return emit.value("complex.create", emit.type_(element), *values)
    if element == "i1":
        operands = read_scalar(place, "i8"), llvm.constant(0, "i8")
        not_equal = emit.integer(1)
        return emit.value("arith.cmpi", emit.type_("i1"), *operands, predicate=not_equal)
    return llvm.load(place, emit.type_(element), BYTES[element])


def write_scalar(place: ir.Value, value: ir.Value) -> None:
    element = emit.name_of(value.type)
    if element in COMPLEX:
        for n, name in enumerate(("re", "im")):
            part = emit.value(f"complex.{name}", emit.type_(part_of(element)), value)
            write_scalar(llvm.offset(place, n, part_of(element)), part)
    elif element == "i1":
        llvm.store(place, emit.value("arith.extui", emit.type_("i8"), value), 1)
    else:
        llvm.store(place, value, BYTES[element])
