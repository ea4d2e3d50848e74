"""The ways to trade accuracy for speed, and the error that each may have."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from torchlin.compiler.options import schedule_options

#: The greatest RMS error of a result, over its standard deviation. int8's is a cosine of 0.997.
_BOUNDS = {"highest": 0.0, "high": 5e-3, "medium": 5e-2, "int8": 8e-2, "int4": 0.5}


@dataclass(frozen=True)
class Mode:
    precision: str = "highest"
    quantize: str | None = None

    def __post_init__(self) -> None:
        schedule_options(**self.keywords)

    def __str__(self) -> str:
        if self.quantize is None:
            return self.precision
        return self.quantize + f" and {self.precision}" * (self.precision != "highest")

    @property
    def keywords(self) -> dict[str, Any]:
        """For ``torchlin.compile``."""
        return asdict(self)

    @property
    def bound(self) -> float:
        return _BOUNDS[self.precision] + _BOUNDS[self.quantize or "highest"]


EXACT = Mode()
MODES = (EXACT, Mode("high"), Mode("medium"), Mode(quantize="int8"), Mode(quantize="int4"))
