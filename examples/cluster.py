"""Batch inference on a Dask cluster: ``python examples/cluster.py model.onnx x.npy``.

The model is compiled once and pickled to the workers. Each loads it once, when it joins, and that
includes a worker that replaces a dead one. Dask repeats the batches that were lost.
"""

import argparse

import numpy as np
from distributed import Client, LocalCluster, WorkerPlugin, get_worker

import torchlin


class Model(WorkerPlugin):
    name = "model"

    def __init__(self, compiled):
        self.compiled = compiled


def infer(batch):
    return get_worker().plugins[Model.name].compiled(batch)


def predict(client, rows, batch_size=64):
    batches = [rows[start : start + batch_size] for start in range(0, len(rows), batch_size)]
    return np.concatenate(client.gather(client.map(infer, batches, pure=False)))


def local_cluster(workers=2):
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Runs an ONNX model on the rows of a .npy file.")
    parser.add_argument("model")
    parser.add_argument("rows")
    parser.add_argument("--scheduler", help="its address; by default, a cluster starts here")
    parser.add_argument("--target", default="cpu", help="one that every worker can run")
    args = parser.parse_args()
    compiled = torchlin.compile(args.model, target=args.target, threads=1)
    with Client(args.scheduler or local_cluster()) as client:
        client.register_plugin(Model(compiled))
        print(predict(client, np.load(args.rows)))
