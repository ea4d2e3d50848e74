"""The ``k`` of a kernel: control flow, and its task, operands, scratch and fused expressions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.abi import ARGUMENT_BYTES, SCRATCH_BYTES
from torchlin_ir.dtypes import U64
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import MAX_SIZE, Dim, Size, bounds, ceil_div, maximum, minimum, product
from torchlin_schedule.graph.elements import BYTES, HALVES, LINE_BYTES
from torchlin_schedule.graph.expression import Buffer, Expr, Leaf, Load, Variable, nodes, views
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape, View, round_up
from torchlin_schedule.graph.template import Argument
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles import arithmetic, llvm
from torchlin_schedule.tiles.flow import Flow
from torchlin_schedule.tiles.memory import Memory, read_scalar
from torchlin_schedule.tiles.tensor import Lanes, Tensor
from torchlin_schedule.tiles.vector import Vector, concat, first_lanes, iota, splat, where

#: A kernel's function takes its arguments' address, the task's number, and scratch memory.
PARAMETERS = ("!llvm.ptr", "i64", "!llvm.ptr")


class Result(NamedTuple):
    """A vector of a job's result, and its place."""

    at: Shape
    lanes: Lanes
    value: Vector


class Clamped(NamedTuple):
    """An index that was moved inside its axis."""

    position: Size
    #: An i32 of all ones if it was inside, and else of zeros. None if it is always inside.
    bits: ir.Value | None

    def mask(self, x: Vector) -> Vector:
        """Gives zeros in place of the f32 ``x`` if the index was outside. There is no branch."""
        if self.bits is None:
            return x
        return (x.bitcast("i32") & splat(self.bits, x.width)).bitcast("f32")


def _first_lane(view: View, index: Shape, lanes: Lanes) -> Size:
    assert len(view.axes[-1]) <= 1
    return view.address([*index, 0]) + lanes.start * view.stride(-1)


def _takes_two_values(index: Expr, width: int) -> bool:
    """Tells whether ``index`` counts blocks of positions, none of them shorter than a vector."""
    if index.op != "arith.divui":
        return False
    position, size = index.args
    is_counted = (
        isinstance(position, Leaf) and position.op == "position" and position.view.is_unit(-1)
    )
    return is_counted and size.op == "literal" and size.detail >= width


