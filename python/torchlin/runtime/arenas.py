"""Memory for the temporaries of calls. A call leaves nothing there, so any may use it next."""

from __future__ import annotations

from typing import NamedTuple

from torchlin.errors import RunError
from torchlin.system.memory import Bytes, anonymous


class Arena(NamedTuple):
    address: int = 0
    size: int = 0
    memory: Bytes | None = None


NO_ARENA = Arena()


def new_arena(least: int, wanted: int) -> Arena:
    """Maps ``wanted`` bytes. Where the system refuses, it settles for less, down to ``least``."""
    slack = max(wanted - least, 0)
    while True:
        try:
            memory = anonymous(least + slack)
        except MemoryError:
            if not slack:
                raise RunError(f"the model stopped: out of memory for {least} bytes") from None
            slack //= 4
        else:
            return Arena(memory.ctypes.data, memory.size, memory)
