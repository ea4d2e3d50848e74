"""A compiled PyTorch model is called as the module is: structure, constants, mutation, files."""

import collections
import copy
import dataclasses
import math
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from torch import nn

import torchlin
from support.with_torch import Function, assert_same, check, check_module
from torchlin.errors import InputError, ModelError
from torchlin.frontends import import_model
from torchlin_conversion.report import LoweringError

Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Box:
    inside: torch.Tensor
    spare: torch.Tensor | None = None


torch.export.register_dataclass(Box)


class Nested(nn.Module):
    def forward(self, batch, pair, box, scale, *, Mask, mode):
        total = (batch["a"] - batch["rest"][1]) * scale + pair.high - pair.low * box.inside
        top = torch.where(Mask, total, batch["rest"][0]).max(0)
        return {"top": top, "more": [Pair(total, None), Box(total), (mode, 3, math.inf)], 7: Mask}


@pytest.fixture(scope="module")
def nested():
    a, b, c, d, e, f = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))
    args = {"a": a, "rest": [b, c]}, Pair(d, e), Box(f), 2
    kwargs = {"Mask": torch.tensor([True, False, True]), "mode": "fast"}
    return torchlin.compile(Nested(), args, kwargs=kwargs, threads=1), args, kwargs


def test_results_have_the_modules_structure(nested):
    compiled, args, kwargs = nested
    got, expected = compiled(*args, **kwargs), Nested()(*args, **kwargs)
    assert list(got) == ["top", "more", 7]
    assert type(got["top"]) is torch.return_types.max
    assert [type(part) for part in got["more"]] == [Pair, Box, tuple]
    assert got["more"].pop() == expected["more"].pop()
    assert got["more"][0].high is None
    assert_same(got, expected)


def test_names_and_keys_may_come_in_any_order(nested):
    compiled, (batch, pair, box, scale), kwargs = nested
    reordered = dict(reversed(batch.items()))
    got = compiled(**kwargs, scale=scale, box=box, pair=tuple(pair), batch=reordered)
    assert_same(got["top"], Nested()(batch, pair, box, scale, **kwargs)["top"])


def test_flat_numpy_arrays_give_a_flat_tuple(nested):
    compiled, (batch, pair, box, scale), kwargs = nested
    flat = [x.numpy() for x in (batch["a"], *batch["rest"], *pair, box.inside, kwargs["Mask"])]
    names = [port.name for port in compiled.signature.inputs]
    assert names[:5] == ["batch.a", "batch.rest.0", "batch.rest.1", "pair.low", "pair.high"]
    expected = Nested()(batch, pair, box, scale, **kwargs)
    for got in compiled(*flat), compiled(**dict(zip(names, flat, strict=True))):
        assert [type(x) for x in got] == [np.ndarray] * 7
        np.testing.assert_allclose(got[2], expected["more"][0].low, rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scale": 3}, "'scale' was 2 at compile time, and cannot be 3"),
        ({"scale": 2.0}, "cannot be 2.0"),
        ({"mode": "slow"}, "'mode' was 'fast'"),
        ({"batch": {"a": 0}}, r"'batch' must have the keys \['a', 'rest'\]"),
        ({"batch": {"a": 0, "rest": [0]}}, "'batch.rest' must have 2 items, not 1"),
        ({"pair": torch.ones(2, 3)}, "'pair' must be a Pair, not a Tensor"),
        ({"box": Box(torch.ones(3), torch.ones(3))}, "'box' must have"),
    ],
)
def test_another_structure_or_constant_is_an_error(nested, change, message):
    compiled, args, kwargs = nested
    named = dict(zip(("batch", "pair", "box", "scale"), args, strict=True))
    with pytest.raises(InputError, match=message):
        compiled(**named | kwargs | change)


def test_a_keyword_cannot_take_the_place_of_a_parameter_that_was_left_out():
    class Optional(nn.Module):
        def forward(self, x, add=None, subtract=None):
            return x - subtract if add is None else x + add

    x, y = torch.ones(2), torch.arange(2.0)
    compiled = torchlin.compile(Optional(), (x,), kwargs={"subtract": y}, threads=1)
    assert_same(compiled(x, subtract=y), x - y)
    with pytest.raises(InputError, match="'subtract' was exported as a keyword"):
        compiled(x, y)


def test_one_example_tensor_given_twice_is_two_inputs():
    x, y = torch.ones(2), torch.arange(2.0)
    assert_same(torchlin.compile(Function(torch.sub), (x, x), threads=1)(x, y), x - y)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)
        self.register_buffer("total", torch.arange(3.0), persistent=False)

    def forward(self, x, y):
        x[:, 1].mul_(2)
        self.total += x.sum(0)
        return torch.relu_(self.norm(x) + y) + self.total + self.norm.running_mean


@pytest.fixture(scope="module")
def stateful_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("stateful") / "model.vmfb"
    torchlin.compile(Stateful(), (torch.ones(4, 3), torch.ones(4, 3)), threads=1).save(path)
    return path


