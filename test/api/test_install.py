"""Installs torchlin as a user would, into a new environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]

WITHOUT_TORCH = """
import importlib.util, pathlib, sys
import numpy as np
import torchlin
assert importlib.util.find_spec("torch") is None
home = pathlib.Path(torchlin.__file__).parent
assert home.is_relative_to(sys.prefix) and (home / "py.typed").exists()
np.testing.assert_array_equal(torchlin.compile("model.onnx")(np.load("x.npy")), np.full((2, 3), 4))
"""

WITH_TORCH = """
import torch
module = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU()).eval()
x = torch.randn(1, 3, 8, 8)
with torch.no_grad():
    torch.testing.assert_close(torch.compile(module, backend="torchlin")(x), module(x))
    import torchlin
    torch.testing.assert_close(torchlin.compile(module, (x,))(x), module(x))
"""


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_works_without_torch_and_with_it(source, tmp_path, write_model):
    programs = tmp_path / "environment" / "bin"
    environment = {**os.environ, "TORCHLIN_CACHE": str(tmp_path / "cache")}
    environment.pop("PYTHONPATH", None)

    def run(*command):
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=3000)

    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT)
        url = next(tmp_path.glob("torchlin-*.whl")).as_uri()
    else:
        url = f"git+{ROOT.as_uri()}"  # What is committed.
    write_model()
    np.save(tmp_path / "x.npy", np.ones((2, 4), np.float32))
    venv.create(programs.parent, with_pip=True)
    install = programs / "python", "-m", "pip", "install", "--quiet", "--no-compile"
    try:
        run(*install, url)
        run(programs / "python", "-c", WITHOUT_TORCH)
        run(programs / "torchlin", "import", "model.onnx", "-o", "model.mlir")
        run(programs / "torchlin-opt", "model.mlir", "--convert-torch-to-linalg", "-o", "low.mlir")
        run(programs / "torchlin", "run", "low.mlir", "--input", "x.npy")
        np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), np.full((2, 3), 4))
        # After a name, pip 23 takes only a URL that has a host.
        run(*install, f"torchlin[torch] @ {url.replace('git+file://', 'git+file://localhost')}")
        run(programs / "python", "-c", WITH_TORCH)
    finally:
        shutil.rmtree(programs.parent)  # Gigabytes, which pytest would keep.
