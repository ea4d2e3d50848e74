"""Finds temporaries that are out of all proportion to the model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchlin_schedule.graph.layout import estimate
from torchlin_schedule.graph.plan import Function, PackFunction, Weights

#: A smaller temporary is not worth a warning.
_LEAST_BYTES = 256 << 20
#: Over the weights, inputs and results together.
_MOST_TIMES = 50


def oversized(functions: Sequence[Function], weights: Weights) -> Iterator[str]:
    """Yields a message for each function's largest. Only static sizes are known this early."""
    packed = sum(x.size for x in functions if isinstance(x, PackFunction))
    for function in functions:
        model = weights.size + packed + sum(estimate(buffer.bytes) for buffer in function.outside)
        written = [(x.buffer.bytes, step.place) for step in function.steps for x in step.writes]
        size, place = max((x for x in written if isinstance(x[0], int)), default=(0, ""))
        if int(size) > max(_LEAST_BYTES, _MOST_TIMES * model):
            yield (
                f"{place} needs a temporary of {int(size) / 1e6:,.0f} MB, though weights, inputs "
                f"and results have {model / 1e6:,.1f} MB together. 'torchlin plan' shows its use"
            )
