"""Walks a block of Linalg, and replaces what the kernels can do. The rest stays as it is."""

from __future__ import annotations

import numpy as np
from torch_mlir import ir

from torchlin_ir import constants, emit
from torchlin_ir.dtypes import stored_as
from torchlin_ir.size import Dim, Size, product, to_index
from torchlin_schedule.emitting.executables import Program
from torchlin_schedule.graph.expression import (
    Buffer,
    Expr,
    Load,
    constant,
    load,
    nodes,
    replaced,
    viewed,
)
from torchlin_schedule.graph.layout import View, estimate
from torchlin_schedule.kernels.elementwise import Part, emit_parts
from torchlin_schedule.planning import convolution, fusion
from torchlin_schedule.planning.contraction import contracted
from torchlin_schedule.planning.look_up import looked_up
from torchlin_schedule.planning.storage import new_tensor
from torchlin_schedule.planning.tied import share_tables
from torchlin_schedule.planning.values import Border, Lazy, reshaped, sliced
from torchlin_schedule.reading.body import element_of, number_of
from torchlin_schedule.reading.sizes import Sizes, producer
from torchlin_schedule.reading.structured import Structured, read_structured

_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape", "tensor.cast")
_CONTROL_FLOW = ("scf.if", "scf.for", "scf.while")
_MOST_PARTS = 12


def _nested(op: ir.Operation) -> list[ir.Operation]:
    """``op`` and all the ops inside it."""
    if not len(op.regions):
        return [op]
    found: list[ir.Operation] = []

    def visit(each: ir.Operation) -> ir.WalkResult:
        found.append(each)
        return ir.WalkResult.ADVANCE

    op.walk(visit)
    return found


