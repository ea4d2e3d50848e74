"""What depthwise convolution and pooling share: the loop over a window's rows, and the step."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from torchlin_ir.size import Size, ceil_div, maximum, minimum, product
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape, offset_along
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.graph.traits import Fused
from torchlin_schedule.graph.window import Slide, Windows
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder


def _taps_inside(slide: Slide, position: Size, size: Size) -> tuple[Size, Size]:
    """Gives the range of taps that fall on the input."""
    if slide.tap_loop is None and slide.before == 0:
        return 0, 1
    origin = slide.source(position, 0)
    first = ceil_div(maximum(-origin, 0), slide.dilation)
    return first, minimum(ceil_div(maximum(size - origin, 0), slide.dilation), slide.taps)


def window_rows(
    k: KernelBuilder, windows: Windows, index: Shape, slides: Sequence[Slide]
) -> Iterator[tuple[Size, Size]]:
    """Loops over the taps of ``slides`` that fall on the input: their numbers and offsets."""
    if not slides:
        for _ in k.range(windows.has_cells):
            yield 0, windows.source.view.offset
        return
    *outer, slide = slides
    position = index[len(outer)]
    axis = windows.source.view.axes[slide.axis]
    for number, offset in window_rows(k, windows, index, outer):
        for tap in k.range(*_taps_inside(slide, position, windows.size(slide))):
            step = offset_along(axis, slide.source(position, tap))
            yield number * slide.taps + tap, offset + step


def window_step(
    kind: str, kernel: Fused, windows: Windows, result: Epilogue, *choices: str
) -> Step:
    """Makes the step of a kernel that combines each window into one element of ``result``."""
    taps = [slide.taps for slide in windows.slides if slide.tap_loop is not None]
    elements = product(result.out.view.shape)
    shown = [f"window {'x'.join(map(str, taps)) or 1}", *choices]
    flops = 2 * math.prod(taps) * elements
    return Step(kind, kernel, [result.out], task_count(2 * elements), shown, [result.expr], flops)
