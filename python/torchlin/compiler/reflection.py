"""Writes into the IR what a ``.vmfb`` must tell about itself: its signature and its build."""

from __future__ import annotations

import json
from collections.abc import Iterator

from torch_mlir import ir

from torchlin.artifact import BUILD_KEY, FORMAT_VERSION, SIGNATURE_KEY, Build
from torchlin.errors import CompileError
from torchlin.interface.signature import Port, Signature
from torchlin.system.installation import iree_version
from torchlin.system.targets import Target
from torchlin_ir import emit
from torchlin_ir.dtypes import DType, stored_as
from torchlin_ir.errors import Refusal

_NUMBERS = ("i1", "i8", "i16", "i32", "i64", "f32", "f64")


def _port(name: str, kind: ir.Type, notes: dict[str, ir.Attribute]) -> Port:
    shape: list[int | str] | None = None
    element = "i64" if isinstance(kind, ir.IndexType) else str(kind)
    if isinstance(kind, ir.RankedTensorType):
        names = [size.value for size in notes.get("torchlin.sizes", [])] or [""] * kind.rank
        shape = [s if n == emit.DYNAMIC else n for n, s in zip(kind.shape, names, strict=True)]
        element = str(kind.element_type)
    if "torchlin.name" in notes:
        name = notes["torchlin.name"].value_bytes.decode(errors="replace")
    try:
        noted = notes.get("torchlin.dtype")
        dtype = stored_as(element) if noted is None else DType.named(noted.value)
    except Refusal:
        pass
    else:
        if dtype.storage == element.lstrip("su") and (shape is not None or element in _NUMBERS):
            return Port(name, dtype.name, shape)
    raise CompileError(f"{name!r} has the type {kind}, which a call cannot carry")


def _ports(main: ir.Operation, key: str, types: list[ir.Type], stem: str) -> Iterator[Port]:
    for position, kind in enumerate(types):
        notes = main.attributes[key][position] if key in main.attributes else ()
        yield _port(f"{stem}_{position}", kind, {note.name: note.attr for note in notes})


def _main(module: ir.Module) -> ir.Operation:
    symbols = ir.SymbolTable(module.operation)
    if "main" not in symbols or "function_type" not in symbols["main"].attributes:
        raise CompileError("the module has no function 'main'")
    return symbols["main"].operation


def signature_of(module: ir.Module) -> Signature:
    """The signature of a module in portable Linalg."""
    main = _main(module)
    kind, attributes = main.attributes["function_type"].value, main.attributes
    interface = attributes["torchlin.interface"].value if "torchlin.interface" in attributes else ""
    return Signature(
        list(_ports(main, "arg_attrs", kind.inputs, "input")),
        list(_ports(main, "res_attrs", kind.results, "output")),
        json.loads(interface or "{}"),
    )


def describe(module: ir.Module, target: Target) -> None:
    """Sets the reflection attributes of ``main``, which IREE keeps in the compiled module."""
    stateful = any("is_mutable" in op.attributes for op in emit.operations(module.body))
    needs = target.required_features
    build = Build(FORMAT_VERSION, iree_version(), target.name, target.architecture, needs, stateful)
    texts = {BUILD_KEY: build.to_json(), SIGNATURE_KEY: signature_of(module).to_json()}
    with module.context:
        notes = {key: ir.StringAttr.get(text) for key, text in texts.items()}
        _main(module).attributes["iree.reflection"] = ir.DictAttr.get(notes)
