"""What can come of a case, and a child process for work that may crash or hang."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from torchlin.errors import CompileError, InputError, RunError, TorchlinError

#: The kinds that are no fault of torchlin's. Every other kind is a failure.
HARMLESS = {
    "ok": "the reference's values",
    "oracle": "a second reference sides with torchlin",
    "lenient": "right, but it answers sizes that do not fit otherwise than the reference",
    "skipped": "the reference crashed, or there is no program",
}
FAILURES = {
    "wrong": "a wrong value, shape or type",
    "refusal": "torchlin refused a valid program",
    "compile": "iree-compile failed",
    "stopped": "the module did not load, or stopped on valid inputs",
    "traceback": "an error that nobody raised on purpose",
    "crash": "a signal",
    "hang": "out of time",
}


class Verdict(NamedTuple):
    kind: str
    detail: str = ""

    @property
    def is_failure(self) -> bool:
        return self.kind not in HARMLESS

    @staticmethod
    def of(error: Exception) -> Verdict:
        if isinstance(error, CompileError):
            return Verdict("compile", str(error))
        if isinstance(error, (RunError, InputError)):
            return Verdict("stopped", str(error))
        if isinstance(error, TorchlinError):
            return Verdict("refusal", str(error))
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Verdict("traceback", f"{Path(frame.filename).name}:{frame.lineno} {error!r}")


def _serve(work: Callable[[], object], sink: int, seconds: int) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(seconds)
    try:
        # On a new thread: OpenMP would wait for the parent's workers, which a fork leaves behind.
        result = ThreadPoolExecutor(1).submit(work).result()
    except Exception as error:
        result = Verdict.of(error)
    with os.fdopen(sink, "wb") as pipe:
        pickle.dump(result, pipe)


def isolated(work: Callable[[], object], seconds: int):
    """The result of ``work()`` in a forked child, or a verdict if that raises or dies."""
    source, sink = os.pipe()
    if not (child := os.fork()):
        try:
            _serve(work, sink, seconds)
        finally:
            os._exit(0)
    os.close(sink)
    try:
        with os.fdopen(source, "rb") as pipe:
            data = pipe.read()
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)  # Also its iree-compile.
        status = os.waitpid(child, 0)[1]
    if not os.WIFSIGNALED(status):
        return pickle.loads(data) if data else Verdict("crash", "no result")
    if os.WTERMSIG(status) == signal.SIGALRM:
        return Verdict("hang", f"over {seconds} s")
    return Verdict("crash", signal.Signals(os.WTERMSIG(status)).name)
