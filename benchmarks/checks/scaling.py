"""Checks that compiling is linear: ten times the ops, at most eleven times the time and memory.

Each size is compiled in a fresh process, after a small model has loaded the rules. The sizes
take turns, and the medians count.
"""

import argparse
import functools
import multiprocessing
import os
import resource
import sys

import numpy as np

import torchlin
from onnx import TensorProto, helper, numpy_helper

ALLOWED = 11
OPS_A_LAYER = 10
RUNS = 3


def model(ops):
    """Layers with weights, a dynamic batch and shape arithmetic."""
    rng, nodes, weights = np.random.default_rng(0), [], {"zero": [0], "rest": [-1]}
    for n in range(ops // OPS_A_LAYER):
        weights[f"w{n}"] = rng.standard_normal((24, 24), np.float32)
        weights[f"b{n}"] = rng.standard_normal(24, np.float32)
        nodes += [
            helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"m{n}"]),
            helper.make_node("Add", [f"m{n}", f"b{n}"], [f"a{n}"]),
            helper.make_node("Relu", [f"a{n}"], [f"r{n}"]),
            helper.make_node("Shape", [f"r{n}"], [f"s{n}"]),
            helper.make_node("Gather", [f"s{n}", "zero"], [f"g{n}"]),
            helper.make_node("Concat", [f"g{n}", "rest"], [f"c{n}"], axis=0),
            helper.make_node("Reshape", [f"r{n}", f"c{n}"], [f"v{n}"]),
            helper.make_node("Softmax", [f"v{n}"], [f"p{n}"]),
            helper.make_node("Mul", [f"p{n}", f"b{n}"], [f"q{n}"]),
            helper.make_node("Add", [f"q{n}", f"x{n}"], [f"x{n + 1}"]),
        ]
    graph = helper.make_graph(
        nodes,
        "layers",
        [helper.make_tensor_value_info("x0", TensorProto.FLOAT, ["batch", 24])],
        [helper.make_empty_tensor_value_info(nodes[-1].output[0])],
        [numpy_helper.from_array(np.asarray(a), name) for name, a in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def cpu_seconds():
    return sum(os.times()[:4])


def measure(stage, ops):
    """The CPU seconds of a stage, and the megabytes that it adds to the peak of the process."""
    os.environ["TORCHLIN_CACHE"] = "off"
    work = getattr(torchlin, stage)
    work(model(OPS_A_LAYER))
    memory = peak_megabytes()
    proto = model(ops)
    start = cpu_seconds()
    work(proto)
    return cpu_seconds() - start, peak_megabytes() - memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=500, help="the size of the smaller model")
    parser.add_argument("--stage", choices=["compile", "lower"], default="compile")
    args = parser.parse_args()
    ops, work = args.ops, functools.partial(measure, args.stage)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        runs = pool.map(work, [ops, 10 * ops] * RUNS, chunksize=1)
    small, large = np.median(runs[0::2], axis=0), np.median(runs[1::2], axis=0)
    for count, (seconds, megabytes) in (ops, small), (10 * ops, large):
        print(f"{count:>8,} ops {seconds:8.2f} s {megabytes:8.1f} MB")
    ratios = [b / max(a, 1e-9) for a, b in zip(small, large, strict=True)]
    print(f"{'ratio':>12} {ratios[0]:8.1f}   {ratios[1]:8.1f}")
    return int(max(ratios) > ALLOWED)


if __name__ == "__main__":
    sys.exit(main())
