"""One measurement of run.py, which starts this file in a new process for each.

Imports are inside the functions, so that ``compile`` pays for its own and for no others.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import json
import resource
import signal
import sys
import time
from pathlib import Path
from typing import Any

Figures = dict[str, Any]
_BATCH = 8
_LENGTHS = (128, 47)
#: For ONNX Runtime's transformer optimizer: the kind of model, its heads and its width. The faster
#: of the two files stands for ONNX Runtime.
_TRANSFORMERS = {
    "minilm": ("bert", 12, 384),
    "distilgpt2": ("gpt2", 12, 768),
    "vit": ("vit", 12, 768),
    "whisper_encoder": ("bart", 6, 384),
    "swin": ("swin", 0, 0),
    "wav2vec2": ("bert", 12, 768),
    "deberta": ("bert", 6, 384),
}
_OPTIMIZED = "onnxruntime, optimized"


@dataclasses.dataclass
class Task:
    model: str
    onnx_dir: str
    scratch: str
    threads: list[int]
    routes: list[str]
    seconds: float
    patience: int

    def onnx_file(self, model: str | None = None) -> Path:
        return Path(self.onnx_dir, f"{model or self.model}.onnx")

    def module_file(self, model: str | None = None) -> Path:
        """The model, compiled from its ONNX file."""
        import torchlin

        path = Path(self.scratch, f"{model or self.model}.vmfb")
        if not path.exists():
            torchlin.compile(self.onnx_file(model), threads=1).save(path)
        return path

    def released_file(self) -> Path:
        return Path(self.scratch, f"{self.model}-released.vmfb")

    def contenders(self, workload: Any, threads: int) -> dict[str, Any]:
        """The module from ONNX, the release's if there is one, and the other runtimes."""
        files = {"torchlin": self.module_file(), "released": self.released_file()}
        ours = {name: _loaded(workload, x, threads) for name, x in files.items() if x.exists()}
        others = _others(workload, threads)
        if self.model in _TRANSFORMERS:
            from torchlin.bench.contenders import CONTENDERS

            fused = copy.copy(workload)
            fused.model = self.optimized_file()
            others[_OPTIMIZED] = functools.partial(CONTENDERS["onnxruntime"].start, fused, threads)
        return ours | others

    def workload(self, model: Any, args: Any) -> Any:
        from torchlin.bench.race import workload_of

        return workload_of(model, args, Path(self.scratch))

    def inputs(self) -> list[Any]:
        import numpy as np

        return list(map(np.load, sorted(Path(self.onnx_dir).glob(f"{self.model}_input_*.npy"))))

    def onnx_workload(self) -> Any:
        return self.workload(self.onnx_file(), self.inputs())

    def optimized_file(self) -> Path:
        """What ONNX Runtime's transformer optimizer makes of the model."""
        path = self.onnx_file(f"{self.model}_optimized")
        if not path.exists():
            from onnxruntime.transformers.optimizer import optimize_model

            kind, heads, width = _TRANSFORMERS[self.model]
            optimized = optimize_model(str(self.onnx_file()), kind, heads, width, opt_level=0)
            optimized.save_model_to_file(path)
        return path

    def race(self, workload: Any, starters: dict[str, Any]) -> Figures:
        from torchlin.bench.race import race

        entries = {e.name: e for e in race(workload, starters, self.seconds)}
        raw, fused = entries.get("onnxruntime"), entries.pop(_OPTIMIZED, None)
        if raw and raw.latency and fused and fused.latency and fused.correct:
            raw.note = f"raw {raw.latency.median:.4f} s, optimized {fused.latency.median:.4f} s"
            raw.latency = min(raw.latency, fused.latency, key=lambda latency: latency.median)
        return {name: dataclasses.asdict(entry) for name, entry in entries.items()}


def _others(workload: Any, threads: int) -> dict[str, Any]:
    from torchlin.bench.contenders import CONTENDERS, choose

    names = [name for name in choose(None, "onnx") if name != "upstream"]
    return {name: functools.partial(CONTENDERS[name].start, workload, threads) for name in names}


def _loaded(workload: Any, path: Path, threads: int) -> Any:
    import torchlin

    return lambda: workload.runner(torchlin.load(path, threads))


def _cpu_seconds() -> float:
    """Of this process and its children, from the start."""
    who = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return sum(used.ru_utime + used.ru_stime for used in map(resource.getrusage, who))


def warm(task: Task) -> Figures:
    import torchlin

    torchlin.compile(Path(task.scratch, "new.onnx"), threads=1)
    return {"warm_cpu_seconds": _cpu_seconds()}


def released(task: Task) -> Figures:
    """Here ``torchlin`` is the release. If it runs out of patience, its time is a lower bound."""
    import torchlin

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(task.patience)
    try:
        compiled = torchlin.compile(task.onnx_file(), threads=1)
    except KeyboardInterrupt:
        return {"released_cpu_seconds": _cpu_seconds(), "released_was_stopped": True}
    except torchlin.TorchlinError:  # Such a model has no ratio.
        return {}
    signal.alarm(0)
    figures = {"released_cpu_seconds": _cpu_seconds()}
    compiled.save(task.released_file())
    return figures


