"""A user's function in the tile language, as a kernel."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from torchlin_ir.errors import KernelError
from torchlin_ir.extensions import title_of, users_code
from torchlin_ir.size import Size
from torchlin_schedule.extensions import KERNELS
from torchlin_schedule.graph.expression import Expr, Load
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.tiles.builder import KernelBuilder
from torchlin_schedule.tiles.checked import CheckedTensor, Role
from torchlin_schedule.tiles.tensor import Lanes


@dataclass(frozen=True)
class UsersKernel(Kernel):
    composite: str
    #: Which of that composite's kernels it is.
    number: int
    #: An expression that is no load is a number.
    operands: tuple[Expr | Size, ...]
    results: tuple[Load, ...]
    attributes: dict[str, Any]
    #: A hash of the code that it emits. The function may read anything, so only that is a safe key.
    digest: str = ""

    def task(self, k: KernelBuilder) -> None:
        function = KERNELS[self.composite][self.number].function
        title = f"the kernel {title_of(function)}"
        inputs = [Role(f"in {title}, operand {n}", False) for n in range(len(self.operands))]
        outputs = [Role(f"in {title}, result {n}", True) for n in range(len(self.results))]
        pairs = zip([*self.operands, *self.results], inputs + outputs, strict=True)
        arguments = [_argument(k, x, role) for x, role in pairs]
        try:
            inspect.signature(function).bind(k, *arguments, **self.attributes)
        except TypeError as error:
            named = f", and the attributes {', '.join(self.attributes)}" * bool(self.attributes)
            raise KernelError(
                f"{title} does not fit {self.composite}: {error}. "
                f"It gets k, {len(arguments)} operands and results{named}"
            ) from None
        with users_code(f"the kernel of {self.composite}"), _closing_loops():
            if function(k, *arguments, **self.attributes) is not None:
                raise KernelError(f"{title} must store its results, and return nothing")
        for role, x in zip(outputs, self.results, strict=True):
            if not role.is_written and 0 not in x.view.shape:
                raise KernelError(f"{role.title} is never stored to")


@contextmanager
def _closing_loops() -> Iterator[None]:
    """An open loop holds the insertion point, and the frames of a traceback may keep it open."""
    try:
        yield
    except Exception as error:
        for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
            with suppress(RuntimeError):  # It is still running.
                frame.clear()
        raise


def _argument(k: KernelBuilder, x: Expr | Size, role: Role) -> Any:
    if isinstance(x, Load):
        return CheckedTensor(k.memory(x.buffer), x.view, role)
    return k.evaluate(x, [], Lanes(0, 1)) if isinstance(x, Expr) else x
