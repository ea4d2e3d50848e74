"""Checks files and folders, each model in a process of its own, which may crash or hang."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from torchlin.checking.compare import Tolerance
from torchlin.checking.modes import Mode
from torchlin.checking.progress import status_line
from torchlin.checking.report import Report, Status
from torchlin.errors import ModelError, UsageError

_SUFFIXES = (".onnx", ".pt2", ".mlir", ".mlirbc")


@dataclass(frozen=True)
class _Job:
    inputs: Sequence[tuple[str | None, Any]]
    tolerance: Tolerance
    reproducers: Path
    patterns: Sequence[Path]
    mode: Mode


def _models(path: Path, reproducers: Path) -> list[Path]:
    """The models in a folder and below it, without hidden ones and earlier reproducers."""
    if not path.is_dir():
        return [path]
    found = []
    for parent, folders, files in os.walk(path):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and Path(parent, name).resolve() != reproducers.resolve()
        ]
        shown = (Path(parent, name) for name in files if not name.startswith("."))
        found += [file for file in shown if file.suffix.lower() in _SUFFIXES]
    if not found:
        raise ModelError(f"the folder '{path}' holds no {', '.join(_SUFFIXES)} file")
    return sorted(found)


def _work(path: Path, job: _Job, scratch: str, parent: Connection) -> None:
    """Sends the report with each piece of news, and last with None."""
    if hasattr(os, "setsid"):
        os.setsid()  # So that iree-compile can be ended together with this process.
    tempfile.tempdir = scratch  # The parent removes it, even if this process is killed.
    from torchlin.checking.stages import Check, subject_of
    from torchlin.checking.subject import Subject
    from torchlin.system.plugins import load_patterns

    def subject() -> Subject:
        for file in job.patterns:
            load_patterns(file)
        args = [array for name, array in job.inputs if name is None]
        named = {name: array for name, array in job.inputs if name is not None}
        return subject_of(path, args, named, None)

    report = Report(str(path))

    def show(text: str) -> None:
        parent.send((report, text))

    Check(report, job.tolerance, job.reproducers, show, job.mode).run(subject)
    parent.send((report, None))


def _stop(child: Any) -> None:
    """Ends the child, and what it started. The group is gone once the child has been waited for."""
    if hasattr(os, "killpg"):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.join()


def _cut_short(report: Report, status: Status, reason: str, seconds: float) -> None:
    running = [stage for stage in report.stages if stage.status == "running"]
    if not running and any(stage.status != "skipped" for stage in report.stages):
        report.notes.append(f"the search for the op at fault did not finish: {reason}")
        if not report.passed:
            return
    stage = running[0] if running else report.stage("import")
    stage.status, stage.message = status, reason
    stage.seconds += seconds


def _exit_reason(code: int | None) -> str:
    if code is not None and code < 0:
        return f"the process died: {signal.strsignal(-code)}"
    return f"the process ended with status {code}"


def _check_in_child(path: Path, job: _Job, timeout: float, show: Callable[[str], None]) -> Report:
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    scratch = tempfile.TemporaryDirectory(prefix="torchlin-", ignore_cleanup_errors=True)
    child = context.Process(target=_work, args=(path, job, scratch.name, sender))
    report, start = Report(str(path)), time.monotonic()
    last = start
    child.start()
    sender.close()
    try:
        while (left := start + timeout - time.monotonic()) > 0:
            if not receiver.poll(min(left, 3600)):
                continue
            report, news = receiver.recv()
            if news is None:
                return report
            last = time.monotonic()
            show(news)
        _cut_short(report, "timed out", f"no result in {timeout:g} s", time.monotonic() - last)
    except (EOFError, OSError):
        seconds = time.monotonic() - last
        multiprocessing.connection.wait([child.sentinel], 5)
        _stop(child)
        _cut_short(report, "crashed", _exit_reason(child.exitcode), seconds)
    finally:
        if child.exitcode is None:
            _stop(child)
        receiver.close()
        scratch.cleanup()
    return report


def check_files(
    paths: Sequence[str | os.PathLike[str]],
    inputs: Sequence[tuple[str | None, Any]] = (),
    *,
    rtol: float = 1e-3,
    atol: float = 1e-3,
    precision: str = "highest",
    quantize: str | None = None,
    timeout: float = 1800,
    reproducers: Path = Path("torchlin-reproducers"),
    patterns: Sequence[Path] = (),
) -> list[Report]:
    """``inputs`` holds a name or None with each array. ``timeout`` is in seconds for each model."""
    if not timeout > 0:
        raise UsageError(f"the time limit must be positive, not {timeout}")
    job = _Job(inputs, Tolerance(rtol, atol), reproducers, patterns, Mode(precision, quantize))
    models = [model for path in paths for model in _models(Path(path), reproducers)]
    reports: list[Report] = []
    with status_line() as show:

        def news(text: str) -> None:
            show(f"[{len(reports) + 1}/{len(models)}] {models[len(reports)]}: {text}")

        for model in models:
            news("starting")
            reports.append(_check_in_child(model, job, timeout, news))
    return reports
