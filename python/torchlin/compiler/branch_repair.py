"""Repairs a fault in the bytecode that IREE writes for branches, which gives wrong values.

A branch hands its arguments over by a list of moves between registers. IREE orders the list so that
no register is overwritten before it is read, but overlooks that a 64-bit register is also two
32-bit ones. This finds such lists in the disassembly and puts them in order, in place.
"""

from __future__ import annotations

import mmap
import re
import struct
import subprocess
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from torch_mlir import ir

from torchlin.errors import CompileError
from torchlin.system.installation import iree_program
from torchlin_conversion.iree_faults.control_flow import OPAQUE_ZERO

_Move = tuple[str, str]
_LIST = re.compile(r"\^bb\d+\((%\w+->[^)]*)\)")
#: The high bits of a register's number: an integer, a reference, a reference that is given away.
_KINDS = {"i": 0, "r": 0x8000, "R": 0xC000}
_DUMP = "iree-dump-module"
_HOPELESS = "iree-compile wrote a faulty branch for this model's control flow"


def _scratch(function: str, lists: Sequence[Sequence[_Move]]) -> set[str]:
    """The registers that only ever hold a value for the length of one list."""
    pairs = re.findall(r"%i(\d+)(?::(\d+))?", _LIST.sub("", function))
    lasting = {f"i{number}" for pair in pairs for number in pair}
    for moves in lists:
        for n, (source, target) in enumerate(moves):
            if all(source != earlier for _, earlier in moves[:n]):
                lasting.add(source)
            if all(target != later for later, _ in moves[n + 1 :]):
                lasting.add(target)
    return {target for moves in lists for _, target in moves} - lasting


def in_order(moves: Sequence[_Move], scratch: set[str]) -> list[_Move]:
    """``moves``, reordered if an integer register is overwritten before it is read."""
    plain = [move for move in moves if move[0][0] == "i" and scratch.isdisjoint(move)]
    if all(source != target for n, (source, _) in enumerate(plain) for _, target in plain[:n]):
        return list(moves)
    ordered: list[_Move] = []
    while plain:
        sources = {source for source, _ in plain}
        ready = [move for move in plain if move[1] not in sources]
        if not ready:
            raise CompileError(_HOPELESS)
        ordered += ready
        plain = [move for move in plain if move not in ready]
    left = iter(ordered)
    return [next(left) if move in ordered else move for move in moves]


def _encoded(moves: Sequence[_Move]) -> bytes:
    numbers = [_KINDS[register[0]] | int(register[1:]) for move in moves for register in move]
    return struct.pack(f"<{1 + len(numbers)}H", len(moves), *numbers)


def _disassembly(path: Path) -> str:
    command = [iree_program(_DUMP) or _DUMP, "--output=disassembly", str(path)]
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        raise CompileError(f"{_DUMP}, which checks the model's branches, failed")
    return done.stdout.decode(errors="replace")


def has_branches(module: ir.Operation) -> bool:
    """Whether the conversion left loops or branches outside kernels."""
    return OPAQUE_ZERO in ir.SymbolTable(module)


def repair_branches(path: Path) -> None:
    """Repairs the ``.vmfb`` at ``path``, or raises ``CompileError``."""
    repairs: Counter[tuple[bytes, bytes]] = Counter()
    for function in _disassembly(path).split("^bb0:"):
        lists = [re.findall(r"%(\w+)->%(\w+)", found) for found in _LIST.findall(function)]
        scratch = _scratch(function, lists)
        for moves in lists:
            if (ordered := in_order(moves, scratch)) != moves:
                repairs[_encoded(moves), _encoded(ordered)] += 1
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        for (old, new), count in repairs.items():
            places = [found.start() for found in re.finditer(re.escape(old), data)]
            if len(places) != count:  # Then one of them may be a weight.
                raise CompileError(_HOPELESS)
            for at in places:
                data[at : at + len(old)] = new
