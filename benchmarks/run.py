"""Measures torchlin's speed, compile time, memory and call overhead on the models of models.py.

Writes results.json, results.md and speed.svg. Figures that are already in results.json are kept
unless they are measured again, so a run can be done in parts. It needs Linux and a quiet machine.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import render

HERE = Path(__file__).resolve().parent
FLOAT = [
    "video_resnet",
    "resnet50",
    "mobilenet_v2",
    "minilm",
    "distilgpt2",
    "vit",
    "whisper_encoder",
]
INT8 = ["video_resnet_int8", "resnet50_int8"]
#: In running order, each section with its models. ``speed`` reuses what ``compile`` builds.
SECTIONS = {
    "compile": FLOAT + INT8,
    "speed": FLOAT,
    "int8": INT8,
    "dynamic": ["minilm"],
    "batch": ["resnet50"],
    "conversion": ["resnet50"],
    "overhead": ["tiny"],
}
_SAMPLING_SECONDS = 0.05


def resident_bytes(process: int) -> int:
    """The memory of a process and of all its descendants, just now."""
    total = 0
    with suppress(OSError):
        folder = Path("/proc", str(process))
        total = int((folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        for listing in folder.glob("task/*/children"):
            total += sum(resident_bytes(int(child)) for child in listing.read_text().split())
    return total


def measure(section: str, model: str, options: dict[str, Any], scratch: Path) -> dict[str, Any]:
    """Runs one measurement in a new process, with an empty cache."""
    result = scratch / f"{section}-{model}.json"
    task = json.dumps(options | {"scratch": str(scratch), "model": model})
    command = [sys.executable, str(HERE / "measure.py"), section, task, str(result)]
    with subprocess.Popen(command, env=os.environ | {"TORCHLIN_CACHE": "off"}) as child:
        peak = 0
        while section == "compile" and child.poll() is None:
            peak = max(peak, resident_bytes(child.pid))
            time.sleep(_SAMPLING_SECONDS)
    if child.returncode:
        return {"error": f"the measurement ended with status {child.returncode}"}
    figures = json.loads(result.read_text())
    if section == "compile":  # A sample may miss a short peak of one process.
        figures["peak_bytes"] = max(peak, figures["peak_bytes"])
    return figures


def export_missing(folder: Path, tasks: list[tuple[str, str]]) -> None:
    needed = {model for section, model in tasks if section in ("compile", "speed", "int8")}
    needed |= {model.removesuffix("_int8") for section, model in tasks if section == "int8"}
    if missing := sorted(name for name in needed if not (folder / f"{name}.onnx").exists()):
        subprocess.run([sys.executable, HERE / "models.py", folder, *missing], check=True)


def write(results: dict[str, Any], folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    (folder / "results.md").write_text(render.tables(results))
    if chart := render.chart(results):
        (folder / "speed.svg").write_text(chart)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--section", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    add("--model", nargs="+", choices=[*FLOAT, *INT8, "tiny"], default=[*FLOAT, *INT8, "tiny"])
    add("--threads", nargs="+", type=int, default=[1, 2], help="for the section speed")
    add("--routes", nargs="+", choices=["onnx", "torch"], default=["onnx", "torch"])
    add("--seconds", type=float, default=4.0, help="for timing each contender")
    add("--onnx-dir", type=Path, default=Path("build/models"), help="missing files are exported")
    add("--out", type=Path, default=Path("build/benchmarks"))
    return parser.parse_args()


def main() -> int:
    args = parse()
    tasks = [
        (section, model)
        for section, models in SECTIONS.items()
        for model in models
        if section in args.section and model in args.model
    ]
    export_missing(args.onnx_dir, tasks)
    args.out.mkdir(parents=True, exist_ok=True)
    earlier = args.out / "results.json"
    results = json.loads(earlier.read_text()) if earlier.exists() else {}
    results["machine"] = render.machine()
    options = {"onnx_dir": str(args.onnx_dir)}
    options |= {key: getattr(args, key) for key in ("threads", "routes", "seconds")}
    with tempfile.TemporaryDirectory(prefix="torchlin-") as scratch:
        for section, model in tasks:
            started = time.monotonic()
            figures = measure(section, model, options, Path(scratch))
            results.setdefault(section, {})[model] = figures
            write(results, args.out)
            print(f"{section} {model}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(render.tables(results))
    return any(render.has_failed(results[section][model]) for section, model in tasks)


if __name__ == "__main__":
    sys.exit(main())
