import pytest
import torch

from torchlin.dynamo import functions


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    """The graphs that torchlin has compiled."""
    compiled, original = [], functions.compiled

    def counted(*args, **options):
        compiled.append(original(*args, **options))
        return compiled[-1]

    torch.compiler.reset()
    torch.manual_seed(0)
    monkeypatch.setattr(functions, "compiled", counted)
    return compiled
