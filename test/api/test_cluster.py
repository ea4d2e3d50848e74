"""``examples/cluster.py`` on a Dask cluster of processes on this machine."""

import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import torchlin

pytestmark = pytest.mark.full
EXAMPLE = Path(__file__).parents[2] / "examples" / "cluster.py"


def test_each_worker_loads_the_model_once_and_outlives_another(write_model, tmp_path):
    from distributed import Client, get_worker

    example, fuse = runpy.run_path(str(EXAMPLE)), tmp_path / "fuse"
    rows = np.arange(4000, dtype=np.float32).reshape(-1, 4)
    expected = np.repeat(2 * rows.sum(1, keepdims=True), 3, 1)
    infer = example["infer"]

    def watched(batch):
        """The worker that first gets the batch in the middle dies on it."""
        if batch[0, 0] == 2000 and not fuse.exists():
            fuse.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        loaded = get_worker().plugins["model"].compiled
        loaded.calls = getattr(loaded, "calls", 0) + 1
        return infer(batch), os.getpid(), loaded.calls

    with example["local_cluster"]() as cluster, Client(cluster) as client:
        client.register_plugin(example["Model"](torchlin.compile(write_model(scale=2), threads=1)))
        answers = client.gather(client.map(watched, np.split(rows, 20)))
        np.testing.assert_array_equal(np.concatenate([answer[0] for answer in answers]), expected)
        assert len({answer[1:] for answer in answers}) == 20  # A second copy would count anew.
        client.wait_for_workers(2, timeout=600)
        workers = client.run(os.getpid)
        assert int(fuse.read_text()) not in workers.values()
        for worker in workers:
            result = client.submit(infer, rows, workers=[worker], pure=False).result()
            np.testing.assert_array_equal(result, expected)


def test_the_example_runs_as_a_program(write_model, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((100, 4), np.float32))
    command = [sys.executable, EXAMPLE, write_model(), tmp_path / "x.npy"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=1800)
    assert done.stdout.count("[4. 4. 4.]") == 100
