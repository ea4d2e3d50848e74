"""The user's ops on vectors. Scalar code uses the same forms, and so gives the same bits."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.size import Size
from torchlin_schedule import tuning
from torchlin_schedule.graph.elements import BYTES, COMPLEX_PARTS, DIVISIONS, HALVES
from torchlin_schedule.graph.expression import Expr, While, complex_part, loads, nodes
from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles.vector import (
    Vector,
    at_least,
    at_most,
    fma,
    full,
    held_as,
    interleave,
    intrinsic,
    rounded,
    where,
)

# Minimax fits, the highest power first: of exp(x) for |x| <= ln(2) / 2, and of erf(x) / x and
# tanh(x) / x as ratios in x squared.
_EXP = (0.00829031319, 0.0418979396, 0.166676363, 0.499991495, 0.999999707, 1.0)
_PRECISE_EXP = (0.00138146021, 0.00836871545, 0.0416683879, 0.166665206, 0.499999934, 1.0, 1.0)
_ERF = (
    (2.053473461e-6, 2.870040966e-4, 3.817868176e-3, 5.290845858e-2, 0.191501307, 1.128379047),
    (3.823891397e-5, 1.177070744e-3, 1.507127566e-2, 0.1145760932, 0.5030455361, 1.0),
)
_TANH = (
    (1.34198249e-08, 2.06612647e-05, 0.0034989962, 0.133839804, 1.0),
    (7.80473059e-07, 0.000329103858, 0.0258902068, 0.467173019, 1.0),
)
#: In two parts, of which the first has few bits.
_LN2 = (0.693145751953125, 1.428606765330187e-06)
_ROUNDINGS = ("math.roundeven", "math.floor", "math.ceil")
#: The ops that ``operation`` does not emit as they are.
SPECIAL = {"arith.mulf", "math.exp", "math.erf", "math.tanh", *_ROUNDINGS, *DIVISIONS}
#: The nodes whose values come from outside an expression.
INPUTS = ("load", "position", "size", "scalar", "extract")


def side_by_side(expr: Expr) -> int:
    """Tells how many vectors of ``expr`` to compute as one."""
    steps = nodes(expr)
    ops = {node.op for node in steps}
    has_chain = ops & {"math.exp", "math.erf", "math.tanh"} or len(steps) > tuning.LONG_EXPRESSION
    is_long = has_chain and "extract" not in ops
    return tuning.SIDE_BY_SIDE if is_long else 1


def row_width(machine: Machine, expr: Expr, length: Size) -> int:
    """Chooses the lanes for a row of ``expr``: in a light one, narrow types fill a register."""
    steps = nodes(expr)
    accesses = [expr, *loads(expr)]
    if any(node.op == "extract" for node in steps) or any(
        x.view.stride(-1) not in (0, 1) for x in loads(expr)
    ):
        return machine.lanes
    factor = side_by_side(expr)
    if len(steps) <= tuning.LIGHT_EXPRESSION:
        narrowest = min(BYTES[x.element] for x in accesses)
        factor = max(factor, 4 // narrowest)
    return machine.lanes * (factor if estimate(length) >= factor * machine.lanes else 1)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


def _reduced(x: Vector, bias: int, ln2: Sequence[float]) -> tuple[Vector, Vector]:
    """Splits ``x`` into ``n * ln(2) + rest``. The first result's low bits hold ``n + bias``."""
    rounder = 1.5 * 2**23 + bias  # Adding it rounds to an integer.
    shifted = fma(x, 1.4426950408889634, rounder)
    power = shifted - rounder
    for part in ln2:
        x = fma(power, -part, x)
    return shifted.bitcast("i32"), x


def _power_of_two(biased: Vector) -> Vector:
    return (biased << 23).bitcast("f32")


def bounded_exp(x: Vector) -> Vector:
    """Computes a softmax's ``exp(x)`` for x <= 88.8, to 5e-7. Results under 2e-38 become 0."""
    # The bias is one short and the series doubled, so that the largest results have an exponent.
    biased, rest = _reduced(at_least(x, -87.5), 126, [math.log(2)])
    series = _polynomial(rest, [2 * coefficient for coefficient in _EXP])
    return rounded(series * _power_of_two(biased))


