"""Heavy work that waits, so that the elementwise ops after it run before its result is stored."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from torchlin_ir.constants import Array
from torchlin_ir.size import product
from torchlin_schedule.graph.expression import Buffer, Expr, Load, load
from torchlin_schedule.graph.kernel import Epilogue
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Item, Slot, Step, here
from torchlin_schedule.machine import Machine
from torchlin_schedule.options import ScheduleOptions

_serials = itertools.count()


@dataclass(frozen=True)
class PackedMatrix:
    """[K, N] weights that ``buffer`` holds unscaled, in panels of ``nr`` columns."""

    weights: Array
    buffer: Buffer
    width: int
    nr: int
    #: The neighbours along K that each column has side by side.
    together: int = 1


@dataclass(frozen=True)
class PackedBytes:
    """[K, N] bytes of quantized weights. ``read`` takes an address in their transpose."""

    weights: Array
    buffer: Buffer
    read: Callable[[Expr], Expr]


@dataclass
class JobContext:
    """What the jobs of a module know of the machine, and of each other."""

    machine: Machine
    options: ScheduleOptions
    #: How many jobs multiply by each view of a constant.
    uses: Counter[object]
    #: The tensors that are likely to have many zeros.
    rectified: set[Buffer]
    #: Stores a constant as it is, and leaves all further work on it to the load.
    defer: Callable[[Array], Array]
    #: The weights that have been packed, for look-ups to share.
    matrices: list[PackedMatrix | PackedBytes] = field(default_factory=list)

    @property
    def forced(self) -> Mapping[str, int]:
        return dict(self.options.gemm)


class Job(ABC):
    """Computes a tensor of ``shape``, whose axes it nests in memory in ``order``.

    Vectors run along the last axis in that order.
    """

    #: Equal for jobs that multiply by the same constant weights.
    weights_key: object = None

    def __init__(self, shape: Shape, order: Sequence[int], element: str) -> None:
        self.shape = tuple(shape)
        self.order = list(order)
        self.place = here()
        self.serial = next(_serials)
        self.element = element

    @property
    def view(self) -> View:
        return View.dense(self.shape, self.order)

    def in_own_axes(self, flat: View) -> View | None:
        """Views in the job's shape what ``flat`` lists in the order of the job's memory."""
        nested = flat.reshaped([self.shape[n] for n in self.order])
        if nested is None or len(nested.axes[-1]) > 1:
            return None
        return nested.permuted(self.order.index(axis) for axis in range(len(self.order)))

    def result(self) -> Load:
        """Makes a load of the job's result, whose buffer waits for the job."""
        return load(Buffer(self.element, product(self.shape), job=self), self.view)

    @abstractmethod
    def steps(self, epilogue: Epilogue, context: JobContext) -> list[Step]:
        """Chooses the kernels that fill ``epilogue.out``, and packs their weights."""

    def note_state(self, buffers: Iterable[Buffer]) -> None:  # noqa: B027
        """Learns that ``buffers`` hold a session's state. Most jobs have no use for that."""


@dataclass(eq=False)
class FusedJob(Item):
    """A job whose epilogue is settled, but whose kernels are still to be chosen."""

    job: Job
    epilogue: Epilogue

    def defines(self) -> Sequence[Slot]:
        return [self.epilogue.out.buffer]
