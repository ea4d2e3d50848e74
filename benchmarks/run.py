"""Measures torchlin's speed, compile time, memory and call overhead on the models of models.py.

Writes results.json, results.md and speed.svg. Figures that are already in results.json are kept
unless they are measured again, so a run can be done in parts. It needs Linux and a quiet machine.
"""

from __future__ import annotations

import argparse
import compileall
import json
import multiprocessing
import os
import shutil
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
#: Those of more_models.py, which the kernels were not first tuned on.
MORE = [
    "efficientnet",
    "piper",
    "dlrm",
    "dlrm_gather",
    "bilstm",
    "mobilenet_v2_int8",
    "unet",
    "yolo",
]
#: Those of unseen_models.py.
UNSEEN = ["convnext", "swin", "wav2vec2", "deberta", "densenet", "graphsage"]
#: In running order, each section with its models. ``speed`` reuses what ``compile`` builds.
SECTIONS = {
    "compile": FLOAT + INT8 + MORE + UNSEEN,
    "speed": FLOAT,
    "int8": INT8,
    "more": MORE,
    "unseen": UNSEEN,
    "memory": FLOAT + INT8 + MORE + UNSEEN,
    "dynamic": ["minilm"],
    "batch": ["resnet50"],
    "conversion": ["resnet50"],
    "overhead": ["tiny"],
}
MODELS = [*FLOAT, *INT8, *MORE, *UNSEEN, "tiny"]
_FROM_PYTORCH = ("dynamic", "batch", "conversion")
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


def measure(
    section: str, model: str, options: dict[str, Any], scratch: Path, **environment: str
) -> dict[str, Any]:
    """Runs one measurement in a new process. Only ``warm`` finds anything in its cache."""
    cache = scratch / "cache"
    if section != "warm":
        shutil.rmtree(cache, ignore_errors=True)
    result = scratch / f"{section}-{model}.json"
    task = json.dumps(options | {"scratch": str(scratch), "model": model})
    command = [sys.executable, str(HERE / "measure.py"), section, task, str(result)]
    environment = {**os.environ, **environment, "TORCHLIN_CACHE": str(cache)}
    with subprocess.Popen(command, env=environment) as child:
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


def other_compiles(
    model: str, options: dict[str, Any], scratch: Path, released: Path | None
) -> dict[str, Any]:
    """Follows ``compile``: with its cache and new weights, and by the release."""
    with multiprocessing.Pool(1) as pool:  # So that this process stays small.
        pool.apply(retrain, (Path(options["onnx_dir"], f"{model}.onnx"), scratch / "new.onnx"))
    figures = measure("warm", model, options, scratch)
    if released is not None:
        path = os.pathsep.join(str(released / folder) for folder in ("python", "lib"))
        figures |= measure("released", model, options, scratch, PYTHONPATH=path)
    return figures


def retrain(source: Path, target: Path) -> None:
    """Changes each tensor of weights. Single numbers stay: they are as much a part of the graph."""
    import numpy as np

    import onnx
    from onnx import numpy_helper

    model = onnx.load(source)
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        if array.size > 8 and array.dtype in (np.float32, np.int8):
            new = array * np.float32(0.99) if array.dtype == np.float32 else -(array // 2)
            tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
    onnx.save(model, target)


def export_missing(folder: Path, tasks: list[tuple[str, str]]) -> None:
    needed = {model for section, model in tasks if section not in _FROM_PYTORCH} - {"tiny"}
    needed |= {model.removesuffix("_int8") for section, model in tasks if section == "int8"}
    if missing := sorted(name for name in needed if not (folder / f"{name}.onnx").exists()):
        subprocess.run([sys.executable, HERE / "models.py", folder, *missing], check=True)


def write_bytecode(*checkouts: Path | None) -> None:
    """As installing does. Without it, each process would first compile Python's source."""
    for checkout in filter(None, checkouts):
        for folder in "python", "lib":
            compileall.compile_dir(checkout / folder, quiet=1)


def write(results: dict[str, Any], folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    (folder / "results.md").write_text(render.tables(results))
    if chart := render.chart(results):
        (folder / "speed.svg").write_text(chart)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--section", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    add("--model", nargs="+", choices=MODELS, default=MODELS)
    add("--threads", nargs="+", type=int, default=[1, 2], help="for the races of whole models")
    add("--routes", nargs="+", choices=["onnx", "torch"], default=["onnx", "torch"])
    add("--seconds", type=float, default=4.0, help="for timing each contender")
    add("--onnx-dir", type=Path, default=Path("build/models"), help="missing files are exported")
    add("--released", type=Path, help="the checkout of a release, to compare with")
    add("--patience", type=int, default=60, help="seconds that the release has for a compile")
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
    write_bytecode(HERE.parent, args.released)
    args.out.mkdir(parents=True, exist_ok=True)
    earlier = args.out / "results.json"
    results = json.loads(earlier.read_text()) if earlier.exists() else {}
    results["machine"] = render.machine()
    options = {"onnx_dir": str(args.onnx_dir)}
    options |= {key: getattr(args, key) for key in ("threads", "routes", "seconds", "patience")}
    with tempfile.TemporaryDirectory(prefix="torchlin-") as scratch:
        for section, model in tasks:
            started = time.monotonic()
            if section == "memory":  # A compile would leave memory behind for the calls to use.
                measure("built", model, options, Path(scratch))
            figures = measure(section, model, options, Path(scratch))
            if section == "compile":
                figures |= other_compiles(model, options, Path(scratch), args.released)
            results.setdefault(section, {})[model] = figures
            write(results, args.out)
            print(f"{section} {model}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(render.tables(results))
    return any(render.has_failed(results[section][model]) for section, model in tasks)


if __name__ == "__main__":
    sys.exit(main())
