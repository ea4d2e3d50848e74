"""Joins a depthwise convolution and its neighbours, if what is between would leave the cache."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace

from torchlin_ir.size import Atom, ceil_div
from torchlin_schedule import tuning
from torchlin_schedule.graph.expression import Buffer, Load, load, loads, stand_in
from torchlin_schedule.graph.layout import Axis, Run, View
from torchlin_schedule.graph.plan import Body, Declined, Function, Item, Step
from torchlin_schedule.graph.traits import LineKernel, RowWise, Stencil
from torchlin_schedule.graph.window import Slide
from torchlin_schedule.kernels.chain import Chain
from torchlin_schedule.machine import Machine

_FLOATS = ("f32", "bf16")


def _is_static(step: Step) -> bool:
    return not any(isinstance(x, Atom) for x in step.template.arguments)


def _is_whole(x: Load, order: list[int]) -> bool:
    return x.view.grouped([order]) == View.dense([x.buffer.size])


def _reads_once(kernel: LineKernel) -> bool:
    """Tells whether its epilogue leaves its source alone."""
    return all(x.buffer is not kernel.source().buffer for x in loads(kernel.epilogue.expr))


def _by_lines(item: Item | None, lines: int, width: int) -> RowWise | None:
    """Gives the kernel of ``item`` over [line, position, column], if it has such a form."""
    if not isinstance(item, Step) or not isinstance(item.kernel, RowWise) or not _is_static(item):
        return None
    return item.kernel.by_lines(lines, width) if item.kernel.source().element in _FLOATS else None


def _from_line_to_line(stencil: Stencil) -> Slide | None:
    """Finds the slide down an image. Every slide outside that one must only count images."""
    *outer, _ = zip(stencil.windows.slides, stencil.epilogue.out.view.shape, strict=False)
    long = [slide for slide, size in outer if size != 1]
    for slide, size in outer:
        is_plain = (slide.taps, slide.stride, slide.before) == (1, 1, 0)
        if slide not in long[-1:] and not (is_plain and stencil.windows.size(slide) == size):
            return None
    return long[-1] if long else None


def _around(lines: int, ring: int, line: int) -> Axis:
    """Makes an axis of ``lines`` that goes round a ring of lines of ``line`` elements."""
    return Run(lines // ring, 0), Run(ring, line)


class _Joiner:
    def __init__(self, function: Function, machine: Machine) -> None:
        self.machine = machine
        used = (x for item in function.body.walk() for x in set(item.uses()))
        results = (x for body in function.body.nested() for x in body.results)
        self.uses = Counter(x for x in (*used, *results) if isinstance(x, Buffer))

    def _passes(self, buffer: Buffer) -> bool:
        """Tells whether only its writer and one reader use it, and it is too large to be cached."""
        least = min(self.machine.cache, tuning.CHAIN_LEAST_BYTES)
        is_large = isinstance(buffer.size, int) and 4 * buffer.size > least
        return self.uses[buffer] == 2 and buffer.element in _FLOATS and is_large

    def _with_before(self, chain: Chain, item: Item | None) -> Chain | None:
        """Adds the GEMM that writes the stencil's input to ``chain``, through a ring of lines."""
        windows = chain.middle.windows
        source = windows.source
        slide = chain.slide
        height = chain.source_height
        order = [*(each.axis for each in windows.slides), windows.channels]
        width, channels = (int(source.view.shape[n]) for n in order[-2:])
        before = _by_lines(item, chain.images * height, width)
        if before is None or before.epilogue.out.buffer is not source.buffer:
            return None
        is_whole = _is_whole(source, order) and _is_whole(before.epilogue.out, [0, 1, 2])
        if not (is_whole and _reads_once(chain.middle) and self._passes(source.buffer)):
            return None
        span = (slide.taps - 1) * slide.dilation + 1
        line = width * channels
        ring = next((n for n in range(span, height) if height % n == 0), height)
        repeated_lines = span - slide.stride
        repeats_much = tuning.CHAIN_MOST_REPEATED * repeated_lines > chain.band * slide.stride
        if 4 * ring * line > self.machine.scratch or repeats_much:
            return None

        buffer = stand_in(source.element)
        axes = list(source.view.axes)
        for other in windows.slides[:-1]:
            axes[other.axis] = tuple(Run(run.size, 0) for run in axes[other.axis])
        axes[slide.axis] = _around(height, ring, line)
        written = _around(chain.images * height, ring, line), *before.epilogue.out.view.axes[1:]
        return replace(
            chain,
            before=before.writing(load(buffer, View(written))),
            middle=chain.middle.reading(load(buffer, View(tuple(axes)))),
            rings=(*chain.rings, (buffer, ring * line)),
        )

    def _with_after(self, chain: Chain, item: Item | None) -> Chain | None:
        """Adds the GEMM that reads the stencil's result to ``chain``, a line at a time."""
        out = chain.middle.epilogue.out
        lines = chain.images * chain.height
        *outer, width, channels = map(int, out.view.shape)
        after = _by_lines(item, lines, width)
        if after is None or after.source().buffer is not out.buffer or not self._passes(out.buffer):
            return None
        shape = [lines, width, after.source().view.shape[2]]
        pointwise = View.strided(shape, [width * channels, channels, 0])
        if after.source().view != pointwise or after.row_length() != channels:
            return None
        is_short = 4 * width * channels <= self.machine.scratch
        if not (_is_whole(out, list(range(len(outer) + 2))) and _reads_once(after) and is_short):
            return None
        buffer = stand_in(out.element)
        written = View.strided(out.view.shape, [*[0] * len(outer), channels, 1])
        return replace(
            chain,
            middle=chain.middle.writing(load(buffer, written)),
            after=after.reading(load(buffer, View.strided(shape, [0, channels, 0]))),
            rings=(*chain.rings, (buffer, width * channels)),
        )

    def _joined(
        self, first: Item | None, step: Item, last: Item | None
    ) -> tuple[Step, list[Step]] | None:
        """Makes the new step, and lists those that it stands for."""
        if not isinstance(step, Step) or not isinstance(step.kernel, Stencil):
            return None
        middle = step.kernel
        slide = _from_line_to_line(middle)
        shape = middle.epilogue.out.view.shape
        if slide is None or not middle.has_weights() or not _is_static(step) or 0 in shape:
            return None
        height = int(shape[middle.windows.slides.index(slide)])
        images = math.prod(map(int, shape[:-2])) // height
        band = ceil_div(height, ceil_div(tuning.CHAIN_BANDS, images))
        source_height = int(middle.windows.size(slide))
        chain = Chain(None, middle, None, (), slide, source_height, height, band, images)
        chain = self._with_before(chain, first) or chain
        chain = self._with_after(chain, last) or chain
        used = [first if chain.before else None, step, last if chain.after else None]
        old = [x for x in used if isinstance(x, Step)]
        if len(old) == 1:
            return None
        sides = {"gemm before": chain.before, "gemm after": chain.after}
        choices = [*step.choices, *(name for name, kernel in sides.items() if kernel)]
        fused = [x for each in old for x in each.fused]
        flops = sum(each.flops for each in old)
        tasks = math.prod(chain.grid)
        return Step(step.kind, chain, old[-1].writes, tasks, choices, fused, flops, step.place), old

    def join(self, body: Body) -> None:
        busy = [None, *(x for x in body.items if not isinstance(x, Declined)), None]
        instead: dict[Item, Item | None] = {}
        for n, item in enumerate(busy):
            if item is None:
                continue
            first = None if busy[n - 1] in instead else busy[n - 1]
            found = self._joined(first, item, busy[n + 1])
            if found is not None:
                chain, old = found
                instead |= dict.fromkeys(old)
                instead[item] = chain
        items = (instead.get(item, item) for item in body.items)
        body.items = [item for item in items if item is not None]


def join_chains(function: Function, machine: Machine) -> None:
    joiner = _Joiner(function, machine)
    for body in function.body.nested():
        joiner.join(body)
