"""Element types. MLIR's integers have no sign, so the true type travels beside the IR."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from torchlin_ir.errors import Refusal

Kind = Literal["bool", "int", "uint", "float", "complex"]
_BY_NAME: dict[str, DType] = {}


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type.

    ``name`` is NumPy's, ``short`` the Torch dialect's, and ``storage`` the MLIR type that holds one
    element in Linalg. Types narrower than a byte, and 8-bit floats, are stored as one ``i8`` each
    with the bit pattern that ``ml_dtypes`` uses.
    """

    name: str
    short: str
    kind: Kind
    bits: int
    storage: str

    def __post_init__(self) -> None:
        _BY_NAME[self.name] = _BY_NAME[self.short] = self

    def __repr__(self) -> str:
        return self.short

    def __reduce__(self) -> tuple[Any, ...]:
        return DType.named, (self.name,)

    @staticmethod
    def named(name: str) -> DType:
        if name not in _BY_NAME:
            raise Refusal(f"the element type {name} is not supported")
        return _BY_NAME[name]

    @staticmethod
    @functools.cache
    def of(dtype: DTypeLike) -> DType:
        return DType.named(np.dtype(dtype).name)

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        if self.is_narrow or self is BF16:
            import ml_dtypes  # Takes most of a second, so only models with these types pay.

            return np.dtype(getattr(ml_dtypes, self.name))
        return np.dtype(self.name)

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def is_complex(self) -> bool:
        return self.kind == "complex"

    @property
    def is_narrow(self) -> bool:
        """Whether the type is a storage format only: convert it before any arithmetic."""
        return self.storage == "i8" and self not in (I8, U8)

    @property
    def accumulator(self) -> DType:
        """The type to compute in: f32 for every smaller float, otherwise the type itself."""
        return F32 if self.is_float and self.bits < 32 else self

    @property
    def lowest(self) -> int | float:
        """The identity of a maximum."""
        if self.is_float:
            return -np.inf
        return -(1 << (self.bits - 1)) if self.kind == "int" else 0

    @property
    def highest(self) -> int | float:
        """The identity of a minimum."""
        if self.is_float:
            return np.inf
        return (1 << (self.bits - (self.kind == "int"))) - 1


BOOL = DType("bool", "i1", "bool", 1, "i1")
I8 = DType("int8", "si8", "int", 8, "i8")
I16 = DType("int16", "si16", "int", 16, "i16")
I32 = DType("int32", "si32", "int", 32, "i32")
I64 = DType("int64", "si64", "int", 64, "i64")
U8 = DType("uint8", "ui8", "uint", 8, "i8")
U16 = DType("uint16", "ui16", "uint", 16, "i16")
U32 = DType("uint32", "ui32", "uint", 32, "i32")
U64 = DType("uint64", "ui64", "uint", 64, "i64")
F16 = DType("float16", "f16", "float", 16, "f16")
BF16 = DType("bfloat16", "bf16", "float", 16, "bf16")
F32 = DType("float32", "f32", "float", 32, "f32")
F64 = DType("float64", "f64", "float", 64, "f64")
C64 = DType("complex64", "complex<f32>", "complex", 64, "complex<f32>")
C128 = DType("complex128", "complex<f64>", "complex", 128, "complex<f64>")
I4 = DType("int4", "si4", "int", 4, "i8")
U4 = DType("uint4", "ui4", "uint", 4, "i8")
I2 = DType("int2", "si2", "int", 2, "i8")
U2 = DType("uint2", "ui2", "uint", 2, "i8")
F8E4M3FN = DType("float8_e4m3fn", "f8E4M3FN", "float", 8, "i8")
F8E4M3FNUZ = DType("float8_e4m3fnuz", "f8E4M3FNUZ", "float", 8, "i8")
F8E5M2 = DType("float8_e5m2", "f8E5M2", "float", 8, "i8")
F8E5M2FNUZ = DType("float8_e5m2fnuz", "f8E5M2FNUZ", "float", 8, "i8")
F8E8M0 = DType("float8_e8m0fnu", "f8E8M0FNU", "float", 8, "i8")
F6E2M3 = DType("float6_e2m3fn", "f6E2M3FN", "float", 6, "i8")
F6E3M2 = DType("float6_e3m2fn", "f6E3M2FN", "float", 6, "i8")
F4E2M1 = DType("float4_e2m1fn", "f4E2M1FN", "float", 4, "i8")


def stored_as(storage: str) -> DType:
    """The plain reading of an MLIR element type: integers are signed."""
    return DType.named("s" + storage if storage[0] == "i" and storage != "i1" else storage)
