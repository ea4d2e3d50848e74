"""Compiles the benchmark's models for a GPU, checks their results there, and times them.

The reference, and the only other contender, is ONNX Runtime on the CPU. A call's time includes the
copies of its inputs and results.
"""

from __future__ import annotations

import argparse
import dataclasses
import sys
import tempfile
from functools import partial
from pathlib import Path

import torchlin
from benchmarks.harness.racing import Pace, Starters, race
from benchmarks.harness.records import OURS, Race
from benchmarks.harness.section import Settings
from benchmarks.models.files import ModelFiles
from benchmarks.report.markdown import milliseconds
from benchmarks.sections import inference
from torchlin.system.host import usable_cores

_PACE = Pace(rounds=7, turn_seconds=0.15)


def build(target: str, name: str, settings: Settings) -> None:
    source = ModelFiles(settings.models, name).model
    torchlin.compile(source, target=target).save(settings.compiled(name))


def measure(name: str, settings: Settings) -> list[Race]:
    files = ModelFiles(settings.models, name)
    work = files.with_inputs()
    cores = usable_cores()
    starters: Starters = {
        OURS: partial(work.on_torchlin, settings.compiled(name), cores),
        "onnxruntime": partial(work.on_peer, "onnxruntime", cores),
    }
    return [race(starters, files.reference(), _PACE, cores)]


def main() -> int:
    names = list(inference.SECTION.cases)
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--target", default="cuda")
    add("--case", nargs="+", choices=names, default=names)
    add("--models", type=Path, default=Path("build/models"), help="missing files are exported")
    add("--patience", type=int, default=300, help="seconds for a compile, and for a race")
    args = parser.parse_args()
    # Each model has a process of its own, since a fault on the GPU spoils its context.
    section = dataclasses.replace(
        inference.SECTION,
        build=partial(build, args.target),
        measure=measure,
        patience=args.patience,
    )
    print(f"| Model | `{args.target}`, ms | ONNX Runtime on {usable_cores()} cores, ms |")
    print("| --- | --- | --- |", flush=True)
    has_failed = False
    with tempfile.TemporaryDirectory(prefix="torchlin-") as scratch:
        for name, record in section.run(args.case, Settings(args.models, Path(scratch))):
            if fault := next(record.faults(), None):
                cells = [f"**{fault}**", ""]
                has_failed = True
            else:
                cells = [milliseconds(record.races[0], each) for each in (OURS, "onnxruntime")]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
