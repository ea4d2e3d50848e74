"""What a pass may ask of a kernel. Passes test for these traits, and know no kernel's class."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from torchlin_ir.size import Size
from torchlin_schedule.graph.expression import Buffer, Load
from torchlin_schedule.graph.kernel import Epilogue, Kernel, Store
from torchlin_schedule.graph.template import buffers_in
from torchlin_schedule.graph.window import Windows


class Storing(Kernel):
    """Stores all its results through elementwise expressions, which a pass may rewrite."""

    @abstractmethod
    def stores(self) -> Sequence[Store]: ...

    @abstractmethod
    def with_stores(self, stores: Sequence[Store]) -> Self: ...

    def operands(self) -> set[Buffer]:
        """Gives the buffers that it reads outside those expressions."""
        return set()


class Pointwise(Storing):
    """Does nothing but its stores."""


@dataclass(frozen=True, kw_only=True)
class Fused(Storing):
    """Computes a job, and takes each vector of the result through an epilogue."""

    epilogue: Epilogue

    def stores(self) -> Sequence[Store]:
        return [Store(self.epilogue.expr, self.epilogue.out)]

    def with_stores(self, stores: Sequence[Store]) -> Self:
        (store,) = stores
        return replace(self, epilogue=Epilogue(store.expr, self.epilogue.result, store.out))

    def operands(self) -> set[Buffer]:
        names = (field.name for field in dataclasses.fields(self) if field.name != "epilogue")
        return buffers_in([getattr(self, name) for name in names])


class WritesOnce(Fused):
    """May be able to finish each element just once, and so to write over what it reads there."""

    @abstractmethod
    def without_overlap(self) -> Self | None:
        """Gives the variant whose tiles do not overlap, if there is one."""


class ReadsBytes(Fused):
    """May multiply bytes, and can then take them with the top bit flipped or not."""

    @abstractmethod
    def byte_operand(self) -> Load | None: ...

    @abstractmethod
    def flips_bytes(self) -> bool:
        """Tells whether it flips each byte as it reads it."""

    @abstractmethod
    def reading_flipped(self, copy: Buffer) -> Self:
        """Gives the variant that reads ``copy``, which holds its operand flipped."""


class ByRows(Kernel):
    """Computes each row of its result alone, so another such kernel can go on with it at once."""

    @abstractmethod
    def compute_rows(self, k: Any, start: Size, stop: Size) -> None:
        """Emits the work of some rows."""

    def rows_written(self) -> Load | None:
        """Gives its result as [row, column], if it has that form."""
        return None

    def rows_read(self) -> Load | None:
        """Gives its only operand in the same form."""
        return None


class LineKernel(Fused):
    """Can compute one line of an image at a time, so that it can be part of a chain."""

    @abstractmethod
    def source(self) -> Load:
        """Gives the tensor that it reads line by line."""

    @abstractmethod
    def reading(self, source: Load) -> Self:
        """Gives the variant that reads ``source`` in that one's place."""

    def writing(self, ring: Load) -> Self:
        """Gives the variant that writes to ``ring``, which is in the cache."""
        return replace(self, epilogue=replace(self.epilogue, out=ring))

    @abstractmethod
    def line(self, k: Any, number: Size) -> None:
        """Emits the work of one line."""


class Stencil(LineKernel):
    """Slides a window over each channel on its own."""

    windows: Windows

    @abstractmethod
    def has_weights(self) -> bool: ...


class RowWise(LineKernel):
    """Computes each row of its result from one row of its source."""

    @abstractmethod
    def by_lines(self, lines: int, width: int) -> Self | None:
        """Gives the variant over [line, position, column], if that is as fast."""

    @abstractmethod
    def row_length(self) -> Size | None:
        """Counts the elements in a row of the source, if they are contiguous."""
