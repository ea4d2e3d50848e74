"""A compile tells how far it is: to a logger, and on a terminal."""

import logging.handlers
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np

import onnx
import torchlin
from support.with_onnx import model, node

MODEL = model([node("Neg", "x")], {"x": np.ones(3, np.float32)})


def test_the_logger_gets_each_stage_and_the_kernels(monkeypatch):
    monkeypatch.setenv("TORCHLIN_CACHE", "off")
    logger, kept = logging.getLogger("torchlin"), logging.handlers.BufferingHandler(1000)
    monkeypatch.setattr(logger, "handlers", [kept])
    logger.setLevel(logging.INFO)
    torchlin.compile(MODEL)
    logger.setLevel(logging.NOTSET)
    stages = list(dict.fromkeys(record.stage for record in kept.buffer))
    assert stages == ["importing", "converting", "planning", "kernels", "iree-compile"]
    last = [record for record in kept.buffer if record.stage == "kernels"][-1]
    assert last.done == last.total > 0


def test_only_a_terminal_shows_them(tmp_path):
    onnx.save(MODEL, tmp_path / "m.onnx")
    command = [os.path.join(os.path.dirname(sys.executable), "torchlin"), "compile", "m.onnx"]
    environment = {**os.environ, "TERM": "xterm", "TORCHLIN_CACHE": "off"}
    settings = {"cwd": tmp_path, "env": environment}
    piped = subprocess.run(command, **settings, capture_output=True, check=True)
    assert piped.stderr == b"wrote m.vmfb\n"
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, **settings, stderr=theirs), open(ours, "rb", 0) as screen:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # Linux ends a terminal's output with an error.
            while part := screen.read(4096):
                shown += part
    assert b"iree-compile" in shown
