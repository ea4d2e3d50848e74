"""Writes IR to a file or to standard output."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from torch_mlir import ir

from torchlin.system.files import atomic_write


@contextmanager
def open_output(path: str | os.PathLike[str] | None) -> Iterator[BinaryIO]:
    """Opens ``path`` to be written atomically; None or ``-`` is standard output."""
    if path is None or os.fspath(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with atomic_write(path) as file:
            yield file


class _Sink:
    """Holds back a write error: an exception must not unwind through MLIR's printer."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.error: BaseException | None = None

    def write(self, data: bytes) -> None:
        if self.error is None:
            try:
                self.file.write(data)
            except BaseException as error:
                self.error = error


def write_ir(op: ir.Operation, file: BinaryIO, bytecode: bool, **printing: Any) -> None:
    sink = _Sink(file)
    if bytecode:
        op.write_bytecode(sink)
    else:
        op.print(file=sink, binary=True, **printing)
    if sink.error is not None:
        raise sink.error
