"""docs/torch-mlir.md lists all that the conversion can emit."""

import contextlib
import re
import runpy
from pathlib import Path

import pytest

import torchlin

TOOL = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "linalg_page.py"))
HINT = "run .venv/bin/python tools/linalg_page.py, or add the type to docs/torch-mlir.md"


def listed(text):
    names = set()
    for row in re.findall(r"(?m)^\| .*", text.partition("### Ops")[2]):
        words = re.findall(r"`([^`]+)`", row)
        names.update(words, (f"{words[0]}.{word}" for word in words[1:]))
    return names


def test_the_page_lists_what_the_source_names_and_the_lit_tests_give():
    found = TOOL["named_ops"]() | TOOL["named_composites"]().keys() | TOOL["converted"]()
    assert {"linalg.matmul", "math.atan2", "top_k", "bf16"} <= found
    assert found - listed(TOOL["PAGE"].read_text("utf-8")) == set(), HINT


@pytest.mark.full
def test_the_page_lists_what_onnxs_node_tests_give():
    from onnx.backend.test.loader import load_model_tests

    found, count = set(), 0
    for case in load_model_tests(kind="node"):
        with contextlib.suppress(torchlin.TorchlinError):
            model = case.model or Path(case.model_dir, "model.onnx")
            found |= TOOL["contents"](torchlin.lower(model, guards=False).operation)
            count += 1
    assert count > 1500
    assert found - listed(TOOL["PAGE"].read_text("utf-8")) == set(), HINT
