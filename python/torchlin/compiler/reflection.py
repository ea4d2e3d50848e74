"""Writes into the IR what a ``.vmfb`` must tell about itself: its signature and its build."""

from __future__ import annotations

import json
from collections.abc import Iterator

from torch_mlir import ir

from torchlin.artifact import (
    BUILD_KEY,
    FORMAT_VERSION,
    SEED_FUNCTION,
    SIGNATURE_KEY,
    WEIGHTS_KEY,
    Build,
)
from torchlin.errors import CompileError, described_check
from torchlin.interface.declarations import default_function, port_of
from torchlin.interface.signature import Port, Signature
from torchlin.system.installation import iree_version
from torchlin.system.targets import Target
from torchlin_ir import emit
from torchlin_ir.abi import EXPORT_FUNCTION
from torchlin_ir.locations import place
from torchlin_ir.modules import archived_sizes, public_functions
from torchlin_ir.names import TENSOR_TYPE, WEIGHT_NOTES


def _port(name: str, kind: ir.Type, notes: dict[str, ir.Attribute]) -> Port:
    if "torchlin.name" in notes:
        name = notes["torchlin.name"].value_bytes.decode(errors="replace")
    dtype = notes["torchlin.dtype"].value if "torchlin.dtype" in notes else None
    sizes = [size.value for size in notes.get("torchlin.sizes", [])]
    if (port := port_of(name, str(kind), dtype, sizes)) is None:
        raise CompileError(f"{name!r} has the type {kind}, which a call cannot carry")
    return port


def _ports(function: ir.Operation, key: str, types: list[ir.Type], stem: str) -> Iterator[Port]:
    for position, kind in enumerate(types):
        notes = function.attributes[key][position] if key in function.attributes else ()
        yield _port(f"{stem}_{position}", kind, {note.name: note.attr for note in notes})


def _signature(function: ir.Operation) -> Signature:
    attributes = function.attributes
    kind = attributes[TENSOR_TYPE if TENSOR_TYPE in attributes else "function_type"].value
    interface = attributes["torchlin.interface"].value if "torchlin.interface" in attributes else ""
    return Signature(
        list(_ports(function, "arg_attrs", kind.inputs, "input")),
        list(_ports(function, "res_attrs", kind.results, "output")),
        json.loads(interface or "{}"),
    )


def signatures_of(module: ir.Module) -> dict[str, Signature]:
    """Reads the signature of each public function of a module in portable Linalg."""
    functions = public_functions(module)
    for name in SEED_FUNCTION, EXPORT_FUNCTION:
        functions.pop(name, None)
    if not functions:
        raise CompileError("the module has no public function")
    return {name: _signature(function) for name, function in functions.items()}


def signature_of(module: ir.Module) -> Signature:
    """Reads the signature of the function that is called if none is named."""
    signatures = signatures_of(module)
    if (name := default_function(signatures)) is None:
        raise CompileError("the module has no function 'main'")
    return signatures[name]


def describe(module: ir.Module, target: Target) -> None:
    """Sets each public function's reflection attributes, which IREE keeps in the ``.vmfb``."""
    ops = emit.operations(module.body)
    stateful = any(op.name == "ml_program.global" and "is_mutable" in op.attributes for op in ops)
    needs = target.required_features
    better = {each.name: each.required_features for each in target.better}
    build = Build(
        FORMAT_VERSION, iree_version(), target.name, target.architecture, needs, stateful, better
    )
    shared = {BUILD_KEY: build.to_json()}
    if sizes := archived_sizes(module):
        shared[WEIGHTS_KEY] = json.dumps(sizes)
    if WEIGHT_NOTES in module.operation.attributes:
        shared[WEIGHT_NOTES] = module.operation.attributes[WEIGHT_NOTES].value
    functions = public_functions(module)
    with module.context:
        for name, signature in signatures_of(module).items():
            texts = {**shared, SIGNATURE_KEY: signature.to_json()}
            attributes = functions[name].attributes
            # A scheduled function has its manifest there already.
            notes = {x.name: x.attr for x in attributes.get("iree.reflection", ())}
            notes |= {key: ir.StringAttr.get(text) for key, text in texts.items()}
            attributes["iree.reflection"] = ir.DictAttr.get(notes)


def name_places_of_checks(module: ir.Module) -> None:
    """Adds its place in the model to the message of each check that is left to IREE's compiler."""
    for op in emit.walk(module.operation):
        if op.name == "cf.assert" and not isinstance(op.location, ir.UnknownLoc):
            message = op.attributes["msg"].value_bytes.decode(errors="replace")
            text = described_check(message, place(op.location))
            op.attributes["msg"] = ir.StringAttr.get(text, module.context)
