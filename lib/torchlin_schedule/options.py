"""What a user may ask of the schedule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

#: Those of ``torch.set_float32_matmul_precision``. Each is a permission, not an order.
Precision = Literal["highest", "high", "medium"]
Quantization = Literal["int8", "int4"]


@dataclass(frozen=True)
class ScheduleOptions:
    winograd: bool = True
    precision: Precision = "highest"
    #: The type that the constant float weights of products are rounded to, if any.
    quantize: Quantization | None = None
    #: Sizes that are forced in the config of every GEMM, by name.
    gemm: tuple[tuple[str, int], ...] = ()


DEFAULTS = ScheduleOptions()