class KernelBuilder(Flow):
    """Emits a function that runs once for each of ``tasks`` tasks."""

    def __init__(
        self, machine: Machine, parameters: Sequence[ir.Value], given: list[Argument], tasks: Size
    ) -> None:
        super().__init__()
        self.machine = machine
        self._memories: dict[Buffer, Memory] = {}
        self._variables: dict[Variable, ir.Value] = {}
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
        self.tasks = tasks
        self.task = 0 if tasks == 1 else self.symbol(task, 0, bounds(tasks)[1] - 1)

    @contextmanager
    def as_task(self, number: Size, count: Size) -> Iterator[None]:
        """Lets the body be task ``number`` of ``count``, so that one kernel can run another."""
        outer = self.task, self.tasks
        self.task, self.tasks = number, count
        yield
        self.task, self.tasks = outer

    # Loops

    def share_of(self, total: Size) -> tuple[Size, Size]:
        """Gives the start and the end of this task's share of ``total`` steps."""
        if self.tasks == 1:
            return 0, total
        each = ceil_div(total, self.tasks)
        return self.task * each, minimum((self.task + 1) * each, total)

    def share(self, total: Size) -> Iterator[Size]:
        """Loops over this task's share of ``total`` steps."""
        return self.range(*self.share_of(total))

    def share_grid(self, sizes: Shape) -> Iterator[list[Size]]:
        """Loops over this task's share of the points of a grid."""
        for number in self.share(product(sizes)):
            yield self.coordinates(number, sizes)

    def vectors(self, size: Size, width: int) -> Iterator[Lanes]:
        """Loops over vectors that cover an axis without overlap. The last is narrow or masked."""
        whole = size // width
        for n in self.range(whole):
            yield Lanes(n * width, width)
        yield from self.last_vector(size, width)

    def wide_vectors(self, size: Size, registers: int) -> Iterator[Lanes]:
        """Loops as ``vectors`` does, with up to ``registers`` of f32 side by side as one vector.

        Each width is a power of two, so that a loop can carry the vector in registers.
        """
        wide = registers * self.machine.lanes
        for n in self.range(size // wide):
            yield Lanes(n * wide, wide)
        rest = self.pin(size % wide)
        if isinstance(rest, Dim) and registers >= 4:
            with self.when(self.less(wide // 2 - 1, rest)):
                yield Lanes(size - rest, wide // 2)
            rest = self.pin(rest % (wide // 2))
        width = self.machine.lanes if isinstance(rest, Dim) else 1 << max(rest - 1, 0).bit_length()
        for lanes in self.masked_vectors(rest, width):
            yield lanes.shifted(size - rest)

    def masked_vectors(self, size: Size, width: int) -> Iterator[Lanes]:
        """Loops as ``vectors`` does, but the last vector is masked and never narrow."""
        for lanes in self.vectors(size, width):
            yield lanes if lanes.width == width else Lanes(lanes.start, width, lanes.width)

    def last_vector(self, size: Size, width: int) -> Iterator[Lanes]:
        """Runs once for what is left of an axis after its whole vectors, if anything is."""
        start = size // width * width
        rest = size - start
        if isinstance(rest, Dim):
            with self.when(self.less(0, rest)):
                yield Lanes(start, width, rest)
        elif rest:
            yield Lanes(start, rest)

    # Indices

    def as_index(self, x: Vector, low: float = 0) -> Size:
        """Makes an index of lane 0 of ``x``. It is not negative, unless ``low`` says so."""
        lane = x.scalar()
        if x.element != "i64":
            lane = emit.value("arith.extsi", llvm.word(), lane)
        return self.symbol(lane, low, MAX_SIZE if low == 0 else -low)

    def is_inside(self, x: Vector, size: Size) -> Scalar:
        """Tells in one comparison whether lane 0 of the i64 ``x`` is an index below ``size``."""
        return Scalar(x.scalar(), U64) < Scalar(self.index(size), U64)

    def mask(self, width: int, active: Size) -> Vector:
        """Makes a mask of the first ``active`` lanes."""
        return first_lanes(self.index(active), width)

    @staticmethod
    def select(condition: ir.Value | bool, a: Vector, b: Vector) -> Vector:
        """Picks all of ``a`` or all of ``b``, with no branch."""
        if isinstance(condition, bool):
            return a if condition else b
        return Vector.made_by("arith.select", a.width, a.element, condition, a.ssa, b.ssa)

    def clamp(self, index: Size, size: Size) -> Clamped:
        """Moves ``index`` into an axis of ``size``."""
        inside = maximum(minimum(index, size - 1), 0)
        if inside == index:
            return Clamped(index, None)
        miss = minimum(maximum(index - inside, inside - index), 1)
        bits = emit.value("arith.trunci", emit.type_("i32"), self.index(miss - 1))
        return Clamped(self.pin(inside), bits)

    # Memory

    def memory(self, buffer: Buffer) -> Memory:
        return self._memories[buffer]

    def tensor(self, x: Load) -> Tensor:
        return Tensor(self._memories[x.buffer], x.view)

    def bind(self, buffer: Buffer, memory: Memory) -> None:
        """Lets ``buffer`` stand for ``memory`` from here on."""
        self._memories[buffer] = memory

    def variable(self, variable: Variable) -> ir.Value:
        return self._variables[variable]

    def scratch(self, element: str, *shape: int, pitch: int | None = None) -> Tensor:
        """Takes private memory, which lasts until the loop or branch around it ends.

        It starts on a cache line, and holds anything. ``pitch`` is the stride of its first axis.
        """
        inner = View.dense(shape[1:])
        pitch = int(product(shape[1:])) if pitch is None else pitch
        start = self.region.scratch
        self.region.scratch += round_up(shape[0] * pitch * BYTES[element], LINE_BYTES)
        if self.region.scratch > SCRATCH_BYTES:
            raise ValueError(f"a kernel takes over {SCRATCH_BYTES} bytes of scratch memory")
        memory = Memory(self.index, llvm.offset(self._scratch, start), element)
        return Tensor(memory, View((*View.strided(shape[:1], [pitch]).axes, *inner.axes)))

    # Fused expressions

    def _ramp(self, first: Size, step: Size, width: int) -> Vector:
        start = splat(self.index(first), width)
        return start if step == 0 else start + iota(width) * splat(self.index(step), width)

    def _extract(
        self, node: Expr, index: Shape, lanes: Lanes, values: Mapping[Expr, Vector]
    ) -> Vector:
        """Loads a vector if each index is a position or the same in all lanes, and else gathers."""
        source: Load = node.detail
        first = source.view.offset
        step: Size = 0
        scattered = []
        for axis, arg in enumerate(node.args):
            stride = source.view.stride(axis)
            if isinstance(arg, Leaf) and arg.op == "position":
                first += _first_lane(arg.view, index, lanes) * stride
                step += arg.view.stride(-1) * stride
            elif any(view.varies(-1) for view in views(arg)):
                scattered.append(values[arg] * self._ramp(stride, 0, lanes.width))
                last = axis
            elif stride != 0:
                first += self.as_index(values[arg]) * stride
        if not scattered:
            return self.memory(source.buffer).load(first, lanes.width, lanes.active, step)
        if step == 0 and len(scattered) == 1 and _takes_two_values(node.args[last], lanes.width):
            return self._one_of_two(source, first, last, values[node.args[last]])
        offsets = self._ramp(first, step, lanes.width)
        for part in scattered:
            offsets += part
        return self.memory(source.buffer).gather(offsets, lanes.active)

    def _one_of_two(self, source: Load, first: Size, axis: int, indices: Vector) -> Vector:
        """Gathers along ``axis`` with two loads, since each index is the first or one more."""
        low = self.as_index(indices)
        places = (minimum(low + n, source.view.shape[axis] - 1) for n in (0, 1))
        memory = self.memory(source.buffer)
        a, b = (
            memory.broadcast(first + n * source.view.stride(axis), indices.width) for n in places
        )
        return where(indices.equals(indices.broadcast(indices.width)), a, b)

    def _input(
        self, node: Expr, index: Shape, lanes: Lanes, values: Mapping[Expr, Vector]
    ) -> Vector:
        if isinstance(node, Load):
            return self.tensor(node)[index].load(lanes)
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
        return splat(scalar, lanes.width)

    def evaluate_all(
        self, roots: Sequence[Expr], index: Shape, lanes: Lanes, given: Mapping[Expr, Vector]
    ) -> list[Vector]:
        """Computes a vector of each of ``roots``. What they share is computed once."""
        values = dict(given)
        for root in roots:
            evaluator = arithmetic.Evaluator(self.machine, root, lanes.width, values)
            for node in evaluator.missing:
                if node.op in arithmetic.INPUTS:
                    values[node] = self._input(node, index, lanes, values)
                else:
                    values[node] = evaluator.compute(node)
        return [values[root] for root in roots]

    def evaluate(
        self, root: Expr, index: Shape, lanes: Lanes, given: Mapping[Expr, Vector] | None = None
    ) -> Vector:
        """Computes a vector of ``root``, along the last axis of its views.

        ``given`` has the values of some of its nodes.
        """
        return self.evaluate_all([root], index, lanes, given or {})[0]

    def finish(self, epilogue: Epilogue, index: Shape, lanes: Lanes, value: Vector) -> None:
        """Stores a vector of a job's result, through its epilogue."""
        result = self.evaluate(epilogue.expr, index, lanes, {epilogue.result: value})
        self.tensor(epilogue.out)[index].store(lanes, result)

    def finish_all(self, epilogue: Epilogue, results: Sequence[Result]) -> None:
        """Finishes several vectors of one width. Long functions take a few side by side."""
        most = arithmetic.side_by_side(epilogue.expr)
        leaves = [node for node in nodes(epilogue.expr) if isinstance(node, Leaf)]
        while results:
            count = min(most, 1 << (len(results).bit_length() - 1))
            some = results[:count]
            results = results[count:]
            if count == 1:
                self.finish(epilogue, *some[0])
                continue
            width = some[0].lanes.width
            given = {epilogue.result: concat([x.value for x in some])}
            for leaf in leaves:
                given[leaf] = concat([self.evaluate(leaf, x.at, x.lanes) for x in some])
            whole = self.evaluate(epilogue.expr, [], Lanes(0, count * width), given)
            for n, (index, lanes, _) in enumerate(some):
                part = whole.shuffle(range(n * width, (n + 1) * width))
                self.tensor(epilogue.out)[index].store(lanes, part)

    def prefetch_epilogue(self, epilogue: Epilogue, index: Shape, lanes: Lanes) -> None:
        """Starts to fetch what ``finish`` will touch, such as a residual, unless it is small."""
        for leaf in epilogue.large_tensors:
            self.memory(leaf.buffer).prefetch(leaf.view.address([*index, lanes.start]))
