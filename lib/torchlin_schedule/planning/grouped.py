"""Plans the composite ``grouped_matmul``: [M, K] rows in groups, times [group, K, N] weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from torchlin_ir.size import Dim, Size, bounds
from torchlin_schedule.graph.elements import HALVES
from torchlin_schedule.graph.expression import Load, regrouped, widened
from torchlin_schedule.graph.job import Job
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Plan
from torchlin_schedule.kernels.gemm.jobs import ConstantProduct, Product, RuntimeProduct
from torchlin_schedule.kernels.gemm.microkernels.dot_products import dot_product_for
from torchlin_schedule.kernels.grouped import Group, GroupedProduct
from torchlin_schedule.kernels.grouped_in_place import InPlaceProduct
from torchlin_schedule.kernels.pairs.formats import PairFormat, bf16_format, int16_format
from torchlin_schedule.kernels.pairs.jobs import ConstantPairProduct, RuntimePairProduct
from torchlin_schedule.kernels.weight_only.job import WeightOnlyProduct
from torchlin_schedule.kernels.weight_only.weights import QuantizedWeights
from torchlin_schedule.planning import quantizing
from torchlin_schedule.planning.call import Call, CompositePlanner
from torchlin_schedule.planning.codes import quantized_weights, without_rounding
from torchlin_schedule.planning.pairs import has_ordinary_weights
from torchlin_schedule.planning.storage import with_unit_stride
from torchlin_schedule.planning.values import Lazy
from torchlin_schedule.planning.weight_only import pays_to_round, rounded_rows

_KIND = "grouped product"


def _as_columns(view: View) -> View:
    """Views [group, K, N] weights as one matrix, [group and N, K]."""
    return view.grouped([[0, 2], [1]])


def _narrow_weights(plan: Plan, b: Lazy) -> QuantizedWeights | None:
    """Gives the weights of all groups as one matrix of codes, if they are or may be quantized."""
    found: QuantizedWeights | str | None = None
    if b.is_quantized:
        found = quantized_weights(widened(regrouped(b.expr, _as_columns)), plan.machine.lanes)
        if isinstance(found, QuantizedWeights) and plan.options.quantize is not None:
            found = without_rounding(found)
    elif plan.options.quantize is not None and isinstance(b.expr, Load) and b.is_constant:
        matrix = b.expr.through(_as_columns(b.expr.view)).array()
        assert matrix is not None
        found = quantizing.obstacle(plan, matrix) or quantizing.quantized(plan, matrix)
    return plan.decline(f"quantized {_KIND}", found) if isinstance(found, str) else found


def _rows(plan: Plan, a: Lazy, widens: bool) -> Load:
    """Stores A with contiguous rows."""
    if widens and a.expr.element in HALVES:
        a = Lazy(a.shape, widened(a.plain(plan)))
    return with_unit_stride(plan, a.strided(plan), 1)


def _quantized_products(
    call: Call, weights: QuantizedWeights, group: Group, n: int
) -> Callable[[Size], Job]:
    plan = call.plan
    a = _rows(plan, call.tensor(0), widens=True)
    may_round = "may_round" in call.settings or plan.options.quantize is not None
    instruction = None
    if may_round and pays_to_round(plan, weights):
        a = rounded_rows(plan, a, weights)
        instruction = dot_product_for(plan.machine)
    rows = a.through(group.rows_of(a.view))

    def product_of(number: Size) -> Job:
        own = slice(int(number) * n, (int(number) + 1) * n)
        parameters = [x[own] for x in weights.parameters]
        part = replace(weights, data=weights.data[own], parameters=parameters)
        return WeightOnlyProduct([group.rows, n], [0, 1], rows, part, instruction)

    return product_of


def _pair_format(plan: Plan, a: Lazy, b: Lazy) -> PairFormat | None:
    """Chooses 16-bit products. A group has too few rows to repay rounding B when it runs."""
    if bounds(b.shape[2])[0] < plan.machine.lanes:
        return None
    exact = bf16_format(plan.machine) if a.expr.element == b.expr.element == "bf16" else None
    may_round = plan.options.precision != "highest" and b.is_constant
    if exact is None and may_round and has_ordinary_weights(b.expr):
        return int16_format(plan.machine)
    return exact


def _float_product(
    shape: Shape, a: Load, b: Load, is_constant: bool, pairs: PairFormat | None
) -> Product:
    if is_constant:
        given = shape, [0, 1], a, b
        return ConstantProduct(*given) if pairs is None else ConstantPairProduct(*given, pairs)
    if pairs is None:
        return RuntimeProduct(shape, [0, 1], a, b, b, in_place=False)
    return RuntimePairProduct(shape, [0, 1], a, b, b, pairs)


def _float_products(call: Call, group: Group) -> Callable[[Size], Job]:
    plan = call.plan
    weights = call.tensor(1)
    b = weights.strided(plan)
    _, depth, n = b.view.shape
    if not weights.is_constant and not b.view.is_unit(1):
        b = with_unit_stride(plan, b, 2)
    pairs = _pair_format(plan, call.tensor(0), weights)
    a = _rows(plan, call.tensor(0), widens=pairs is None or pairs.is_scaled)
    shape = [group.rows, n]
    rows = group.rows_of(a.view)
    left = a.through(
        View.strided([*shape, depth], [rows.stride(0), 0, rows.stride(1)], rows.offset)
    )

    def product_of(number: Size) -> Job:
        strides = [0, b.view.stride(2), b.view.stride(1)]
        right = b.through(View.strided([*shape, depth], strides, b.view.address([number, 0, 0])))
        job = _float_product(shape, left, right, weights.is_constant, pairs)
        job.is_one_of_many = True
        return InPlaceProduct(job) if isinstance(job, RuntimeProduct) else job

    return product_of


def plan_grouped_matmul(call: Call) -> list[Lazy] | None:
    plan = call.plan
    a, b, ends = map(call.tensor, range(3))
    count, _, n = b.shape
    if call.element(0) != "f32":
        return plan.decline(_KIND, f"it adds up {call.element(0)}")
    if any(isinstance(size, Dim) for size in (*b.shape, *ends.shape)):
        return plan.decline(_KIND, "the weights have dynamic sizes")
    if count == 0 or min(map(int, b.shape[1:])) < 2:
        return plan.decline(_KIND, "the weights are no matrices")
    group = Group.among(int(count))
    weights = _narrow_weights(plan, b) if int(n) >= plan.machine.lanes else None
    if weights is None:
        product_of = _float_products(call, group)
    else:
        product_of = _quantized_products(call, weights, group, int(n))
    shape = a.shape[0], int(n)
    has_constants = weights is not None or b.is_constant
    job = GroupedProduct(shape, ends.strided(plan), group, product_of, has_constants)
    return [Lazy(shape, job.result())]


COMPOSITES: dict[str, CompositePlanner] = {"grouped_matmul": plan_grouped_matmul}
