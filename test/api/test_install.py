"""Installs torchlin as a user would, into a new environment outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import torchlin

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

RUNNING_SUM = """<ir_version: 10, opset_import: ["" : 21]>
g (float[2] x, float[2] h) => (float[2] y, float[2] next) { next = Add(x, h)  y = Neg(next) }"""

ONLY_LOADING = """
import importlib.util, pickle
import numpy as np
import torchlin
assert not any(map(importlib.util.find_spec, ["torch_mlir", "iree.compiler", "onnx", "torch"]))
for path in "model.vmfb", "unscheduled.vmfb":
    model = pickle.loads(pickle.dumps(torchlin.load(path)))
    assert model(np.ones((2, 4), np.float32)).tolist() == [[4] * 3] * 2
session = torchlin.load("sum.vmfb").session()
assert [session(np.float32([1, 2])).tolist() for _ in range(2)] == [[-1, -2], [-2, -4]]
try:
    torchlin.compile("model.onnx")
except torchlin.TorchlinError as error:
    print(error)
"""


def test_the_small_install_has_the_versions_of_the_whole():
    whole = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    small = re.findall(r"^\w.*", (ROOT / "requirements-load.txt").read_text(), re.MULTILINE)
    assert small and set(small) < set(whole)


@pytest.mark.full
def test_the_small_install_runs_a_saved_model_and_a_session(tmp_path, write_model):
    programs = tmp_path / "environment" / "bin"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(program, *arguments, cwd=tmp_path):
        command = [programs / program, *arguments]
        return subprocess.run(
            command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=1000
        )

    def bytes_on_disk():
        return sum(512 * path.lstat().st_blocks for path in programs.parent.rglob("*"))

    torchlin.compile(write_model()).save(tmp_path / "model.vmfb")
    torchlin.compile(write_model(), schedule=False).save(tmp_path / "unscheduled.vmfb")
    summing = torchlin.compile(onnx.parser.parse_model(RUNNING_SUM), state={"h": "next"})
    summing.save(tmp_path / "sum.vmfb")
    venv.create(programs.parent, with_pip=True)
    empty = bytes_on_disk()
    page = (ROOT / "docs" / "deploy.md").read_text()
    (documented,) = re.findall(r"^pip install .*", page, re.MULTILINE)
    installed = run(*shlex.split(documented), cwd=ROOT)
    assert installed.returncode == 0, installed.stderr
    loaded = run("python", "-c", ONLY_LOADING)
    assert loaded.returncode == 0, loaded.stderr
    assert bytes_on_disk() - empty < 150e6
    for complaint in loaded.stdout, run("torchlin").stderr, run("torchlin-opt").stderr:
        assert "only torchlin.load works here" in complaint
        assert "Traceback" not in complaint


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
