"""The user's ops on vectors. Scalar code uses the same forms, and so gives the same bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from torchlin_ir import emit
from torchlin_schedule.emitting.vector import (
    Vector,
    add,
    apply,
    at_least,
    at_most,
    bitcast,
    compare,
    fma,
    like,
    multiply,
    narrow_to_f16,
    select,
    splat,
    subtract,
    vector_type,
    widen,
    width_of,
)
from torchlin_schedule.graph.elements import DIVISIONS, HALVES
from torchlin_schedule.graph.expression import Expr, nodes
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles import llvm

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


def side_by_side(expr: Expr) -> int:
    """How many vectors of ``expr`` to compute as one.

    A function is a long chain of dependent ops, and a CPU looks too few ops ahead to overlap two.
    """
    ops = {node.op for node in nodes(expr)}
    return 4 if ops & {"math.exp", "math.erf", "math.tanh"} and "extract" not in ops else 1


def rounded(product: Vector) -> Vector:
    """Keeps LLVM from fusing a multiplication with an addition, which IREE allows it everywhere."""
    return llvm.intrinsic("llvm.arithmetic.fence", product.type, product)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


def _reduced(x: Vector, bias: int, ln2: Sequence[float]) -> tuple[Vector, Vector]:
    """``x`` as ``n * ln(2) + rest``. The low bits of the first result hold ``n + bias``."""
    rounder = 1.5 * 2**23 + bias  # Adding it rounds to an integer.
    shifted = fma(x, 1.4426950408889634, rounder)
    power = subtract(shifted, rounder)
    for part in ln2:
        x = fma(power, -part, x)
    return bitcast(shifted, "i32"), x


def _power_of_two(biased: Vector) -> Vector:
    return bitcast(apply("arith.shli", biased, 23), "f32")


def bounded_exp(x: Vector) -> Vector:
    """``exp(x)`` for a softmax: x <= 88.8, to 5e-7 of its value. Results under 2e-38 become 0."""
    # The bias is one short and the series doubled, so that the largest results have an exponent.
    biased, rest = _reduced(at_least(x, like(x, -87.5)), 126, [math.log(2)])
    series = _polynomial(rest, [2 * coefficient for coefficient in _EXP])
    return rounded(multiply(series, _power_of_two(biased)))


def _exp(x: Vector) -> Vector:
    """The power of two comes in two halves, so that the result may be subnormal."""
    biased, rest = _reduced(at_most(at_least(x, like(x, -104.0)), like(x, 88.8)), 254, _LN2)
    half = apply("arith.shrui", biased, 1)
    # Arithmetic that underflows is slow on some CPUs, so a result of 0 is made without any.
    first = select(compare("olt", x, like(x, -104.0)), like(x, 0), _power_of_two(half))
    scaled = multiply(_polynomial(rest, _PRECISE_EXP), first)
    return rounded(multiply(scaled, _power_of_two(apply("arith.subi", biased, half))))


def _exp_beside_one(x: Vector) -> Vector:
    """The bits of ``_exp``, except for results too small to change a sum with 1."""
    biased, rest = _reduced(at_most(at_least(x, like(x, -40.0)), like(x, 88.8)), 126, _LN2)
    series = _polynomial(rest, [2 * coefficient for coefficient in _PRECISE_EXP])
    return rounded(multiply(series, _power_of_two(biased)))


def _odd_ratio(x: Vector, fit: tuple[Sequence[float], Sequence[float]], limit: float) -> Vector:
    """It is exactly 1 from ``limit`` on, which the tail of GELU needs."""
    x = at_most(at_least(x, like(x, -limit)), like(x, limit))
    square = multiply(x, x)
    above, below = (_polynomial(square, coefficients) for coefficients in fit)
    ratio = apply("arith.divf", multiply(above, x), below)
    return at_most(at_least(ratio, like(x, -1.0)), like(x, 1.0))


def _whole(name: str, x: Vector) -> Vector:
    """Rounds without an instruction for it. LLVM would call a library that is not there."""
    limit, size = 2.0 ** (23 if x.type.element_type.width == 32 else 52), apply("math.absf", x)
    near = apply("math.copysign", subtract(add(size, limit), limit), x)
    if name == "math.floor":
        near = select(compare("ogt", near, x), subtract(near, 1.0), near)
    elif name == "math.ceil":
        near = select(compare("olt", near, x), add(near, 1.0), near)
    return select(compare("olt", size, like(x, limit)), apply("math.copysign", near, x), x)


def _divided(name: str, a: Vector, b: Vector) -> Vector:
    """Never traps. The model checks for a divisor of 0 where that is an error."""

    def equals(number: int) -> Vector:
        kind = vector_type(width_of(b), "i1")
        return emit.value("arith.cmpi", kind, b, like(b, number), predicate=emit.integer(0))

    safe = select(equals(0), like(b, 1), b)
    if name.endswith("si"):  # The lowest integer over -1 traps too.
        is_negation = equals(-1)
        a = select(is_negation, apply("arith.subi", like(a, 0), a), a)
        safe = select(is_negation, like(b, 1), safe)
    return apply(name, a, safe)


def operation(machine: Machine, name: str, x: Vector, *others: Vector) -> Vector:
    """One of ``SPECIAL``."""
    if name == "arith.mulf":
        return rounded(apply(name, x, *others))
    if name in DIVISIONS:
        return _divided(name, x, *others)
    if name in _ROUNDINGS:
        return apply(name, x) if machine.rounds else _whole(name, x)
    if name == "math.exp":
        return _exp(x)
    return _odd_ratio(x, _ERF, 4.0) if name == "math.erf" else _odd_ratio(x, _TANH, 10.0)


def _softmax_powers(steps: Sequence[Expr]) -> set[Expr]:
    """Each ``exp(x - max(x))``."""
    found = set()
    for node in steps:
        if node.op == "math.exp" and node.args[0].op == "arith.subf":
            x, peak = node.args[0].args
            if peak.op == "reduce" and peak.detail == "arith.maximumf" and peak.args[0] is x:
                found.add(node)
    return found


def _added_to_one(steps: Sequence[Expr]) -> dict[Expr, Expr]:
    """Each ``1 + exp(x)`` of f32, as in a sigmoid, and its ``x``."""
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


def _emit_node(machine: Machine, node: Expr, args: list[Vector], width: int) -> Vector:
    if node.op == "literal":
        return splat(node.detail, width, node.element)
    if node.op == "arith.extf" and node.args[0].element in HALVES:
        return widen(args[0], node.args[0].element)
    if node.op == "arith.truncf" and node.element == "f16":
        return narrow_to_f16(args[0])
    if node.op in SPECIAL:
        return operation(machine, node.op, *args)
    if node.op in ("arith.maximumf", "arith.minimumf"):
        for n, arg in enumerate(node.args):
            if arg.op == "literal" and arg.detail == arg.detail:
                return (at_least if "max" in node.op else at_most)(args[1 - n], args[n])
    predicate = {} if node.detail is None else {"predicate": emit.integer(node.detail)}
    return emit.value(node.op, vector_type(width, node.element), *args, **predicate)


def evaluate(
    machine: Machine,
    root: Expr,
    width: int,
    fetch: Callable[[Expr, Mapping[Expr, Vector]], Vector],
    values: dict[Expr, Vector],
) -> Vector:
    """Emits ``root`` for ``width`` elements. ``fetch`` supplies what comes from outside.

    ``values`` has the nodes that are there already, and gains the new ones.
    """
    steps = nodes(root, values)
    powers, sums = _softmax_powers(steps), _added_to_one(steps)
    for node in steps:
        if node in values:
            continue
        if node.op in ("load", "position", "size", "scalar", "extract"):
            values[node] = fetch(node, values)
        elif _rounds_to_integer(machine, node, width) and node.args[0].args[0] in values:
            x = values[node.args[0].args[0]]
            values[node] = llvm.intrinsic("llvm.lrint", vector_type(width, "i32"), x)
        elif node in sums and sums[node] in values and powers.isdisjoint(node.args):
            values[node] = add(_exp_beside_one(values[sums[node]]), 1.0)
        elif node in powers:
            values[node] = bounded_exp(values[node.args[0]])
        else:
            values[node] = _emit_node(machine, node, [values[arg] for arg in node.args], width)
    return values[root]
