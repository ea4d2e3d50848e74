"""Measures ``torch.compile`` with torchlin beside eager PyTorch and Inductor.

Each contender has a process of its own, so that its peak memory is its own too, compiling included.
They take turns, and their results are checked against eager's. Set TORCHINDUCTOR_CACHE_DIR to keep
Inductor's builds, and make them ahead with --build. It needs Linux and a quiet machine.
"""

from __future__ import annotations

import argparse
import copy
import functools
import json
import multiprocessing
import os
import resource
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    BertConfig,
    BertForSequenceClassification,
    ResNetConfig,
    ResNetForImageClassification,
)

from torchlin.bench.timing import wait_until_idle
from torchlin.errors import FallbackWarning

Compile = Callable[[Any], Any]
BACKENDS = ["eager", "torchlin", "inductor"]
_PROMPT = "The history of computing begins long before the first electronic machines were built"
_NEW_TOKENS = 24
#: In a deep net's gradients, a rounding that flips one ReLU shows, with Inductor as with torchlin.
_TOLERANCE, _TOLERANCES = 1e-3, {"resnet": 3e-2}


@dataclass
class Work:
    model: torch.nn.Module
    #: Gives tensors that do not depend on the back end, if it is the first call.
    check: Callable[[], Sequence[torch.Tensor]]
    step: Callable[[], object]


def _training(model: Any, optimizer: Any, compile_: Compile, **batch: torch.Tensor) -> Work:
    """The forward and backward passes are compiled. The optimizer's step is eager for all."""
    compiled = compile_(model.train())

    def gradients() -> list[torch.Tensor]:
        optimizer.zero_grad()
        (loss := compiled(**batch).loss).backward()
        return [loss, *(parameter.grad for parameter in model.parameters())]

    return Work(model, gradients, lambda: (gradients(), optimizer.step()))


def bert(compile_: Compile, layers: int = 4, dropout: float = 1e-9) -> Work:
    """BERT-mini on 8 sequences of 128 tokens.

    Its dropout costs what any other rate does, but is so rare that the gradients can be checked.
    """
    sizes = {"hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 1024}
    drops = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    model = BertForSequenceClassification(BertConfig(num_hidden_layers=layers, **sizes, **drops))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    ids, labels = torch.randint(model.config.vocab_size, (8, 128)), torch.randint(2, (8,))
    return _training(model, optimizer, compile_, input_ids=ids, labels=labels)


def _resnet18(blocks: int = 2) -> Any:
    sizes = {"hidden_sizes": [64, 128, 256, 512], "depths": [blocks] * 4, "num_labels": 100}
    return ResNetForImageClassification(ResNetConfig(layer_type="basic", **sizes))


def resnet(compile_: Compile, blocks: int = 2) -> Work:
    """ResNet-18 on 8 images of 128 by 128."""
    model = _resnet18(blocks)
    optimizer = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, fused=True)
    images, labels = torch.randn(8, 3, 128, 128), torch.randint(100, (8,))
    return _training(model, optimizer, compile_, pixel_values=images, labels=labels)


