"""Finds the parts of IREE's wheels without importing its packages, which takes most of a second."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from torchlin_ir.errors import TorchlinError

#: When torchlin was imported. The cache trusts only source files that have not changed since.
IMPORTED_AT = time.time()
IMPORTED_BY = os.getpid()


def check_system() -> None:
    """Refuses a system whose threads and calling convention the compiled code does not know."""
    if sys.platform != "linux":
        raise TorchlinError(
            f"torchlin runs only on Linux, and this system is {sys.platform}: "
            "use a container, or WSL on Windows"
        )


@contextmanager
def needing_the_compiler(error: Callable[[str], BaseException]) -> Iterator[None]:
    """Explains an import that fails in the small install, which has only what ``load`` needs."""
    try:
        yield
    except ModuleNotFoundError as missing:
        if importlib.util.find_spec("torch_mlir") is not None:
            raise
        raise error(
            f"the package {missing.name} is missing, so only torchlin.load works here: "
            "for the rest, install torchlin without --no-deps"
        ) from None


def iree_program(name: str) -> str | None:
    """Finds ``iree-compile`` or another of IREE's programs, if it is installed."""
    spec = importlib.util.find_spec("iree")
    for root in (spec and spec.submodule_search_locations) or ():
        for folder in "compiler/_mlir_libs", "_runtime_libs":
            if found := shutil.which(name, path=Path(root, folder)):
                return found
    return None


def iree_version() -> str:
    """Gives the release of IREE's runtime, such as ``3.14.0``. The compiler has the same."""
    from iree._runtime_libs.version import VERSION

    return VERSION.partition("rc")[0]
