"""If, Loop and Scan."""

from typing import Any

from torchlin_conversion.builders.checks import require, same_size
from torchlin_conversion.builders.reshape import move_axis, squeeze
from torchlin_conversion.builders.sequences import joined
from torchlin_conversion.builders.slicing import flip, narrow, pad
from torchlin_conversion.builders.subgraphs import Step, choose, repeat
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Int64, Ints, Site
from torchlin_conversion.registry import lowers
from torchlin_conversion.torch_types import tensor_type_of
from torchlin_ir import emit
from torchlin_ir.dtypes import BOOL, I64
from torchlin_ir.errors import Misfit, NotConstant, Refusal
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import MAX_SIZE, Size, maximum

#: A loop that carries a sequence is unrolled up to this many steps, so that the sequence is a list.
_MOST_UNROLLED = 64


def _tensors(values: list[Any]) -> list[Tensor]:
    if not all(isinstance(x, Tensor) for x in values):
        raise Refusal("its body must give tensors for its condition and its scan outputs")
    return values


def _empty_stacks(site: Site, first: int) -> list[Tensor] | None:
    """For the results that the body declares, from ``first`` on, the stacks of no steps.

    As in ONNX Runtime, a size that is not declared is 0, and without a rank a stack is a vector.
    """
    terminator = emit.operations(site.op.regions[0].blocks[0])[-1]
    rows = [tensor_type_of(x.type) for x in list(terminator.operands)[first:]]
    typed = [row for row in rows if row is not None and row.element is not None]
    if len(typed) < len(rows):
        return None
    return [full([0, *(size or 0 for size in row.shape or ())], 0, row.dtype) for row in typed]


@lowers("onnx.If")
def if_(condition: Scalar, site: Site) -> tuple[Any, ...]:
    otherwise, then = site.graph(0), site.graph(1)
    try:
        return tuple(choose(condition.to(BOOL), then, otherwise))
    except Misfit:
        raise
    except Refusal as refusal:
        hint = "make the condition constant, for example by fixing the sizes that it tests"
        raise NotConstant(refusal.reason, hint) from None


@lowers("onnx.Loop")
def loop(
    site: Site, limit: Int64 | None, condition: Scalar | None, *initial: Any
) -> tuple[Any, ...]:
    """The body's condition ends the loop even if ``condition`` is omitted, as in ONNX Runtime."""

    def step(number: Size, carried: list[Any]) -> tuple[Scalar, list[Any], list[Tensor]]:
        results = site.graph(0)(Tensor.of([number], I64, ()), Tensor.constant(True), *carried)
        if len(results) <= len(initial):
            raise Refusal("its body gives too few values")
        going, *rows = _tensors([results[0], *results[1 + len(initial) :]])
        return going.item().to(BOOL), results[1 : 1 + len(initial)], rows

    going = Scalar.of(True if condition is None else condition, BOOL)
    if isinstance(limit, int) and going.known is True:
        most = 1 if all(isinstance(x, Tensor) for x in initial) else _MOST_UNROLLED
        if 0 < limit <= most and (results := _unrolled(limit, list(initial), step)) is not None:
            return results
    endless = isinstance(limit, int) and limit > MAX_SIZE
    carried, stacked = repeat(
        None if endless else limit,
        going,
        list(initial),
        step,
        lambda: _empty_stacks(site, 1 + len(initial)),
    )
    return *carried, *stacked


def _unrolled(limit: int, carried: list[Any], step: Step) -> tuple[Any, ...] | None:
    """None if only the run can tell when the loop ends."""
    steps = []
    for number in range(limit):
        going, carried, rows = step(number, carried)
        steps.append(rows)
        if number < limit - 1 and not Scalar.of(going).is_constant:
            return None
        if Scalar.of(going).known is False:
            break
    return *carried, *(joined(list(rows), 0, new_axis=True) for rows in zip(*steps, strict=True))


def _row(x: Tensor, number: Size) -> Tensor:
    return squeeze(narrow(x, 0, number, 1), 0)


