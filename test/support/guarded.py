"""Compiles a small function of Linalg with IREE alone, with or without one of the guards."""

import json

import pytest

from support.with_mlir import compile_text
from torchlin.errors import CompileError

#: Runs a test with the guard, and expects it to fail without.
with_and_without = pytest.mark.parametrize(
    "guarded",
    [
        True,
        pytest.param(
            False,
            marks=[
                pytest.mark.full,
                pytest.mark.xfail(
                    strict=True, raises=(AssertionError, CompileError), reason="the fault in IREE"
                ),
            ],
        ),
    ],
)


def compile_for_iree(function, guards, guarded):
    """Guards that the module claims to have are left out. Spaces separate their names."""
    claim = "" if guarded else f"attributes {{torchlin.guards = {json.dumps(guards.split())}}}"
    return compile_text(f"module {claim} {{ {function} }}", schedule=False)