def exp(x: Vector) -> Vector:
    """Computes ``exp(x)``. The power of two comes in halves, so the result may be subnormal."""
    biased, rest = _reduced(at_most(at_least(x, -104.0), 88.8), 254, _LN2)
    half = biased.shift_right_unsigned(1)
    # Arithmetic that underflows is slow on some CPUs, so a result of 0 is made without any.
    first = where(x < -104.0, x.like(0), _power_of_two(half))
    return rounded(_polynomial(rest, _PRECISE_EXP) * first * _power_of_two(biased - half))


def _exp_beside_one(x: Vector) -> Vector:
    """Gives the bits of ``exp``, except for results too small to change a sum with 1."""
    biased, rest = _reduced(at_most(at_least(x, -40.0), 88.8), 126, _LN2)
    series = _polynomial(rest, [2 * coefficient for coefficient in _PRECISE_EXP])
    return rounded(series * _power_of_two(biased))


def _odd_ratio(x: Vector, fit: tuple[Sequence[float], Sequence[float]], limit: float) -> Vector:
    """Computes erf or tanh. It is exactly 1 from ``limit`` on, which the tail of GELU needs."""
    x = at_most(at_least(x, -limit), limit)
    square = x * x
    above, below = (_polynomial(square, coefficients) for coefficients in fit)
    return at_most(at_least(above * x / below, -1.0), 1.0)


def erf(x: Vector) -> Vector:
    return _odd_ratio(x, _ERF, 4.0)


def tanh(x: Vector) -> Vector:
    return _odd_ratio(x, _TANH, 10.0)


def _whole(name: str, x: Vector) -> Vector:
    """Rounds without an instruction for it. LLVM would call a library that is not there."""
    limit = 2.0 ** (23 if x.element == "f32" else 52)
    size = abs(x)
    near = (size + limit - limit).apply("math.copysign", x)
    if name == "math.floor":
        near = where(near > x, near - 1.0, near)
    elif name == "math.ceil":
        near = where(near < x, near + 1.0, near)
    return where(size < limit, near.apply("math.copysign", x), x)


def _divided(name: str, a: Vector, b: Vector) -> Vector:
    """Divides, and never traps. The model checks for a divisor of 0 where that is an error."""
    safe = where(b.equals(0), b.like(1), b)
    if name.endswith("si"):  # The lowest integer over -1 traps too.
        is_negation = b.equals(-1)
        a = where(is_negation, -a, a)
        safe = where(is_negation, b.like(1), safe)
    return a.apply(name, safe)


def operation(machine: Machine, name: str, x: Vector, *others: Vector) -> Vector:
    """Emits one of ``SPECIAL``."""
    if name == "arith.mulf":
        return rounded(x.apply(name, *others))
    if name in DIVISIONS:
        return _divided(name, x, *others)
    if name in _ROUNDINGS:
        return x.apply(name) if machine.rounds else _whole(name, x)
    return {"math.exp": exp, "math.erf": erf, "math.tanh": tanh}[name](x)


def is_softmax_power(node: Expr) -> bool:
    """Tells whether it is ``exp(x - max(x))``."""
    if node.op != "math.exp" or node.args[0].op != "arith.subf":
        return False
    x, peak = node.args[0].args
    return peak.reduces("arith.maximumf", x)


def is_softmax_share(node: Expr) -> bool:
    """Tells whether it is such a power over their sum."""
    if node.op != "arith.divf" or not is_softmax_power(node.args[0]):
        return False
    return node.args[1].reduces("arith.addf", node.args[0])


def _added_to_one(steps: Sequence[Expr]) -> dict[Expr, Expr]:
    """Finds each ``1 + exp(x)`` of f32, as in a sigmoid, and its ``x``."""
    return {
        node: power.args[0]
        for node in steps
        if node.op == "arith.addf" and node.element == "f32"
        for one, power in (node.args, node.args[::-1])
        if one.is_literal(1) and power.op == "math.exp"
    }


def _rounds_to_integer(machine: Machine, node: Expr, width: int) -> bool:
    """Whether one instruction does both ``node`` and its argument."""
    if (node.op, node.element, width) != ("arith.fptosi", "i32", machine.lanes):
        return False
    is_rounded = (node.args[0].op, node.args[0].element) == ("math.roundeven", "f32")
    return is_rounded and machine.has("avx2")


