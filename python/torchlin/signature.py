"""A compiled model's true signature, which travels inside the ``.vmfb`` as JSON."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from typing import Any

FORMAT_VERSION = 1
REFLECTION_KEY = "torchlin.signature"


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    #: NumPy's or ``ml_dtypes``' name for the element type.
    dtype: str
    #: Each size is a number, or for a dynamic one its name or "". None stands for a plain number.
    shape: list[int | str] | None


@dataclass(frozen=True)
class Signature:
    inputs: list[Port]
    outputs: list[Port]
    #: What the front end recorded in the function's ``torchlin.interface`` attribute.
    interface: dict[str, Any]

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT_VERSION, **dataclasses.asdict(self)})

    @staticmethod
    def from_json(text: str) -> Signature:
        data = json.loads(text)
        inputs, outputs = ([Port(**port) for port in data[key]] for key in ("inputs", "outputs"))
        return Signature(inputs, outputs, data["interface"])
