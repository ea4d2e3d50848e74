"""Memory for the temporaries of calls. All graphs share it, since a call leaves nothing there."""

from __future__ import annotations

import mmap
import weakref
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from torchlin.errors import RunError
from torchlin.system.memory import huge


class Block:
    """Aligned to a page. What is never touched costs nothing."""

    def __init__(self, size: int) -> None:
        try:
            memory = mmap.mmap(-1, -(-max(size, 1) // 8) * 8, access=mmap.ACCESS_COPY)
        except (OSError, OverflowError):
            raise RunError(f"the model stopped: out of memory for {size} bytes") from None
        huge(memory)
        self.bytes: NDArray[np.uint8] = np.frombuffer(memory, np.uint8)
        self.words = self.bytes.view(np.int64)
        self.address, self.size = self.bytes.ctypes.data, self.bytes.size


class Arenas:
    """One block for each call that has run at the same time."""

    def __init__(self) -> None:
        self._idle: list[Block] = []

    def take(self, size: int) -> Block:
        with suppress(IndexError):
            if (block := self._idle.pop()).size >= size:
                return block
        return Block(size)

    def give_back(self, block: Block) -> None:
        self._idle.append(block)


_alive: weakref.WeakSet[Arenas] = weakref.WeakSet()


def shared_arenas() -> Arenas:
    """They are freed with the last graph that holds them."""
    arenas = next(iter(_alive), None) or Arenas()
    _alive.add(arenas)
    return arenas
