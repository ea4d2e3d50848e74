"""Converts the calls that ``--torchlin-keep-as-calls`` has put in the place of ops.

The op's rule still runs. It gives the results their symbolic sizes, and if asked is the body of a
composite. Without a rule, the results are as declared.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from torch_mlir import ir

from torchlin_conversion.builders import foreign
from torchlin_conversion.builders.control import draft
from torchlin_conversion.builders.extents import limited_extents
from torchlin_conversion.builders.tensor import FOLD_LIMIT, Tensor
from torchlin_conversion.torch_types import SCALAR_TYPES, tensor_type_of
from torchlin_ir import emit
from torchlin_ir.composites import OF_ANY_FUNCTION
from torchlin_ir.errors import Refusal
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Dim, leaves

#: On a declaration: the op's name, and where each of its operands is among the arguments.
OP, OPERANDS = "torchlin.op", "torchlin.operands"
#: On a call: the opset of an ONNX op, and whether the function is to get a body.
OPSET, WITH_BODY = "torchlin.opset", "torchlin.with_body"

#: Applies the op's rule to these operands.
_Lower: TypeAlias = Callable[[list[Any]], Sequence[Any]]


def _operand(note: ir.Attribute, passed: Sequence[Any]) -> Any:
    if isinstance(note, ir.ArrayAttr):
        return [_operand(item, passed) for item in note]
    if isinstance(note, ir.IntegerAttr):
        return passed[note.value]
    return getattr(note, "value", None)


def _argument(x: Any) -> Tensor | Scalar:
    if not isinstance(x, (Tensor, Scalar, Dim, int, float, complex)):
        raise Refusal("a call can pass only tensors and numbers")
    return x if isinstance(x, Tensor) else Scalar.of(x)


def _declared(kind: ir.Type) -> foreign.Result | Scalar:
    if str(kind) in SCALAR_TYPES:
        return Scalar.of(0, SCALAR_TYPES[str(kind)])
    tensor = tensor_type_of(kind)
    if tensor is None or tensor.shape is None or tensor.element is None:
        raise Refusal(f"the type {kind} has no builtin form")
    return foreign.Result(tensor.shape, tensor.dtype)


@dataclass(frozen=True)
class KeptOp:
    """What the declaration of such a function says."""

    symbol: str
    notes: dict[str, ir.Attribute]

    @staticmethod
    def of(function: ir.Operation) -> KeptOp:
        found = function.attributes
        notes = {key: found[key] for key in found if key not in OF_ANY_FUNCTION}
        return KeptOp(found["sym_name"].value, notes)

    @property
    def name(self) -> str:
        return self.notes[OP].value

    @property
    def attributes(self) -> dict[str, ir.Attribute]:
        """Those of an ONNX op."""
        keys = (key for key in self.notes if key.startswith("onnx."))
        return {key.removeprefix("onnx."): self.notes[key] for key in keys}

    def _inferred(self, lower: _Lower, passed: Sequence[Any]) -> list[Any]:
        """The types of the rule's results, as far as they are known outside its IR."""
        with draft() as block, ir.InsertionPoint(block):
            with limited_extents(block):
                results = lower(_operand(self.notes[OPERANDS], passed))
            own = {x for op in emit.walk(block.owner.operation) for x in op.results}

        def like(x: Any) -> Any:
            if not isinstance(x, Tensor):
                return None
            inner = [any(atom.args[0] in own for atom in leaves(size)) for size in x.shape]
            shape = [None if is_own else n for n, is_own in zip(x.shape, inner, strict=True)]
            return foreign.Result(shape, x.dtype)

        return list(map(like, results))

    def convert(self, call: ir.Operation, passed: Sequence[Any], lower: _Lower) -> Sequence[Any]:
        arguments = list(map(_argument, passed))

        def body(*inner: Any) -> list[Any]:
            """Numbers and small constants stay known, as rules may need their values."""
            given = [
                new if isinstance(old, Tensor) and not _is_setting(old) else old
                for old, new in zip(passed, inner, strict=True)
            ]
            results = lower(_operand(self.notes[OPERANDS], given))
            return list(map(_argument, results[: len(call.results)]))

        if WITH_BODY in call.attributes:
            return foreign.composite(self.name, body, *arguments, **self.notes)
        types: list[Any] = []
        with suppress(Refusal):  # That may be why the user keeps the op.
            types = self._inferred(lower, passed)
        types += [None] * len(call.results)
        result = [like or _declared(x.type) for x, like in zip(call.results, types, strict=False)]
        return foreign.call(self.symbol, *arguments, result=result, **self.notes)


def _is_setting(x: Tensor) -> bool:
    return x.known is not None and x.known.size <= FOLD_LIMIT
