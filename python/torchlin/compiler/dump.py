"""``--dump``: keeps what each stage of a compile made, as files that the tools read again."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from torch_mlir import ir

from torchlin.compiler.ir_output import write_ir
from torchlin.errors import OutputError
from torchlin.system.files import atomic_write

_STAGES = {"torch": "1-torch.mlir", "linalg": "2-linalg.mlir", "final": "3-final.mlir"}
_PLAN, _COMMAND, _LOG = "plan.txt", "iree-compile.sh", "iree-compile.log"
_KERNELS = "kernels-*.mlir"


class Dump:
    """Keeps the stages of a compile. With no folder it keeps nothing, and is false."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = None if folder is None else Path(folder)
        if self.folder is not None:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
                for name in *_STAGES.values(), _PLAN, _KERNELS, _COMMAND, _LOG:
                    for earlier in self.folder.glob(name):
                        earlier.unlink()
            except OSError as error:
                raise OutputError(f"cannot use the folder '{folder}': {error.strerror}") from None

    def __bool__(self) -> bool:
        return self.folder is not None

    @property
    def hint(self) -> str:
        if self.folder is None:
            return "hint: 'torchlin compile --dump FOLDER' keeps each stage and the command"
        return f"hint: 'sh {shlex.quote(str(self.folder / _COMMAND))}' repeats this"

    def stage(self, name: str, module: ir.Module) -> None:
        if self.folder is not None:
            with atomic_write(self.folder / _STAGES[name]) as file:
                write_ir(module.operation, file, bytecode=False)

    def plan(self, plan: object) -> None:
        if self:
            self._write(_PLAN, f"{plan}\n".encode(errors="replace"))

    def kernels(self, batch: int, text: str) -> None:
        self._write(_KERNELS.replace("*", str(batch)), text.encode())

    def command(self, program: str, flags: Sequence[str]) -> None:
        words = [program, _STAGES["final"], "-o", "model.vmfb", *flags]
        lines = ["#!/bin/sh", 'cd "$(dirname "$0")" || exit 1']
        lines.append(f'export PATH={shlex.quote(os.path.dirname(program))}:"$PATH" TMPDIR=.')
        lines.append(" \\\n    ".join(map(shlex.quote, words)))
        self._write(_COMMAND, os.fsencode("\n".join(lines) + "\n"))

    def log(self, said: bytes) -> None:
        self._write(_LOG, said)

    def _write(self, name: str, data: bytes) -> None:
        if self.folder is not None:
            with atomic_write(self.folder / name) as file:
                file.write(data)


NO_DUMP = Dump()
