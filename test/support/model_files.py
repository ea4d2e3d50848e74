"""The benchmark's dense models as ONNX files, which pytest's cache keeps between runs."""

import hashlib
from pathlib import Path

import numpy as np

from benchmarks.models import dense, writers


def onnx_file(config, name):
    """The path of the model, and its inputs. ``NAME_int8`` has the quantizer's default form."""
    sources = sorted(Path(dense.__file__).parent.glob("*.py"))
    version = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:12]
    folder = config.cache.mkdir(f"{name}-{version}")
    path = folder / f"{name}.onnx"
    if not (folder / "complete").exists():
        write = writers.exported(dense.DENSE[name.removesuffix("_int8")])
        if name.endswith("_int8"):
            write = writers.quantized(write, signed=True)
        np.savez(folder / "inputs.npz", *write(path))
        (folder / "complete").touch()
    return path, list(np.load(folder / "inputs.npz").values())
