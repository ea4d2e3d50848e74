"""``weights=``: takes the weights out of a module, into a parameter archive.

They leave before the conversion, which would transpose and merge them. So the archive holds the
user's own tensors, and one with other values can take its place. Module and archive both record
a digest of each constant that stays, and so the archive of a model that differs there is refused.
"""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from torch_mlir import ir

from torchlin.compiler.weight_roles import Roles, lift_scales
from torchlin.errors import ModelError, UsageError
from torchlin.interface.signature import tensor_text
from torchlin.system.archives import Notes, write_archive
from torchlin.system.files import atomic_write, check_writable
from torchlin_conversion import literals
from torchlin_conversion.builders.quantization.blocks import (
    fields_per_byte,
    packed_in_bytes,
    unpack,
)
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.names import attributes_of, op_name
from torchlin_conversion.report import LoweringError
from torchlin_conversion.torch_types import load_casts, tensor_type_of
from torchlin_ir import emit
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import U8
from torchlin_ir.modules import archived_sizes, copy_of, parameter
from torchlin_ir.names import WEIGHT_NOTES

#: Ops that convert without their constants, but then lose their static sizes.
_SIZING = frozenset(["onnx.Resize", "onnx.Upsample"])
#: Types of these widths take a byte for each element in the IR, but not in the archive.
_PACKED_BITS = (2, 4)
#: The name of a resource that was made from its values.
_BY_CONTENT = re.compile(r"weight_[0-9a-f]{8}(_\d+)?")


@dataclass
class Separated:
    """A module, and the weights that it expects in an archive."""

    module: ir.Module
    weights: dict[str, Array] = field(default_factory=dict)
    #: Weights that stay in the module, since a rule needs their values.
    needed: list[str] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)


def _type_text(array: Array) -> str:
    return tensor_text(array.dtype.name, array.shape)


def _digest(*values: Any) -> str:
    digest = xxhash.xxh3_64()
    for value in values:
        if isinstance(value, Tensor):
            digest.update(np.ascontiguousarray(value.array).reshape(-1).view(np.uint8).data)
        digest.update(repr(value).encode())
    return digest.hexdigest()


def _has_tables(op: ir.Operation) -> bool:
    """Tells whether an op may have what was trained in its attributes, as a forest has."""
    return (name := op_name(op)) == "onnx.Constant" or name.startswith("ai.onnx.ml.")


def _packed(tensor: Tensor) -> Tensor:
    """Packs elements of a few bits into bytes, low bits first, as ONNX stores them."""
    bits = tensor.dtype.bits
    fields = tensor.array.reshape(-1).view(np.uint8) & (2**bits - 1)
    whole = np.pad(fields, (0, -fields.size % fields_per_byte(bits)))
    return packed_in_bytes(Tensor.constant(whole), bits)


def _in_torch(value: ir.Value, tensor: Tensor, kind: ir.Type) -> ir.Value:
    """Casts ``value`` to ``kind``, which for an ONNX node may not state the element type."""
    if (declared := tensor_type_of(kind)) is None or declared.element is not None:
        return emit.value("torch_c.from_builtin_tensor", kind, value)
    sizes = ",".join(map(str, tensor.shape))
    value = _in_torch(value, tensor, emit.type_(f"!torch.vtensor<[{sizes}],{tensor.dtype.short}>"))
    return emit.value("torch.tensor_static_info_cast", kind, value)


def _given_name(op: ir.Operation) -> str:
    """Gives the user's name for a constant, or ""."""
    name = literals.name_of(op, literals.elements_of(op))
    return "" if literals.NAME not in op.attributes and _BY_CONTENT.fullmatch(name) else name


def _name_for(op: ir.Operation) -> str:
    """Names a constant that has no name of the user's: an ONNX node after that node."""
    if op.name != "torch.operator" or not isinstance(op.location, ir.NameLoc):
        return "constant"
    return str(op.location.name_str).replace("Constant -> ", "")


def _state_digests(function: ir.Operation) -> dict[str, str]:
    """Covers the first values of the buffers that a PyTorch module changes."""
    attributes = function.attributes
    if "torchlin.interface" not in attributes:
        return {}
    state = json.loads(attributes["torchlin.interface"].value).get("torch", {}).get("state", [])
    inputs = list(attributes["arg_attrs"]) if state else []
    pairs = zip(reversed(inputs), reversed(state), strict=False)
    return {notes["torchlin.name"].value: _digest(value) for notes, value in pairs}