def _generation(name: str, compile_: Compile, **settings: Any) -> Work:
    """Greedy, in float32, with the default cache and a compiled ``forward``."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, **settings).eval()
    model.forward = compile_(model.forward)
    prompt = AutoTokenizer.from_pretrained(name)(_PROMPT, return_tensors="pt")
    counts = {"min_new_tokens": _NEW_TOKENS, "max_new_tokens": _NEW_TOKENS}
    step = functools.partial(model.generate, **prompt, **counts, do_sample=False)
    return Work(model, lambda: step(output_logits=True, return_dict_in_generate=True).logits, step)


def _inference(compile_: Compile, instances: int, layout: torch.memory_format) -> Work:
    """ResNet-18 on one image of 224 by 224. The last instance is timed, while all are alive."""
    image = torch.randn(1, 3, 224, 224).contiguous(memory_format=layout)
    models = [_resnet18().eval().to(memory_format=layout) for _ in range(instances)]
    each = [torch.no_grad()(functools.partial(compile_(model), image)) for model in models]
    return Work(models[-1], lambda: [call().logits for call in each], each[-1])


CASES: dict[str, Callable[[Compile], Work]] = {
    "bert": bert,
    "bert_no_dropout": functools.partial(bert, dropout=0.0),
    "resnet": resnet,
    "distilgpt2": functools.partial(_generation, "distilbert/distilgpt2"),
    "smollm2": functools.partial(_generation, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "cnn": functools.partial(_inference, instances=1, layout=torch.contiguous_format),
    "cnn_second": functools.partial(_inference, instances=2, layout=torch.contiguous_format),
    "cnn_channels_last": functools.partial(_inference, instances=1, layout=torch.channels_last),
}


def _serve(pipe: Any, slots: Any, case: str, backend: str, threads: int) -> None:
    """Sends what it computed. Then, for each number of seconds that it gets, the times of calls."""
    with slots:
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        warnings.simplefilter("error", FallbackWarning)
        compile_ = functools.partial(torch.compile, backend=backend)
        work = CASES[case]((lambda x: x) if backend == "eager" else compile_)
        results = [copy.copy(x.detach().numpy()) for x in work.check()]
        work.step()
    pipe.send((results, sum(x.nbytes for x in work.model.parameters())))
    del results
    while seconds := pipe.recv():
        times, end = [], time.perf_counter() + seconds
        while not times or time.perf_counter() + times[-1] < end:
            start = time.perf_counter()
            work.step()
            times.append(time.perf_counter() - start)
        wait_until_idle()
        pipe.send(times)
    pipe.send(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)


def _error(got: Sequence[Any], expected: Sequence[Any]) -> float:
    """The largest relative error of a tensor. One that is nearly 0 counts beside the largest."""
    floor = 1e-3 * max(map(np.linalg.norm, expected))
    pairs = zip(got, expected, strict=True)
    return float(np.max([np.linalg.norm(a - b) / max(np.linalg.norm(b), floor) for a, b in pairs]))


def measure(case: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    """A row for each back end and number of threads."""
    context, pipes, rows = multiprocessing.get_context("fork"), [], []
    slots = context.Semaphore(1 if options.build else len(os.sched_getaffinity(0)))
    others = [x for x in options.backends if x != "inductor" or not case.startswith("cnn")]
    for backend in dict.fromkeys(["eager", *others]):
        for threads in options.threads:
            ours, theirs = context.Pipe()
            arguments = theirs, slots, case, backend, threads
            context.Process(target=_serve, args=arguments, daemon=True).start()
            theirs.close()
            pipes.append(ours)
            rows.append({"case": case, "threads": threads, "backend": backend, "times": []})
    expected = None
    for row, pipe in zip(rows, pipes, strict=True):
        results, row["weight_bytes"] = pipe.recv()
        row["error"] = _error(results, expected := expected or results)
    for _ in range(0 if options.build else options.rounds):
        for row, pipe in zip(rows, pipes, strict=True):
            pipe.send(options.seconds)
            row["times"] += pipe.recv()
    for row, pipe in zip(rows, pipes, strict=True):
        pipe.send(None)
        row["peak_bytes"] = pipe.recv()
        row["seconds"] = statistics.median(row.pop("times") or [float("nan")])
    return sorted(rows, key=lambda row: row["threads"])


def _line(row: dict[str, Any], eager: dict[str, Any]) -> str:
    extra = (row["peak_bytes"] - eager["peak_bytes"]) / row["weight_bytes"]
    return (
        f"| {row['case']} | {row['threads']} | {row['backend']} | {row['seconds'] * 1e3:.1f} "
        f"| {eager['seconds'] / row['seconds']:.2f} | {row['error']:.0e} "
        f"| {row['peak_bytes'] / 1e6:.0f} | {extra:+.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.15, help="of a turn, or else one call")
    parser.add_argument("--build", action="store_true", help="compile and check, but time nothing")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print("| Case | Threads | Back end | ms | Speed | Error | Peak MB | Over eager's, in weights |")
    print("| --- " * 8 + "|", flush=True)
    figures: list[dict[str, Any]] = []
    for case in options.cases:
        figures += (rows := measure(case, options))
        eager = {row["threads"]: row for row in rows if row["backend"] == "eager"}
        print(*(_line(row, eager[row["threads"]]) for row in rows), sep="\n", flush=True)
        if options.json:
            options.json.write_text(json.dumps(figures, indent=1))
    failed = (x for x in figures if not x["error"] < _TOLERANCES.get(x["case"], _TOLERANCE))
    if wrong := {f"{x['backend']} on {x['case']}" for x in failed}:
        raise SystemExit(f"results differ from eager's: {', '.join(sorted(wrong))}")


if __name__ == "__main__":
    main()
