"""Measures prefill and decoding of SmolLM2-135M beside ONNX Runtime, and prints Markdown tables.

ONNX Runtime runs the ``gqa`` file of decoder.py, with one buffer for past and present. torchlin
runs both styles. All get the same tokens, take turns, and have their logits checked. It needs a
quiet machine, and exits with 1 if a result is wrong.
"""

from __future__ import annotations

import argparse
import functools
import json
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx.parser
import onnxruntime

import decoder
import onnx
import torchlin
from decoder import Array
from torchlin.bench.timing import wait_until_idle
from torchlin.system.memory import aligned

_PEER = "ONNX Runtime"
_TOKENS = 24
#: The largest error of f32 logits, and the most that int4's may be of ONNX Runtime's.
_F32_ERROR, _INT4_ERROR = 2e-3, 1.5
#: With an odd number of rows, the streams fall into different cache sets.
_ROWS, _STREAMS = 25_001, (1, 4, 6, 8)
_READ_BYTES = _ROWS * 24 * 640
_TITLES = {
    "decoding": "Decoding: tokens a second (over ONNX Runtime's, share of the memory's limit)",
    "prefill": "Prefill: tokens a second (over ONNX Runtime's)",
    "error": "Root mean square error of the logits, against ONNX Runtime with f32 activations",
}

Row = dict[str, Any]


class Runner(Protocol):
    def reset(self) -> None: ...

    def __call__(self, ids: Array, total: int) -> Array:
        """The logits after ``ids``, with which the sequence has ``total`` tokens."""


class Ours:
    def __init__(self, path: Path, threads: int) -> None:
        self.session = torchlin.load(path, threads).session()
        self.reset, self.takes_mask = self.session.reset, len(self.session.signature.inputs) > 1

    def __call__(self, ids: Array, total: int) -> Array:
        return self.session(ids, *[np.ones((1, total), np.int64)] * self.takes_mask)


class Peer:
    def __init__(self, model: Path | bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.binding, self.buffers = self.session.io_binding(), []
        self.logits = np.empty((1, 1, decoder.config()["vocab_size"]), np.float32)
        self.binding.bind_ortvalue_output("logits", self._value(self.logits))
        for port in self.session.get_inputs()[2:]:
            buffer = self._value(np.zeros((*port.shape[:2], decoder.LONGEST, port.shape[3]), "f4"))
            self.binding.bind_ortvalue_input(port.name, buffer)
            self.binding.bind_ortvalue_output(
                port.name.replace("past_key_values", "present"), buffer
            )

    def _value(self, array: Array) -> Any:
        self.buffers.append(array)
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)

    def reset(self) -> None:
        """The mask says how much of the buffers counts."""

    def __call__(self, ids: Array, total: int) -> Array:
        mask = np.ones((1, total), np.int64)
        self.binding.bind_cpu_input("input_ids", ids)
        self.binding.bind_cpu_input("attention_mask", mask)
        self.session.run_with_iobinding(self.binding)
        return self.logits.copy()


