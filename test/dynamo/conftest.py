import pytest
import torch

from torchlin import api


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    """The graphs that torchlin has compiled."""
    compiled, original = [], api.compile_lowered

    def counted(module, **options):
        compiled.append(original(module, **options))
        return compiled[-1]

    torch.compiler.reset()
    torch.manual_seed(0)
    monkeypatch.setattr(api, "compile_lowered", counted)
    return compiled
