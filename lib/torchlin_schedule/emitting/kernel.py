"""The body of a kernel: its memories, loops and index arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.abi import ARGUMENT_BYTES, SCRATCH_BYTES
from torchlin_ir.size import MAX_SIZE, Atom, Dim, Size, bounds, ceil_div, maximum, minimum, terms
from torchlin_schedule.emitting import arithmetic, vector
from torchlin_schedule.emitting.memory import Memory, read_scalar
from torchlin_schedule.emitting.vector import Vector
from torchlin_schedule.graph.elements import HALVES
from torchlin_schedule.graph.expression import (
    Buffer,
    Expr,
    Leaf,
    Load,
    Variable,
    nodes,
    views,
)
from torchlin_schedule.graph.job import Epilogue
from torchlin_schedule.graph.layout import Shape, View, unravel
from torchlin_schedule.graph.template import Argument
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles import llvm
from torchlin_schedule.tiles.indices import Indices

_LINE = 16  # f32 elements in a cache line.
#: A kernel's function takes its arguments' address, the task's number, and scratch memory.
PARAMETERS = ("!llvm.ptr", "i64", "!llvm.ptr")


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


def _first_lane(view: View, index: Shape, lanes: Lanes) -> Size:
    assert len(view.axes[-1]) <= 1
    return view.address([*index, 0]) + lanes.start * view.stride(-1)


class Kernel:
    """A function that runs once a task."""

    def __init__(
        self, machine: Machine, parameters: Sequence[ir.Value], given: list[Argument], tasks: Size
    ) -> None:
        self.machine = machine
        self._atoms: dict[Atom, ir.Value] = {}
        self._memories: dict[Buffer, Memory] = {}
        self._variables: dict[Variable, ir.Value] = {}
        self.index = Indices(self._atoms.__getitem__)
        arguments, task, self._scratch = parameters
        for n, argument in enumerate(given):
            place = llvm.offset(arguments, n * ARGUMENT_BYTES)
            if isinstance(argument, Buffer):
                start = llvm.load(place, llvm.pointer(), 8)
                self._memories[argument] = Memory(self.index, start, argument.element)
            elif isinstance(argument, Variable):
                self._variables[argument] = read_scalar(place, argument.type)
            else:
                self._atoms[argument] = read_scalar(place, "i64")
        self.task = 0 if tasks == 1 else self._symbol(task, 0, bounds(tasks)[1] - 1)

    # Indices

    def _symbol(self, value: ir.Value, low: float, high: float) -> Dim:
        symbol = Dim.of(None, low, high)
        assert symbol.atom is not None
        self._atoms[symbol.atom] = value
        return symbol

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

    def as_index(self, x: Vector, low: float = 0) -> Size:
        """Lane 0 of ``x``, which is an index into some axis unless ``low`` says otherwise."""
        lane = vector.lane(x)
        if lane.type != llvm.word():
            lane = emit.value("arith.extsi", llvm.word(), lane)
        return self._symbol(lane, low, MAX_SIZE if low == 0 else -low)

    def mask(self, width: int, active: Size) -> Vector:
        return vector.first_lanes(self.index(active), width)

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
        bits = emit.value("arith.trunci", emit.type_("i32"), self.index(miss - 1))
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
        return self._memories[buffer]

    def bind(self, buffer: Buffer, memory: Memory) -> None:
        """From here on, ``buffer`` stands for ``memory``."""
        self._memories[buffer] = memory

    def variable(self, variable: Variable) -> ir.Value:
        return self._variables[variable]

    def scratch(self, *sizes: int) -> list[Memory]:
        """Private f32 areas, each aligned to a cache line. Call it once, outside any loop."""
        starts = [0]
        for size in sizes:
            starts.append(starts[-1] + -(-size // _LINE) * _LINE)
        assert 4 * starts[-1] <= SCRATCH_BYTES
        places = (llvm.offset(self._scratch, start, "f32") for start in starts[:-1])
        return [Memory(self.index, place, "f32") for place in places]

    def fetch(self, leaf: Load, index: Shape, lanes: Lanes) -> Vector:
        """One vector along the last axis of ``leaf``, whose other axes are at ``index``."""
        offset, stride = _first_lane(leaf.view, index, lanes), leaf.view.stride(-1)
        return self.memory(leaf.buffer).load(offset, lanes.width, lanes.active, stride)

    def _ramp(self, first: Size, step: Size, width: int) -> Vector:
        start = vector.broadcast(self.index(first), width)
        if step == 0:
            return start
        steps = vector.apply("arith.muli", vector.iota(width), self._ramp(step, 0, width))
        return vector.apply("arith.addi", start, steps)

    def _extract(
        self, node: Expr, index: Shape, lanes: Lanes, values: Mapping[Expr, Vector]
    ) -> Vector:
        """A plain load if each index is a position or the same in all lanes, and else a gather."""
        source: Load = node.detail
        step: Size = 0
        first, scattered = source.view.offset, []
        for axis, arg in enumerate(node.args):
            stride = source.view.stride(axis)
            if isinstance(arg, Leaf) and arg.op == "position":
                first += _first_lane(arg.view, index, lanes) * stride
                step += arg.view.stride(-1) * stride
            elif any(view.varies(-1) for view in views(arg)):
                factor = self._ramp(stride, 0, lanes.width)
                scattered.append(vector.apply("arith.muli", values[arg], factor))
            elif stride != 0:
                first += self.as_index(values[arg]) * stride
        if not scattered:
            return self.memory(source.buffer).load(first, lanes.width, lanes.active, step)
        offsets = self._ramp(first, step, lanes.width)
        for part in scattered:
            offsets = vector.apply("arith.addi", offsets, part)
        return self.memory(source.buffer).gather(offsets, lanes.active)

    def evaluate(
        self, root: Expr, index: Shape, lanes: Lanes, given: Mapping[Expr, Vector]
    ) -> Vector:
        """One vector of ``root``, along the last axis of its views."""
        return self.evaluate_all([root], index, lanes, given)[0]

    def evaluate_all(
        self, roots: Sequence[Expr], index: Shape, lanes: Lanes, given: Mapping[Expr, Vector]
    ) -> list[Vector]:
        def fetch(node: Expr, values: Mapping[Expr, Vector]) -> Vector:
            if isinstance(node, Load):
                return self.fetch(node, index, lanes)
            if isinstance(node, Leaf):
                first = _first_lane(node.view, index, lanes)
                return self._ramp(first, node.view.stride(-1), lanes.width)
            if node.op == "extract":
                return self._extract(node, index, lanes, values)
            if node.op == "size":
                return self._ramp(node.detail, 0, lanes.width)
            scalar = self.variable(node.detail)
            if node.element in HALVES:
                scalar = emit.value("arith.bitcast", emit.type_("i16"), scalar)
            return vector.broadcast(scalar, lanes.width)

        values = dict(given)
        return [arithmetic.evaluate(self.machine, x, lanes.width, fetch, values) for x in roots]

    def write(self, out: Load, index: Shape, lanes: Lanes, value: Vector) -> None:
        """Stores a vector along the last axis of ``out``, which must be contiguous."""
        assert out.view.is_unit(-1)
        offset = out.view.address([*index, 0]) + lanes.start
        self.memory(out.buffer).store(offset, value, lanes.active)

    def finish(self, epilogue: Epilogue, index: Shape, lanes: Lanes, value: Vector) -> None:
        """Stores a vector of a job's result, through its epilogue."""
        result = self.evaluate(epilogue.expr, index, lanes, {epilogue.result: value})
        self.write(epilogue.out, index, lanes, result)

    def finish_all(self, epilogue: Epilogue, results: Sequence[Result]) -> None:
        """``finish`` for several vectors of one width."""
        most, steps = arithmetic.side_by_side(epilogue.expr), nodes(epilogue.expr)
        while results:
            count = min(most, 1 << (len(results).bit_length() - 1))
            some, results = results[:count], results[count:]
            if count == 1:
                self.finish(epilogue, *some[0])
                continue
            width, given = some[0][1].width, {epilogue.result: vector.joined([x for *_, x in some])}
            for node in steps:
                if isinstance(node, Leaf):
                    given[node] = vector.joined([self.evaluate(node, *x[:2], {}) for x in some])
            whole = self.evaluate(epilogue.expr, [], Lanes(0, count * width), given)
            for n, (index, lanes, _) in enumerate(some):
                part = vector.shuffle(whole, range(n * width, (n + 1) * width))
                self.write(epilogue.out, index, lanes, part)

    def prefetch(self, epilogue: Epilogue, index: Shape, lanes: Lanes) -> None:
        """Starts to fetch what ``finish`` will touch, such as a residual, unless it is small."""
        for leaf in epilogue.streams:
            self.memory(leaf.buffer).prefetch(leaf.view.address([*index, lanes.start]))

    # Control flow

    @contextmanager
    def _region(
        self, op: ir.Operation, types: Sequence[ir.Type], region: int = 0
    ) -> Iterator[list[ir.Value]]:
        with self.index.scope(), emit.body(op, types, region) as arguments:
            yield arguments

    def fold(self, start: Size, stop: Size, values: Sequence[Vector], step: Fold) -> list[Vector]:
        """A loop that carries ``values``. One with a single step leaves no loop in the IR."""
        if bounds(stop - start)[1] <= 0:
            return list(values)
        if stop - start == 1:
            return list(step(start, list(values)))
        types = [value.type for value in values]
        limits = [self.index(start), self.index(stop), self.index(1)]
        op = emit.op("scf.for", [*limits, *values], types, 1)
        with self._region(op, [llvm.word(), *types]) as (counter, *carried):
            index = self._symbol(counter, bounds(start)[0], bounds(stop)[1] - 1)
            emit.op("scf.yield", step(index, carried))
        return list(op.results)

    def sum(self, count: Size, totals: Sequence[Vector], step: Fold, block: int) -> list[Vector]:
        """``fold`` for float sums. Each ``block`` steps start from 0, which keeps errors small."""
        zeros = [vector.like(x, 0) for x in totals]

        def part(n: Size, totals: list[Vector]) -> list[Vector]:
            stop = n + 1 if block == 1 else minimum((n + 1) * block, count)
            return list(map(vector.add, totals, self.fold(n * block, stop, zeros, step)))

        return self.fold(0, ceil_div(count, block), totals, part)

    def loop(self, start: Size, stop: Size, step: Callable[[Size], object]) -> None:
        def body(index: Size, _: list[Vector]) -> list[Vector]:
            step(index)
            return []

        self.fold(start, stop, [], body)

    def when(
        self,
        condition: ir.Value | bool,
        then: Callable[[], object],
        otherwise: Callable[[], object] | None = None,
    ) -> None:
        if isinstance(condition, bool):
            if taken := then if condition else otherwise:
                taken()
            return
        op = emit.op("scf.if", [condition], regions=2)
        for region, arm in enumerate(filter(None, (then, otherwise))):
            with self._region(op, [], region):
                arm()
                emit.op("scf.yield")


#: The place of a vector in a job's result, and the vector.
Result = tuple[Shape, Lanes, Vector]
Fold = Callable[[Size, list[Vector]], Sequence[Vector]]