class Evaluator:
    """Emits the nodes of ``root`` that ``values`` lacks. The caller adds each one to ``values``."""

    def __init__(
        self, machine: Machine, root: Expr, width: int, values: Mapping[Expr, Vector]
    ) -> None:
        self._machine = machine
        self._width = width
        self._values = values
        steps = nodes(root, values)
        self._powers = set(filter(is_softmax_power, steps))
        self._sums = _added_to_one(steps)
        self._loops: dict[tuple[Expr, ...], list[Vector]] = {}
        #: Each node comes after its arguments.
        self.missing = [node for node in steps if node not in values]

    def compute(self, node: Expr) -> Vector:
        """Emits ``node``, together with its argument where that takes fewer instructions."""
        values = self._values
        if _rounds_to_integer(self._machine, node, self._width) and node.args[0].args[0] in values:
            return intrinsic("llvm.lrint", self._width, "i32", values[node.args[0].args[0]])
        if self._sums.get(node) in values and self._powers.isdisjoint(node.args):
            return _exp_beside_one(values[self._sums[node]]) + 1.0
        if node in self._powers:
            return bounded_exp(values[node.args[0]])
        if node.op in COMPLEX_PARTS:
            part = complex_part(node.args[0], COMPLEX_PARTS.index(node.op))
            if part in values:
                return values[part]
        if node.op == "while":
            loop, number = node.detail
            key = (loop.condition, *node.args)
            if key not in self._loops:
                self._loops[key] = self._in_lockstep(loop, [values[arg] for arg in node.args])
            return self._loops[key][number]
        return self._alone(node, [values[arg] for arg in node.args])

    def _in_lockstep(self, loop: While, given: Sequence[Vector]) -> list[Vector]:
        """Runs ``loop`` until its last lane is done. The others keep their values meanwhile."""
        initial = given[: len(loop.steps)]

        def computed(roots: Sequence[Expr], carried: Sequence[Vector]) -> list[Vector]:
            values = dict(zip(loop.parameters, [*carried, *given[len(carried) :]], strict=True))
            for root in roots:
                evaluator = Evaluator(self._machine, root, self._width, values)
                for node in evaluator.missing:
                    values[node] = evaluator.compute(node)
            return [values[root] for root in roots]

        state = [*initial, *computed([loop.condition], initial)]
        types = [x.ssa.type for x in state]

        def as_state(values: Sequence[ir.Value]) -> list[Vector]:
            return [Vector(ssa, x.width, x.element) for ssa, x in zip(values, state, strict=True)]

        op = emit.op("scf.while", [x.ssa for x in state], types, 2)
        with emit.body(op, types) as arguments:
            busy = as_state(arguments)[-1]
            emit.op("scf.condition", [busy.any().scalar(), *arguments])
        with emit.body(op, types, 1) as arguments:
            *old, busy = as_state(arguments)
            new = [where(busy, *pair) for pair in zip(computed(loop.steps, old), old, strict=True)]
            emit.op("scf.yield", [x.ssa for x in (*new, *computed([loop.condition], new))])
        return as_state(list(op.results))[:-1]

    def _alone(self, node: Expr, args: list[Vector]) -> Vector:
        if node.op == "literal":
            return full(node.detail, self._width, node.element)
        if node.op == "arith.extf" and node.args[0].element in HALVES:
            return args[0].widened(node.args[0].element)
        if node.op == "arith.truncf" and node.element in HALVES:
            return args[0].cast("truncf", node.element).cast("bitcast", "i16")
        if node.op in COMPLEX_PARTS:
            lanes = range(COMPLEX_PARTS.index(node.op), 2 * self._width, 2)
            return args[0].bitcast(node.element).shuffle(lanes)
        if node.op == "complex.create":
            return interleave(*args).bitcast(held_as(node.element))
        if node.op in SPECIAL:
            return operation(self._machine, node.op, *args)
        if node.op in ("arith.maximumf", "arith.minimumf"):
            for n, arg in enumerate(node.args):
                if arg.op == "literal" and arg.detail == arg.detail:
                    return (at_least if "max" in node.op else at_most)(args[1 - n], args[n])
        predicate = {} if node.detail is None else {"predicate": emit.integer(node.detail)}
        operands = (x.ssa for x in args)
        return Vector.made_by(node.op, self._width, held_as(node.element), *operands, **predicate)
