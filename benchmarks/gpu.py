"""Compiles the models of run.py for a GPU, checks their results there, and times them.

The reference, and the only other contender, is ONNX Runtime on the CPU. A call's time includes the
copies of its inputs and results.
"""

from __future__ import annotations

import argparse
import functools
import sys
import tempfile
from pathlib import Path

import run
import torchlin
from measure import Task
from torchlin.bench.contenders import CONTENDERS
from torchlin.bench.race import race
from torchlin.onnx_backend.workers import run_isolated
from torchlin.system.host import usable_cores

MODELS = run.SECTIONS["compile"]


def compile_one(args: argparse.Namespace, scratch: str, model: str) -> str | None:
    """What went wrong, if anything."""
    try:
        compiled = torchlin.compile(args.onnx_dir / f"{model}.onnx", target=args.target)
    except torchlin.TorchlinError as error:
        return str(error)
    compiled.save(Path(scratch, f"{model}.vmfb"))
    return None


def time_one(args: argparse.Namespace, scratch: str, model: str) -> tuple[float, float] | str:
    """The seconds of a call by torchlin and by ONNX Runtime, or what went wrong."""
    task = Task(model, str(args.onnx_dir), scratch, [], [], args.seconds, args.patience)
    workload = task.onnx_workload()
    starters = {
        "torchlin": lambda: workload.runner(torchlin.load(task.module_file())),
        "onnxruntime": lambda: CONTENDERS["onnxruntime"].start(workload, usable_cores()),
    }
    try:
        ours, peer = race(workload, starters, args.seconds)
    except torchlin.TorchlinError as error:
        return str(error)
    if not (ours.correct and ours.latency and peer.latency):
        return ours.note or peer.note
    return ours.latency.median, peer.latency.median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--target", default="cuda")
    add("--model", nargs="+", choices=MODELS, default=MODELS)
    add("--onnx-dir", type=Path, default=Path("build/models"), help="missing files are exported")
    add("--seconds", type=float, default=1.0, help="for timing each contender")
    add("--patience", type=int, default=300, help="seconds for a compile, and for a race")
    args = parser.parse_args()
    run.export_missing(args.onnx_dir, [("compile", model) for model in args.model])
    print(f"| Model | `{args.target}`, ms | ONNX Runtime on {usable_cores()} cores, ms |")
    print("| --- | --- | --- |", flush=True)
    failures = 0
    with tempfile.TemporaryDirectory(prefix="torchlin-") as scratch:
        work = functools.partial(compile_one, args, scratch)
        compiles = run_isolated(work, args.model, usable_cores(), args.patience)
        problems = {model: problem for model, problem, _ in compiles}
        for model in args.model:
            if (outcome := problems[model]) is None:
                # A process for each, since a fault on the GPU spoils its context.
                work = functools.partial(time_one, args, scratch)
                [(_, outcome, _)] = run_isolated(work, [model], 1, args.patience)
            if isinstance(outcome, tuple):
                cells = " | ".join(f"{seconds * 1e3:.2f}" for seconds in outcome)
            else:
                cells = f"**failed**: {' '.join(str(outcome).split())[:300]} |"
                failures += 1
            print(f"| {model} | {cells} |", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
