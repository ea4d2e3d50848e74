"""The working memory of a call, weights aside: what a loaded model gains by running."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

import onnxruntime
import psutil

from benchmarks.harness.peers import OnnxInputs
from benchmarks.harness.records import OURS
from benchmarks.harness.section import Section, Settings
from benchmarks.models.catalogue import CASES
from benchmarks.models.files import ModelFiles
from benchmarks.sections import inference

_CALLS = 3


def _resident() -> int:
    """Bytes that no file backs, once the allocator has given back what is free."""
    ctypes.CDLL(None).malloc_trim(0)
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared


def _onnxruntime(work: OnnxInputs) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Or else the calls would work in the space that the weights left when they were packed.
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    session = onnxruntime.InferenceSession(work.path, options)
    feeds = dict(zip([port.name for port in session.get_inputs()], work.inputs, strict=True))
    return lambda: session.run(None, feeds)


def _growth(call: Callable[[], object]) -> int:
    """Both runtimes keep their arenas between calls, so the growth is their peak."""
    before = _resident()
    for _ in range(_CALLS):
        results = None  # As a caller would, it drops the last results first.
        results = call()
    grown = _resident() - before
    del results
    return grown


def measure(name: str, settings: Settings) -> dict[str, float]:
    work = ModelFiles(settings.models, name).with_inputs()
    calls = {OURS: work.on_torchlin(settings.compiled(name), threads=1).call}
    if settings.has_peers:
        calls["onnxruntime"] = _onnxruntime(work)
    return {f"{runtime} bytes": _growth(call) for runtime, call in calls.items()}


SECTION = Section(CASES, measure, patience=60, prepare=inference.prepare, build=inference.build)
