"""Plans a Linalg op: with the fastest kind of kernel that fits, and else with the general one."""

from __future__ import annotations

from collections.abc import Sequence

from torch_mlir import ir

from torchlin_ir.size import Size
from torchlin_schedule.graph.code import Block, Code, Instruction
from torchlin_schedule.graph.elements import COMPLEX
from torchlin_schedule.graph.expression import (
    Expr,
    new_tensor,
    nodes,
    position,
)
from torchlin_schedule.graph.folding import folded, holds_codes
from torchlin_schedule.graph.layout import Affine, Shape, View
from torchlin_schedule.kernels.general import Indexed, general_step
from torchlin_schedule.planning import convolution, fusion
from torchlin_schedule.planning.choice import contracted
from torchlin_schedule.planning.distances import as_distances
from torchlin_schedule.planning.look_up import looked_up
from torchlin_schedule.planning.scope import Scope, uniform
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.planning.weight_only import quantized_element
from torchlin_schedule.reading.body import outer_scalar
from torchlin_schedule.reading.code import read_block
from torchlin_schedule.reading.structured import Structured, indexing_of
from torchlin_schedule.reading.values import Unsupported, element_of, is_tensor, number_of


def resolved(scope: Scope, body: Expr, loops: Shape) -> Expr:
    """Puts what the plan knows in place of the IR's values and loops in ``body``."""
    made: dict[Expr, Expr] = {}
    for node in nodes(body):
        args = tuple(made[arg] for arg in node.args)
        if node.op == "loop":
            made[node] = position(loops, node.detail)
        elif node.op in ("size", "scalar"):
            found = scope.scalar(node.detail)
            is_number = isinstance(found, int)
            made[node] = Expr("literal" if is_number else node.op, node.element, (), found)
        elif node.op == "extract":
            table = scope.tensor(node.detail)
            if table.is_quantized and holds_codes(table.expr):
                made[node] = quantized_element(table.expr, args)
            else:
                if table.is_short_and_foldable:
                    table.become(folded(table.expr, table.shape))
                made[node] = fusion.extracted(table.strided(scope.plan), args)
        else:
            made[node] = Expr(node.op, node.element, args, node.detail)
    return made[body]


def _uniformly(expr: Expr, shape: Shape) -> Lazy:
    is_number = expr.op == "literal"
    return Lazy(tuple(shape), uniform(expr.element, shape, expr.detail) if is_number else expr)


def filled(scope: Scope, element: ir.Value, shape: Shape) -> Lazy:
    """Makes a tensor whose elements are all the scalar ``element``."""
    if element_of(element) not in COMPLEX or number_of(element) is not None:
        return _uniformly(resolved(scope, outer_scalar(element), shape), shape)
    out = new_tensor(element_of(element), View(()))
    code = Code(Block((), (Instruction("linalg.yield", (0,), ()),)), {0: scope.scalar(element)})
    scope.plan.add(general_step(code, [], [], [], [Indexed(out, ())], "a complex number"))
    return Lazy(tuple(shape), out.through(View.strided(shape, [0] * len(shape))))


def _loop_sizes(count: int, shapes: Sequence[Shape], indices: Sequence[Sequence[Affine]]) -> Shape:
    """Finds the size of each loop.

    Where operands name one size differently, the last of them, an output, counts.
    """
    sizes: dict[int, Size] = {}
    for shape, each in zip(shapes, indices, strict=True):
        sizes.update((i[1], size) for size, i in zip(shape, each, strict=True) if i[0] == "loop")
    if len(sizes) != count:
        raise Unsupported("a loop whose size no operand has")
    return [sizes[n] for n in range(count)]


