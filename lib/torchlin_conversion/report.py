"""Tells the user what could not be lowered, and where in their model it is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torchlin_ir.errors import TorchlinError

_SHOWN = 30


def printable(text: str) -> str:
    """``text`` with its control characters escaped, since names come from the model."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@dataclass(frozen=True)
class Refused:
    """One op that could not be lowered."""

    place: str
    op: str
    types: str
    reason: str
    hint: str | None = None
    #: If a constant was needed: the positions of the function's inputs that the operands depend on.
    runtime_inputs: tuple[int, ...] = ()

    @property
    def message(self) -> str:
        return printable(f"{self.op}{' on ' if self.types else ''}{self.types}: {self.reason}")


class RuleError(TorchlinError):
    """A built-in rule failed without giving a reason. The exception that it raised is the cause."""

    @staticmethod
    def at(where: str, error: Exception) -> RuleError:
        said = " ".join(str(error).split())[:300]
        return RuleError(
            printable(f"{where}: {type(error).__name__}: {said}")
            + "\n  hint: if its operands and attributes are valid, this is a bug in torchlin"
        )


class PatternError(TorchlinError):
    """A user's pattern makes no sense, or does not fit its function."""


class LoweringError(TorchlinError):
    """Some ops cannot be lowered. ``refused`` lists them all."""

    def __init__(self, refused: Sequence[Refused], total: int) -> None:
        super().__init__(refused, total)
        self.refused = list(refused)
        self.total = total

    def __str__(self) -> str:
        alike: dict[tuple[str, str], list[Refused]] = {}
        for item in self.refused:
            key = (item.op, item.reason if len(self.refused) > _SHOWN else str(id(item)))
            alike.setdefault(key, []).append(item)
        lines = [f"cannot lower {len(self.refused)} of {self.total} operations"]
        for first, *rest in alike.values():
            more = f" (and {len(rest)} more like it)" if rest else ""
            lines.append(f"  {printable(first.place[:300])}: {first.message}{more}")
            if first.hint:
                lines.append(f"    hint: {first.hint}")
        return "\n".join(lines)
