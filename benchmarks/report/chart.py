"""Bars of each model's speed over that of its fastest peer."""

from __future__ import annotations

import math
from typing import Any
from xml.etree import ElementTree

from benchmarks.harness.records import Results
from benchmarks.report import markdown
from benchmarks.report.headline import ONNX_PEERS, lowest_speed, thread_counts

_WIDTH, _LEFT, _RIGHT, _TOP, _PITCH = 680, 140, 50, 40, 18
_AHEAD, _BEHIND = "#0b5cad", "#e08a1e"


def _add(parent: ElementTree.Element, tag: str, text: str | None = None, **attributes: Any) -> None:
    shown = {
        key.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for key, value in attributes.items()
    }
    ElementTree.SubElement(parent, tag, shown).text = text


def chart(results: Results) -> str:
    """An SVG image, for the lowest number of threads. Nothing, if no peer was timed."""
    records = results.section("inference")
    threads = min(thread_counts(records), default=1)
    speeds = {name: lowest_speed(x, ONNX_PEERS, threads, "") for name, x in records.items()}
    if not any(speeds.values()):
        return ""
    most = math.ceil(max(speed or 0 for speed in speeds.values()))
    unit = (_WIDTH - _LEFT - _RIGHT) / most
    bottom = _TOP + _PITCH * len(speeds)
    frame = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {_WIDTH} {bottom + 24}"}
    svg = ElementTree.Element("svg", frame | {"font-family": "sans-serif", "font-size": "12"})
    _add(svg, "rect", width="100%", height="100%", fill="white")
    title = f"Speed over the faster of ONNX Runtime and OpenVINO, {markdown.threads(threads)}"
    _add(svg, "text", title, x=_LEFT, y=22, font_size=14, font_weight="bold")
    for step in range(most + 1):
        x = _LEFT + step * unit
        colour = "black" if step == 1 else "#dddddd"
        _add(svg, "line", x1=x, x2=x, y1=_TOP - 4, y2=bottom, stroke=colour)
        _add(svg, "text", str(step), x=x, y=bottom + 16, text_anchor="middle")
    for place, (name, speed) in enumerate(speeds.items()):
        y = _TOP + _PITCH * place
        length = (speed or 0) * unit
        colour = _AHEAD if length >= unit else _BEHIND
        _add(svg, "text", name, x=_LEFT - 6, y=y + 11, text_anchor="end")
        _add(svg, "rect", x=_LEFT, y=y, width=length, height=_PITCH - 4, fill=colour)
        _add(svg, "text", markdown.ratio(speed).strip("*"), x=_LEFT + length + 4, y=y + 11)
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding="unicode") + "\n"
