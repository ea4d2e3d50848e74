"""Puts the figures into the README and the docs, between their markers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from benchmarks.harness.records import Results
from benchmarks.report import modes, sweep, tables
from benchmarks.report.chart import chart
from benchmarks.report.headline import FLOAT_KINDS, headline
from benchmarks.report.markdown import paragraphs

ROOT = Path(__file__).resolve().parents[2]
README, PAGE, CHART = "README.md", "docs/performance.md", "docs/speed.svg"
BLOCK = re.compile(r"(?s)<!-- figures: (?P<name>[\w ]+) -->\n(?P<text>.*?)<!-- end -->")
_MISSING = "Not measured."
_SLOWEST_OPS = 20


def blocks(results: Results) -> dict[str, str]:
    """The text for each marker. It is empty if ``results`` has nothing for it."""
    return {
        "headline": paragraphs(headline(results), tables.compile_time(results)),
        "chart": chart(results) and "![Each model's speed over its fastest peer's](speed.svg)",
        **{kind: tables.models(results, kind) for kind in (*FLOAT_KINDS, "selecting", "int8")},
        "modes": modes.summary(results),
        "modes by model": modes.models(results),
        "decoding": tables.decoding(results),
        "exported": tables.exported(results),
        "optimize": tables.optimized(results),
        "torch_compile": tables.torch_compile(results),
        "ops": sweep.summary(results),
        "slowest ops": sweep.slowest(results, _SLOWEST_OPS),
        "costs": tables.costs(results),
        "calls": tables.calls(results),
        "library": tables.library(results),
        "fleet": tables.fleet(results),
        "archived": tables.archived(results),
        "faults": tables.faults(results),
    }


def everything(results: Results) -> str:
    """All the tables, with every case of the sweep."""
    parts = blocks(results) | {"chart": "", "slowest ops": sweep.slowest(results)}
    return paragraphs(*(f"## {name}\n\n{text}" for name, text in parts.items() if text)) + "\n"


def _filled(page: str, texts: Mapping[str, str]) -> str:
    def block(found: re.Match[str]) -> str:
        name = found["name"]
        return f"<!-- figures: {name} -->\n\n{texts[name] or _MISSING}\n\n<!-- end -->"

    return BLOCK.sub(block, page)


def publish(results: Results, root: Path = ROOT) -> None:
    """Rewrites every block, so that the pages hold the figures of one result file and no others."""
    texts = blocks(results)
    for page in root / README, root / PAGE:
        page.write_text(_filled(page.read_text("utf-8"), texts), "utf-8")
    if image := chart(results):
        (root / CHART).write_text(image, "utf-8")
    else:
        (root / CHART).unlink(missing_ok=True)
