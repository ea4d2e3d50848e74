"""Sessions of PyTorch modules, against the modules themselves."""

import copy
import pickle

import pytest
import torch
from torch.export import Dim
from torch.testing import assert_close

import torchlin
from support.host import HOST
from torchlin.api import with_state
from torchlin.compiler.options import Options
from torchlin.compiler.scheduling import planned
from torchlin.errors import RunError, UsageError
from torchlin.frontends import import_model
from torchlin.system.targets import find_target


class Caches(torch.nn.Module):
    def __init__(self):
        super().__init__()
        for name in "copied", "put", "sliced":
            self.register_buffer(name, torch.randn(2, 8, 4))
        self.register_buffer("calls", torch.tensor(3))

    def forward(self, x, *, at):
        self.copied.index_copy_(1, at, x)
        self.put[:, at] = 2 * x
        self.sliced[:, 2:3] = x[:, :1]
        self.calls += 1
        return {"all": self.copied + self.put + self.sliced, "calls": self.calls + 0}


def test_the_buffers_of_a_module_are_written_in_place_and_each_session_has_its_own():
    module, n = Caches(), Dim("n", min=1, max=8)
    args, kwargs = (torch.randn(2, 3, 4),), {"at": torch.arange(3)}
    shapes = {"x": {1: n}, "at": {0: n}}
    program = torch.export.export(copy.deepcopy(module), args, kwargs, dynamic_shapes=shapes)
    lowered = with_state(import_model(program), (), Options(find_target("cpu")))
    (function,) = planned(lowered.operation, HOST).functions
    assert {x.name for x in function.aliases} == {"copied", "put", "sliced"}

    compiled = torchlin.compile(program, threads=1)
    first, second = compiled.session(), pickle.loads(pickle.dumps(compiled)).session()
    pairs = [(x, copy.deepcopy(module)) for x in (first, compiled, second)]
    for at in [0, 1, 2], [3], [7, 0]:
        for ours, theirs in pairs:
            x, places = torch.randn(2, len(at), 4), torch.tensor(at)
            assert_close(ours(x, at=places), theirs(x, at=places))
    for ours in first, compiled:
        with pytest.raises(RunError, match="out of range"):
            ours(x, at=torch.tensor([1, 8]))
    assert_close(compiled(x, at=places), pairs[1][1](x, at=places))
    first.reset()
    assert_close(first(x, at=places), module(x, at=places))


class Recurrent(torch.nn.Module):
    def forward(self, x, h, past, seen):
        h, past = torch.tanh(x + h), torch.cat([past, x[:, None]], 1)
        seen.add_(x)
        return {"y": h + past.sum(1) + seen, "state": {"h": h, "past": past}}


@pytest.mark.full
def test_arguments_as_state():
    args, b = (*torch.randn(2, 3, 4), torch.randn(3, 5, 4), torch.randn(3, 4)), Dim("b")
    shapes = [{0: b}, {0: b}, {0: b, 1: Dim("past")}, {0: b}]
    program = torch.export.export(Recurrent(), args, dynamic_shapes=shapes)
    with pytest.raises(UsageError, match="its new value is 'output_3'"):
        torchlin.compile(program, state={"seen": "y"})
    pairs = {"h": "state.h", "past": "output_2", "seen": "output_3"}
    session = torchlin.compile(program, state=pairs, threads=1).session()
    state = {"h": torch.zeros(2, 4), "past": torch.zeros(2, 0, 4), "seen": torch.zeros(2, 4)}
    for x in torch.randn(4, 2, 4):
        expected = Recurrent()(x, **state)
        state |= expected.pop("state")
        assert_close(session(x), expected)
