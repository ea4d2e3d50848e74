"""Rounds constant float weights to 8 or 4 bits, where ``quantize`` allows it.

    int8    a scale for each column, which the epilogue applies
    int4    a bf16 scale for each 32 terms of a column

They then go to the weight-only kernels, with A rounded to bytes in groups.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from torchlin_ir.constants import Array
from torchlin_ir.dtypes import BF16
from torchlin_schedule import tuning
from torchlin_schedule.graph.deferred import all_finite, contiguous, filled_up, in_pieces
from torchlin_schedule.graph.expression import Buffer, Expr, Load, load, widened
from torchlin_schedule.graph.layout import View, round_up
from torchlin_schedule.graph.plan import Declined, Plan
from torchlin_schedule.kernels.gemm.microkernels.dot_products import dot_product_for
from torchlin_schedule.kernels.weight_only.groups import LARGEST_GROUP
from torchlin_schedule.kernels.weight_only.weights import LEAST_SCALE, Formula, QuantizedWeights
from torchlin_schedule.planning.contraction import Contraction, Proposal
from torchlin_schedule.planning.weight_only import WeightOnlyProposal, weights_as_matrix

#: The columns that NumPy rounds at a time, while they are in the cache.
_COLUMNS = 128


def _scales(blocks: Array, bits: int) -> Array:
    """Chooses a scale for each block along the last axis.

    With four bits, the largest magnitude becomes -8, whatever its sign, so no code is wasted.
    """
    low = blocks.min(-1)
    high = blocks.max(-1)
    scales = np.maximum(high, -low) / 127 if bits == 8 else np.where(high > -low, high, low) / -8
    scales = np.where(np.abs(scales) < LEAST_SCALE, LEAST_SCALE, scales)
    return scales if bits == 8 else scales.astype(BF16.numpy)


def _rounded(weights: Array, depth: int, block: int, bits: int) -> tuple[Array, Array]:
    """Gives [N, K] weights as codes, with zeros up to ``depth``, and the scales of their blocks."""
    most = 2 ** (bits - 1) - 1
    scales = []

    def codes(part: slice) -> Array:
        some = filled_up(weights[part].astype(np.float32), 1, depth)
        blocks = some.reshape(len(some), -1, block)
        scales.append(contiguous(_scales(blocks, bits)))
        blocks /= scales[-1].astype(np.float32)[..., np.newaxis]
        whole = np.rint(blocks, out=blocks).clip(-most - 1, most)
        return whole.astype(np.int8).reshape(some.shape)

    return contiguous(in_pieces(codes, len(weights), _COLUMNS, weights)), np.concatenate(scales)


def _depth(plan: Plan, weights: Array) -> int:
    """Gives K, with the zeros that fill its last group."""
    is_native = dot_product_for(plan.machine).is_native
    return round_up(weights.shape[1], LARGEST_GROUP if is_native else 1)


def obstacle(plan: Plan, weights: Array) -> str | None:
    """Says why [N, K] weights stay as they are, if they do."""
    columns, depth = weights.shape
    if columns < tuning.LEAST_QUANTIZED_COLUMNS or depth < tuning.LEAST_QUANTIZED_TERMS:
        return f"{depth} by {columns} weights are too few to gain"
    if not all_finite(weights):
        return "a weight is not finite"
    if plan.options.quantize == "int4" and _depth(plan, weights) % LARGEST_GROUP:
        return "a partial block, and no instruction for bytes"
    return None


def quantized(plan: Plan, weights: Array) -> QuantizedWeights:
    """Rounds [N, K] weights as the plan's options ask."""
    depth = _depth(plan, weights)
    is_int4 = plan.options.quantize == "int4"
    bits, block, element = (4, LARGEST_GROUP, "bf16") if is_int4 else (8, depth, "f32")
    codes, scales = _rounded(weights, depth, block, bits)
    code = Expr("argument", "i32", (), 0)
    scale = Expr("argument", element, (), 1)
    weight = Expr("arith.mulf", "f32", (Expr("arith.sitofp", "f32", (code,)), widened(scale)))
    least = -(2 ** (bits - 1))
    formula = Formula(weight, code, (scale,), least)
    return QuantizedWeights(formula, codes, 1, bits, least, [scales], block)


@dataclass(frozen=True)
class Quantizing(Proposal):
    problem: Contraction
    column: int
    #: As [N, K].
    weights: Array
    cost: float

    def build(self, plan: Plan) -> Expr:
        weights = quantized(plan, self.weights)
        if weights.bits == 4:
            return self._product(plan, weights)
        (scales,) = weights.parameters
        unscaled = replace(weights.formula, weight=weights.formula.factors()[0], parameters=())
        sums = self._product(plan, replace(weights, formula=unscaled, parameters=[]))
        strides = [int(axis == self.column) for axis in range(self.problem.rank)]
        by_column = load(Buffer.constant(scales), View.strided(self.problem.shape, strides))
        return Expr("arith.mulf", "f32", (sums, by_column))

    def _product(self, plan: Plan, weights: QuantizedWeights) -> Expr:
        return WeightOnlyProposal(self.problem, self.column, weights, self.cost).build(plan)


def propose(plan: Plan, problem: Contraction) -> Proposal | Declined | None:
    """Proposes to quantize the weights of a matrix product."""
    wanted = plan.options.quantize
    if wanted is None or problem.element != "f32" or problem.is_convolution:
        return None
    if not problem.b.tensor.is_constant:
        return None
    kind = f"{wanted} product"
    column, matrix = weights_as_matrix(problem) or (0, None)
    weights = matrix.array() if isinstance(matrix, Load) else None
    if weights is None:
        return Declined(kind, "the weights are not one matrix")
    if (reason := obstacle(plan, weights)) is not None:
        return Declined(kind, reason)
    return Quantizing(problem, column, weights, tuning.QUANTIZED_COST)