class Planner:
    def __init__(self, program: Program, block: ir.Block) -> None:
        self.program = program
        self.ops = emit.operations(block)
        self.structured = {op: found for op in self.ops if (found := read_structured(op))}
        self.sizes = Sizes()
        self.values: dict[ir.Value, Lazy] = {}
        #: The values that our kernels compute. The ops that used to compute them will be erased.
        self.ours: set[ir.Value] = set()
        self.tensors: dict[ir.Value, ir.Value] = {}

    def run(self, nested: bool = False) -> None:
        kinds = {op.kind for op in self.structured.values()}
        if "contract" in kinds or (kinds - {"map", "look_up"} and not nested):
            self.program.copies, self.program.matrices = {}, []
            shared = self._shared_values()
            for op in self.ops:
                with ir.InsertionPoint(op), op.location:
                    self._visit(op, shared)
            self._erase_dead_ops()
            share_tables(self.ops, self.program.matrices)
            self._erase_dead_ops()
        for op in self.ops:
            for region in op.regions if op.name in _CONTROL_FLOW else ():
                for block in region.blocks:
                    Planner(self.program, block).run(nested=True)

    def _shared_values(self) -> set[ir.Value]:
        """The values that would be computed in more than one kernel unless they were stored."""
        homes: dict[ir.Value, set[ir.Operation]] = {}
        for op in reversed(self.ops):
            found = self.structured.get(op)
            home = {op}
            if op.name in _RESHAPES or (found and found.kind in ("map", "reduce")):
                later = homes.get(op.results[0], home)
                home = later if len(later) == 1 else home
            for each in () if op.name == "tensor.dim" else _nested(op):
                for operand in each.operands:
                    homes.setdefault(operand, set()).update(home)
        return {value for value, users in homes.items() if len(users) > 1}

    def _visit(self, op: ir.Operation, shared: set[ir.Value]) -> None:
        if op.name == "tensor.dim" and op.operands[0] in self.ours:
            axis = self.sizes.index(op.operands[1])
            if isinstance(axis, int):
                size = self.sizes.index(op.result)
                op.result.replace_all_uses_with(self.sizes.remember(to_index(size), size))
                return
        result = self._lift(op) if len(op.results) == 1 and element_of(op.result) else None
        if result is None:
            for each in _nested(op):
                for position, operand in enumerate(each.operands):
                    if operand in self.ours:
                        each.operands[position] = self._tensor(operand)
            return
        self.values[op.result] = result
        self.sizes.define(op.result, result.shape)
        found = self.structured.get(op)
        if (found and found.kind != "map") or any(x in self.ours for x in op.operands):
            self.ours.add(op.result)
            if op.result in shared and result.border is None:
                result.stored(self.program)

    def _erase_dead_ops(self) -> None:
        alive = []
        for op in reversed(self.ops):
            pure = op.name.startswith(("linalg.", "tensor.", "arith.")) and len(op.results)
            if pure and all(next(iter(result.uses), None) is None for result in op.results):
                op.erase()
            else:
                alive.append(op)
        self.ops = alive[::-1]

    # Between the IR and lazy tensors

    def _tensor(self, value: ir.Value) -> ir.Value:
        """One of our values as an ordinary tensor, for an op that stays."""
        if value not in self.tensors:
            lazy = self.values[value]
            stored = lazy.stored_in_order(self.program, range(len(lazy.shape)))
            self.tensors[value] = self.program.as_tensor(stored.buffer, value.type, lazy.shape)
            self.sizes.define(self.tensors[value], lazy.shape)
        return self.tensors[value]

    def _lazy(self, value: ir.Value) -> Lazy:
        if value not in self.values:
            shape = self.sizes.shape(value)
            self.values[value] = Lazy(shape, self._source(value, shape))
        return self.values[value]

    def _source(self, value: ir.Value, shape: tuple[Size, ...]) -> Load:
        op, element = producer(value), str(value.type.element_type)
        array = None
        if (
            op is not None
            and op.name == "linalg.fill"
            and (number := number_of(op.operands[0])) is not None
        ):
            one = constant(np.array(number, stored_as(element).numpy))
            return one.through(View.strided(shape, [0] * len(shape)))
        if (
            op is not None
            and op.name == "arith.constant"
            and constants.is_elements(op.attributes["value"])
        ):
            array = constants.to_array(op.attributes["value"], stored_as(element))
            if constants.is_splat(array):
                return constant(array)
        dynamic = tuple(
            size
            for size, static in zip(shape, value.type.shape, strict=True)
            if static == emit.DYNAMIC
        )
        flat = None if array is None else array.reshape(-1)
        return load(Buffer(element, product(shape), value, dynamic, flat), View.dense(shape))

    # Each op that can be lifted

    def _lift(self, op: ir.Operation) -> Lazy | None:
        if op in self.structured:
            return self._structured(self.structured[op])
        lift = {
            **dict.fromkeys(_RESHAPES, self._reshape),
            "tensor.extract_slice": self._slice,
            "tensor.pad": self._pad,
            "tensor.concat": self._concat,
        }.get(op.name)
        return lift(op) if lift and element_of(op.operands[0]) else None

    def _structured(self, op: Structured) -> Lazy | None:
        operands = [self._lazy(x) for x in op.inputs]
        shape, program = self.sizes.shape(op.output), self.program
        sizes = {
            n: Expr("size", n.element, (), self.sizes.index(n.detail))
            for n in nodes(op.body)
            if n.op == "size"
        }
        body, is_ours = replaced(op.body, sizes), any(x in self.ours for x in op.inputs)
        if op.kind == "map":
            known = bool(operands) and all(x.is_constant for x in operands)
            if not (is_ours or known or (body.op == "argument" and len(operands) == 1)):
                return None
            result = fusion.mapped(program, body, operands, op.accesses, shape)
            return result if is_ours or isinstance(result.expr, Load) else None
        if op.kind == "look_up":
            return self._look_up(op, body, operands, shape)
        found = {
            next(iter(sums)): size
            for x, access in zip(operands, op.accesses, strict=True)
            for sums, size in zip(access, x.shape, strict=True)
            if list(sums.values()) == [1]
        }
        if any(loop not in found for loop in range(len(shape), op.loops)):
            return None
        loops = [*shape, *(found[loop] for loop in range(len(shape), op.loops))]
        if op.kind == "reduce":
            long = (
                body.element == "f32"
                and estimate(product(loops[len(shape) :])) >= program.machine.lanes
            )
            return (
                fusion.reduced(program, body, op.combiner, operands[0], op.accesses[0], shape)
                if is_ours or long
                else None
            )
        if op.kind == "pool":
            job = convolution.pooling(
                program, operands[0], op.accesses[0], loops, len(shape), body, op.combiner
            )
            return None if job is None else Lazy(shape, job.result())
        expr = contracted(program, op, operands, loops, len(shape))
        return None if expr is None else Lazy(shape, expr)

    def _look_up(
        self, op: Structured, body: Expr, operands: list[Lazy], shape: tuple[Size, ...]
    ) -> Lazy | None:
        """Only for a source that our kernels wrote: IREE would need it in another layout."""
        tensors = {n.detail: self._lazy(n.detail) for n in nodes(body) if n.op == "extract"}
        ours = [value for value in tensors if value in self.ours]
        if not ours or len(tensors) + len(operands) > _MOST_PARTS:
            return None
        exprs = []
        for operand, access in zip(operands, op.accesses, strict=True):
            operand.stored(self.program)
            exprs.append(fusion.indexed(self.program, operand, access, shape))
        lead = max(ours, key=lambda value: estimate(product(tensors[value].shape)))
        result = looked_up(self.program, fusion.applied(body, exprs), shape, tensors, lead)
        return None if result is None else Lazy(shape, result)

    def _reshaped_shape(self, op: ir.Operation, source: tuple[Size, ...]) -> list[Size] | None:
        if op.name == "tensor.cast":
            return list(source)
        if op.name == "tensor.collapse_shape":
            return [
                product(source[n.value] for n in group) for group in op.attributes["reassociation"]
            ]
        if op.name == "tensor.expand_shape":
            return self.sizes.mixed(op.attributes["static_output_shape"], op.operands[1:])
        sizes = producer(op.operands[1])
        if sizes is None or sizes.name != "tensor.from_elements":
            return None
        return list(map(self.sizes.index, sizes.operands))

    def _reshape(self, op: ir.Operation) -> Lazy | None:
        source = self._lazy(op.operands[0])
        sizes = self._reshaped_shape(op, source.shape)
        if sizes is None:
            return None
        shape = self.sizes.define(op.result, sizes)
        if source.collapsed or shape == source.shape:
            return Lazy(shape, source.expr, source.reduction, source.collapsed, source.border)
        if source.border is None and source.reduction is None:
            expr = viewed(source.expr, lambda view: view.reshaped(shape))
            if expr is not None and fusion.is_regular(shape, expr):
                return Lazy(shape, expr)
        if op.operands[0] not in self.ours and not source.is_constant:
            return None
        return Lazy(shape, reshaped(self.program, source.stored(self.program), shape))

    def _slice(self, op: ir.Operation) -> Lazy | None:
        source, dynamic = self._lazy(op.operands[0]), iter(op.operands[1:])
        starts, sizes, steps = (
            self.sizes.mixed(op.attributes[f"static_{name}"], dynamic)
            for name in ("offsets", "sizes", "strides")
        )
        if op.result.type.rank != len(sizes) and any(isinstance(n, Dim) for n in sizes):
            return None
        shape = tuple(sizes) if op.result.type.rank == len(sizes) else tuple(op.result.type.shape)
        if source.border and len(shape) == len(sizes) and set(starts) == {0} and set(steps) == {1}:
            return Lazy(shape, source.expr, border=source.border)
        is_view = source.border is None and viewed(
            source.expr, lambda v: v.sliced(starts, sizes, steps)
        )
        if op.operands[0] not in self.ours and not source.is_constant and not is_view:
            return None
        expr = viewed(
            sliced(self.program, source, starts, sizes, steps), lambda view: view.reshaped(shape)
        )
        return None if expr is None else Lazy(shape, expr)

    def _pad(self, op: ir.Operation) -> Lazy | None:
        fill = number_of(emit.operations(op.regions[0].blocks[0])[-1].operands[0])
        source, dynamic = self._lazy(op.operands[0]), iter(op.operands[1:])
        if fill is None:
            return None
        before, after = (
            self.sizes.mixed(op.attributes[f"static_{name}"], dynamic) for name in ("low", "high")
        )
        if any(isinstance(n, int) and n < 0 for n in (*before, *after)):
            return None
        shape = self.sizes.define(
            op.result, map(sum, zip(source.shape, before, after, strict=True))
        )
        return Lazy(shape, source.stored(self.program), border=Border(tuple(before), fill))

    def _concat(self, op: ir.Operation) -> Lazy | None:
        ours = [self.values[x] for x in op.operands if x in self.ours]
        if not ours or len(op.operands) > _MOST_PARTS or not all(map(element_of, op.operands)):
            return None
        sources, axis = [self._lazy(x) for x in op.operands], op.attributes["dim"].value
        shape = list(ours[0].shape)
        shape[axis] = sum(x.shape[axis] for x in sources)
        lead = max(ours, key=lambda x: estimate(product(x.shape))).stored(self.program)
        out = new_tensor(lead.element, View.dense(shape, lead.view.order()))
        starts: list[Size] = [0] * len(shape)
        parts = []
        for source in sources:
            # The other sizes are equal when the model runs, even if that cannot be proved here.
            sizes, ones = [*shape[:axis], source.shape[axis], *shape[axis + 1 :]], [1] * len(shape)
            view = out.view.sliced(starts, sizes, ones)
            assert view is not None
            source.stored(self.program)
            part = sliced(self.program, source, [0] * len(shape), sizes, ones)
            parts.append(Part(part, out.through(view)))
            starts[axis] += source.shape[axis]
        emit_parts(self.program, "concat", parts)
        return Lazy(tuple(shape), out)
