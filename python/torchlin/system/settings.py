"""Settings from the environment. They are read at each use."""

from __future__ import annotations

import math
import os
from pathlib import Path

import platformdirs

from torchlin.errors import UsageError


def _positive(name: str, default: float) -> float:
    text = os.environ.get(name)
    try:
        number = float(text or default)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise UsageError(f"{name} must be a positive number, not {text!r}")
    return number


def cache_folder() -> Path | None:
    """Gives the cache's folder, or None if the cache is turned off."""
    given = os.environ.get("TORCHLIN_CACHE")
    if given is not None and given.lower() in ("off", "0"):
        return None
    return Path(given or platformdirs.user_cache_dir("torchlin"))


def cache_bytes() -> float:
    return _positive("TORCHLIN_CACHE_GB", 10) * 1e9


def compile_seconds() -> float:
    return _positive("TORCHLIN_COMPILE_TIMEOUT", 1800)