def cold_compile(task: Task) -> Figures:
    """From the ONNX file to a callable, imports included."""
    started = time.perf_counter()
    import torchlin

    compiled = torchlin.compile(task.onnx_file(), threads=1)
    seconds, cpu_seconds = time.perf_counter() - started, _cpu_seconds()
    who = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    peak = max(resource.getrusage(processes).ru_maxrss for processes in who) * 1024
    compiled.save(Path(task.scratch, f"{task.model}.vmfb"))
    return {
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "peak_bytes": peak,
        "onnx_bytes": task.onnx_file().stat().st_size,
        "vmfb_bytes": task.module_file().stat().st_size,
    }


def speed(task: Task) -> Figures:
    """Both routes and all contenders take turns, and are checked against ONNX Runtime."""
    workload, figures = task.onnx_workload(), {}
    if "torch" in task.routes:
        import torch

        import models

        from_torch = task.workload(*models.MODELS[task.model]())
        path = Path(task.scratch, f"{task.model}-torch.vmfb")
        from_torch.compile(1).save(path)
    for threads in task.threads:
        has_onnx = "onnx" in task.routes
        starters = task.contenders(workload, threads) if has_onnx else _others(workload, threads)
        if "torch" in task.routes:
            torch.set_num_threads(threads)
            starters["torchlin from PyTorch"] = _loaded(from_torch, path, threads)
            starters["eager"] = lambda: from_torch.runner(from_torch.model)
        figures[str(threads)] = task.race(workload, starters)
    if "torch" in task.routes:
        path.unlink()
    return figures


def int8(task: Task) -> Figures:
    workload, path = task.onnx_workload(), task.module_file()
    return {
        "vmfb_bytes": path.stat().st_size,
        "float_vmfb_bytes": task.module_file(task.model.removesuffix("_int8")).stat().st_size,
        **{str(n): task.race(workload, task.contenders(workload, n)) for n in task.threads},
    }


def more(task: Task) -> Figures:
    """Without a release, which may take minutes and gigabytes for one call."""
    task.released_file().unlink(missing_ok=True)
    workload = task.onnx_workload()
    return {str(n): task.race(workload, task.contenders(workload, n)) for n in task.threads}


def built(task: Task) -> Figures:
    return {"vmfb_bytes": task.module_file().stat().st_size}


def memory(task: Task) -> Figures:
    """For a model with one dynamic length, also what shorter inputs add after the longest."""
    import numpy as np

    from memory import after_the_largest, working_memory

    inputs = task.inputs()
    figures = working_memory(task.onnx_file(), task.module_file(), inputs)
    if task.model == "piper":

        def cut(part: float) -> list[Any]:
            # Just under the full length, its speech can be longer than for the whole text.
            length = max(round((part if part == 1 else 0.8 * part) * inputs[0].shape[1]), 1)
            return [inputs[0][:, :length], np.array([length]), inputs[2]]

        figures["smaller"] = after_the_largest(task.module_file(), cut)
    return figures


def dynamic(task: Task) -> Figures:
    """One compile for any batch and length, against a compile for each length."""
    import torch

    import models
    import torchlin

    module, inputs = models.MODELS[task.model]()
    axes = {
        0: torch.export.Dim("batch", min=1, max=16),
        1: torch.export.Dim("length", min=1, max=256),
    }
    examples = tuple(x.repeat(2, 1) for x in inputs)
    flexible = torchlin.compile(module, examples, dynamic_shapes=[axes] * len(inputs), threads=1)
    figures = {}
    for length in _LENGTHS:
        workload = task.workload(module, [x[:, :length].contiguous() for x in inputs])
        compiled = {"static": workload.compile(1), "dynamic": flexible}
        starters = {name: functools.partial(workload.runner, f) for name, f in compiled.items()}
        figures[str(length)] = task.race(workload, starters)
    return figures


def batch(task: Task) -> Figures:
    import numpy as np

    path = task.onnx_file(f"{task.model}_batch{_BATCH}")
    images = np.random.default_rng(0).standard_normal((_BATCH, 3, 224, 224), np.float32)
    if not path.exists():
        import torch

        import models

        module, _ = models.MODELS[task.model]()
        path.parent.mkdir(parents=True, exist_ok=True)
        example = (torch.from_numpy(images),)
        torch.onnx.export(module, example, path, external_data=False, verbose=False)
    workload = task.workload(path, [images])
    ours = {"torchlin": lambda: workload.runner(workload.compile(1))}
    return {"batch": _BATCH, "1": task.race(workload, ours | _others(workload, 1))}


def conversion(task: Task) -> Figures:
    """Import and conversion of an exported program, with the import of torchlin itself."""
    import torch

    import models

    program = torch.export.export(*models.MODELS[task.model]())
    started = time.process_time()
    import torchlin

    torchlin.lower(program)
    return {"cpu_seconds": time.process_time() - started}


def overhead(task: Task) -> Figures:
    """A call of a model that adds four numbers."""
    import numpy as np

    from onnx import parser

    model = parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]>'
        "tiny (float[4] x) => (float[4] y) { y = Add(x, x) }"
    )
    workload, figures = task.workload(model, [np.arange(4, dtype=np.float32)]), {}
    for threads in task.threads:
        ours = {"torchlin": functools.partial(workload.runner, workload.compile(threads))}
        figures[str(threads)] = task.race(workload, ours | _others(workload, threads))
    return figures


MEASURES = {"compile": cold_compile, "unseen": more} | {
    function.__name__: function
    for function in (
        warm,
        released,
        speed,
        int8,
        more,
        built,
        memory,
        dynamic,
        batch,
        conversion,
        overhead,
    )
}

if __name__ == "__main__":
    section, options, result = sys.argv[1:]
    Path(result).write_text(json.dumps(MEASURES[section](Task(**json.loads(options)))))