def _common_length(inputs: list[Tensor], what: str) -> Size:
    if any(x.rank == 0 for x in inputs):
        raise Misfit("a tensor of rank 0 cannot be scanned")
    count = inputs[0].shape[0]
    for x in inputs[1:]:
        count = same_size(count, x.shape[0], what)
    return count


def _for_each(values: Ints | None, count: int, name: str) -> Ints:
    if values is not None and len(values) != count:
        raise Refusal(f"{name} must have {count} values")
    return values or [0] * count


def _split(inputs: tuple[Tensor, ...], scanned: int) -> tuple[list[Tensor], list[Tensor]]:
    if not 1 <= scanned <= len(inputs):
        raise Refusal(f"num_scan_inputs must be between 1 and {len(inputs)}")
    return list(inputs[:-scanned]), list(inputs[-scanned:])


def _scan(
    site: Site, state: list[Tensor], inputs: list[Tensor], backward: Ints
) -> tuple[list[Tensor], list[Tensor]]:
    count = _common_length(inputs, "the lengths of the scanned inputs")

    def step(n: Size, carried: list[Any]) -> tuple[bool, list[Any], list[Tensor]]:
        rows = (_row(x, count - 1 - n if b else n) for x, b in zip(inputs, backward, strict=True))
        results = _tensors(site.graph(0)(*carried, *rows))
        return True, results[: len(state)], results[len(state) :]

    return repeat(count, True, state, step, lambda: _empty_stacks(site, len(state)))


@lowers("onnx.Scan", since=9)
def scan(
    site: Site,
    *inputs: Tensor,
    num_scan_inputs: int,
    scan_input_axes: Ints | None = None,
    scan_input_directions: Ints | None = None,
    scan_output_axes: Ints | None = None,
    scan_output_directions: Ints | None = None,
) -> tuple[Tensor, ...]:
    state, scanned = _split(inputs, num_scan_inputs)
    axes = _for_each(scan_input_axes, len(scanned), "scan_input_axes")
    scanned = [move_axis(x, axis, 0) for x, axis in zip(scanned, axes, strict=True)]
    backward = _for_each(scan_input_directions, len(scanned), "scan_input_directions")
    state, stacked = _scan(site, state, scanned, backward)
    axes = _for_each(scan_output_axes, len(stacked), "scan_output_axes")
    backward = _for_each(scan_output_directions, len(stacked), "scan_output_directions")
    outputs = zip(stacked, axes, backward, strict=True)
    return *state, *(move_axis(flip(x, [0]) if b else x, 0, axis) for x, axis, b in outputs)


@lowers("onnx.Scan", since=8)
def batched_scan(
    site: Site,
    lengths: Tensor | None,
    *inputs: Tensor,
    num_scan_inputs: int,
    directions: Ints | None = None,
) -> tuple[Tensor, ...]:
    """Every value has a batch axis first. Outputs are zero past the length of their sequence."""
    backward = _for_each(directions, len(_split(inputs, num_scan_inputs)[1]), "directions")

    def one(n: Size, _: list[Any]) -> tuple[bool, list[Any], list[Tensor]]:
        state, scanned = _split(tuple(_row(x, n) for x in inputs), num_scan_inputs)
        used = longest = _common_length(scanned, "the lengths of the scanned inputs")
        if lengths is not None:
            used = maximum(_row(lengths, n).item().size, 0)
            require(Scalar.of(used) <= longest, "a length is greater than its sequence")
        state, stacked = _scan(site, state, [narrow(x, 0, 0, used) for x in scanned], backward)
        padded = [pad(x, [0] * x.rank, [longest - used] + [0] * (x.rank - 1)) for x in stacked]
        return True, [], state + padded

    batched = [*inputs] if lengths is None else [*inputs, lengths]
    count = _common_length(batched, "the batch sizes")
    return tuple(repeat(count, True, [], one, lambda: None)[1])
