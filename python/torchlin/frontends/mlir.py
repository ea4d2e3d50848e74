"""Reads ``.mlir`` and ``.mlirbc`` files."""

from __future__ import annotations

from pathlib import Path

from torch_mlir import ir

from torchlin_ir import emit


def import_mlir(path: Path) -> ir.Module:
    return ir.Module.parseFile(str(path), emit.new_context())
