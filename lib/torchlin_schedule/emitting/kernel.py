"""The body of a kernel: its memories, loops and index arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import (
    MAX_SIZE,
    Atom,
    Dim,
    Size,
    bounds,
    leaves,
    maximum,
    minimum,
    static_part,
    terms,
    to_index,
)
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.expression import Buffer, Expr, Load
from torchlin_schedule.graph.layout import Shape, offset_along, unravel
from torchlin_schedule.machine import Machine

_LINE = 16  # f32 elements in a cache line.


@dataclass(frozen=True)
class Lanes:
    """The elements that one vector covers: ``width`` of them from ``start`` along some axis.

    If ``active`` is given, only that many exist; it may be 0 or negative.
    """

    start: Size
    width: int
    active: Size | None = None

    @staticmethod
    def at(start: Size, size: Size, width: int) -> Lanes:
        """A vector at ``start`` of an axis of ``size``, kept inside the axis.

        Along a static axis the last vector steps back to overlap, so it needs no mask.
        """
        if isinstance(size, Dim):
            return Lanes(start, width, size - start)
        width = min(width, size)
        return Lanes(minimum(start, size - width), width)


def _in_memory(element: str) -> str:
    return "i8" if element == "i1" else vector.held_as(element)


class Memory:
    """A binding or scratch space, addressed in elements."""

    def __init__(self, kernel: Kernel, memref: ir.Value, element: str, base: Size = 0) -> None:
        self._kernel, self._memref, self._base = kernel, memref, base
        self._is_bool = element == "i1"
        self.element = _in_memory(element)

    def _at(self, offset: Size) -> list[ir.Value]:
        return [self._memref, self._kernel.index(self._base + offset)]

    def scalar(self, offset: Size) -> ir.Value:
        return emit.value("memref.load", emit.type_(self.element), *self._at(offset))

    def load(
        self, offset: Size, width: int, active: Size | None = None, stride: Size = 1
    ) -> Vector:
        kind = vector.vector_type(width, self.element)
        if stride == 0:
            loaded = vector.broadcast(self.scalar(offset), width)
        elif stride != 1:
            if active is not None:  # A vector with no active lane may start out of bounds.
                offset, active = self._kernel.pin(offset), self._kernel.pin(active)
            steps = (n if active is None else minimum(n, active - 1) for n in range(width))
            items = (self.scalar(offset + n * stride) for n in steps)
            loaded = emit.value("vector.from_elements", kind, *items)
        elif active is None:
            loaded = emit.value("vector.load", kind, *self._at(offset))
        else:
            mask, zeros = self._kernel.mask(width, active), vector.splat(0, width, self.element)
            loaded = emit.value("vector.maskedload", kind, *self._at(offset), mask, zeros)
        if self._is_bool:
            return emit.value("arith.trunci", vector.vector_type(width, "i1"), loaded)
        return loaded

    def store(self, offset: Size, value: Vector, active: Size | None = None) -> None:
        width = vector.width_of(value)
        if self._is_bool:
            value = emit.value("arith.extui", vector.vector_type(width, "i8"), value)
        if active is None:
            emit.op("vector.store", [value, *self._at(offset)])
        else:
            emit.op(
                "vector.maskedstore", [*self._at(offset), self._kernel.mask(width, active), value]
            )

    def prefetch(self, offset: Size) -> None:
        """Fetches a line into the second-level cache. ``offset`` may be out of bounds."""
        emit.op(
            "memref.prefetch",
            self._at(offset),
            isWrite=ir.BoolAttr.get(False),
            localityHint=emit.integer(2, 32),
            isDataCache=ir.BoolAttr.get(True),
        )


class Kernel:
    """A function that runs once a task. Buffers and sizes become arguments as it uses them."""

    def __init__(self, block: ir.Block, machine: Machine, tasks: Size) -> None:
        self.machine = machine
        self.block = block
        #: What each argument of the block stands for.
        self.arguments: list[Buffer | Atom] = []
        self._memories: dict[Buffer, Memory] = {}
        self._atoms: dict[Atom, ir.Value] = {}
        self._scopes: list[dict[Size, ir.Value]] = [{}]
        self._zero = emit.index(0)
        zero = ir.IntegerAttr.get(ir.IndexType.get(), 0)
        self._task = emit.value("stream.dispatch.workgroup.id", self._zero.type, dimension=zero)
        self.task = 0 if tasks == 1 else self._symbol(self._task, 0, bounds(tasks)[1] - 1)

    # Indices

    def _symbol(self, value: ir.Value, low: float, high: float) -> Dim:
        symbol = Dim.of(value, low, high)
        assert symbol.atom is not None
        self._atoms[symbol.atom] = value
        return symbol

    def _argument(self, meaning: Buffer | Atom, kind: ir.Type) -> ir.Value:
        self.arguments.append(meaning)
        return self.block.add_argument(kind, ir.Location.unknown())

    def _emit_index(self, size: Size) -> ir.Value:
        for atom in sorted(leaves(size) - self._atoms.keys()):
            self._atoms[atom] = self._argument(atom, self._zero.type)
        return to_index(size, self._atoms)

    def index(self, size: Size) -> ir.Value:
        for scope in reversed(self._scopes):
            if size in scope:
                return scope[size]
        shift = terms(size).get((), 0)
        if isinstance(size, Dim) and shift:
            value = emit.value(
                "arith.addi", self._zero.type, self.index(size - shift), self.index(shift)
            )
        else:
            value = self._emit_index(size)
        self._scopes[-1][size] = value
        return value

    def pin(self, size: Size) -> Size:
        """Computes ``size`` here, once, rather than in each loop that uses it."""
        if not isinstance(size, Dim):
            return size
        shift = terms(size).get((), 0)
        return self._symbol(self.index(size - shift), *bounds(size - shift)) + shift

    def coordinates(self, index: Size, sizes: Shape) -> list[Size]:
        """``unravel``, with each coordinate known to lie inside its axis."""
        return [
            self._symbol(self.index(i), 0, bounds(size)[1] - 1) if isinstance(i, Dim) else i
            for i, size in zip(unravel(index, sizes), sizes, strict=True)
        ]

    def number(self, size: Size, element: str, width: int) -> Vector:
        one = emit.value("arith.index_cast", emit.type_(element), self.index(size))
        return vector.broadcast(one, width)

    def as_index(self, x: Vector) -> Size:
        """The one lane of ``x``, which is an index into some axis."""
        lane = emit.value("vector.extract", x.type.element_type, x, static_position=emit.i64s([0]))
        return self._symbol(emit.value("arith.index_cast", self._zero.type, lane), 0, MAX_SIZE)

    def mask(self, width: int, active: Size) -> Vector:
        return emit.value("vector.create_mask", vector.vector_type(width, "i1"), self.index(active))

    def less(self, a: Size, b: Size) -> ir.Value | bool:
        """``a < b``, as a ``bool`` where that can be proved."""
        low, high = bounds(b - a)
        if low > 0 or high <= 0:
            return low > 0
        signed_less = emit.integer(2)
        return emit.value(
            "arith.cmpi", emit.type_("i1"), self.index(a), self.index(b), predicate=signed_less
        )

    def inside(self, index: Size, size: Size) -> tuple[Size, Vector | None]:
        """``index`` clamped to [0, size), and a mask for ``keep`` unless it is provably inside."""
        clamped = maximum(minimum(index, size - 1), 0)
        if clamped == index:
            return index, None
        miss = minimum(maximum(index - clamped, clamped - index), 1)
        bits = emit.value("arith.index_cast", emit.type_("i32"), self.index(miss - 1))
        return self.pin(clamped), bits

    @staticmethod
    def keep(x: Vector, mask: ir.Value | None) -> Vector:
        """``x``, or zeros if the mask from ``inside`` says outside. There is no branch."""
        if mask is None:
            return x
        bits = vector.broadcast(mask, vector.width_of(x))
        return vector.bitcast(vector.apply("arith.andi", vector.bitcast(x, "i32"), bits), "f32")

    # Memory

    def memory(self, buffer: Buffer) -> Memory:
        if buffer not in self._memories:
            element = emit.type_(_in_memory(buffer.element))
            kind = ir.MemRefType.get(static_part([buffer.size]), element)
            binding = self._argument(buffer, emit.type_("!stream.binding"))
            with ir.InsertionPoint(self._task.owner):
                sizes = [self._emit_index(buffer.size)] if isinstance(buffer.size, Dim) else []
                memref = emit.value("stream.binding.subspan", kind, binding, self._zero, *sizes)
            self._memories[buffer] = Memory(self, memref, buffer.element)
        return self._memories[buffer]

    def scratch(self, *sizes: int) -> list[Memory]:
        """Private f32 areas, each aligned to a cache line. Call it once, outside any loop."""
        starts = [0]
        for size in sizes:
            starts.append(starts[-1] + -(-size // _LINE) * _LINE)
        space = ir.Attribute.parse("#iree_codegen.workgroup_local")
        kind = ir.MemRefType.get([starts[-1] + _LINE], emit.type_("f32"), memory_space=space)
        memref = emit.value("memref.alloc", kind, **emit.segments(0, 0))
        # The runtime takes this memory from malloc, which aligns it less than a vector likes.
        pointer = emit.value("memref.extract_aligned_pointer_as_index", self._zero.type, memref)
        base = self.pin(_LINE - self._symbol(pointer, 0, 2**62) // 4 % _LINE)
        return [Memory(self, memref, "f32", base + start) for start in starts[:-1]]

    def fetch(self, leaf: Load, index: Shape, lanes: Lanes) -> Vector:
        """One vector along the last axis of ``leaf``, whose other axes are at ``index``."""
        *outer, last = leaf.view.axes
        assert len(last) <= 1
        stride = leaf.view.stride(-1)
        offset = leaf.view.offset + lanes.start * stride
        for axis, i in zip(outer, index, strict=True):
            offset += offset_along(axis, i)
        return self.memory(leaf.buffer).load(offset, lanes.width, lanes.active, stride)

    def evaluate(
        self, root: Expr, index: Shape, lanes: Lanes, given: Mapping[Expr, Vector]
    ) -> Vector:
        """One vector of ``root``, along the last axis of its loads."""

        def fetch(leaf: Expr) -> Vector:
            if isinstance(leaf, Load):
                return self.fetch(leaf, index, lanes)
            return self.number(leaf.detail, leaf.element, lanes.width)

        return vector.evaluate(root, lanes.width, fetch, given)

    def write(self, out: Load, index: Shape, lanes: Lanes, value: Vector) -> None:
        """Stores a vector along the last axis of ``out``, which must be contiguous."""
        assert out.view.is_unit(-1)
        offset = out.view.address([*index, 0]) + lanes.start
        self.memory(out.buffer).store(offset, value, lanes.active)

    # Control flow

    @contextmanager
    def _region(
        self, op: ir.Operation, types: Sequence[ir.Type], region: int = 0
    ) -> Iterator[list[ir.Value]]:
        self._scopes.append({})
        with emit.body(op, types, region) as arguments:
            yield arguments
        self._scopes.pop()

    def fold(
        self,
        start: Size,
        stop: Size,
        values: Sequence[Vector],
        step: Callable[[Size, list[Vector]], Sequence[Vector]],
    ) -> list[Vector]:
        """A loop that carries ``values``. One with a single step leaves no loop in the IR."""
        if bounds(stop - start)[1] <= 0:
            return list(values)
        if stop - start == 1:
            return list(step(start, list(values)))
        types = [value.type for value in values]
        limits = [self.index(start), self.index(stop), self.index(1)]
        op = emit.op("scf.for", [*limits, *values], types, 1)
        with self._region(op, [self._zero.type, *types]) as (counter, *carried):
            index = self._symbol(counter, bounds(start)[0], bounds(stop)[1] - 1)
            emit.op("scf.yield", step(index, carried))
        return list(op.results)

    def loop(self, start: Size, stop: Size, step: Callable[[Size], object]) -> None:
        def body(index: Size, _: list[Vector]) -> list[Vector]:
            step(index)
            return []

        self.fold(start, stop, [], body)

    def when(self, condition: ir.Value | bool, then: Callable[[], object]) -> None:
        if isinstance(condition, bool):
            if condition:
                then()
            return
        with self._region(emit.op("scf.if", [condition], regions=2), []):
            then()
            emit.op("scf.yield")
