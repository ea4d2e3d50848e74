"""The working memory of a call, weights aside: what a loaded model gains by running."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

_CALLS = 3
_SMALLER = 70


def _resident() -> int:
    """Bytes that no file backs, once the allocator has given back what is free."""
    ctypes.CDLL(None).malloc_trim(0)
    found = re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())
    assert found is not None
    return 1024 * int(found[1])


def _onnxruntime(path: Path) -> Callable[..., object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    # Or else the calls would work in the space that the weights left when they were packed.
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    session = onnxruntime.InferenceSession(path, options)
    names = [x.name for x in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def _growth(call: Callable[[], object]) -> int:
    before = _resident()
    for _ in range(_CALLS):
        results = None  # As a caller would, it drops the last results first.
        results = call()
    grown = _resident() - before
    del results
    return grown


def working_memory(onnx_file: Path, module_file: Path, inputs: Sequence[Any]) -> dict[str, int]:
    """Both runtimes keep their arenas between calls, so the growth is their peak."""
    import torchlin

    ours, theirs = torchlin.load(module_file, 1), _onnxruntime(onnx_file)
    return {
        "torchlin": _growth(lambda: ours(*inputs)),
        "onnxruntime": _growth(lambda: theirs(*inputs)),
    }


def after_the_largest(module_file: Path, cut: Callable[[float], Sequence[Any]]) -> int:
    """The bytes that smaller inputs add. ``cut`` gives inputs of a part of the full size."""
    import torchlin

    model = torchlin.load(module_file, 1)
    for _ in range(_CALLS):
        model(*cut(1))
    before = _resident()
    for n in range(1, _SMALLER + 1):
        model(*cut(n / (_SMALLER + 1)))
    return _resident() - before
