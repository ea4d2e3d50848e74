import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from rich.console import Console

import onnx
import torchlin
from support.windows import Graph, randn
from torchlin.bench import bench, timing
from torchlin.bench.race import race, workload_of
from torchlin.bench.workload import Runner
from torchlin_ir.extensions import temporary_extensions

full = pytest.mark.full
INSTALLED = ["onnxruntime", *["openvino"] * (importlib.util.find_spec("openvino") is not None)]


def small_model():
    graph = Graph(dynamic=True)
    graph.add("Conv", graph.input(randn(1, 3, 8, 8), [0]), randn(8, 3, 3, 3), name="[red]stem")
    return onnx.shape_inference.infer_shapes(graph.model())


def shown(result):
    console = Console(width=160)
    with console.capture() as capture:
        console.print(result)
    return capture.get()


def test_onnx_model_with_its_layers():
    options = {"threads": 1, "against": INSTALLED, "profile": True, "seconds": 0.02}
    result = bench(small_model(), [randn(2, 3, 8, 8)], **options)
    data = json.loads(result.to_json())
    assert data["passed"]
    assert data["inputs"] == ["float32[2,3,8,8]"]
    assert [(e["name"], e["correct"]) for e in data["entries"]] == [
        (name, True) for name in ["torchlin", *INSTALLED]
    ]
    ours, theirs = (entry["latency"]["median"] for entry in data["entries"][:2])
    assert data["entries"][1]["speedup"] == theirs / ours
    assert any("[red]stem" in layer["name"] for layer in data["layers"])
    assert all(layer["name"] != "unknown place" for layer in data["layers"])
    assert "[red]stem" in shown(result)


@pytest.mark.parametrize(
    "against", [["eager"], pytest.param([*INSTALLED, "torch.compile", "upstream"], marks=full)]
)
def test_pytorch_model(against):
    torch.manual_seed(0)
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU()).eval()
    threads = torch.get_num_threads()
    result = bench(module, torch.randn(1, 3, 8, 8), threads=2, against=against, seconds=0.02)
    assert [(e.name, e.correct, e.note) for e in result.entries] == [
        (name, True, "") for name in ["torchlin", *against]
    ]
    assert torch.get_num_threads() == threads


@full
def test_the_users_buffers_stay_as_they_are():
    module = torch.nn.BatchNorm1d(3).train()
    assert bench(module, torch.randn(4, 3), threads=1, against=["eager"], seconds=0).passed
    assert not module.running_mean.any()


@full
def test_command_line_with_every_contender(tmp_path):
    onnx.save(small_model(), tmp_path / "model.onnx")
    program = Path(sys.executable).with_name("torchlin")
    command = [program, "bench", "model.onnx", "--seconds", "0.02", "--json", "out.json"]
    subprocess.run(command, cwd=tmp_path, check=True)
    entries = json.loads((tmp_path / "out.json").read_text())["entries"]
    assert [(e["name"], e["correct"]) for e in entries] == [
        (name, True) for name in ["torchlin", *INSTALLED, "upstream"]
    ]


def test_wrong_results_fail_the_benchmark():
    graph = Graph()
    graph.add("Neg", graph.input(randn(4)))
    with temporary_extensions():
        torchlin.lowers("onnx.Neg")(lambda x: x)
        result = bench(graph.model(), threads=1, against=[], seconds=0)
    assert not result.passed
    assert "WRONG" in shown(result)


def test_a_contender_that_fails_leaves_a_note(tmp_path):
    workload = workload_of(small_model(), [], tmp_path)

    def broken():
        raise RuntimeError("no such op\nand a long trace")

    starters = {
        "right": lambda: Runner(lambda: workload.expected),
        "broken": broken,
        "wrong": lambda: Runner(lambda: np.zeros_like(workload.expected[0])),
    }
    right, failed, wrong = race(workload, starters, 0)
    assert (right.correct, failed.correct, wrong.correct) == (True, None, False)
    assert (failed.note, failed.latency) == ("no such op", None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"against": ["tvm"]}, "no contender 'tvm'"),
        ({"against": ["eager"]}, "cannot run a model in ONNX"),
        ({"seconds": float("nan")}, "seconds must be"),
        ({"args": [randn(2, 2)]}, "reference cannot run"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(torchlin.TorchlinError, match=message):
        bench(small_model(), **options)


def test_contenders_take_turns_in_changing_order():
    order = []
    latencies = timing.interleave({name: lambda n=name: order.append(n) for name in "abc"}, 0)
    assert "".join(order).startswith("abcabc" + "abc" + "bca" + "cab")
    assert {latency.calls for latency in latencies.values()} == {len(order) // 3 - 2}


def test_a_turn_waits_for_spinning_workers(monkeypatch):
    """The process's clock says that it is busy for the first five readings."""
    readings = []

    def process_time():
        readings.append(min(len(readings), 5))
        return readings[-1]

    monkeypatch.setattr(timing, "_LONGEST_SPIN", 60)
    monkeypatch.setattr(timing.time, "process_time", process_time)
    timing.wait_until_idle()
    assert readings == [0, 1, 2, 3, 4, 5, 5, 5, 5, 5]
