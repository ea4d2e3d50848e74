"""What ONNX's own definitions say of a node: whether it is valid, its types, its function body."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torchlin.errors import ModelError
from torchlin.frontends.onnx.file import quoted, text
from torchlin.frontends.onnx.library import native, pb
from torchlin_ir.constants import Array

OLDEST_OPSET = 7
#: The domains of ONNX Runtime's own ops.
_RUNTIME_OPSETS = {"com.microsoft": 1, "com.microsoft.nchwc": 1}
_ONNX_ERRORS = (
    native.checker.ValidationError,
    native.shape_inference.InferenceError,
    native.defs.SchemaError,
    RuntimeError,
    ValueError,
    IndexError,
)


def domain_of(name: str | bytes) -> str:
    return "" if name == "ai.onnx" else text(name)


def opsets_of(owner: pb.ModelProto | pb.FunctionProto) -> dict[str, int]:
    opsets = {domain_of(entry.domain): entry.version for entry in owner.opset_import}
    newest = native.defs.schema_version_map()[""][1]
    if not 1 <= opsets.get("", 1) <= newest:
        raise ModelError(f"the model has opset {opsets['']}, but the newest known is {newest}")
    return opsets


def model_opsets(model: pb.ModelProto) -> dict[str, int]:
    """The model's imports, and as in ONNX Runtime the newest opset of each other known domain.

    A model with no import at all gets none, since that is how a truncated file looks.
    """
    known = {domain: span[1] for domain, span in native.defs.schema_version_map().items()}
    return known | _RUNTIME_OPSETS | opsets_of(model) if model.opset_import else {}


@dataclass(frozen=True)
class Definition:
    """An op's schema at one opset, with its attributes read out once."""

    schema: Any
    opset: int
    attributes: Mapping[str, Any]
    #: The code of each attribute's type, and the attributes that must be there.
    kinds: Mapping[str, int]
    required: frozenset[str]

    @property
    def has_body(self) -> bool:
        return bool(self.schema.has_function or self.schema.has_context_dependent_function)

    def check(self, node: pb.NodeProto) -> None:
        """Raises ``ModelError`` if the counts of values or the attributes do not fit."""
        schema = self.schema
        if not schema.domain and self.opset < OLDEST_OPSET:
            later = definition("", schema.name, OLDEST_OPSET)
            if later is None or later.schema.since_version != schema.since_version:
                raise ModelError(
                    f"opset {self.opset} is too old: "
                    f"convert the model to {OLDEST_OPSET} or later with onnx.version_converter"
                )
        for what, count, least, most in (
            ("inputs", len(node.input), schema.min_input, schema.max_input),
            ("outputs", len(node.output), schema.min_output, schema.max_output),
        ):
            if not least <= count <= most:
                span = f"{least} or more" if most > 2**30 else f"{least} to {most}"
                raise ModelError(f"it has {count} {what}, not {least if least == most else span}")
        missing = set(self.required)
        for given in node.attribute:
            if given.name not in self.attributes:
                raise ModelError(f"it has no attribute {quoted(given.name)} at opset {self.opset}")
            if given.type != self.kinds[given.name]:
                wanted = self.attributes[given.name].type
                raise ModelError(f"its attribute {quoted(given.name)} must have type {wanted.name}")
            missing.discard(given.name)
        if missing:
            raise ModelError(f"it lacks the attribute {quoted(min(missing))}")

    def defaults(self) -> list[pb.AttributeProto]:
        import onnx.defs  # noqa: F401  It adds ``default_value``.

        return [a.default_value for a in self.attributes.values() if a.default_value.type]

    def body(self, node: pb.NodeProto, types: Sequence[pb.TypeProto]) -> pb.FunctionProto:
        """The function that defines ``node``, whose inputs have ``types``."""
        schema = self.schema
        plain = schema.function_opset_versions
        versions = [*plain, *schema.context_dependent_function_opset_versions]
        # A body may be written for a later opset than its op; it then names that opset itself.
        version = max((v for v in versions if v <= self.opset), default=min(versions))
        if version in plain:
            return pb.FunctionProto.FromString(schema.get_function_with_opset_version(version))
        try:
            data = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), [kind.SerializeToString() for kind in types]
            )
        except _ONNX_ERRORS as error:
            raise ModelError(f"ONNX cannot expand it: {str(error).splitlines()[0][:200]}") from None
        function = pb.FunctionProto.FromString(data)
        if not function.node:
            raise ModelError("ONNX cannot expand it for these attributes and input types")
        return function

    def infer(
        self,
        node: pb.NodeProto,
        types: Sequence[pb.TypeProto],
        arrays: Sequence[Array | None],
        opsets: Mapping[str, int],
    ) -> dict[str, pb.TypeProto]:
        """The types of those outputs that ONNX can infer. ``arrays`` are the constant inputs."""
        import onnx

        given = zip(node.input, arrays, strict=True)
        data = {name: onnx.numpy_helper.from_array(a) for name, a in given if a is not None}
        imports = [onnx.helper.make_opsetid(*entry) for entry in opsets.items()]
        try:
            return onnx.shape_inference.infer_node_outputs(
                self.schema, node, dict(zip(node.input, types, strict=True)), data, None, imports
            )
        except (*_ONNX_ERRORS, TypeError):
            return {}


@functools.lru_cache(maxsize=4096)
def definition(domain: str, op: str, opset: int) -> Definition | None:
    try:
        schema = native.defs.get_schema(op, opset, domain)
    except (native.defs.SchemaError, TypeError):
        return None
    attributes = schema.attributes
    kinds = {name: int(each.type) for name, each in attributes.items()}
    required = frozenset(name for name, each in attributes.items() if each.required)
    return Definition(schema, opset, attributes, kinds, required)


def function_ops() -> list[str]:
    """The ops that ONNX defines as functions, under the names that the registry would give them."""
    import onnx

    return sorted({f"{s.domain or 'onnx'}.{s.name}" for s in onnx.defs.get_function_ops()})
