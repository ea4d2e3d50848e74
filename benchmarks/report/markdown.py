"""Tables, and the forms in which they show numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from benchmarks.harness.records import OURS, Race, Record

NAMES = {
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "llama.cpp": "llama.cpp",
    "eager": "eager mode",
    "inductor": "Inductor",
}
_WORDS = (
    "Work",
    "Over",
    "Model",
    "Case",
    "What it is",
    "Kind",
    "Operands",
    "Type",
    "Fault",
    "Step",
)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing, if there are no rows."""
    if not (rows := list(rows)):
        return ""
    rules = ["---" if heading in _WORDS else "---:" for heading in headings]
    lines = [[cell.replace("|", "\\|") for cell in line] for line in (headings, rules, *rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def threads(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def ratio(value: float | None) -> str:
    """0 stands for a fault of torchlin's, and None for a peer that gave no time."""
    if not value:
        return "none" if value is None else "**failed**"
    return f"{value:.2f}" if value >= 0.095 else f"{value:.2g}"


def number(value: float) -> str:
    """With three digits, or all those before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def error(value: float | None) -> str:
    return "other shapes" if value is None else f"{value:.1e}"


def milliseconds(race: Race, runtime: str = OURS) -> str:
    entry = race.fastest([runtime])
    return number(1e3 * entry.median) if entry else "none"


def each_race(record: Record, cell: Callable[[Race], str], step: str = "") -> str:
    """One cell for all numbers of threads."""
    return " / ".join(cell(race) for race in record.races if race.step == step) or "**failed**"


def speeds(record: Record, peer: str, step: str = "", contender: str = OURS) -> str:
    return each_race(record, lambda race: ratio(race.speed([peer], contender)), step)
