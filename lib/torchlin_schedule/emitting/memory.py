"""Loads and stores of a buffer's elements."""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import Dim, Size, minimum, terms
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.elements import BYTES, COMPLEX
from torchlin_schedule.tiles import llvm
from torchlin_schedule.tiles.indices import Indices


class Memory:
    """Addressed in elements. Vectors hold them as ``vector.held_as`` says."""

    def __init__(self, index: Indices, start: ir.Value, element: str) -> None:
        self._index, self._start, self._true_element = index, start, element
        self._is_bool = element == "i1"
        self.element = "i8" if self._is_bool else vector.held_as(element)
        self._alignment = BYTES[element] // (2 if element in COMPLEX else 1)

    def _at(self, offset: Size) -> ir.Value:
        shift, base = terms(offset).get((), 0), self._start
        if isinstance(offset, Dim):
            rest = offset - shift
            base = self._index.once(
                (self, rest), lambda: llvm.offset(self._start, self._index(rest), self.element)
            )
        return llvm.offset(base, shift, self.element)

    def after(self, offset: Size) -> Memory:
        return Memory(self._index, llvm.in_register(self._at(offset)), self._true_element)

    def mask(self, width: int, active: Size) -> Vector:
        def make() -> Vector:
            return vector.first_lanes(self._index(active), width)

        return self._index.once(("mask", width, active), make)

    def _raw(self, offset: Size) -> ir.Value:
        return llvm.load(self._at(offset), emit.type_(self.element), self._alignment)

    def _loaded(self, x: Vector) -> Vector:
        if not self._is_bool:
            return x
        return emit.value("arith.trunci", vector.vector_type(vector.width_of(x), "i1"), x)

    def load(
        self, offset: Size, width: int, active: Size | None = None, stride: Size = 1
    ) -> Vector:
        kind = vector.vector_type(width, self.element)
        if stride == 0:
            loaded = vector.broadcast(self._raw(offset), width)
        elif stride != 1:  # An idle lane repeats the last active one, which may lie before lane 0.
            steps = (n if active is None else minimum(n, active - 1) for n in range(width))
            items = (self._raw(offset + n * stride) for n in steps)
            loaded = emit.value("vector.from_elements", kind, *items)
        elif active is None:
            loaded = llvm.load(self._at(offset), kind, self._alignment)
        else:
            loaded = self._masked("load", self._at(offset), self.mask(width, active))
        return self._loaded(loaded)

    def gather(self, offsets: Vector, active: Size | None) -> Vector:
        width = vector.width_of(offsets)
        mask = vector.splat(1, width, "i1") if active is None else self.mask(width, active)
        places = llvm.offset(self._start, offsets, self.element)
        return self._loaded(self._masked("gather", places, mask))

    def _masked(self, name: str, place: ir.Value, mask: Vector) -> Vector:
        zeros = vector.splat(0, vector.width_of(mask), self.element)
        return llvm.intrinsic(f"llvm.masked.{name}", zeros.type, place, mask, zeros)

    def store(self, offset: Size, value: Vector, active: Size | None = None) -> None:
        width = vector.width_of(value)
        if self._is_bool:
            value = emit.value("arith.extui", vector.vector_type(width, "i8"), value)
        if active is None:
            llvm.store(self._at(offset), value, self._alignment)
        else:
            mask = self.mask(width, active)
            llvm.intrinsic("llvm.masked.store", None, value, self._at(offset), mask)

    def prefetch(self, offset: Size, level: int = 2) -> None:
        """Fetches a line into the cache of ``level``. ``offset`` may be out of bounds."""
        _prefetch(self._at(offset), level)

    def store_address(self, offset: Size, other: Memory, place: Size) -> None:
        llvm.store(self._at(offset), other._at(place), 8)

    def prefetch_stored(self, offset: Size) -> None:
        """Fetches the line whose address is at ``offset``."""
        _prefetch(llvm.load(self._at(offset), llvm.pointer(), 8), 2)

    # Scalar code has elements in their own types.

    def read(self, offset: Size | ir.Value) -> ir.Value:
        if isinstance(offset, ir.Value):
            return read_scalar(llvm.offset(self._start, offset, self.element), self._true_element)
        return read_scalar(self._at(offset), self._true_element)

    def write(self, offset: Size, value: ir.Value) -> None:
        write_scalar(self._at(offset), value)


def _prefetch(place: ir.Value, level: int) -> None:
    read, hint, data = (emit.integer(n, 32) for n in (0, 4 - level, 1))
    emit.op("llvm.intr.prefetch", [place], rw=read, hint=hint, cache=data)


def _part(element: str) -> str:
    return element.removeprefix("complex<").removesuffix(">")


def read_scalar(place: ir.Value, element: str) -> ir.Value:
    if element in COMPLEX:
        parts = (llvm.offset(place, n, _part(element)) for n in (0, 1))
        values = (read_scalar(each, _part(element)) for each in parts)
        return emit.value("complex.create", emit.type_(element), *values)
    if element == "i1":
        return emit.value("arith.trunci", emit.type_("i1"), read_scalar(place, "i8"))
    return llvm.load(place, emit.type_(element), BYTES[element])


def write_scalar(place: ir.Value, value: ir.Value) -> None:
    element = emit.name_of(value.type)
    if element in COMPLEX:
        for n, name in enumerate(("re", "im")):
            part = emit.value(f"complex.{name}", emit.type_(_part(element)), value)
            write_scalar(llvm.offset(place, n, _part(element)), part)
    elif element == "i1":
        llvm.store(place, emit.value("arith.extui", emit.type_("i8"), value), 1)
    else:
        llvm.store(place, value, BYTES[element])
