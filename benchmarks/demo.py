"""Compiles VideoResNet, R(2+1)D-18 with seeded weights, and compares it with eager PyTorch."""

from __future__ import annotations

import argparse
import statistics
import time

import torch

import torchlin
from benchmarks.models.video import video_resnet
from torchlin.system.host import usable_cores

ROUNDS = 5
TOLERANCE = 1e-3


def main() -> int:
    parser = argparse.ArgumentParser("tools/demo", description=__doc__)
    parser.add_argument("--threads", type=int, default=usable_cores(), help="default: %(default)s")
    threads = parser.parse_args().threads

    module, inputs = video_resnet()
    print(f"Compiling VideoResNet for an input of {list(inputs[0].shape)} ...", flush=True)
    start = time.perf_counter()
    try:
        compiled = torchlin.compile(module, inputs, threads=threads)
    except torchlin.TorchlinError as error:
        parser.exit(1, f"error: {error}\n")
    print(f"Compiled in {time.perf_counter() - start:.1f} s.\n", flush=True)

    torch.set_num_threads(threads)
    contenders = {"PyTorch": module, "torchlin": compiled}
    times: dict[str, list[float]] = {name: [] for name in contenders}
    with torch.no_grad():
        expected, got = module(*inputs), compiled(*inputs)  # Also warms both up.
        for _ in range(ROUNDS):
            for name, run in contenders.items():
                start = time.perf_counter()
                run(*inputs)
                times[name].append(time.perf_counter() - start)

    print(f"Median of {ROUNDS} calls on {threads} thread{'s' * (threads > 1)}:")
    eager = statistics.median(times["PyTorch"])
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"  {name:9} {1000 * median:8.1f} ms   {eager / median:.2f}x")
    matches = got.shape == expected.shape and torch.allclose(got, expected, TOLERANCE, TOLERANCE)
    print(
        f"Largest error {(got - expected).abs().max():.2g}, in results of up to "
        f"{expected.abs().max():.2g}: {'a match' if matches else 'NO MATCH'} at {TOLERANCE:g}."
    )
    return 0 if matches else 1


if __name__ == "__main__":
    raise SystemExit(main())
