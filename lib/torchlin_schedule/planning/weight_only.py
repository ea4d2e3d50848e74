"""Plans GEMMs and look-ups with weight-only quantization, in which the weights stay packed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_ir.size import ceil_div, minimum, product
from torchlin_schedule import tuning
from torchlin_schedule.graph.addresses import divided, weighted
from torchlin_schedule.graph.expression import (
    Expr,
    Leaf,
    Load,
    new_tensor,
    nodes,
    regrouped,
    replaced,
    viewed,
    views,
    widened,
)
from torchlin_schedule.graph.layout import View, common_runs, refined
from torchlin_schedule.graph.plan import Declined, Plan, Step
from torchlin_schedule.kernels.gemm.microkernels.dot_products import dot_product_for
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.kernels.weight_only.groups import LARGEST_GROUP, addend_of
from torchlin_schedule.kernels.weight_only.job import WeightOnlyProduct
from torchlin_schedule.kernels.weight_only.quantize import RECORD_TAIL, Quantize
from torchlin_schedule.kernels.weight_only.weights import WORD_BITS, QuantizedWeights
from torchlin_schedule.planning.codes import quantized_weights
from torchlin_schedule.planning.contraction import Contraction, Proposal
from torchlin_schedule.planning.fusion import extracted, indexed
from torchlin_schedule.planning.storage import store_in_order, without_jobs
from torchlin_schedule.planning.values import Lazy

_KIND = "weight-only product"


def _quantized_activations(plan: Plan, x: Lazy, weights: QuantizedWeights) -> Load | None:
    """Stores the [row, group, element] operand ``x`` as bytes, if it is made of them and fits."""
    rows, groups, size = x.shape
    if LARGEST_GROUP % size or weights.block % size or size * weights.bits % WORD_BITS:
        return None
    if addend_of(weights.formula) is None:
        return None
    x.expr = without_jobs(plan, x.shape, x.expr)
    if not x.is_rounded:
        return None
    parts = x.expr.args[0].args[0], x.expr.args[1]
    for old in (
        item.kernel for item in plan.items[-tuning.QUANTIZE_LOOK_BACK :] if isinstance(item, Step)
    ):
        if (
            isinstance(old, Quantize)
            and (old.numbers, old.scale) == parts
            and old.bits == weights.bits
        ):
            return old.records
    padded_rows = ceil_div(rows, tuning.GROUP_MR) * tuning.GROUP_MR
    records = new_tensor("i8", View.dense([groups, padded_rows, size + RECORD_TAIL]))
    tasks = minimum(task_count(product(x.shape)), padded_rows)
    kernel = Quantize(*parts, rows, records, weights.bits)
    plan.add(Step("quantize", kernel, [records], tasks, (), parts))
    return records


def _floats(plan: Plan, problem: Contraction, groups: list[list[int]]) -> Load:
    """Stores A in f32 as [M, K], with one stride along K."""
    x = problem.a.tensor
    if x.expr.element != "f32":
        x = Lazy(x.shape, widened(x.stored(plan) if x.border else x.expr), x.reduction, x.collapsed)
    x.stored(plan)
    a = indexed(plan, x, problem.a.access, problem.loops)
    assert isinstance(a, Load)
    if len(a.view.grouped(groups).axes[1]) <= 1:
        return a.through(a.view.grouped(groups))
    view = a.view.permuted([*groups[0], *groups[1]])
    dense = store_in_order(plan, view.shape, a.through(view), range(len(view.axes)))
    return dense.through(View.dense(a.view.grouped(groups).shape))


@dataclass(frozen=True)
class WeightOnlyProposal(Proposal):
    problem: Contraction
    column: int
    weights: QuantizedWeights
    cost: float

    def build(self, plan: Plan) -> Expr:
        problem = self.problem
        x = problem.a.tensor
        rows = [n for n in range(problem.rank) if n != self.column]
        summed = list(range(problem.rank, len(problem.loops)))
        order = [*rows, self.column]
        instruction = dot_product_for(plan.machine)
        is_in_groups = (
            x.is_rounded
            and instruction.is_native
            and list(problem.a.access) == [{n: 1} for n in rows + summed]
            and (len(rows), len(summed)) == (1, 2)
        )
        records = _quantized_activations(plan, x, self.weights) if is_in_groups else None
        if records is not None:
            job = WeightOnlyProduct(problem.shape, order, records, self.weights, instruction)
        else:
            floats = _floats(plan, problem, [rows, summed])
            job = WeightOnlyProduct(problem.shape, order, floats, self.weights, None)
        return job.result()


def propose(plan: Plan, problem: Contraction) -> Proposal | Declined | None:
    """Proposes to multiply by quantized weights as they are, with no widened copy."""
    if not problem.b.tensor.is_quantized or problem.element != "f32":
        return None
    loops = problem.loops
    expr = viewed(widened(problem.b.tensor.expr), lambda x: x.indexed(problem.b.access, loops))
    columns = [n for n in range(problem.rank) if loops[n] != 1 and problem.b.uses(n)]
    if expr is None or len(columns) != 1 or problem.a.uses(columns[0]):
        return Declined(_KIND, "the weights are not one matrix")
    matrix = regrouped(expr, lambda x: x.grouped([columns, range(problem.rank, len(loops))]))
    weights = quantized_weights(matrix, plan.machine.lanes)
    if isinstance(weights, str):
        return Declined(_KIND, weights)
    cost = tuning.WEIGHT_ONLY_COST * problem.gemm_cost(plan.machine)
    return WeightOnlyProposal(problem, columns[0], weights, cost)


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
