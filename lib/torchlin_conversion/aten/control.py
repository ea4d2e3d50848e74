"""``torch.cond``, ``while_loop``, ``scan`` and ``map``, and the dialect's own control flow."""

from typing import Any

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.control import branch, for_loop, while_loop
from torchlin_conversion.builders.elementwise import broadcast_to
from torchlin_conversion.builders.reshape import squeeze, unsqueeze
from torchlin_conversion.builders.slicing import insert, narrow
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Site
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import BOOL, I64
from torchlin_ir.scalar import Number, Scalar, where
from torchlin_ir.size import Size


def _truth(condition: Tensor | Number) -> Scalar:
    return Scalar.of(condition.item() if isinstance(condition, Tensor) else condition).to(BOOL)


@lowers("higher_order.cond", "prim.If")
def cond(site: Site, condition: Any) -> tuple[Any, ...]:
    then, otherwise = site.graphs
    return tuple(branch(_truth(condition), then, otherwise))


@lowers("sym_ite")
def choose(condition: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
    return where(condition, then, otherwise.to(then.dtype))


@lowers("higher_order.while_loop")
def loop_while(site: Site, *initial: Any) -> tuple[Any, ...]:
    condition, body = site.graphs
    return tuple(while_loop(lambda *carried: _truth(*condition(*carried)), initial, body))


@lowers("prim.Loop")
def loop(site: Site, most: Scalar, going: Scalar, *initial: Any) -> tuple[Any, ...]:
    """At most ``most`` steps, each of which says whether another follows."""

    def step(count: Scalar, _going: Scalar, *carried: Any) -> list[Any]:
        return [count + 1, *site.graphs[0](count, *carried)]

    start = [Scalar.of(0, I64), going, *initial]
    return tuple(while_loop(lambda count, going, *_: going & (count < most), start, step)[2:])


@lowers("higher_order.scan")
def scan(site: Site, initial: list[Any], scanned: list[Tensor]) -> tuple[Any, ...]:
    """The first step stands before the loop, since it gives the sizes of what is stacked."""
    length, kept = scanned[0].shape[0], len(initial)
    for x in scanned:
        length = same_size(length, x.shape[0], "the lengths of the scanned tensors")
    require(length > 0, "there is nothing to scan")

    def results_at(row: Size, *carried: Any) -> list[Any]:
        return site.graphs[0](*carried, *(squeeze(narrow(x, 0, row, 1), 0) for x in scanned))

    def step(done: Size, *carried: Any) -> list[Any]:
        results = results_at(done + 1, *carried[:kept])
        for position, stack in enumerate(carried[kept:], kept):
            row = broadcast_to(unsqueeze(results[position], 0), [1, *stack.shape[1:]])
            results[position] = insert(stack, row, [done + 1] + [0] * (stack.rank - 1))
        return results

    first = results_at(0, *initial)
    stacks = [broadcast_to(row, [length, *row.shape]) for row in first[kept:]]
    return tuple(for_loop(length - 1, [*first[:kept], *stacks], step))
