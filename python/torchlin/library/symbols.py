"""Renames the symbols of an ELF object, so that code for several CPUs links into one library.

Objects come from a cache, where two CPUs' versions of a function may have one name. The linker
would keep just one of them.
"""

from __future__ import annotations

import numpy as np

_SECTION = np.dtype(
    [("name", "<u4"), ("type", "<u4"), ("flags", "<u8"), ("address", "<u8"), ("offset", "<u8"),
     ("size", "<u8"), ("link", "<u4"), ("info", "<u4"), ("alignment", "<u8"), ("entry_size", "<u8")]
)  # fmt: skip
_SYMBOL = np.dtype([("name", "<u4"), ("rest", "V20")])
#: Where the file's header has the offset of the sections' table, and their count.
_TABLE_OFFSET, _SECTION_COUNT = 0x28, 0x3C
_SYMBOL_TABLE = 2


def with_suffix(elf: bytes, suffix: str) -> bytes:
    """Adds ``suffix`` to each name that the object gives to the linker, or asks it for."""
    data = bytearray(elf)
    start = int.from_bytes(elf[_TABLE_OFFSET:][:8], "little")
    count = int.from_bytes(elf[_SECTION_COUNT:][:2], "little")
    sections = np.frombuffer(data, _SECTION, count, start)
    (table,) = sections[sections["type"] == _SYMBOL_TABLE]
    symbols = np.frombuffer(data, _SYMBOL, table["size"] // _SYMBOL.itemsize, table["offset"])
    strings = sections[table["link"]]
    names = data[strings["offset"] :][: strings["size"]]
    for symbol in symbols[table["info"] :]:  # The local ones come first.
        old = names[symbol["name"] : names.index(0, symbol["name"])]
        symbol["name"] = len(names)
        names += old + suffix.encode() + b"\0"
    strings["offset"] = len(data)
    strings["size"] = len(names)
    return bytes(data + names)
