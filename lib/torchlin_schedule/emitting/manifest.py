"""Describes a planned function in the terms of the ABI."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_ir import abi
from torchlin_ir.size import bounds
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.plan import Check, Function, PackFunction, Port, Weights


def _rank(port: Port) -> abi.Rank:
    return None if port.shape is None else len(port.shape)


def layout_of(function: Function) -> abi.FrameLayout:
    return abi.FrameLayout.of([*map(_rank, function.inputs)], [*map(_rank, function.outputs)])


def globals_of(functions: Sequence[Function]) -> dict[str, str]:
    """Gives the type of each scalar global, in the order of their words."""
    return {name: x.element for function in functions for name, x in function.state.items()}


def report_of(check: Check) -> tuple[str, str, str]:
    """Gives what the manifest says of a check."""
    return check.message, check.place, check.formula * (len(check.numbers) <= abi.MOST_NUMBERS)


def reports_of(function: Function) -> list[tuple[str, str, str]]:
    """Lists the checks in the order of their statuses. Those with one message are neighbours."""
    return sorted({report_of(item) for item in function.body.walk() if isinstance(item, Check)})


def inputs_in_place(function: Function) -> list[int | None]:
    """Gives for each result the input in whose memory it lies, if any."""
    inputs = {port.value: n for n, port in enumerate(function.inputs) if port.shape is not None}
    return [inputs.get(port.value) if port.is_early else None for port in function.outputs]


def manifest_of(function: Function, entry: int) -> abi.Manifest:
    is_parallel = any(bounds(step.tasks)[1] > 1 for step in function.steps)
    checks = list(map(list, reports_of(function)))
    return abi.Manifest(entry, is_parallel, inputs_in_place(function), checks)


def packing_of(functions: Sequence[Function], weights: Weights) -> abi.Packing | None:
    """Describes the function that packs an archive's weights. It is the last, if any."""
    last = functions[-1]
    if not isinstance(last, PackFunction):
        return None
    buffers = [port.value for port in last.inputs if isinstance(port.value, Buffer)]
    names, lengths = [x.name for x in buffers], [int(x.bytes) for x in buffers]
    manifest = manifest_of(last, len(functions) - 1)
    return abi.Packing(manifest, names, lengths, weights.size, weights.size + last.size)
