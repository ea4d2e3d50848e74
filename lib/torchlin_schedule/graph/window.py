"""The geometry of a convolution or a pooling, read from how it indexes its input."""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import Size, minimum
from torchlin_schedule.graph.expression import Load


@dataclass(frozen=True)
class Slide:
    """Along one axis, output ``i`` reads ``i * stride + tap * dilation - before`` of the input."""

    #: The axis of the input, the loop of the result, and the loop over the taps if there is one.
    axis: int
    loop: int
    tap_loop: int | None
    taps: int
    stride: int
    dilation: int
    before: Size

    def source(self, position: Size, tap: Size) -> Size:
        return position * self.stride + tap * self.dilation - self.before


@dataclass(frozen=True)
class Windows:
    """An unpadded input with contiguous channels, and a slide for each of its other axes."""

    source: Load
    channels: int
    slides: list[Slide]

    def size(self, slide: Slide) -> Size:
        return self.source.view.shape[slide.axis]

    @property
    def has_cells(self) -> Size:
        """Gives 0 if the windows see only padding, so that there is no cell to clamp to; else 1."""
        result: Size = 1
        for slide in self.slides:
            if slide.tap_loop is not None or slide.before != 0:
                result = minimum(result, self.size(slide))
        return result
