"""Reads ``.mlir`` and ``.mlirbc`` files, and prepares Torch IR that was made elsewhere."""

from __future__ import annotations

import codecs
import contextlib
import io
import re
import tempfile
from pathlib import Path

import numpy as np
from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin.errors import ModelError
from torchlin.frontends.upstream_onnx import restore_domains, restore_resizes
from torchlin_conversion.registry import find_rule, supported_ops
from torchlin_conversion.report import printable
from torchlin_conversion.torch_types import load_casts, load_dialects_of
from torchlin_ir import emit
from torchlin_ir.modules import archived_sizes, is_scheduled, public_functions

#: MLIR's parser recurses, and overflows the stack some way beyond this depth of brackets.
MAX_BRACKET_DEPTH = 500
_BYTECODE = b"ML\xefR"
_NOT_BRACKETS = bytes(set(range(256)) - set(b"([{<>}])"))
_MUTATION = ("torch.copy.to_tensor", "torch.tensor.literal", "torch.overwrite.tensor.contents")


def _bracket_depth(text: bytes) -> int:
    code = re.sub(rb'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|//[^\n]*|->|[<>]=', b"", text)
    brackets = np.frombuffer(code.translate(None, _NOT_BRACKETS), np.uint8)
    return int(np.where(np.isin(brackets, list(b"([{<")), 1, -1).cumsum().max(initial=0))


def new_context() -> ir.Context:
    """A context for IR from elsewhere, which may hold ``torch_c`` casts and ``tm_tensor`` ops."""
    context = emit.new_context()
    load_casts(context)
    load_dialects_of(context, "func.func(convert-torch-to-tmtensor)")
    return context


def _parse_file(path: Path) -> ir.Module:
    """Of unknown dialects it takes those that torchlin itself writes, which are IREE's."""
    try:
        return ir.Module.parseFile(str(path), new_context())
    except ir.MLIRError:
        context = new_context()
        context.allow_unregistered_dialects = True
        with contextlib.suppress(ir.MLIRError):
            module = ir.Module.parseFile(str(path), context)
            if is_scheduled(module.operation) or archived_sizes(module):
                return module
        raise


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
            return _parse_file(source)
        except UnicodeDecodeError:
            raise ModelError(f"'{path}' is not valid MLIR") from None
        except ir.MLIRError as error:
            said = f"'{path}' is not valid MLIR"
            for first in error.error_diagnostics[:1]:
                line = re.search(r'":([1-9]\d*):', str(first.location))
                said += f"{f' at line {line[1]}' if line else ''}: {first.message[:300]}"
            raise ModelError(printable(said)) from None


def _copied(given: ir.Module) -> ir.Module:
    """Copies a module into a context of our own. Ops of the user's dialects stay as they are."""
    context = new_context()
    context.allow_unregistered_dialects = True
    try:
        given.operation.verify()
        given.operation.write_bytecode(file := io.BytesIO())
        return ir.Module.parse(file.getvalue(), context)
    except ir.MLIRError as error:
        said = [first.message[:300] for first in error.error_diagnostics[:1]]
        raise ModelError(printable(": ".join(["the module is not valid", *said]))) from None


def _unwrap(module: ir.Module) -> None:
    """A module that holds just another stands for that one."""
    while len(ops := emit.operations(module.body)) == 1 and ops[0].name == "builtin.module":
        for op in emit.operations(ops[0].regions[0].blocks[0]):
            op.move_before(ops[0])
        ops[0].erase()


def _name_main(module: ir.Module, entry: str) -> None:
    ops = emit.operations(module.body)
    taken = {op.attributes["sym_name"].value: op for op in ops if "sym_name" in op.attributes}
    spare = "main" + "_" * max(map(len, taken))
    for old, new in () if entry == "main" else [("main", spare), (entry, "main")]:
        if old in taken:
            for op in ops:
                ir.SymbolTable.replace_all_symbol_uses(old, new, op)
            ir.SymbolTable.set_symbol_name(taken[old], new)


def prepare(module: ir.Operation) -> None:
    """Has torch-mlir's Torch-to-Torch passes rewrite mutation, and the ops that have no rule."""
    for op in emit.operations(module.regions[0].blocks[0]):
        if op.name == "builtin.module":
            prepare(op)
        elif op.name == "func.func":
            restore_domains(op)
            restore_resizes(op)
    names = {op.name for op in emit.walk(module)}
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


def import_mlir(source: Path | ir.Module) -> ir.Module:
    """A module of our own. A sole public function is named ``main``; several keep their names."""
    is_file = isinstance(source, Path)
    module = _parse(source) if is_file else _copied(source)
    title = f"'{source}'" if is_file else "the module"
    with module.context:
        _unwrap(module)
        if not (public := list(public_functions(module))):
            raise ModelError(printable(f"{title} has no public function"))
        if is_scheduled(module.operation):
            if any(op.name.startswith("torch") for op in emit.walk(module.operation)):
                raise ModelError(printable(f"{title} mixes Torch ops with IREE's own"))
            return module
        if len(public) == 1:
            _name_main(module, public[0])
        PassManager.parse("builtin.module(symbol-dce)").run(module.operation)
    prepare(module.operation)
    return module
