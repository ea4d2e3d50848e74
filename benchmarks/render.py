"""The figures of run.py as Markdown tables, and as a chart."""

from __future__ import annotations

import math
import os
import platform
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

Figures = dict[str, Any]
BASELINE = "onnxruntime"
#: Each contender that is compared with the baseline: its heading and its colour.
SERIES = {
    "torchlin": ("torchlin from ONNX", "#0b5cad"),
    "torchlin from PyTorch": ("torchlin from PyTorch", "#6fb1ee"),
    "openvino": ("OpenVINO", "#e08a1e"),
    "eager": ("eager PyTorch", "#9a9a9a"),
}
_OTHERS = (BASELINE, "openvino", "eager", "released")
_OVER_RELEASE = "torchlin over the release"
_PACKAGES = ("torchlin", "iree-base-compiler", "torch", "onnxruntime", "openvino")


def machine() -> Figures:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    cpu = found[1] if found else platform.machine()
    return {"cpu": cpu, "cores": len(os.sched_getaffinity(0)), "versions": versions}


def has_failed(figures: Figures) -> bool:
    """Whether a measurement crashed, or torchlin did not run or gave wrong results."""
    races = [race for race in figures.values() if isinstance(race, dict)]
    entries = [e for race in races for e in race.values() if e["name"] not in _OTHERS]
    return "error" in figures or any(e["correct"] is False or not e["latency"] for e in entries)


def _median(race: Figures, name: str) -> float | None:
    latency = race.get(name, {}).get("latency")
    return latency["median"] if latency else None


def _ratio(race: Figures, name: str, baseline: str = BASELINE) -> float | None:
    """The speed of ``name`` over the baseline's, in the median round. A wrong result has none."""
    if not _median(race, name) or not _median(race, baseline) or race[name]["correct"] is False:
        return None
    own, other = (race[each]["latency"]["turns"] for each in (name, baseline))
    return statistics.median(b / a for a, b in zip(own, other, strict=True))


def _ratio_cell(race: Figures, name: str, baseline: str = BASELINE) -> str:
    if (ratio := _ratio(race, name, baseline)) is not None:
        return f"{ratio:.2f}"
    if name in race and race[name]["correct"] is False:
        return "wrong"
    return "failed" if name in race and baseline in race else ""


def _time_cell(race: Figures, name: str, unit: float = 1e-3) -> str:
    if (median := _median(race, name)) is None:
        return "failed" if name in race else ""
    latency = race[name]["latency"]
    spread = (latency["upper_quartile"] - latency["lower_quartile"]) / (2 * median)
    return f"{median / unit:.1f} ± {spread:.0%}"


def _geometric_mean(ratios: Sequence[float | None]) -> float | None:
    """None unless every model has a figure."""
    return statistics.geometric_mean(filter(None, ratios)) if ratios and all(ratios) else None


def _mean(races: Iterable[Figures], name: str, baseline: str = BASELINE) -> float | None:
    return _geometric_mean([_ratio(race, name, baseline) for race in races])


def _mean_cell(mean: float | None) -> str:
    return f"**{mean:.2f}**" if mean else ""


def _table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---", *["---:"] * (len(headings) - 1)], *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _threads(count: str) -> str:
    return "1 thread" if count == "1" else f"{count} threads"


def _speed_races(section: Figures) -> dict[str, Figures]:
    """For each thread count, the race of each model. A model that crashed has an empty one."""
    counts = sorted({key for each in section.values() for key in each if key.isdecimal()}, key=int)
    return {
        count: {
            model: f.get(count, {}) for model, f in section.items() if {count, "error"} & set(f)
        }
        for count in counts
    }


def _speed(section: Figures) -> Iterator[str]:
    headings = ["Model", "ONNX Runtime, ms", "torchlin, ms", *(h for h, _ in SERIES.values())]
    headings.append(_OVER_RELEASE)
    for count, races in _speed_races(section).items():
        rows = [
            [model, _time_cell(race, BASELINE), _time_cell(race, "torchlin")]
            + [_ratio_cell(race, name) for name in SERIES]
            + [_ratio_cell(race, "torchlin", "released")]
            for model, race in races.items()
        ]
        means = [_mean(races.values(), name) for name in SERIES]
        means.append(_mean(races.values(), "torchlin", "released"))
        rows.append(["**Geometric mean**", "", "", *map(_mean_cell, means)])
        yield _table(f"Speed over ONNX Runtime's, {_threads(count)}", headings, rows)


_RACE_HEADINGS = ["ONNX Runtime, ms", "torchlin, ms", "torchlin", "OpenVINO"]


