"""The other runtimes. Each is set up for the least latency in the model's own precision."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchlin.bench import upstream
from torchlin.bench.workload import Runner, Workload
from torchlin.errors import UsageError


def _eager(workload: Any, threads: int) -> Runner:
    return workload.runner(workload.eager())


def _torch_compile(workload: Any, threads: int) -> Runner:
    import torch
    from torch._inductor import config

    runner: Runner = workload.runner(torch.compile(workload.eager()))
    with config.patch(freezing=True):  # It then folds and packs the weights, as torchlin does.
        runner.call()
    return runner


def onnxruntime_session(path: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Its workers spin during a call, as they do by default, but not after it.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _onnxruntime(workload: Workload, threads: int) -> Runner:
    session = onnxruntime_session(workload.onnx_file(), threads)
    feeds = dict(zip([x.name for x in session.get_inputs()], workload.arrays(), strict=True))
    return Runner(lambda: session.run(None, feeds))


def _openvino(workload: Workload, threads: int, precision: str | None = "f32") -> Runner:
    """With no ``precision`` it takes its default, which is bf16 where the CPU has that."""
    import openvino

    core, arrays = openvino.Core(), workload.arrays()
    model = core.read_model(workload.onnx_file())
    if model.is_dynamic():  # torchlin compiles for these sizes too.
        model.reshape({position: list(x.shape) for position, x in enumerate(arrays)})
    options = {
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
    }
    if precision is not None:
        options["INFERENCE_PRECISION_HINT"] = precision
    request = core.compile_model(model, "CPU", options).create_infer_request()
    return Runner(
        lambda: request.infer(arrays, share_inputs=True, share_outputs=True),
        lambda results: list(results.to_tuple()),
    )


@dataclass(frozen=True)
class Contender:
    #: The module that must be installed.
    module: str
    frameworks: tuple[str, ...]
    #: Takes the workload and the number of threads.
    start: Callable[..., Runner]


CONTENDERS = {
    "eager": Contender("torch", ("torch",), _eager),
    "torch.compile": Contender("torch", ("torch",), _torch_compile),
    "onnxruntime": Contender("onnxruntime", ("torch", "onnx"), _onnxruntime),
    "openvino": Contender("openvino", ("torch", "onnx"), _openvino),
    "upstream": Contender("torch_mlir", ("torch", "onnx"), upstream.start),
}


def _obstacle(name: str, framework: str) -> str | None:
    if name not in CONTENDERS:
        return f"there is no contender {name!r}: choose from {', '.join(CONTENDERS)}"
    if framework not in CONTENDERS[name].frameworks:
        return f"{name} cannot run a model in {framework.upper()}"
    if importlib.util.find_spec(CONTENDERS[name].module) is None:
        return f"{name} is not installed"
    return None


def choose(names: Sequence[str] | None, framework: str) -> list[str]:
    """``names``, which must all be able to run the model; or for None all those that are."""
    if names is None:
        return [name for name in CONTENDERS if _obstacle(name, framework) is None]
    for name in names:
        if obstacle := _obstacle(name, framework):
            raise UsageError(obstacle)
    return list(dict.fromkeys(names))


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    """PyTorch has one thread count for the whole process."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
