"""Calls a function in a child process that has little memory and time."""

import multiprocessing
import re
import resource
from dataclasses import dataclass
from pathlib import Path

_SPARE_BYTES = 1 << 30
_SECONDS = 15


@dataclass(frozen=True)
class Died:
    how: str


def _serve(function, trials, pipe):
    mapped = int(re.search(r"VmSize:\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    resource.setrlimit(resource.RLIMIT_AS, (mapped + _SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for trial in trials:
        pipe.send(function(trial))


def outcomes(function, trials):
    """Yields ``function(trial)`` for each trial, or ``Died`` if it crashes, raises or hangs."""
    context, left = multiprocessing.get_context("fork"), list(trials)
    while left:
        ours, theirs = context.Pipe(duplex=False)
        child = context.Process(target=_serve, args=(function, left, theirs))
        child.start()
        theirs.close()
        try:
            while left:
                left.pop(0)
                if not ours.poll(_SECONDS):
                    yield Died("it hangs")
                    break
                yield ours.recv()
        except EOFError:
            child.join()
            yield Died(f"it ends with {child.exitcode}")
        finally:
            child.kill()
            child.join()
