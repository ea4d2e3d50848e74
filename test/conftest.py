import fcntl
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import onnx
from support.with_onnx import model, node

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Each test worker has one core.

settings.register_profile(
    "quick",
    max_examples=3,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("full", settings.get_profile("quick"), max_examples=25)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add long suites and downloaded models")


def _profile(config):
    return "full" if config.getoption("--full") else "quick"


def pytest_collectstart(collector):
    """For each file, since importing PyTorch's OpInfo loads an unseeded, longer profile."""
    settings.load_profile(_profile(collector.config))


def pytest_collection_modifyitems(config, items):
    settings.load_profile(_profile(config))
    if not config.getoption("--full"):
        long = [item for item in items if item.get_closest_marker("full")]
        config.hook.pytest_deselected(items=long)
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(autouse=True)
def _share_the_cores(request, tmp_path_factory):
    """The other workers wait while a test that is marked ``alone`` runs."""
    with (tmp_path_factory.getbasetemp().parent / "cores.lock").open("w") as lock:
        alone = request.node.get_closest_marker("alone")
        fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield
        fcntl.flock(lock, fcntl.LOCK_UN)  # Closing would leave it held by a forked child.


@pytest.fixture
def planned_modes(monkeypatch, tmp_path):
    """The precision and the quantization of each plan that is made, with an empty cache."""
    from torchlin.compiler import scheduling

    modes, plan_cpu = [], scheduling.plan_cpu

    def recorded(module, machine, options, samples):
        modes.append((options.precision, options.quantize))
        return plan_cpu(module, machine, options, samples)

    monkeypatch.setenv("TORCHLIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(scheduling, "plan_cpu", recorded)
    return modes


@pytest.fixture
def write_model(tmp_path):
    """Writes ``y = x @ (scale * ones[4,3])`` for ``x`` of f32[n,4], and gives the path."""

    def write(name="model.onnx", scale=1.0, input_name="x", **options):
        x, w = np.ones((2, 4), np.float32), np.full((4, 3), scale, np.float32)
        nodes = [node("MatMul", "x w")]
        nodes[0].input[0] = input_name
        proto = model(nodes, {input_name: x}, {"w": w}, shapes={input_name: ["n", 4]})
        onnx.save(proto, tmp_path / name, **options)
        return tmp_path / name

    return write