def _race_cells(race: Figures) -> list[str]:
    times = [_time_cell(race, name) for name in (BASELINE, "torchlin")]
    return times + [_ratio_cell(race, name) for name in ("torchlin", "openvino")]


def _megabytes(count: float) -> str:
    return f"{count / 1e6:.0f}"


def _int8(section: Figures) -> Iterator[str]:
    rows = [
        [
            model,
            count,
            *_race_cells(race),
            _ratio_cell(race, "torchlin", "released"),
            f"{section[model]['vmfb_bytes'] / section[model]['float_vmfb_bytes']:.2f}",
        ]
        for count, races in _speed_races(section).items()
        for model, race in races.items()
    ]
    headings = ["Model", "Threads", *_RACE_HEADINGS, _OVER_RELEASE, ".vmfb over the float one"]
    yield _table("int8: speed over ONNX Runtime's on the same file", headings, rows)


def _more(section: Figures, models: str = "Other architectures") -> Iterator[str]:
    for count, races in _speed_races(section).items():
        rows = [[model, *_race_cells(race)] for model, race in races.items()]
        means = [_mean(races.values(), name) for name in ("torchlin", "openvino")]
        rows.append(["**Geometric mean**", "", "", *map(_mean_cell, means)])
        title = f"{models}: speed over ONNX Runtime's, {_threads(count)}"
        yield _table(title, ["Model", *_RACE_HEADINGS], rows)


def _unseen(section: Figures) -> Iterator[str]:
    return _more(section, "Architectures that were tried last")


def _memory(section: Figures) -> Iterator[str]:
    rows = [
        [
            model,
            *(f"{f[name] / 1e6:.1f}" for name in ("torchlin", BASELINE)),
            f"{f['torchlin'] / f[BASELINE]:.2f}",
            f"{f['smaller'] / 1e6:.1f}" if "smaller" in f else "",
        ]
        for model, f in section.items()
    ]
    headings = ["Model", "torchlin, MB", "ONNX Runtime, MB", "Ratio", "Added by smaller inputs, MB"]
    yield _table("Working memory of a call, weights aside", headings, rows)


def _batch(section: Figures) -> Iterator[str]:
    rows = [[model, str(f["batch"]), *_race_cells(f["1"])] for model, f in section.items()]
    headings = ["Model", "Batch", *_RACE_HEADINGS]
    yield _table("A larger batch: speed over ONNX Runtime's, 1 thread", headings, rows)


def _dynamic(section: Figures) -> Iterator[str]:
    pair = "static", "dynamic"
    rows = [
        [model, length, *(_time_cell(race, name) for name in pair), _ratio_cell(race, *pair[::-1])]
        for model, races in section.items()
        for length, race in races.items()
    ]
    headings = ["Model", "Length", "Static, ms", "Dynamic, ms", "Dynamic speed over static"]
    yield _table("Dynamic sizes, 1 thread", headings, rows)


def _compile(section: Figures) -> Iterator[str]:
    rows = []
    for model, f in section.items():
        sizes = f["peak_bytes"], 1e9 + 4 * f["onnx_bytes"], f["onnx_bytes"], f["vmfb_bytes"]
        rows.append([model, f"{f['seconds']:.1f}", *map(_megabytes, sizes)])
    headings = ["Model", "Seconds", "Peak MB", "1 GB + 4 x weights", "ONNX MB", ".vmfb MB"]
    yield _table("From an ONNX file to a callable, with an empty cache", headings, rows)
    yield _compile_cpu({model: f for model, f in section.items() if "cpu_seconds" in f})


def _compile_cpu(section: Figures) -> str:
    keys, rows, columns = ("cpu_seconds", "warm_cpu_seconds"), [], []
    for model, f in section.items():
        old, bound = f.get("released_cpu_seconds"), "over " * f.get("released_was_stopped", False)
        columns.append(ratios := [f[key] / old if old else None for key in keys])
        times = [*(f"{f[key]:.1f}" for key in keys), f"{bound}{old:.1f}" if old else ""]
        rows.append([model, *times, *(f"{ratio:.2f}" if ratio else "" for ratio in ratios)])
    compared = [each for each in columns if each[0]] or columns
    means = (_geometric_mean([each[n] for each in compared]) for n in range(len(keys)))
    rows.append(["**Geometric mean**", "", "", "", *map(_mean_cell, means)])
    headings = ["Model", "Empty cache", "New weights", "The release"]
    headings += ["Empty over the release", "New weights over the release"]
    return _table("CPU seconds of a compile", headings, rows)


def _conversion(section: Figures) -> Iterator[str]:
    rows = [[model, f"{f['cpu_seconds']:.2f}"] for model, f in section.items()]
    yield _table("Import and conversion after torch.export", ["Model", "CPU seconds"], rows)


