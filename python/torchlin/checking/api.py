"""``torchlin.check``."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torchlin.checking.compare import Tolerance
from torchlin.checking.modes import Mode
from torchlin.checking.progress import status_line
from torchlin.checking.report import Report
from torchlin.checking.stages import Check, subject_of


def check(
    model: Any,
    args: Any = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    rtol: float = 1e-3,
    atol: float = 1e-3,
    precision: str = "highest",
    quantize: str | None = None,
    reproducers: str | os.PathLike[str] | None = None,
) -> Report:
    """Compiles ``model``, compares it with its reference, and names the op at fault if they differ.

    A model that fails does not raise: see the report's ``passed``, ``stages`` and ``fault``. A
    reproducer goes under the folder ``reproducers``, or else into a new temporary folder. With
    ``precision`` or ``quantize``, that compile is checked as well, by its own bound.
    """
    is_path = isinstance(model, (str, os.PathLike))
    report = Report(str(os.fspath(model)) if is_path else type(model).__name__)
    folder = None if reproducers is None else Path(reproducers)
    with status_line() as show:
        one = Check(report, Tolerance(rtol, atol), folder, show, Mode(precision, quantize))
        one.run(lambda: subject_of(model, args, kwargs or {}, dynamic_shapes))
    return report
