"""Puts the weights into a module that was compiled with a stand-in for them.

MLIR and ``iree-compile`` would copy them five times, and learn nothing from them. A ``.vmfb`` is a
ZIP archive whose first entry, the program, gives the offset and the length of each other entry.
"""

from __future__ import annotations

import io
import mmap
import struct
import zipfile
from typing import Any

import numpy as np

from torchlin.artifact import DIGEST_LENGTH, DIGEST_MARK, Artifact, digest, start_of
from torchlin.errors import CompileError
from torchlin.system.memory import give_back, huge
from torchlin_schedule.graph.layout import round_up
from torchlin_schedule.graph.plan import Weights

#: Bytes. It is a multiple of 64, and large enough for IREE to give it an entry of its own.
STAND_IN = 64 * 1031
#: A local header, its ZIP64 sizes and the head of its padding. IREE marks padding in this way.
_HEADER, _PADDING = 30 + 20 + 4, 0xFECA
_BLOCK = 1 << 18
#: Bytes of weights that are held twice, before the memory of their arrays is given back.
_MOST_HELD = 1 << 24


def _write_weights(entry: Any, weights: Weights) -> None:
    held = 0
    for piece in weights.pieces():
        for start in range(0, piece.size, _BLOCK):  # Its checksum is taken while it is cached.
            entry.write(piece[start : start + _BLOCK].data)
        if (held := held + piece.size) >= _MOST_HELD:
            give_back()
            held = 0


def filled(hollow: Artifact, weights: Weights) -> Artifact:
    old, growth = hollow.data.tobytes(), weights.size - STAND_IN
    with zipfile.ZipFile(io.BytesIO(old)) as archive:
        entries = archive.infolist()
        contents = list(map(archive.read, entries))
    starts = [start_of(hollow.data.data, entry) for entry in entries]
    gap = next(n for n, data in enumerate(contents) if data == bytes(STAND_IN))
    origin = round_up(starts[0] + len(contents[0]), 64)
    for n in range(gap, len(entries)):
        was = starts[n] - origin, len(contents[n])
        starts[n] += growth * (n > gap)
        now = starts[n] - origin, weights.size if n == gap else was[1]
        if contents[0].count(place := struct.pack("<QQ", *was)) != 1:
            raise CompileError("this iree-compile lays out its files in an unknown way")
        contents[0] = contents[0].replace(place, struct.pack("<QQ", *now))
    memory: Any = huge(mmap.mmap(-1, len(old) + growth + _BLOCK, access=mmap.ACCESS_COPY))
    with zipfile.ZipFile(memory, "w") as archive:
        archive.comment = DIGEST_MARK + bytes(DIGEST_LENGTH)
        for n, name in enumerate(entry.filename for entry in entries):
            note, padding = zipfile.ZipInfo(name), starts[n] - memory.tell() - _HEADER - len(name)
            note.extra = struct.pack("<HH", _PADDING, padding) + bytes(padding)
            with archive.open(note, "w", force_zip64=True) as entry:
                if n == gap:
                    _write_weights(entry, weights)
                else:
                    entry.write(contents[n])
    data = np.frombuffer(memory, np.uint8, memory.tell())
    data[-DIGEST_LENGTH:] = list(digest(data))
    return Artifact(data, hollow.label)
