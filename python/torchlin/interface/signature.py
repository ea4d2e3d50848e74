"""A compiled model's true signature, which travels inside the ``.vmfb`` as JSON."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torchlin.errors import InputError

_NAMES_SHOWN = 12


def tensor_text(dtype: str, shape: Sequence[int | str] | None) -> str:
    """Spells a type, such as ``float32[batch,3,?]``."""
    if shape is None:
        return f"{dtype} number"
    sizes = (str(n) if str(n).isprintable() else repr(n) for n in shape)
    return f"{dtype}[{','.join(size or '?' for size in sizes)}]"


def listed(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    #: NumPy's or ``ml_dtypes``' name for the element type.
    dtype: str
    #: Each size is a number, or for a dynamic one its name or "". None stands for a plain number.
    shape: list[int | str] | None

    def __str__(self) -> str:
        return f"{self.name!r}: {tensor_text(self.dtype, self.shape)}"


@dataclass(frozen=True)
class Signature:
    inputs: list[Port]
    outputs: list[Port]
    #: What the front end recorded in the function's ``torchlin.interface`` attribute.
    interface: dict[str, Any]

    def __str__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"({inputs}) -> ({outputs})"

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], names: Sequence[str] | None = None
    ) -> list[Any]:
        """Picks one value for each of ``names``, by default those of the inputs."""
        if names is None:
            names = [port.name for port in self.inputs]
        if len(args) == len(names) and not kwargs:
            return list(args)
        count = f"{len(names)} input{'' if len(names) == 1 else 's'}"
        takes = (
            f"the model takes {count} ({listed(names)})" if names else "the model takes no input"
        )
        if len(args) > len(names):
            raise InputError(f"{takes}, but got {len(args)}")
        rest = names[len(args) :]
        for name in kwargs.keys() - rest:
            if name in names:
                raise InputError(f"input {name!r} was given twice: by position and by name")
            raise InputError(f"there is no input {name!r}: {takes}")
        if missing := [name for name in rest if name not in kwargs]:
            raise InputError(f"missing {listed(missing)}: {takes}")
        return [*args, *(kwargs[name] for name in rest)]

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @staticmethod
    def from_json(text: str) -> Signature:
        data = json.loads(text)
        inputs, outputs = ([Port(**port) for port in data[key]] for key in ("inputs", "outputs"))
        return Signature(inputs, outputs, data["interface"])