class _Separator:
    def __init__(self, module: ir.Module) -> None:
        self.done = Separated(module)
        self._symbols = ir.SymbolTable(module.operation)
        self._functions = [op for op in emit.operations(module.body) if op.name == "func.func"]
        self._names: dict[tuple[str, int, ir.Attribute | None], str] = {}
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()
        self._globals: dict[str, tuple[ir.Attribute, ir.Type]] = {}

    def run(self, readers: Collection[str]) -> None:
        """Moves all weights out but those that the ops ``readers`` read."""
        for function in self._functions:
            lift_scales(function)
        bodies = [emit.walk(function) for function in self._functions]
        roles = Roles([op for body in bodies for op in body])
        needed = roles.feeding(readers)
        for function, body in zip(self._functions, bodies, strict=True):
            self._separate(function, body, roles, needed)

    def _separate(
        self,
        function: ir.Operation,
        body: list[ir.Operation],
        roles: Roles,
        needed: set[ir.Operation],
    ) -> None:
        kept = self.done.notes.kept
        kept |= _state_digests(function)
        seen: Counter[str] = Counter()
        uses: dict[str, int] = {}
        for op in body:
            if (tensor := roles.tensors.get(op)) is None:
                if _has_tables(op):
                    tables = map(literals.attribute_value, attributes_of(op).values())
                    kept[self._unique(op, "", seen)] = _digest(*tables)
                continue
            name = self._unique(op, given := _given_name(op), seen)
            is_weight = roles.is_weight(op, given)
            if is_weight and op not in needed:
                uses[name] = len(list(op.result.uses))
                self._move(op, name, tensor)
                continue
            if is_weight and name not in kept:
                self.done.needed.append(name)
            kept[name] = _digest(tensor)
        if "torch.onnx_meta.opset_version" in function.attributes:
            # An exporter merges equal weights, and may leave the same names for other merges.
            merged = sorted((name, count) for name, count in uses.items() if count > 1)
            kept.setdefault("which weights are shared", _digest(merged))

    def _unique(self, op: ir.Operation, given: str, seen: Counter[str]) -> str:
        """Gives a constant its name. Two share one only in copies of a function, or as a resource.

        ``seen`` counts the names so far in its function.
        """
        name = stem = given or _name_for(op)
        is_resource = bool(given) and literals.NAME not in op.attributes
        seen[stem] += not is_resource
        key = stem, seen[stem], literals.elements_of(op)
        if key not in self._names:
            while name in self._taken:
                self._repeats[stem] += 1
                name = f"{stem}_{self._repeats[stem]}"
            self._taken.add(name)
            self._names[key] = name
        return self._names[key]

    def _move(self, op: ir.Operation, name: str, tensor: Tensor) -> None:
        with op.location:
            if name not in self._globals:
                stored = _packed(tensor) if tensor.dtype.bits in _PACKED_BITS else tensor
                self.done.weights[name] = stored.array
                self.done.notes.types[name] = _type_text(tensor.array)
                with ir.InsertionPoint(self._functions[0]):
                    symbol = self._symbols.insert(_global(name, stored))
                self._globals[name] = ir.FlatSymbolRefAttr.get(symbol.value), stored.type
            with ir.InsertionPoint(op):
                symbol, kind = self._globals[name]
                value = emit.value("ml_program.global_load_const", kind, **{"global": symbol})
                if tensor.dtype.bits in _PACKED_BITS:
                    fields = unpack(Tensor.wrap(value, U8), tensor.dtype.bits, tensor.numel)
                    value = reshape(fields, tensor.shape).value
                if op.name != "arith.constant":
                    value = _in_torch(value, tensor, op.result.type)
        op.result.replace_all_uses_with(value)
        op.erase()


def _global(name: str, tensor: Tensor) -> ir.Operation:
    return emit.op(
        "ml_program.global",
        sym_name=ir.StringAttr.get(name),
        sym_visibility=ir.StringAttr.get("private"),
        type=ir.TypeAttr.get(tensor.type),
        value=parameter(name, tensor.type),
    )


def _separate(module: ir.Module, readers: Collection[str]) -> Separated:
    separator = _Separator(module)
    separator.run(readers)
    module.operation.attributes[WEIGHT_NOTES] = ir.StringAttr.get(separator.done.notes.to_json())
    return separator.done


def converted(imported: ir.Module, lower: Callable[[ir.Module], Any], archived: bool) -> Separated:
    """Converts ``imported`` with ``lower``; if ``archived``, without its weights.

    If an op is then refused, it tries again with that op's constants in.
    """
    if not archived:
        lower(imported)
        return Separated(imported)
    if archived_sizes(imported):
        raise ModelError("the module already has its weights in an archive")
    load_casts(imported.context)
    readers = set(_SIZING)
    while True:
        with imported.context, ir.Location.unknown():
            done = _separate(copy_of(imported), readers)
        try:
            lower(done.module)
        except LoweringError as error:
            if (refused := {item.op for item in error.refused}) <= readers:
                raise
            readers |= refused
        else:
            return done


def notes_of(module: ir.Module) -> Notes:
    """Gives what the archive of a model like that of ``module`` records."""
    attributes = module.operation.attributes
    return Notes.from_json(attributes[WEIGHT_NOTES].value if WEIGHT_NOTES in attributes else "{}")


def archive_path(weights: str | os.PathLike[str] | None) -> Path | None:
    """Checks, before any work, the name of an archive that is to be written.

    The suffix keeps a checkpoint from being overwritten by one who takes it for an input.
    """
    if weights is None:
        return None
    if not isinstance(weights, (str, os.PathLike)):
        raise UsageError(f"weights must be a path, not a {type(weights).__name__}")
    if (path := Path(weights)).suffix != ".irpa":
        raise UsageError(f"the weights are written to a name that ends in .irpa, not '{path}'")
    check_writable(path)
    return path


@contextmanager
def archive_written(path: Path, done: Separated) -> Iterator[Path]:
    """Writes the archive, which takes the place of ``path`` only if the block raises nothing.

    Gives the file that holds it meanwhile.
    """
    with atomic_write(path) as file:
        write_archive(file, done.weights, done.notes)
        file.flush()
        yield Path(file.name)
