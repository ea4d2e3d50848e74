"""What users add to the schedule: kernels for composites, and configs for GEMMs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from torchlin_ir.errors import KernelError
from torchlin_ir.extensions import Table

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MOST_TASKS = 1024


@dataclass(frozen=True)
class UserKernel:
    function: Callable[..., Any]
    tasks: int


@dataclass(frozen=True)
class GemmShape:
    """``batch`` products of [m, k] by [k, n]. A size that is known only at run time is None."""

    batch: int | None
    m: int | None
    n: int | None
    k: int | None
    #: The type in which A reaches the microkernel, such as "f32".
    element: str
    #: The f32 elements in a vector register of the target.
    lanes: int


_Chooser: TypeAlias = Callable[[GemmShape], Mapping[str, int] | None]

KERNELS: Table[UserKernel] = Table("kernels")
GEMM_CONFIGS: Table[_Chooser] = Table("configs")


def kernel(composite: str, /, *, tasks: int = 1) -> Callable[[_Function], _Function]:
    """Registers a function in the tile language as the CPU kernel of a composite.

    It gets the builder ``k``, the operands and the results by position, and the attributes by name.
    It runs once for each of ``tasks`` tasks, which may run at the same time.
    """
    if not isinstance(composite, str) or not composite:
        raise KernelError('kernel takes the name of a composite, as in @kernel("linear_relu")')
    if type(tasks) is not int or not 1 <= tasks <= _MOST_TASKS:
        raise KernelError(f"tasks must be an integer from 1 to {_MOST_TASKS}, not {tasks!r}")

    def register(function: _Function) -> _Function:
        KERNELS.add(composite, UserKernel(function, tasks))
        return function

    return register


def gemm_config(function: _Function) -> _Function:
    """Registers a function that gives a ``GemmShape`` some of mr, nr, mc, nc and kc, or None."""
    if not callable(function):
        raise KernelError("gemm_config decorates a function, and takes no arguments")
    GEMM_CONFIGS.add("gemm", function)
    return function
