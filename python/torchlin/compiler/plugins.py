"""``--load-patterns``: runs a user's Python file, so that its ``@lowers`` rules register."""

from __future__ import annotations

import hashlib
import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path

from torchlin.errors import ModelError
from torchlin.system.files import check_readable


def load_patterns(path: str | os.PathLike[str]) -> None:
    """Runs files of the user's rules. An exception in one keeps its traceback."""
    path = Path(path)
    check_readable(path, ModelError)
    name = "torchlin_patterns_" + hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:12]
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
