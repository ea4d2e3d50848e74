"""The examples of users' rules, and the builders that are public."""

import runpy
import sys
from pathlib import Path

import pytest
import torch

import torchlin
from support.with_torch import Function, assert_same
from torchlin import builders
from torchlin_ir.extensions import temporary_extensions

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def forget_rules(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    with temporary_extensions():
        yield
    sys.modules.pop("rules", None)


@pytest.mark.parametrize("name", ["torch_op.py", "onnx_op.py"])
def test_example_checks_its_own_result(name, capsys):
    runpy.run_path(str(ROOT / "examples" / name))
    assert "matches" in capsys.readouterr().out


def test_a_users_rule_overrides_ours_even_after_a_compile():
    model, x = Function(torch.nn.functional.gelu), torch.linspace(-3, 3, 9)
    assert_same(torchlin.compile(model, (x,), threads=1)(x), model(x))
    runpy.run_path(str(ROOT / "examples" / "override.py"))
    assert_same(torchlin.compile(model, (x,), threads=1)(x), x * torch.sigmoid(1.702 * x))


def test_a_users_rule_keeps_an_op_from_being_decomposed():
    torchlin.lowers("aten.fliplr")(lambda x: x)
    x = torch.arange(4.0).view(2, 2)
    compiled = torchlin.compile(Function(lambda x: x.fliplr().add_(1)), (x,), threads=1)
    assert_same(compiled(x), x + 1)


def test_every_public_builder_is_documented():
    page = (ROOT / "docs" / "new-op.md").read_text()
    assert [name for name in builders.__all__ if f"`{name}" not in page] == []