def _overhead(section: Figures) -> Iterator[str]:
    rows = [
        [count, *(_time_cell(race, name, 1e-6) for name in ("torchlin", BASELINE, "openvino"))]
        for races in section.values()
        for count, race in races.items()
    ]
    headings = ["Threads", "torchlin", "ONNX Runtime", "OpenVINO"]
    yield _table("A call of a tiny model, in microseconds", headings, rows)


def _summary(results: Figures) -> str:
    sections = (results.get(name, {}) for name in ("speed", "int8", "more", "unseen"))
    rows = []
    for count, races in _speed_races({m: f for x in sections for m, f in x.items()}).items():
        ratios = {model: _ratio(race, "torchlin") or 0 for model, race in races.items()}
        lowest, mean = min(ratios, key=ratios.__getitem__), _mean(races.values(), "torchlin")
        rows.append([count, str(len(races)), _mean_cell(mean), f"{ratios[lowest]:.2f} ({lowest})"])
    headings = ["Threads", "Models", "Geometric mean", "Lowest"]
    return _table("All models: speed over ONNX Runtime's", headings, rows) if rows else ""


def tables(results: Figures) -> str:
    host = results["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in host["versions"].items())
    parts = [
        f"{host['cpu']}, {host['cores']} cores; {versions}.\n"
        "Times are medians, with half the distance between the quartiles.\n",
        _summary(results),
    ]
    speeds = _speed, _int8, _more, _unseen, _dynamic, _batch
    for tables_of in *speeds, _memory, _compile, _conversion, _overhead:
        name = tables_of.__name__.removeprefix("_")
        section = results.get(name, {})
        measured = {model: f for model, f in section.items() if "error" not in f}
        if measured:
            parts += tables_of(section if tables_of is _speed else measured)
        parts += [f"{name}, {m}: {f['error']}.\n" for m, f in section.items() if "error" in f]
    return "\n".join(parts)


def _element(parent: Any, tag: str, text: str | None = None, **attributes: Any) -> None:
    shown = {
        key.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for key, value in attributes.items()
    }
    ElementTree.SubElement(parent, tag, shown).text = text


def chart(results: Figures) -> str | None:
    """Bars of the speed over ONNX Runtime's, at the lowest thread count that was measured."""
    count, races = next(iter(_speed_races(results.get("speed", {})).items()), ("", {}))
    groups = {model: [_ratio(race, name) for name in SERIES] for model, race in races.items()}
    groups["geometric mean"] = [_mean(races.values(), name) for name in SERIES]
    if not (ratios := [ratio for group in groups.values() for ratio in group if ratio]):
        return None
    left, top, bottom, bar, pitch = 40, 70, 290, 23, 112
    width, steps = max(left + pitch * len(groups) + 10, 680), math.ceil(max(1, *ratios) * 4)
    unit = (bottom - top) / (steps / 4)
    frame = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {width} {bottom + 30}"}
    svg = ElementTree.Element("svg", frame | {"font-family": "sans-serif", "font-size": "12"})
    _element(svg, "rect", width="100%", height="100%", fill="white")
    title = f"Speed over ONNX Runtime's, {_threads(count)} (higher is faster)"
    _element(svg, "text", title, x=left, y=20, font_size=15, font_weight="bold")
    for step in range(steps + 1):
        y, colour = bottom - step / 4 * unit, "black" if step == 4 else "#dddddd"
        _element(svg, "line", x1=left, x2=width - 10, y1=y, y2=y, stroke=colour)
        _element(svg, "text", f"{step / 4:.2f}", x=left - 5, y=y + 4, text_anchor="end")
    for number, (heading, colour) in enumerate(SERIES.values()):
        _element(svg, "rect", x=left + 160 * number, y=32, width=12, height=12, fill=colour)
        _element(svg, "text", heading, x=left + 160 * number + 16, y=42)
    for place, (model, group) in enumerate(groups.items()):
        x = left + pitch * place + (pitch - bar * len(SERIES)) / 2
        _element(
            svg, "text", model, x=x + bar * len(SERIES) / 2, y=bottom + 18, text_anchor="middle"
        )
        for ratio, (_, colour) in zip(group, SERIES.values(), strict=True):
            if ratio:
                y = bottom - ratio * unit
                _element(svg, "rect", x=x, y=y, width=bar - 2, height=bottom - y, fill=colour)
                label = {"x": x + bar / 2 - 1, "y": y - 3, "font_size": 9, "text_anchor": "middle"}
                _element(svg, "text", f"{ratio:.2f}", **label)
            x += bar
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding="unicode") + "\n"
