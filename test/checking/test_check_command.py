"""``torchlin check`` on files and folders."""

import contextlib
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import onnx
from support.with_onnx import model, node
from torchlin.checking.batch import check_files

X = {"x": np.ones((2, 3), np.float32)}
COMMAND = [sys.executable, "-c", "from torchlin.cli import main; exit(main())", "check"]
PATTERNS = """
import os, time
import torchlin
from torchlin_conversion.builders.tensor import Tensor

@torchlin.lowers("onnx.Neg")
def wrong(x: Tensor):
    return x

@torchlin.lowers("onnx.Abs")
def crash(x: Tensor):
    os.kill(os.getpid(), 9)

@torchlin.lowers("onnx.Exp")
def hang(x: Tensor):
    time.sleep(3600)
"""


def save(path, op, name=""):
    path.parent.mkdir(exist_ok=True)
    onnx.save(model([node(op, "x", name=name)], X), path)
    return path


@pytest.fixture
def patterns(tmp_path):
    (tmp_path / "patterns.py").write_text(PATTERNS)
    return tmp_path / "patterns.py"


def test_a_folder_gives_a_row_for_each_model(tmp_path, patterns):
    save(tmp_path / "a crash.onnx", "Abs")
    save(tmp_path / "b" / "wrong.onnx", "Neg", name="../\x1b[31m[red]\n")
    save(tmp_path / "right é.onnx", "Relu")
    (tmp_path / "truncated.onnx").write_bytes((tmp_path / "right é.onnx").read_bytes()[:30])
    arguments = [".", "--json", "report.json", "--load-patterns", patterns]
    done = subprocess.run([*COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert "\x1b" not in done.stdout
    assert "first wrong op: onnx.Neg at ../\\x1b[31m[red]\\n" in done.stdout
    assert "1 of 4 models passed" in done.stdout
    rows = json.loads((tmp_path / "report.json").read_text())["models"]
    assert [[stage["status"] for stage in row["stages"]] for row in rows] == [
        ["skipped", "ok", "crashed", "skipped", "skipped"],
        ["ok", "ok", "ok", "ok", "mismatch"],
        ["ok"] * 5,
        ["skipped", "failed", "skipped", "skipped", "skipped"],
    ]
    assert (tmp_path / rows[1]["fault"]["reproducer"]).parents[1].name == "torchlin-reproducers"


def test_a_model_that_hangs_times_out(tmp_path, patterns):
    (report,) = check_files([save(tmp_path / "m.onnx", "Exp")], timeout=3, patterns=[patterns])
    assert not report.passed
    assert "timed out" in [stage.status for stage in report.stages]


@pytest.mark.full
def test_a_model_in_mlir_runs_without_a_reference(tmp_path):
    kind = "!torch.vtensor<[?],f32>"
    (tmp_path / "m.mlir").write_text(
        f"func.func @main(%x: {kind}) -> {kind} {{\n"
        f"%y = torch.aten.relu %x : {kind} -> {kind}\n return %y : {kind}\n}}"
    )
    (report,) = check_files([tmp_path])
    assert report.passed
    assert (report.stages[0].status, len(report.inputs)) == ("skipped", 3)


@pytest.mark.full
@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_a_terminal_shows_progress(tmp_path):
    np.save(tmp_path / "x.npy", X["x"])
    arguments = [save(tmp_path / "m.onnx", "Relu").name, "--input", "x=x.npy"]
    reader, terminal = os.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        [*COMMAND, *arguments],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=environment,
    ) as process:
        os.close(terminal)
        shown = b""
        with open(reader, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while more := screen.read(4096):
                shown += more
        table = process.stdout.read()
    assert process.returncode == 0
    assert b"[1/1] m.onnx" in shown
    assert b"float32[2,3] (given)" in table