def _general(scope: Scope, op: ir.Operation, reason: str) -> None:
    """Plans ``op`` with the general kernel. ``reason`` says why it has no vector form."""
    count, indexing = indexing_of(op)
    operands = list(op.operands)
    first_output = len(op.operands) - len(op.results)
    shapes = [scope.tensor(x).shape if is_tensor(x) else () for x in operands]
    loops = _loop_sizes(count, shapes, indexing)
    block = op.regions[0].blocks[0]
    output_indices = indexing[first_output:]
    written = [[i[1] for i in each if i[0] == "loop"] for each in output_indices]
    for each, shape, parallel in zip(output_indices, shapes[first_output:], written, strict=True):
        covers = all(i[0] == "loop" or size == 1 for i, size in zip(each, shape, strict=True))
        if not covers or sorted(parallel) != sorted(set(written[0])):
            raise Unsupported(f"a {op.name} that writes only some elements")
    scalars = {n: x for n, x in enumerate(operands) if not is_tensor(x)}
    code = read_block(block, scope.captured, scalars)

    def read(n: int) -> Indexed | None:
        is_used = next(iter(block.arguments[n].uses), None) is not None
        if not is_used and (n < first_output or len(written[0]) == count):
            return None
        return Indexed(scope.tensor(operands[n]).stored(scope.plan), tuple(indexing[n]))

    inputs = [read(n) for n in range(len(operands)) if n not in scalars]
    outputs = []
    for n, result in enumerate(op.results, first_output):
        out = new_tensor(element_of(result), View.dense(shapes[n]))
        outputs.append(Indexed(out, tuple(indexing[n])))
        scope[result] = Lazy(tuple(shapes[n]), out)
    scope.plan.add(general_step(code, loops, written[0], inputs, outputs, reason))


def _reduction(scope: Scope, op: Structured, operands: list[Lazy], loops: Shape, rank: int) -> Lazy:
    plan = scope.plan
    shape = tuple(loops[:rank])
    body = resolved(scope, op.body, loops)
    expr: Expr | None = None
    if op.kind == "reduce":
        found = fusion.reduced(plan, body, op.combiner, operands[0], op.accesses[0], shape)
        if found is not None:
            return as_distances(plan, found) or found
    elif op.kind == "pool":
        job = convolution.pooling(plan, operands[0], op.accesses[0], loops, rank, body, op.combiner)
        expr = None if job is None else job.result()
    elif op.kind == "contract":
        expr = contracted(plan, op, operands, loops, rank)
    if expr is not None:
        return Lazy(shape, expr)
    terms = fusion.mapped(plan, body, operands, op.accesses, loops)
    return fusion.reduced_along(plan, terms, op.combiner, range(rank, len(loops)), shape)


def _in_vectors(scope: Scope, op: Structured) -> Lazy:
    plan = scope.plan
    operands = [scope.tensor(x) for x in op.inputs]
    start = scope.tensor(op.output)
    shape = start.shape
    if op.kind == "map":
        body = resolved(scope, op.body, shape)
        if not any(node.op == "extract" for node in nodes(body)):
            result = fusion.mapped(plan, body, operands, op.accesses, shape)
            return _uniformly(result.expr, shape) if result.expr.op == "literal" else result
        return looked_up(plan, body, operands, op.accesses, shape)
    found = {
        next(iter(sums)): size
        for x, access in zip(operands, op.accesses, strict=True)
        for sums, size in zip(access, x.shape, strict=True)
        if list(sums.values()) == [1]
    }
    loops = [*shape, *(found[loop] for loop in range(len(shape), op.loops))]
    if 0 in loops:
        return Lazy(shape, start.stored(plan))
    result = _reduction(scope, op, operands, loops, len(shape))
    if not op.has_start:
        return result
    both = tuple(Expr("argument", op.body.element, (), n) for n in (0, 1))
    each = [{n: 1} for n in range(len(shape))]
    combined = Expr(op.combiner, op.body.element, both)
    return fusion.mapped(plan, combined, [result, start], [each, each], shape)


def plan_linalg(scope: Scope, op: ir.Operation, found: Structured | str) -> None:
    """Plans ``op``. ``found`` is the op's form in vectors, or why it has none."""
    if op.name == "linalg.fill" and element_of(op.operands[0]) == element_of(op.result):
        scope[op.result] = filled(scope, op.operands[0], scope.tensor(op.operands[1]).shape)
    elif isinstance(found, str):
        _general(scope, op, found)
    else:
        scope[op.result] = _in_vectors(scope, found)
