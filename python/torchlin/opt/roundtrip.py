"""``--verify-roundtrip``: checks that IR reads back as it was written."""

from __future__ import annotations

import io
import itertools

from torch_mlir import ir

from torchlin.compiler.ir_output import write_ir
from torchlin.errors import ModelError
from torchlin.frontends.mlir import new_context


def _written(module: ir.Operation, bytecode: bool = False, generic: bool = False) -> bytes:
    printing = {} if bytecode else {"print_generic_op_form": generic}
    write_ir(module, file := io.BytesIO(), bytecode, **printing)
    return file.getvalue()


def verify_roundtrip(module: ir.Operation) -> None:
    """Compares generic forms, which leave nothing out. Each copy has a context of its own."""
    expected = _written(module, generic=True)
    for form in "text", "bytecode":
        context = new_context()
        context.allow_unregistered_dialects = module.context.allow_unregistered_dialects
        try:
            copy = ir.Module.parse(_written(module, bytecode=form == "bytecode"), context)
        except ir.MLIRError as error:
            said = " ".join(x.message for x in error.error_diagnostics[:1])
            raise ModelError(f"the IR cannot be read back from {form}: {said[:300]}") from None
        found = _written(copy.operation, generic=True)
        for pair in itertools.zip_longest(expected.splitlines(), found.splitlines(), fillvalue=b""):
            if pair[0] != pair[1]:
                old, new = (line.strip()[:300].decode(errors="replace") for line in pair)
                raise ModelError(f"a round trip through {form} changes\n  {old}\nto\n  {new}")
