"""The benchmark models as ONNX files, which pytest's cache keeps between runs."""

import hashlib
from pathlib import Path

import numpy as np

import models


def onnx_file(config, name):
    """The path of the model, and its inputs."""
    version = hashlib.sha256(Path(models.__file__).read_bytes()).hexdigest()[:12]
    folder = config.cache.mkdir(f"{name}-{version}")
    if not (folder / "complete").exists():
        models.main([str(folder), name])
        (folder / "complete").touch()
    inputs = sorted(folder.glob(f"{name}_input_*.npy"))
    return folder / f"{name}.onnx", [np.load(path) for path in inputs]
