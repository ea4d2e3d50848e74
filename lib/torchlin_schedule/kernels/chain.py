"""A depthwise convolution and the GEMMs around it, line by line.

The tensors between them are never whole: each is a ring of a few lines in scratch memory.

    task: a band of one image's lines
    for each line of the band:
        the GEMM before, for the lines that the window needs and the ring lacks
        the depthwise convolution, and the GEMM after, for this line
"""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import ceil_div, maximum, minimum
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.graph.traits import LineKernel, Stencil
from torchlin_schedule.graph.window import Slide
from torchlin_schedule.tiles.builder import KernelBuilder


@dataclass(frozen=True)
class Chain(Kernel):
    before: LineKernel | None
    middle: Stencil
    after: LineKernel | None
    #: What stands for each ring in those three, and its elements.
    rings: tuple[tuple[Buffer, int], ...]
    #: From line to line.
    slide: Slide
    #: The lines of an image before and after the window, and those in a band.
    source_height: int
    height: int
    band: int
    images: int

    @property
    def grid(self) -> list[int]:
        """Counts the tasks along the images and along the lines."""
        return [self.images, ceil_div(self.height, self.band)]

    def task(self, k: KernelBuilder) -> None:
        for buffer, size in self.rings:
            k.bind(buffer, k.scratch(buffer.element, size).memory)
        image, number = k.coordinates(k.task, self.grid)
        band = k.block(number, self.band, self.height)
        span = (self.slide.taps - 1) * self.slide.dilation + 1
        for line in k.range(band.start, band.stop):
            if self.before is not None:
                stop = self.slide.source(line, 0) + span
                # The line before has left all but the last few, unless it is another task's.
                kept = minimum(line - band.start, 1) * max(span - self.slide.stride, 0)
                for n in k.range(maximum(stop - span + kept, 0), minimum(stop, self.source_height)):
                    self.before.line(k, image * self.source_height + n)
            self.middle.line(k, image * self.height + line)
            if self.after is not None:
                self.after.line(k, image * self.height + line)
