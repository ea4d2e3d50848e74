"""The schedule's entry point."""

from __future__ import annotations

from torch_mlir import ir

from torchlin_schedule.machine import Machine


def schedule_cpu(module: ir.Operation, machine: Machine, winograd: bool = True) -> None:
    """Rewrites the functions of ``module`` in place."""
