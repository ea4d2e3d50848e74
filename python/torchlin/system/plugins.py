"""Runs the code that registers users' rules, passes and kernels: plug-ins, and single files."""

from __future__ import annotations

import functools
import hashlib
import importlib.machinery
import importlib.metadata
import importlib.util
import os
import sys
from pathlib import Path

from torchlin.errors import ModelError, PluginError, UsageError
from torchlin.system.files import check_readable
from torchlin_ir import extensions

GROUP = "torchlin.plugins"
_CHOICE = "TORCHLIN_PLUGINS"


def _chosen() -> list[importlib.metadata.EntryPoint]:
    found = sorted(importlib.metadata.entry_points(group=GROUP), key=lambda entry: entry.name)
    if (given := os.environ.get(_CHOICE)) is None:
        return found
    names = [] if given.lower() in ("off", "0") else given.replace(",", " ").split()
    installed = [entry.name for entry in found]
    if missing := [name for name in names if name not in installed]:
        known = f"those installed are {', '.join(installed)}" if installed else "none is installed"
        raise UsageError(f"{_CHOICE} names the plug-in '{missing[0]}', but {known}")
    return [entry for name in names for entry in found if entry.name == name]


def _load(entry: importlib.metadata.EntryPoint) -> str:
    title = f"{entry.name} ({entry.dist.name} {entry.dist.version})" if entry.dist else entry.name
    try:
        with extensions.as_plugin():
            if callable(loaded := entry.load()):
                loaded()
    except Exception as error:
        raise PluginError(
            f"the plug-in {title} failed to load\n{extensions.users_traceback(error)}\n"
            f"hint: {_CHOICE}=off goes on without plug-ins"
        ) from error
    return title


@functools.cache
def load_plugins() -> tuple[str, ...]:
    """Imports the installed plug-ins, once. Gives each one's name, package and version."""
    return tuple(map(_load, _chosen()))


def load_patterns(path: str | os.PathLike[str]) -> None:
    """Runs a file of the user's. An exception in it keeps its traceback."""
    path = Path(path)
    check_readable(path, ModelError)
    name = "torchlin_patterns_" + hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:12]
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with extensions.users_code(str(path)):
        loader.exec_module(module)
