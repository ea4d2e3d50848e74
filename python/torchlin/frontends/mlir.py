"""Reads ``.mlir`` and ``.mlirbc`` files, and prepares Torch IR that was made elsewhere."""

from __future__ import annotations

import codecs
import contextlib
import re
import tempfile
from pathlib import Path

import numpy as np
from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin.errors import ModelError
from torchlin_conversion.registry import find_rule, supported_ops
from torchlin_conversion.report import printable
from torchlin_ir import emit

#: MLIR's parser recurses, and overflows the stack some way beyond this depth of brackets.
MAX_BRACKET_DEPTH = 500
_BYTECODE = b"ML\xefR"
_NOT_BRACKETS = bytes(set(range(256)) - set(b"([{<>}])"))
_MUTATION = ("torch.copy.to_tensor", "torch.tensor.literal", "torch.overwrite.tensor.contents")


def _bracket_depth(text: bytes) -> int:
    code = re.sub(rb'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|//[^\n]*|->|[<>]=', b"", text)
    brackets = np.frombuffer(code.translate(None, _NOT_BRACKETS), np.uint8)
    return int(np.where(np.isin(brackets, list(b"([{<")), 1, -1).cumsum().max(initial=0))


def _parse(path: Path) -> ir.Module:
    with contextlib.ExitStack() as stack:
        source, data = path, path.read_bytes()
        if not data.startswith(_BYTECODE) and _bracket_depth(data) > MAX_BRACKET_DEPTH:
            raise ModelError(f"'{path}' nests brackets more than {MAX_BRACKET_DEPTH} deep")
        if data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            # Locations name a file only if the parser reads one.
            source = Path(stack.enter_context(tempfile.TemporaryDirectory()), path.name)
            encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-16"
            source.write_bytes(data.decode(encoding, errors="replace").encode())
        del data
        try:
            return ir.Module.parseFile(str(source), emit.new_context())
        except UnicodeDecodeError:
            raise ModelError(f"'{path}' is not valid MLIR") from None
        except ir.MLIRError as error:
            said = f"'{path}' is not valid MLIR"
            for first in error.error_diagnostics[:1]:
                line = re.search(r'":([1-9]\d*):', str(first.location))
                said += f"{f' at line {line[1]}' if line else ''}: {first.message[:300]}"
            raise ModelError(printable(said)) from None


def _is_public(op: ir.Operation) -> bool:
    return (
        "sym_visibility" not in op.attributes or op.attributes["sym_visibility"].value == "public"
    )


def _name_entry_main(module: ir.Module, path: Path) -> None:
    ops = emit.operations(module.body)
    functions = {op.attributes["sym_name"].value: op for op in ops if op.name == "func.func"}
    public = [
        name for name, op in functions.items() if len(op.regions[0].blocks) and _is_public(op)
    ]
    entry = next((name for name in ("main", "forward") if name in public), None)
    if entry is None and len(public) != 1:
        found = f"the public functions {', '.join(public)}" if public else "no public function"
        raise ModelError(printable(f"'{path}' has {found}: it needs just one, or one named main"))
    entry = entry or public[0]
    for name in public:
        if name != entry:
            ir.SymbolTable.set_visibility(functions[name], "private")
    taken = {op.attributes["sym_name"].value: op for op in ops if "sym_name" in op.attributes}
    spare = "main" + "_" * max(map(len, taken))
    for old, new in () if entry == "main" else [("main", spare), (entry, "main")]:
        if old in taken:
            for op in ops:
                ir.SymbolTable.replace_all_symbol_uses(old, new, op)
            ir.SymbolTable.set_symbol_name(taken[old], new)
    PassManager.parse("builtin.module(symbol-dce)").run(module.operation)


def prepare(module: ir.Operation) -> None:
    """Has torch-mlir's Torch-to-Torch passes rewrite mutation, and the ops that have no rule."""
    names: set[str] = set()

    def note(op: ir.Operation) -> ir.WalkResult:
        names.add(op.name)
        return ir.WalkResult.ADVANCE

    module.walk(note)
    ops = [
        name.removeprefix("torch.") for name in names if re.match(r"torch\.(aten|prims)\.", name)
    ]
    passes = []
    if names.intersection(_MUTATION):
        passes += ["torch-reduce-op-variants", "canonicalize", "torch-maximize-value-semantics"]
    if passes or not all(map(find_rule, ops)):
        kept = ",".join(
            name for name in supported_ops() if re.fullmatch(r"(aten|prims)[\w.]+", name)
        )
        passes += [f"torch-decompose-complex-ops{{legal-ops={kept}}}", "canonicalize"]
        # Whatever these passes cannot handle, the conversion refuses by name.
        with module.context, contextlib.suppress(ir.MLIRError):
            PassManager.parse(f"builtin.module(func.func({','.join(passes)}))").run(module)


def import_mlir(path: Path) -> ir.Module:
    """The file's module, in which the only public function is ``main``."""
    module = _parse(path)
    with module.context:
        _name_entry_main(module, path)
    prepare(module.operation)
    return module
