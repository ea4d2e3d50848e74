"""Stores complex numbers into a real tensor whose last axis holds their two parts."""

from __future__ import annotations

from dataclasses import dataclass

from torchlin_ir.size import product
from torchlin_schedule.graph.elements import part_of
from torchlin_schedule.graph.expression import Buffer, Expr, load, new_tensor, stand_in
from torchlin_schedule.graph.kernel import Kernel, Store
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.graph.plan import Step
from torchlin_schedule.kernels.elementwise import Elementwise
from torchlin_schedule.kernels.tasks import task_count
from torchlin_schedule.tiles.builder import KernelBuilder


@dataclass(frozen=True)
class ViewAsReal(Kernel):
    #: Its complex buffer stands for the memory of ``pairs``.
    store: Store
    pairs: Buffer

    def task(self, k: KernelBuilder) -> None:
        k.bind(self.store.out.buffer, k.memory(self.pairs).as_type(self.store.out.element))
        Elementwise((self.store,)).task(k)


def view_as_real_step(z: Expr, shape: Shape) -> Step:
    """Makes the step that writes the parts of ``z`` to a new tensor."""
    pairs = new_tensor(part_of(z.element), View.dense([*shape, 2]))
    kernel = ViewAsReal(Store(z, load(stand_in(z.element), View.dense(shape))), pairs.buffer)
    return Step("view_as_real", kernel, [pairs], task_count(2 * product(shape)), (), [z])