def test_inputs_and_buffers_change_as_in_eager_mode(stateful_file):
    compiled, eager = torchlin.load(stateful_file, threads=1), Stateful()
    for step in range(4):
        ours = torch.randn(2, 4, 3, generator=torch.Generator().manual_seed(step))
        theirs = ours.clone()
        assert_same((compiled(*ours), ours), (eager(*theirs), theirs))
        compiled = pickle.loads(pickle.dumps(compiled)) if step == 1 else compiled


def test_a_saved_model_with_state_needs_no_torch(stateful_file):
    script = (
        "import sys, numpy as np, torchlin; model = torchlin.load(sys.argv[1], threads=1)\n"
        "x, y = np.ones((2, 4, 3), np.float32); model(x, y)\n"
        "print(*model(x, y=y)[0], *x[0]); assert 'torch' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, stateful_file])
    eager, (x, y) = Stateful(), torch.ones(2, 4, 3)
    eager(x, y)
    assert_same(torch.tensor([*map(float, printed.split())]), torch.cat([eager(x, y)[0], x[0]]))


def test_an_input_that_is_changed_must_be_writable_and_its_own(stateful_file):
    compiled, x = torchlin.load(stateful_file, threads=1), torch.ones(5, 3)
    with pytest.raises(InputError, match="not share memory with input 'y'"):
        compiled(x[:4], x[1:])
    with pytest.raises(InputError, match="not be a broadcast view"):
        compiled(torch.ones(3).expand(4, 3), x[1:])
    with pytest.raises(InputError, match="be a writable array"):
        compiled(np.broadcast_to(np.float32(1), (4, 3)), x[1:].numpy())


def test_tied_weights_are_stored_once():
    model = nn.Sequential(nn.Embedding(64, 32), nn.Linear(32, 64, bias=False))
    untied = copy.deepcopy(model)
    model[1].weight = nn.Parameter(model[0].weight.detach())
    tokens = torch.tensor([3, 63])
    texts = [str(import_model(each, (tokens,))) for each in (model, untied)]
    assert [text.count("dense_resource<") for text in texts] == [1, 2]
    check_module(model, tokens)


def test_as_strided_reads_the_storage_of_a_view():
    def fn(x, gaps):
        changed = x.clone()
        changed.as_strided([2, 2], [5, 1], 1).neg_()
        return (
            x.t().as_strided([2, 3], [1, 2]),
            x[1:, 2:].as_strided([3, 2], [2, 1]),
            (x.t() * 2).as_strided([4], [3]),
            torch.as_strided_scatter(x.t() + 1, x[0, :2], [2], [2], 3),
            gaps.as_strided([2], [4]),
            changed,
        )

    gaps = torch.arange(8.0)[::2]
    check(fn, torch.arange(12.0).reshape(3, 4), gaps)
    with pytest.raises(ModelError, match="outside its operand"):
        torchlin.lower(Function(lambda x: x.as_strided([2], [1])), (gaps,))


@torch.library.custom_op("torchlin_test::unknown", mutates_args=())
def unknown(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


unknown.register_fake(torch.empty_like)


def line_of(method):
    return f"test_torch_calls.py:{method.__code__.co_firstlineno + 1}"


def test_a_refusal_names_the_users_line_and_module():
    class Block(nn.Module):
        def forward(self, x):
            return unknown(x)

    model = nn.Sequential(collections.OrderedDict(body=nn.Sequential(nn.ReLU(True), Block())))
    with pytest.raises(
        LoweringError, match=rf"{line_of(Block.forward)} \(body\.1\): torchlin_test"
    ):
        torchlin.lower(model, (torch.ones(2),))


def test_an_export_failure_names_the_users_line():
    class Branches(nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    with pytest.raises(
        ModelError, match=f"cannot capture the model at {line_of(Branches.forward)}"
    ):
        torchlin.lower(Branches(), (torch.ones(2),))
    with pytest.raises(ModelError, match="without example inputs"):
        torchlin.lower(Branches())


def test_a_bad_pt2_file_gets_a_short_error(tmp_path, capfd):
    whole = tmp_path / "whole.pt2"
    torch.export.save(torch.export.export(nn.Linear(2, 2), (torch.ones(2),)), whole)
    (tmp_path / "cut.pt2").write_bytes(whole.read_bytes()[:500])
    torch.save(nn.Linear(2, 2).state_dict(), tmp_path / "weights.pt2")
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(tmp_path / "broken.pt2", "w") as new:
        for name in old.namelist():
            new.writestr(name, b"{" if name.endswith("model.json") else old.read(name))
    messages = {"cut": "not a whole", "weights": "no exported program", "broken": "cannot be read"}
    for name, message in messages.items():
        with pytest.raises(ModelError, match=message) as caught:
            torchlin.lower(tmp_path / f"{name}.pt2")
        assert len(str(caught.value)) < 500
    assert not capfd.readouterr().err
