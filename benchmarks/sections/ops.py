"""Single ops on one thread: ONNX's beside ONNX Runtime, and PyTorch's beside eager mode.

Each case is compiled for its shapes, and once more with its free sizes left open.
"""

from __future__ import annotations

import contextlib
import ctypes
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import onnx
import torchlin
from benchmarks.harness.peers import OnnxInputs
from benchmarks.harness.racing import Pace, Starters, race
from benchmarks.harness.records import DYNAMIC, OURS, Case, Race
from benchmarks.harness.reference import Reference
from benchmarks.harness.section import Section, Settings
from benchmarks.ops import onnx_cases, torch_cases
from benchmarks.ops.cases import OpCase
from benchmarks.ops.torch_modules import TorchCase
from torchlin.bench.workload import Runner
from torchlin.checking.torch_subject import as_arrays
from torchlin.errors import FallbackWarning

_PACE = Pace(rounds=7, turn_seconds=0.015, most_seconds=0.8)
#: Of each element, plus the same part of the result's RMS.
_TOLERANCES = {"f64": 1e-9, "f16": 1e-2, "bf16": 5e-2}
_TOLERANCE = 1e-3
_ROUNDED_ERROR = 0.02
_RANDOM_TOLERANCE = 0.1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class _Job:
    case: Any
    dtype: str
    kind: str

    def forms(self) -> dict[str, bool]:
        """torchlin's contenders, and whether each is dynamic."""
        return {OURS: False} | ({DYNAMIC: True} if self.case.has_dynamic_form else {})


def _kind(case: OpCase) -> str:
    if isinstance(case, TorchCase):
        return "gradients" if case.has_gradients else "torch"
    return "onnx"


_JOBS = {
    f"{framework}/{family}/{case.title}/{dtype}": _Job(case, dtype, _kind(case))
    for framework, families in {"onnx": onnx_cases.CASES, "torch": torch_cases.CASES}.items()
    for family, cases in families.items()
    for case in cases
    for dtype in case.types.split()
}


def _set_up() -> None:
    torch.set_num_threads(1)
    torch.compiler.reset()
    warnings.simplefilter("error", FallbackWarning)
    # Or else eager mode would fault its results' pages in again, in some cases and not in others.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 2**30)
    mallopt(_M_MMAP_THRESHOLD, 2**25)


def _with_gradients(job: _Job, is_dynamic: bool | None) -> Runner:
    """A forward and a backward pass: by ``torch.compile``, or eager if ``is_dynamic`` is None."""
    module, inputs = job.case.example(job.case.arrays(job.dtype))
    leaves = [x for x in (*inputs, *module.parameters()) if x.requires_grad]
    y = module(*inputs)
    seed = torch.randn(y.shape, generator=torch.Generator().manual_seed(0)).to(y.dtype)
    forward: Callable[..., Any] = module
    if is_dynamic is not None:
        dynamic = None if is_dynamic else False  # Which also keeps the two forms' graphs apart.
        forward = torch.compile(module, backend="torchlin", fullgraph=True, dynamic=dynamic)
    for tensor, axes in zip(inputs, job.case.free_axes(), strict=True):
        torch._dynamo.mark_dynamic(tensor, axes if is_dynamic else [])
    return Runner(lambda: torch.autograd.grad(forward(*inputs), leaves, seed), as_arrays)


def _compiled(name: str, contender: str, settings: Settings) -> Path:
    """The file of one form of a case, which is compiled unless it is there."""
    path = settings.compiled(f"{name} {contender}")
    if not path.exists():
        job = _JOBS[name]
        model = job.case.source(
            job.case.arrays(job.dtype), job.forms()[contender], settings.scratch
        )
        torchlin.compile(model, threads=1).save(path)
    return path


def _ours(name: str, contender: str, inputs: Sequence[Any], settings: Settings) -> Runner:
    job = _JOBS[name]
    if job.kind == "gradients":
        return _with_gradients(job, job.forms()[contender])
    model = torchlin.load(_compiled(name, contender, settings), threads=1)
    return Runner(partial(model, *inputs), as_arrays)


def _peer(job: _Job, settings: Settings) -> tuple[str, Runner, Sequence[Any]]:
    """The peer's name, the peer, and the inputs."""
    if job.kind == "gradients":
        return "eager", _with_gradients(job, None), ()
    arrays = job.case.arrays(job.dtype)
    if job.kind == "torch":
        module, inputs = job.case.example(arrays)
        return "eager", Runner(partial(module, *inputs), as_arrays), inputs
    aligned = [torch.from_numpy(x).clone() for x in job.case.inputs(arrays)]
    work = OnnxInputs(settings.scratch / "op.onnx", [x.numpy() for x in aligned])
    if job.case.in_torch:
        return "eager", Runner(partial(job.case.in_torch, *aligned), as_arrays), work.inputs
    onnx.save(job.case.source(arrays, False, settings.scratch), work.path)
    return "onnxruntime", work.on_peer("onnxruntime", threads=1), work.inputs


def build(name: str, settings: Settings) -> None:
    _set_up()
    job = _JOBS[name]
    for contender, is_dynamic in job.forms().items():
        # The race meets the error again, and records it for this form alone.
        with contextlib.suppress(Exception):
            if job.kind == "gradients":
                _with_gradients(job, is_dynamic).call()  # Fills the compile cache.
            else:
                _compiled(name, contender, settings)


def _reference(job: _Job, expected: list[np.ndarray]) -> Reference:
    if job.case.check == "random":
        return Reference.in_distribution(expected, _RANDOM_TOLERANCE)
    if job.case.check == "rounded":
        return Reference.roughly(expected, _ROUNDED_ERROR)
    return Reference.scaled(expected, _TOLERANCES.get(job.dtype, _TOLERANCE))


def measure(name: str, settings: Settings) -> list[Race]:
    _set_up()
    job = _JOBS[name]
    peer_name, peer, inputs = _peer(job, settings)
    reference = _reference(job, peer.arrays(peer.call()))
    starters: Starters = {
        form: partial(_ours, name, form, inputs, settings) for form in job.forms()
    }
    if settings.has_peers:
        starters[peer_name] = lambda: peer
    return [race(starters, reference, _PACE.times(settings.effort), threads=1)]


_CASES = {name: Case(job.kind, job.case.shapes(), name) for name, job in _JOBS.items()}
SECTION = Section(_CASES, measure, patience=60, build=build, shares_process=True)
