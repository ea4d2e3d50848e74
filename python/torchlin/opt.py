"""``torchlin-opt``: runs passes on MLIR text."""

from __future__ import annotations

import sys

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin_conversion.driver import convert_to_linalg
from torchlin_ir import emit


def main() -> int:
    flags = [word.lstrip("-") for word in sys.argv[1:] if word.startswith("-") and word != "-"]
    path = next((word for word in sys.argv[1:] if not word.startswith("-")), None)
    with open(0 if path is None else path, encoding="utf-8") as file:
        text = file.read()
    for chunk in text.split("// -----") if "split-input-file" in flags else [text]:
        with emit.new_context():
            module = ir.Module.parse(chunk)
            for flag in flags:
                if flag == "convert-torch-to-linalg":
                    convert_to_linalg(module.operation)
                elif flag != "split-input-file":
                    PassManager.parse(f"builtin.module({flag})").run(module.operation)
            print(module)
    return 0
