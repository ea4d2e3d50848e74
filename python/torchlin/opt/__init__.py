"""``torchlin-opt``: runs passes on IR, with the command lines of ``torch-mlir-opt``."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Sequence

from torchlin.system.installation import needing_the_compiler


def main(argv: Sequence[str] | None = None) -> int:
    """Without ``argv`` the process is its own, and it starts quickly: lit runs it for each file."""
    if argv is None:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy starts one for each core.
        gc.disable()
    with needing_the_compiler(SystemExit):
        from torchlin.opt.run import run_command

    if argv is None:
        gc.freeze()
        gc.enable()
    return run_command(sys.argv[1:] if argv is None else argv, alone=argv is None)