def _summing(streams: int, threads: int) -> Callable[[], object]:
    """Adds up ``streams`` arrays side by side: a core fetches several faster than one."""
    names, shape = [f"x{n}" for n in range(streams)], [_ROWS, _READ_BYTES // (4 * _ROWS * streams)]
    inputs = ", ".join(f"float{shape} {name}" for name in names)
    text = f"""<ir_version: 10, opset_import: ["" : 21]> read ({inputs}) => (float[{_ROWS}, 1] y) {{
        sum = Sum({", ".join(names)})  axes = Constant<value_ints = [1]>()  y = ReduceSum(sum, axes)
    }}"""
    memory = aligned(_READ_BYTES).view(np.float32).reshape(streams, *shape)
    memory.fill(1)
    model = torchlin.compile(onnx.parser.parse_model(text), threads=threads)
    return functools.partial(model, *memory)


def memory_speed(threads: int) -> float:
    """Bytes a second at which ``threads`` read memory, at best."""
    return _READ_BYTES / min(
        min(timeit.repeat(_summing(streams, threads), number=1, repeat=5)) for streams in _STREAMS
    )


def bytes_read(model: onnx.ModelProto) -> tuple[int, int]:
    """What a token must read: the weights of the products, and the cache for each earlier one."""
    factors = {x for node in model.graph.node if "MatMul" in node.op_type for x in node.input}
    weights = sum(x.ByteSize() for x in model.graph.initializer if x.name in factors)
    caches = [x.type.tensor_type.shape.dim for x in model.graph.input[2:]]
    return weights, sum(4 * shape[1].dim_value * shape[3].dim_value for shape in caches)


def in_float(model: onnx.ModelProto) -> bytes:
    """``model`` with activations that are never quantized."""
    for attribute in (x for node in model.graph.node for x in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1
    return model.SerializeToString()


def generate(runner: Runner, context: int) -> tuple[float, list[float], Array]:
    """The seconds for a prompt and for each token after it, and all their logits."""
    ids, seconds, logits = prompt(context + _TOKENS), [], []
    runner.reset()
    wait_until_idle()
    for first, end in zip(
        [0, *range(context, ids.size)], range(context, ids.size + 1), strict=True
    ):
        start = time.perf_counter()
        logits.append(runner(ids[:, first:end], end))
        seconds.append(time.perf_counter() - start)
    return seconds[0], seconds[1:], np.stack(logits)


prompt = functools.cache(decoder.prompt)


def race(runners: dict[str, Runner], context: int, rounds: int, exact: Array) -> dict[str, Row]:
    runs: dict[str, list[tuple[float, list[float], Array]]] = {name: [] for name in runners}
    names = list(runners)
    for _ in range(rounds):
        for name in names:
            runs[name].append(generate(runners[name], context))
        names = names[1:] + names[:1]
    return {
        name: {
            "prefill": context / statistics.median(run[0] for run in each),
            "decoding": 1 / statistics.median(x for run in each for x in run[1]),
            "error": max(float(np.sqrt(np.mean((run[2] - exact) ** 2))) for run in each),
        }
        for name, each in runs.items()
    }


def compiled(args: argparse.Namespace, name: str) -> Path:
    path = args.folder / f"{name}.vmfb"
    if not (args.keep and path.exists()):
        torchlin.compile(decoder.file(args.folder, name), state="cache", threads=1).save(path)
    return path


def measure(args: argparse.Namespace, precision: str, speeds: dict[int, float]) -> list[Row]:
    files = {style: compiled(args, f"{style}_{precision}") for style in args.styles}
    model = onnx.load(source := decoder.file(args.folder, f"gqa_{precision}"))
    weights, cache = bytes_read(model)
    reference = Peer(source if precision == "f32" else in_float(model), max(args.threads))
    exact = {context: generate(reference, context)[2] for context in args.contexts}
    del model, reference
    rows = []
    for threads in args.threads:
        runners: dict[str, Runner] = {style: Ours(path, threads) for style, path in files.items()}
        runners[_PEER] = Peer(source, threads)
        for runner in runners.values():
            generate(runner, 16)
        for context in args.contexts:
            print(f"timing {precision}, {threads=}, {context=}", file=sys.stderr)
            rounds = args.rounds * (1 if context > 500 else 2)
            limit = speeds[threads] / (weights + cache * (context + _TOKENS // 2))
            found = race(runners, context, rounds, exact[context])
            most = _F32_ERROR if precision == "f32" else _INT4_ERROR * found[_PEER]["error"]
            row = {"precision": precision, "threads": threads, "context": context, "limit": limit}
            rows.append(
                row | {"runs": found, "right": all(x["error"] <= most for x in found.values())}
            )
    for style, path in files.items():
        ratio = path.stat().st_size / decoder.file(args.folder, path.stem).stat().st_size
        for row in rows:
            row["runs"][style]["size"] = ratio
    return rows


def table(rows: list[Row], title: str, key: str) -> str:
    names = list(rows[0]["runs"])

    def cell(row: Row, name: str) -> str:
        own, peer = row["runs"][name][key], row["runs"][_PEER][key]
        notes = [f"{own / peer:.2f}x"] if name != _PEER and peer else []
        notes += [f"{own / row['limit']:.0%}"] * (key == "decoding")
        number = f"{own:.2g}" if key == "error" else f"{own:.1f}" if own < 200 else f"{own:.0f}"
        return f"{number} ({', '.join(notes)})" if notes else number

    lines = [["Precision", "Threads", "Context", *names], ["---"] * (3 + len(names))]
    for row in rows:
        lead = [str(row[name]) for name in ("precision", "threads", "context")]
        lines.append([*lead, *(cell(row, name) for name in names)])
    return "\n".join([f"{title}\n", *(f"| {' | '.join(line)} |" for line in lines), ""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the ONNX files and the compiled ones")
    parser.add_argument("--precisions", nargs="+", choices=["f32", "q4"], default=["f32", "q4"])
    parser.add_argument("--styles", nargs="+", choices=decoder.STYLES, default=[*decoder.STYLES])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--contexts", nargs="+", type=int, default=[128, 1000])
    parser.add_argument("--rounds", type=int, default=2, help="twice as many for a short context")
    parser.add_argument("--keep", action="store_true", help="reuse the compiled files")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    args = parser.parse_args()
    speeds = {threads: memory_speed(threads) for threads in args.threads}
    rows = [row for precision in args.precisions for row in measure(args, precision, speeds)]
    for key, title in _TITLES.items():
        print(table(rows, title, key))
    for threads, speed in speeds.items():
        print(f"Memory, threads={threads}: {speed / 1e9:.1f} GB/s")
    for row in {row["precision"]: row for row in rows}.values():
        for style in args.styles:
            ratio = row["runs"][style]["size"]
            print(f"{style}_{row['precision']}.vmfb: {ratio:.2f} of the ONNX file")
    if args.json:
        args.json.write_text(json.dumps({"memory": speeds, "rows": rows}, indent=1))
    if not (is_right := all(row["right"] for row in rows)):
        print("error: some logits are too far from the reference", file=sys.stderr)
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
