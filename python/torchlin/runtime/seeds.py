"""Seeds the random numbers of a compiled model."""

from __future__ import annotations

import numbers
from typing import Any

from iree._runtime.libs import _runtime as rt

from torchlin.artifact import SEED_FUNCTION, Artifact
from torchlin.errors import RunError, UsageError


def check_seed(seed: int) -> None:
    if not (isinstance(seed, numbers.Integral) and 0 <= seed < 2**64):
        raise UsageError(f"seed must be an integer from 0 to 2**64 - 1, not {seed!r}")


def set_seed(artifact: Artifact, context: Any, seed: int) -> None:
    """Restarts the draws of ``artifact`` in one of its contexts, if it has any."""
    function = artifact.module.lookup_function(SEED_FUNCTION)
    if function is not None:
        arguments = rt.VmVariantList(1)
        arguments.push_int((int(seed) + 2**63) % 2**64 - 2**63)
        context.invoke(function, arguments, rt.VmVariantList(0))
    elif artifact.build.stateful:
        raise RunError(f"{artifact.label} cannot be seeded: compile the model again")
