"""Plans GEMMs and look-ups with weight-only quantization, in which the weights stay packed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchlin_ir.constants import Array
from torchlin_ir.size import Size, maximum, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.addresses import divided, weighted
from torchlin_schedule.graph.elements import HALVES
from torchlin_schedule.graph.expression import (
    Buffer,
    Expr,
    Leaf,
    Load,
    load,
    loads,
    new_tensor,
    nodes,
    position,
    regrouped,
    replaced,
    viewed,
    views,
    widened,
)
from torchlin_schedule.graph.layout import Shape, View, common_runs, refined
from torchlin_schedule.graph.plan import Declined, Plan, Step
from torchlin_schedule.graph.template import Template
from torchlin_schedule.kernels.gemm.microkernels.dot_products import dot_product_for
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.kernels.weight_only.groups import LARGEST_GROUP, addend_of
from torchlin_schedule.kernels.weight_only.job import WeightOnlyProduct
from torchlin_schedule.kernels.weight_only.quantize import RECORD_TAIL, Quantize, rounded_in_groups
from torchlin_schedule.kernels.weight_only.weights import WORD_BITS, QuantizedWeights
from torchlin_schedule.planning.codes import quantized_weights, without_rounding
from torchlin_schedule.planning.contraction import Contraction, Proposal
from torchlin_schedule.planning.fusion import extracted, indexed
from torchlin_schedule.planning.storage import store_in_order, without_jobs
from torchlin_schedule.planning.unpacking import unpacked
from torchlin_schedule.planning.values import Lazy

_KIND = "weight-only product"


def _is_same(first: object, second: object) -> bool:
    a, b = Template(first), Template(second)
    return (a.key, a.arguments) == (b.key, b.arguments)


def _records(plan: Plan, parts: tuple[Expr, Expr], shape: Shape, depth: int, bits: int) -> Load:
    """Stores bytes and their scales, over [row, group, element], unless a step has just done so."""
    rows, groups, size = shape
    records = new_tensor("i8", View.dense([rows, groups, size + RECORD_TAIL]))
    kernel = Quantize(*parts, depth, records, bits)
    sources = {x.buffer for x in loads(parts[1])}
    for item in plan.items[-tuning.QUANTIZE_LOOK_BACK :]:
        old = item.kernel if isinstance(item, Step) else None
        if not isinstance(old, Quantize) or sources != {x.buffer for x in loads(old.scale)}:
            continue
        if _is_same(old, replace(kernel, records=old.records)):
            return old.records
    tasks = minimum(task_count(product(shape)), maximum(rows, 1))
    plan.add(Step("quantize", kernel, [records], tasks, (), parts))
    return records


def _matrix(plan: Plan, x: Lazy, problem: Contraction, groups: list[list[int]]) -> Load:
    """Stores ``x``, which is A, as [M, K] with one stride along K."""
    x.stored(plan)
    a = indexed(plan, x, problem.a.access, problem.loops)
    assert isinstance(a, Load)
    if len(a.view.grouped(groups).axes[1]) <= 1:
        return a.through(a.view.grouped(groups))
    view = a.view.permuted([*groups[0], *groups[1]])
    dense = store_in_order(plan, view.shape, a.through(view), range(len(view.axes)))
    return dense.through(View.dense(a.view.grouped(groups).shape))


def _takes_groups_of(weights: QuantizedWeights, size: Size) -> bool:
    if LARGEST_GROUP % size or weights.block % size or size * weights.bits % WORD_BITS:
        return False
    return addend_of(weights.formula) is not None


def pays_to_round(plan: Plan, weights: QuantizedWeights) -> bool:
    """Tells whether ``weights`` are multiplied faster by an A that is rounded to bytes."""
    size = math.gcd(weights.block, LARGEST_GROUP)
    is_native = dot_product_for(plan.machine).is_native
    return is_native and size >= tuning.LEAST_ROUNDED_GROUP and _takes_groups_of(weights, size)


def rounded_rows(plan: Plan, a: Load, weights: QuantizedWeights) -> Load:
    """Stores ``a``, which is [M, K], as bytes in the groups that ``weights`` take."""
    size = math.gcd(weights.block, LARGEST_GROUP)
    step = a.view.stride(1)
    along_k = View.strided([weights.k // size, size], [size * step, step])
    view = View((a.view.axes[0], *along_k.axes), a.view.offset)
    parts = rounded_in_groups(widened(a.through(view)))
    return _records(plan, parts, view.shape, int(a.view.shape[1]), weights.bits)


@dataclass(frozen=True)
class WeightOnlyProposal(Proposal):
    problem: Contraction
    column: int
    weights: QuantizedWeights
    cost: float
    #: If the weights' terms have been sorted into their groups: the term of A for each.
    order: Array | None = None

    def _matrix(self, plan: Plan, x: Lazy, groups: list[list[int]]) -> Load:
        a = _matrix(plan, x, self.problem, groups)
        if self.order is None:
            return a
        shape = a.view.shape
        terms = load(Buffer.constant(self.order), View.strided(shape, [0, 1]))
        picked = extracted(Lazy(shape, a).strided(plan), [position(shape, 0), terms])
        return store_in_order(plan, shape, picked, range(2))

    def build(self, plan: Plan) -> Expr:
        problem = self.problem
        rows = [n for n in range(problem.rank) if n != self.column]
        groups = [rows, list(range(problem.rank, len(problem.loops)))]
        order = [*rows, self.column]
        instruction = dot_product_for(plan.machine)
        records = self._in_bytes(plan, groups) if instruction.is_native else None
        if records is not None:
            return WeightOnlyProduct(
                problem.shape, order, records, self.weights, instruction
            ).result()
        x = problem.a.tensor
        if x.expr.element != "f32":
            x = Lazy(
                x.shape, widened(x.stored(plan) if x.border else x.expr), x.reduction, x.collapsed
            )
        floats = self._matrix(plan, x, groups)
        return WeightOnlyProduct(problem.shape, order, floats, self.weights, None).result()

    def _in_bytes(self, plan: Plan, groups: list[list[int]]) -> Load | None:
        """Stores A as bytes, if the model rounds it so or the user allows that."""
        problem = self.problem
        weights = self.weights
        x = problem.a.tensor
        is_plain = list(problem.a.access) == [{n: 1} for group in groups for n in group]
        if x.is_rounded and is_plain and self.order is None and list(map(len, groups)) == [1, 2]:
            if not _takes_groups_of(weights, x.shape[-1]):
                return None
            x.expr = without_jobs(plan, x.shape, x.expr)
            if x.is_rounded:
                parts = x.expr.args[0].args[0], x.expr.args[1]
                return _records(plan, parts, x.shape, weights.k, weights.bits)
        if plan.options.quantize is None or not pays_to_round(plan, weights):
            return None
        return rounded_rows(plan, self._matrix(plan, x, groups), weights)


def weights_as_matrix(problem: Contraction) -> tuple[int, Expr] | None:
    """Finds the loop that is N, and gives B over [N, K]. None if B is not one matrix."""
    loops = problem.loops
    expr = viewed(problem.b.tensor.expr, lambda x: x.indexed(problem.b.access, loops))
    columns = [n for n in range(problem.rank) if loops[n] != 1 and problem.b.uses(n)]
    if expr is None or len(columns) != 1 or problem.a.uses(columns[0]):
        return None
    summed = range(problem.rank, len(loops))
    return columns[0], regrouped(expr, lambda x: x.grouped([columns, summed]))


def propose(plan: Plan, problem: Contraction) -> Proposal | Declined | None:
    """Proposes to multiply by quantized weights as they are, with no widened copy."""
    if not problem.b.tensor.is_quantized or problem.element != "f32":
        return None
    if (found := weights_as_matrix(problem)) is None:
        return Declined(_KIND, "the weights are not one matrix")
    column, matrix = found
    weights = quantized_weights(widened(matrix), plan.machine.lanes)
    order = None
    if isinstance(weights, str) and (plain := unpacked(widened(matrix))) is not None:
        again = quantized_weights(plain.weight, plan.machine.lanes)
        weights, order = (weights, None) if isinstance(again, str) else (again, plain.order)
    if isinstance(weights, str):
        return Declined(_KIND, weights)
    if plan.options.quantize is not None or problem.a.tensor.expr.element in HALVES:
        weights = without_rounding(weights)
    cost = tuning.WEIGHT_ONLY_COST * problem.gemm_cost(plan.machine)
    return WeightOnlyProposal(problem, column, weights, cost, order)


def quantized_element(table: Expr, indices: Sequence[Expr]) -> Expr:
    """Computes one element of a quantized table, from the bytes and parameters that it needs."""
    runs = common_runs(views(table)[0].shape, views(table))
    assert runs is not None
    coordinates: list[Expr] = []
    for index, sizes in zip(indices, runs, strict=True):
        # As a computed index it leaves the look-up free to read a packed copy, which has no rows.
        index = weighted([(index, 1)])
        inner: list[Expr] = []
        for size in sizes[:0:-1]:
            index, rest = divided(index, int(size))
            inner.insert(0, rest)
        coordinates += [index, *inner]
    changes: dict[Expr, Expr] = {}
    for leaf in (node for node in nodes(table) if isinstance(node, Leaf)):
        view = refined(leaf.view, runs)
        axes = [n for n in range(len(coordinates)) if view.varies(n)]
        if isinstance(leaf, Load):
            source = leaf.through(view.permuted(axes))
            changes[leaf] = extracted(source, [coordinates[n] for n in axes])
        else:
            steps = ((coordinates[n], int(view.stride(n))) for n in axes)
            changes[leaf] = weighted(steps, int(view.offset))
    return replaced(table, changes)
