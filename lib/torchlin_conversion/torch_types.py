"""The Torch dialect's types. The bindings have no classes for them, so they are read from text."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin_ir import dtypes as t
from torchlin_ir import emit
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Refusal

_TENSOR = re.compile(r"!torch\.v?tensor(?:<(?:\*|\[([^\]]*)\]),(.*)>)?")
_QUANTIZED = {"!torch.qint8": t.I8, "!torch.quint8": t.U8, "!torch.qint32": t.I32}

SCALAR_TYPES = {"!torch.int": t.I64, "!torch.float": t.F64, "!torch.bool": t.BOOL}

#: ``c10::ScalarType``.
ATEN_DTYPES = {
    0: t.U8, 1: t.I8, 2: t.I16, 3: t.I32, 4: t.I64, 5: t.F16, 6: t.F32, 7: t.F64, 9: t.C64,
    10: t.C128, 11: t.BOOL, 12: t.I8, 13: t.U8, 14: t.I32, 15: t.BF16, 23: t.F8E5M2,
    24: t.F8E4M3FN, 25: t.F8E5M2FNUZ, 26: t.F8E4M3FNUZ, 27: t.U16, 28: t.U32, 29: t.U64,
    44: t.F8E8M0,
}  # fmt: skip

#: ``onnx.TensorProto.DataType``.
ONNX_DTYPES = {
    1: t.F32, 2: t.U8, 3: t.I8, 4: t.U16, 5: t.I16, 6: t.I32, 7: t.I64, 9: t.BOOL, 10: t.F16,
    11: t.F64, 12: t.U32, 13: t.U64, 14: t.C64, 15: t.C128, 16: t.BF16, 17: t.F8E4M3FN,
    18: t.F8E4M3FNUZ, 19: t.F8E5M2, 20: t.F8E5M2FNUZ, 21: t.U4, 22: t.I4, 23: t.F4E2M1,
    24: t.F8E8M0, 25: t.U2, 26: t.I2, 27: t.F6E2M3, 28: t.F6E3M2,
}  # fmt: skip


@dataclass(frozen=True)
class TensorType:
    """What the Torch IR declares about a tensor. None stands for unknown."""

    shape: tuple[int | None, ...] | None
    element: str | None

    @property
    def dtype(self) -> DType:
        if self.element is None:
            raise Refusal("the element type of a tensor is not declared")
        return _QUANTIZED.get(self.element) or DType.named(self.element)

    @property
    def torch(self) -> str:
        """The type as the Torch dialect writes it, without its ``!torch.``."""
        sizes = ",".join("?" if size is None else str(size) for size in self.shape or ())
        element = self.element if self.element and can_spell(self.element) else "unk"
        return f"vtensor<{'*' if self.shape is None else f'[{sizes}]'},{element}>"

    def __str__(self) -> str:
        sizes = ["*"] if self.shape is None else ["?" if n is None else str(n) for n in self.shape]
        return f"{self.element or 'unk'}[{','.join(sizes)}]"


def can_spell(element: str) -> bool:
    """Whether a Torch tensor can have this element type."""
    return not element.startswith("f6") and element not in ("si2", "ui2")


def container_of(kind: ir.Type) -> tuple[list[str], list[TensorType | None]]:
    """The containers around the tensors of a type, outermost first, and those tensors."""
    text = str(kind)
    tensors = re.findall(r"vtensor(?:<(?:\*|\[[^\]]*\]),(?:complex<\w+>|[^>]*)>)?", text)
    return re.findall(r"\b(optional|list|tuple)<", text), [_parse(f"!torch.{x}") for x in tensors]


def tensor_type_of(kind: ir.Type) -> TensorType | None:
    """``kind`` if it is a Torch tensor type, else None."""
    return _parse(emit.name_of(kind))


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> TensorType | None:
    match = _TENSOR.fullmatch(text)
    if match is None:
        return None
    sizes, element = match.groups()
    shape = None
    if sizes is not None:
        shape = tuple(None if n.strip() == "?" else int(n) for n in sizes.split(",") if n)
    return TensorType(shape, None if element == "unk" else element)


def is_torch_type(kind: ir.Type) -> bool:
    return emit.name_of(kind).startswith("!torch.")


def load_casts(context: ir.Context) -> None:
    """Loads the dialect ``torch_c``."""
    load_dialects_of(context, "torch-func-backend-type-conversion")


def load_dialects_of(context: ir.Context, pipeline: str) -> None:
    """The bindings reach torch-mlir's other dialects only as dependencies of a pass."""
    with context, ir.Location.unknown():
        nothing = ir.Module.create()
        passes = PassManager.parse(f"builtin.module({pipeline})")
        passes.run(nothing.operation)
