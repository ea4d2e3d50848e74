"""Times our Linalg beside torch-mlir's own, on each of the two back ends.

``schedule``: torch-mlir's Linalg of a model takes at most 1.3 times as long as ours on the CPU
schedule. ``iree``: under plain ``iree-compile``, what our conversion writes takes at most 1.15
times as long as torch-mlir's. The guarded form is timed too, and must be right; it has no bar,
since its ``sin`` and ``pow`` are more accurate than IREE's. Every result is checked first.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn

import torchlin
from benchmarks.models import images, text
from benchmarks.models.building import Example, randn, seeded
from benchmarks.models.catalogue import MODELS
from benchmarks.models.files import ModelFiles
from torchlin.bench import upstream
from torchlin.bench.race import race, workload_of
from torchlin.bench.report import duration
from torchlin.bench.workload import Runner, Workload
from torchlin.compiler.ir_output import write_ir
from torchlin.errors import CompileError

Shape = tuple[int, ...]
Maker = Callable[[], Example]
Starters = dict[str, Callable[[], Runner]]


class _Function(nn.Module):
    def __init__(self, function: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        return self.function(*tensors)


class _Outputs(nn.LSTM):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x)[0]


def _layer(kind: type[nn.Module], *arguments: Any, shape: Shape, **options: Any) -> Maker:
    return lambda: seeded(lambda: kind(*arguments, **options), randn(*shape))


def _transposed(taps: int, stride: int, padding: int) -> Maker:
    return _layer(nn.ConvTranspose2d, 64, 32, taps, stride, padding, shape=(1, 64, 32, 32))


#: These come from PyTorch. All other names are those of the benchmark's ONNX files.
PROGRAMS: dict[str, Maker] = {
    "resnet50": images.resnet50,
    "minilm": text.minilm,
    "transposed_2x2": _transposed(2, 2, 0),
    "transposed_3x3": _transposed(3, 2, 1),
    "transposed_4x4": _transposed(4, 2, 1),
    "transposed_stride_1": _transposed(3, 1, 1),
    "transposed_1d": _layer(nn.ConvTranspose1d, 64, 32, 16, 8, 4, shape=(1, 64, 256)),
    "sin": lambda: (_Function(torch.sin), (randn(512, 1024),)),
    "pow": lambda: (_Function(torch.pow), (randn(512, 1024).abs(), randn(512, 1024, seed=1))),
    "lstm": _layer(_Outputs, 128, 256, shape=(32, 4, 128)),
    "bilinear": _layer(nn.Upsample, scale_factor=2, mode="bilinear", shape=(1, 32, 64, 64)),
}
SCHEDULED = ("resnet50", "minilm", "resnet50_int8")
BARS = {"schedule": 1.3, "iree": 1.15}


def _workload(name: str, models: Path, folder: Path) -> tuple[Workload, Path]:
    """Gives a model with its inputs, and the file that torch-mlir reads."""
    if name not in PROGRAMS:
        (files := ModelFiles(models, name)).prepare()
        return Workload(files.model, files.with_inputs().inputs, folder), files.model
    module, inputs = PROGRAMS[name]()
    for layer in module.modules():  # torch-mlir's importer finds no other buffers.
        layer._non_persistent_buffers_set.clear()
    workload = workload_of(module, inputs, folder)
    return workload, workload.saved_program()


def _on_schedule(workload: Workload, source: Path, theirs: Path, threads: int) -> Starters:
    def start(path: Path) -> Runner:
        model, arrays = torchlin.compile(path, threads=threads), workload.arrays()
        return Runner(lambda: model(*arrays))

    return {"torch-mlir": lambda: start(theirs), "ours": lambda: start(source)}


def _on_iree(workload: Workload, source: Path, theirs: Path, threads: int) -> Starters:
    def ours(guards: bool) -> Runner:
        with (path := workload.folder / f"guards_{guards}.mlirbc").open("wb") as file:
            write_ir(torchlin.lower(source, guards=guards).operation, file, bytecode=True)
        return upstream.plain_runner(path, workload, threads)

    return {
        "ours": lambda: ours(False),
        "guarded": lambda: ours(True),
        "torch-mlir": lambda: upstream.plain_runner(theirs, workload, threads),
    }


def _passes(name: str, back_end: str, arguments: argparse.Namespace, folder: Path) -> bool:
    workload, source = _workload(name, arguments.models, folder)
    try:
        upstream.write_linalg(source, theirs := folder / "upstream.mlirbc")
    except CompileError as error:
        print(f"{back_end} {name}: torch-mlir has no Linalg for it: {str(error)[:120]}", flush=True)
        return back_end == "iree"
    starters = _on_schedule if back_end == "schedule" else _on_iree
    runners = starters(workload, source, theirs, arguments.threads)
    *compared, baseline = entries = race(workload, runners, arguments.seconds)
    times = [f"{x.name} {duration(x.latency.median) if x.correct else x.note}" for x in entries]
    line = f"{back_end} {name}: {', '.join(times)}"
    if not all(x.correct for x in entries):
        print(line, flush=True)
        return back_end == "iree" and all(x.correct for x in compared)
    ratio = compared[0].latency.median / baseline.latency.median
    print(f"{line}; {ratio:.2f} of the time, at most {BARS[back_end]}", flush=True)
    return ratio <= BARS[back_end]


def main() -> int:
    every = [*PROGRAMS, *(name for name in MODELS if name not in PROGRAMS)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="where the benchmark's models are kept")
    parser.add_argument("--only", choices=BARS)
    parser.add_argument("--case", nargs="+", choices=every)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=2.0, help="for each runner of a line")
    arguments = parser.parse_args()
    passed = True
    for back_end in [arguments.only] if arguments.only else BARS:
        for name in arguments.case or (SCHEDULED if back_end == "schedule" else every):
            with tempfile.TemporaryDirectory() as folder:
                passed &= _passes(name, back_end, arguments, Path(folder))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
