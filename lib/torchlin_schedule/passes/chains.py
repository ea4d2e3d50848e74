"""Joins a depthwise convolution and its neighbours, if what is between would leave the cache."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from torchlin_ir.size import Atom
from torchlin_schedule.graph.expression import Buffer, Load, load, loads, viewed
from torchlin_schedule.graph.job import Epilogue
from torchlin_schedule.graph.layout import Axis, Run, View
from torchlin_schedule.graph.plan import Body, Declined, Function, Item, Step
from torchlin_schedule.graph.window import Slide
from torchlin_schedule.kernels.chain import Chain
from torchlin_schedule.kernels.channelwise import Lines
from torchlin_schedule.kernels.product_loops import Blocks, Loops
from torchlin_schedule.machine import Machine

#: Each band computes a few lines again, so there are as few as keep some threads busy.
_BANDS = 8
_MOST_WEIGHT_BYTES = 32 * 1024
#: Bytes. A larger cache must also hold the tensors beside this one.
_LARGE = 1 << 19


def _is_static(step: Step) -> bool:
    return not any(isinstance(x, Atom) for x in step.template.arguments)


def _is_whole(x: Load, order: list[int]) -> bool:
    return x.view.grouped([order]) == View.dense([x.buffer.size])


def _by_lines(item: Item | None, lines: int, width: int) -> Loops | None:
    """The product of ``item`` over [line, position, column], if its weights stay in the cache."""
    if not isinstance(item, Step) or not isinstance(item.body, Loops) or not _is_static(item):
        return None
    loops = item.body
    batch, rows, columns = loops.left.view.shape
    is_small = loops.right.packed and int(loops.right.buffer.bytes) <= _MOST_WEIGHT_BYTES
    if (batch, rows, loops.left.element) != (1, lines * width, "f32") or not is_small:
        return None

    def change(view: View) -> View | None:
        return view.reshaped([lines, width, columns])

    left, expr, out = (
        viewed(x, change) for x in (loops.left, loops.epilogue.expr, loops.epilogue.out)
    )
    if not isinstance(left, Load) or expr is None or not isinstance(out, Load):
        return None
    epilogue = Epilogue(expr, loops.epilogue.result, out)
    return replace(loops, left=left, epilogue=epilogue, blocks=Blocks(1, 1, 1, False))


def _from_line_to_line(body: Lines) -> Slide | None:
    """Every slide outside that one must only count images."""
    *outer, _ = zip(body.windows.slides, body.epilogue.out.view.shape, strict=False)
    long = [slide for slide, size in outer if size != 1]
    for slide, size in outer:
        is_plain = (slide.taps, slide.stride, slide.before) == (1, 1, 0)
        if slide not in long[-1:] and not (is_plain and body.windows.size(slide) == size):
            return None
    return long[-1] if long else None


def _stand_in() -> Buffer:
    return Buffer.constant(np.zeros(1, np.float32))


class _Joiner:
    def __init__(self, function: Function, machine: Machine) -> None:
        self.machine = machine
        items, bodies = function.body.walk(), function.body.nested()
        self.uses = Counter(x for item in items for x in set(item.uses()) if isinstance(x, Buffer))
        self.uses.update(x for body in bodies for x in body.results if isinstance(x, Buffer))

    def _passes(self, buffer: Buffer) -> bool:
        """Whether only its writer and one reader use it, and it is too large for the cache."""
        is_large = isinstance(buffer.bytes, int) and buffer.bytes > min(self.machine.cache, _LARGE)
        return self.uses[buffer] == 2 and buffer.element == "f32" and is_large

    def _with_before(self, chain: Chain, item: Item | None) -> Chain | None:
        windows, (height, _), slide = chain.middle.windows, chain.heights, chain.slide
        source, order = windows.source, [*(s.axis for s in windows.slides), windows.channels]
        width, channels = (int(source.view.shape[n]) for n in order[-2:])
        loops = _by_lines(item, chain.images * height, width)
        if loops is None or loops.epilogue.out.buffer is not source.buffer:
            return None
        span, line = (slide.taps - 1) * slide.dilation + 1, width * channels
        ring = next((n for n in range(span, height) if height % n == 0), height)
        is_whole = _is_whole(source, order) and _is_whole(loops.epilogue.out, [0, 1, 2])
        is_read_once = all(x.buffer is not source.buffer for x in loads(chain.middle.epilogue.expr))
        if not (is_whole and is_read_once and self._passes(source.buffer)):
            return None
        if (
            4 * ring * line > self.machine.scratch
            or 3 * (span - slide.stride) > chain.band * slide.stride
        ):
            return None

        def around(lines: int) -> Axis:
            return Run(lines // ring, 0), Run(ring, line)

        buffer, axes = _stand_in(), list(source.view.axes)
        for other in windows.slides[:-1]:
            axes[other.axis] = tuple(Run(run.size, 0) for run in axes[other.axis])
        axes[slide.axis] = around(height)
        out = load(buffer, View((around(chain.images * height), *loops.epilogue.out.view.axes[1:])))
        return replace(
            chain,
            before=replace(
                loops,
                epilogue=replace(loops.epilogue, out=out),
                blocks=replace(loops.blocks, lead=None),
            ),
            middle=replace(
                chain.middle, windows=replace(windows, source=load(buffer, View(tuple(axes))))
            ),
            rings=(*chain.rings, (buffer, ring * line)),
        )

    def _with_after(self, chain: Chain, item: Item | None) -> Chain | None:
        out, lines = chain.middle.epilogue.out, chain.images * chain.heights[1]
        *outer, width, channels = map(int, out.view.shape)
        loops = _by_lines(item, lines, width)
        if loops is None or loops.left.buffer is not out.buffer or not self._passes(out.buffer):
            return None
        columns, depth = loops.left.view.shape[2], [(x.size, x.left) for x in loops.right.depth]
        pointwise = View.strided([lines, width, columns], [width * channels, channels, 0])
        if loops.left.view != pointwise or depth != [(channels, 1)]:
            return None
        is_read_once = all(x.buffer is not out.buffer for x in loads(loops.epilogue.expr))
        is_short = 4 * width * channels <= self.machine.scratch
        if not (_is_whole(out, list(range(len(outer) + 2))) and is_read_once and is_short):
            return None
        buffer = _stand_in()
        line = View.strided(out.view.shape, [*[0] * len(outer), channels, 1])
        left = load(buffer, View.strided([lines, width, columns], [0, channels, 0]))
        epilogue = replace(chain.middle.epilogue, out=load(buffer, line))
        return replace(
            chain,
            middle=replace(chain.middle, epilogue=epilogue),
            after=replace(loops, left=left),
            rings=(*chain.rings, (buffer, width * channels)),
        )

    def _joined(
        self, first: Item | None, step: Item, last: Item | None
    ) -> tuple[Step, list[Step]] | None:
        """The new step, and those that it stands for."""
        if not isinstance(step, Step) or not isinstance(step.body, Lines) or not _is_static(step):
            return None
        slide, shape = _from_line_to_line(step.body), step.body.epilogue.out.view.shape
        if slide is None or step.kind != "depthwise" or 0 in shape:
            return None
        height = int(shape[step.body.windows.slides.index(slide)])
        images = math.prod(map(int, shape[:-2])) // height
        heights, band = (
            (int(step.body.windows.size(slide)), height),
            -(-height // -(-_BANDS // images)),
        )
        chain = Chain(None, step.body, None, (), slide, heights, band, images)
        chain = self._with_before(chain, first) or chain
        chain = self._with_after(chain, last) or chain
        used = [first if chain.before else None, step, last if chain.after else None]
        old = [x for x in used if isinstance(x, Step)]
        if len(old) == 1:
            return None
        sides = {"product before": chain.before, "product after": chain.after}
        choices = [*step.choices, *(name for name, loops in sides.items() if loops)]
        fused, flops = [x for each in old for x in each.fused], sum(each.flops for each in old)
        return Step(
            step.kind, chain, old[-1].writes, chain.tasks, choices, fused, flops, step.place
        ), old

    def join(self, body: Body) -> None:
        busy: list[Item | None] = [
            None,
            *(x for x in body.items if not isinstance(x, Declined)),
            None,
        ]
        instead: dict[Item, Item | None] = {}
        for n, item in enumerate(busy):
            first = None if item is None or busy[n - 1] in instead else busy[n - 1]
            if item is not None and (found := self._joined(first, item, busy[n + 1])):
                instead |= dict.fromkeys(found[1]) | {item: found[0]}
        body.items = [x for item in body.items if (x := instead.get(item, item)) is not None]


def join_chains(function: Function, machine: Machine) -> None:
    joiner = _Joiner(function, machine)
    for body in function.body.nested():
        joiner.join(body)
