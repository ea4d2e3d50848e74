"""Times the files that other tools write: an optimized MiniLM, and forests of 100 trees.

MiniLM after ONNX Runtime's transformer optimizer should run within 5% of its plain file, and a
forest no slower than on ONNX Runtime. Every result is checked first. The models are kept in the
folder, and compiled through the cache.
"""

import argparse
import collections
import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import onnx
import torchlin
from torchlin.bench.race import race
from torchlin.bench.report import duration
from torchlin.bench.workload import Runner, Workload

TREES, FEATURES, SAMPLES = 100, 20, 5000
#: The rows of a call, and how many different inputs the calls take in turn. One that is repeated
#: keeps its paths in the cache and in the branch predictor.
CALLS = ((1, 1000), (1, 1), (1000, 1))
#: A title, the workload, our runner and its peer, and the most that ours may take over the peer.
Match = tuple[str, Workload, dict[str, Callable[[], Runner]], float]


def _ours(workload: Workload, path: Path, threads: int) -> Callable[[], Runner]:
    return lambda: workload.runner(torchlin.compile(path, threads=threads))


def minilm(folder: Path, threads: int) -> Iterator[Match]:
    """The optimizer finds its patterns in this export, and few of them in today's exporter's."""
    plain, fused = folder / "onnx" / "model.onnx", folder / "minilm_optimized.onnx"
    if not plain.exists():
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", local_dir=folder)
    if not fused.exists():
        from onnxruntime.transformers.optimizer import optimize_model

        optimize_model(str(plain), "bert", num_heads=12, hidden_size=384).save_model_to_file(fused)
    tokens = np.random.default_rng(0).integers(1000, 30_000, (1, 128))
    inputs = [tokens, (np.arange(128) < 100).astype(np.int64)[None], np.zeros_like(tokens)]
    ops = collections.Counter(x.op_type for x in onnx.load(fused).graph.node if x.domain)
    title = f"minilm with {', '.join(f'{count} {op}' for op, count in sorted(ops.items()))}"
    workload = Workload(fused, inputs, folder)
    files = {"optimized": fused, "plain": plain}
    yield title, workload, {name: _ours(workload, x, threads) for name, x in files.items()}, 1.05


def _samples(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    numbers = np.random.default_rng(seed)
    x = numbers.standard_normal((count, FEATURES), np.float32)
    y = x @ np.linspace(0, 1, FEATURES) ** 2 + np.sin(3 * x[:, 0]) * x[:, 1]
    return x, y + 0.3 * numbers.standard_normal(count)


def _write_forest(name: str, path: Path) -> None:
    from skl2onnx import to_onnx
    from sklearn import ensemble

    x, y = _samples(SAMPLES, 0)
    estimator = getattr(ensemble, name)(n_estimators=TREES, max_features="sqrt", random_state=0)
    options = None
    if "Classifier" in name:
        y, options = np.digitize(y, [-1, 1]), {"zipmap": False}
    onnx.save(to_onnx(estimator.fit(x, y), x[:1], options=options), path)


def _rows(path: Path, count: int) -> np.ndarray:
    """Without those on which two classes tie, where the order of a sum decides the label."""
    x = _samples(2 * count + 100, 1)[0]
    scores = np.sort(onnxruntime.InferenceSession(path).run(None, {"X": x})[-1])
    return (x[scores[:, -1] - scores[:, -2] > 1e-3] if scores.shape[1] > 1 else x)[:count].copy()


def _in_turn(function: Callable[[np.ndarray], object], inputs: list[np.ndarray]) -> Runner:
    turns = itertools.cycle(inputs)
    return Runner(lambda: function(next(turns)))


def forests(folder: Path, threads: int) -> Iterator[Match]:
    for name in "RandomForestClassifier", "RandomForestRegressor", "GradientBoostingRegressor":
        if not (path := folder / f"{name}.onnx").exists():
            _write_forest(name, path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options)
        functions = {
            "torchlin": torchlin.compile(path, threads=threads),
            "onnxruntime": lambda x, session=session: session.run(None, {"X": x}),
        }
        for rows, count in CALLS:
            inputs = np.split(_rows(path, rows * count), count)
            runners = {key: functools.partial(_in_turn, x, inputs) for key, x in functions.items()}
            title = f"{name}, batch {rows}, {'new rows' if count > 1 else 'repeated'}"
            yield title, Workload(path, inputs[:1], folder), runners, 1.0


SECTIONS = {"minilm": minilm, "forests": forests}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("--only", choices=SECTIONS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=2.0, help="for each runner of a line")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    passed = True
    for section in [arguments.only] if arguments.only else SECTIONS:
        for title, workload, runners, most in SECTIONS[section](
            arguments.folder, arguments.threads
        ):
            entries = race(workload, runners, arguments.seconds)
            if problems := [f"{x.name}: {x.note}" for x in entries if not x.correct]:
                print(f"{title}: {'; '.join(problems)}")
                passed = False
                continue
            ratio = entries[0].latency.median / entries[1].latency.median
            times = ", ".join(f"{x.name} {duration(x.latency.median)}" for x in entries)
            print(f"{title}: {times}; {ratio:.2f} of the time, at most {most:.2f}", flush=True)
            passed &= ratio <= most
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
