"""A depthwise convolution and the products around it, line by line.

The tensors between them are never whole: each is a ring of a few lines in scratch memory.
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size, maximum, minimum
from torchlin_schedule.emitting.kernel import Kernel
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.window import Slide
from torchlin_schedule.kernels.channelwise import Lines
from torchlin_schedule.kernels.product_loops import Loops


@dataclass(frozen=True)
class Chain:
    """The products are over [line, position, column]. A task takes a band of one image's lines."""

    before: Loops | None
    middle: Lines
    after: Loops | None
    #: What stands for each ring in those three, and its elements.
    rings: tuple[tuple[Buffer, int], ...]
    #: From line to line; the lines of an image before and after that; and those in a band.
    slide: Slide
    heights: tuple[int, int]
    band: int
    images: int

    @property
    def tasks(self) -> int:
        return self.images * -(-self.heights[1] // self.band)

    def task(self, kernel: Kernel) -> None:
        areas = kernel.scratch(*(size for _, size in self.rings))
        for (buffer, _), area in zip(self.rings, areas, strict=True):
            kernel.bind(buffer, area)
        (source, height), slide = self.heights, self.slide
        image, band = kernel.coordinates(kernel.task, [self.images, self.tasks // self.images])
        first = kernel.pin(band * self.band)

        def line(y: Size) -> None:
            if (before := self.before) is not None:
                start, stop = slide.source(y, 0), slide.source(y, slide.taps - 1) + 1
                # The line before has left all but the last few, unless it is another task's.
                missing = (stop - start) - minimum(y - first, 1) * maximum(
                    stop - start - slide.stride, 0
                )
                ends = maximum(stop - missing, 0), minimum(stop, source)
                kernel.loop(*ends, lambda n: before.line(kernel, image * source + n))
            self.middle.line(kernel, image * height + y)
            if self.after is not None:
                self.after.line(kernel, image * height + y)

        kernel.loop(first, minimum(first + self.band, height), line)
