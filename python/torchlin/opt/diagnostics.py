"""MLIR diagnostics: printing them, and holding them to a file's ``expected-error`` comments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch_mlir import ir

from torchlin_conversion.report import printable
from torchlin_ir.locations import place

_EXPECTED = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)? *"
    r"(?:@(?P<where>[+-]\d+|above|below|unknown))? *\{\{(?P<text>.*)\}\}\s*$"
)
_LONGEST = 2000


def _in_file(location: ir.Location) -> ir.FileLineColLoc | None:
    if isinstance(location, ir.FileLineColLoc):
        return location
    if isinstance(location, ir.NameLoc):
        return _in_file(location.child_loc)
    if isinstance(location, ir.CallSiteLoc):
        return _in_file(location.callee)
    if isinstance(location, ir.FusedLoc):
        return next(filter(None, map(_in_file, location.locations)), None)
    return None


@dataclass(frozen=True)
class Diagnostic:
    severity: str
    message: str
    #: A file, or the name of a node; "-" is the input itself.
    origin: str | None = None
    line: int | None = None
    column: int = 1

    @staticmethod
    def with_notes(given: Any) -> list[Diagnostic]:
        severity, message = given.severity.name.lower(), str(given.message)
        location = ir.Location.from_attr(given.location.attr)  # Only so is it of its own class.
        if (at := _in_file(location)) is None:
            first = Diagnostic(severity, message, place(location))
        else:
            first = Diagnostic(severity, message, at.filename, at.start_line, at.start_col)
        # MLIR attaches the whole op to an error, and an op can hold megabytes of weights.
        notes = [n for n in given.notes if not str(n.message).startswith("see current operation")]
        return [first, *(each for note in notes for each in Diagnostic.with_notes(note))]

    def render(self, input_name: str) -> str:
        where = input_name if self.origin == "-" else self.origin
        if self.line is not None:
            where = f"{where}:{self.line}:{self.column}"
        text = f"{self.severity}: {self.message[:_LONGEST]}"
        return printable(text if where is None else f"{where}: {text}")


@dataclass(frozen=True)
class _Expectation:
    severity: str
    text: str
    pattern: str
    #: The line that the diagnostic must point to, and the line of the comment.
    line: int | None
    written_at: int

    def fits(self, said: Diagnostic) -> bool:
        placed = (said.severity, said.line) == (self.severity, self.line)
        return placed and re.search(self.pattern, said.message) is not None


def _expectations(source: str) -> Iterator[_Expectation]:
    comments = {
        number: match
        for number, line in enumerate(source.split("\n"), 1)
        if (match := _EXPECTED.search(line))
    }
    for number, match in comments.items():
        where, text = match["where"] or "0", match["text"]
        line: int | None = None
        if where in ("above", "below"):
            line = number
            while line in comments:
                line += 1 if where == "below" else -1
        elif where != "unknown":
            line = number + int(where)
        parts = re.split(r"\{\{(.*?)\}\}", text) if match["regex"] else [text]
        pattern = "".join(f"(?:{p})" if n % 2 else re.escape(p) for n, p in enumerate(parts))
        yield _Expectation(match["severity"], text, pattern, line, number)


def mismatches(source: str, said: Sequence[Diagnostic], strict: bool) -> list[Diagnostic]:
    """An error for each expectation that was not met and, if ``strict``, for each surprise."""
    expected = list(_expectations(source))
    errors = [
        Diagnostic("error", f"unexpected {d.severity}: {d.message}", d.origin, d.line, d.column)
        for d in said
        if strict and not any(each.fits(d) for each in expected)
    ]
    return errors + [
        Diagnostic("error", f'expected {e.severity} "{e.text}" was not produced', "-", e.written_at)
        for e in expected
        if not any(map(e.fits, said))
    ]
