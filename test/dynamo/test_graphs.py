"""``torch.compile(model, backend="torchlin")``."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn

from support.with_torch import assert_same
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


def compile_(model, **settings):
    return torch.compile(model, backend="torchlin", options={"threads": 1}, **settings)


@pytest.mark.full
def test_the_back_end_needs_no_import():
    script = (
        "import torch; print(torch.compile(lambda x: x + 1, backend='torchlin')(torch.ones(1)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "tensor([2.])\n"


@pytest.mark.parametrize(
    "first", [1, *(pytest.param(n, marks=pytest.mark.full) for n in (0, 2, 3, 4))]
)
@torch.no_grad()
def test_a_changed_weight_is_seen(graphs, first):
    """Each kind of change is the first in one run, when the weights are still compiled in."""
    model, x = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4)).eval(), torch.randn(1, 2, 5, 5)
    compiled = compile_(model)
    for _ in range(2):
        assert_same(compiled(x), model(x))
    assert [len(graph.signature.inputs) for graph in graphs] == [1]
    changes = [
        lambda: model[0].weight.mul_(2),
        lambda: model[0].weight.data.neg_(),
        lambda: model[1].running_mean.numpy().fill(3),
        lambda: setattr(model[0].bias, "data", torch.ones(4)),
        lambda: setattr(model[0], "weight", nn.Parameter(torch.randn(4, 2, 3, 3))),
    ]
    for change in changes[first:] + changes[:first]:
        change()
        assert_same(compiled(x), model(x))
    assert [len(graph.signature.inputs) for graph in graphs] == [1, 7]


@pytest.mark.parametrize(("freeze", "count"), [(True, 2), (False, 1)])
@torch.no_grad()
def test_modules_that_share_a_graph_keep_their_own_weights(graphs, freeze, count):
    models, x = [nn.Linear(3, 4) for _ in range(2)], torch.randn(2, 3)
    apply = torch.compile(lambda m: m(x), backend="torchlin", options={"freeze": freeze})
    for model in models * 2:
        assert_same(apply(model), model(x))
    assert len(graphs) == count


@torch.no_grad()
def test_a_buffer_that_the_model_changes_is_not_compiled_in(graphs):
    eager, x = nn.BatchNorm1d(3).train(), torch.randn(4, 3)
    model = copy.deepcopy(eager)
    compiled = compile_(model)
    for _ in range(3):
        assert_same((compiled(x), model.state_dict()), (eager(x), eager.state_dict()))
    assert len(graphs) == 1


def test_graph_breaks_and_dynamic_sizes(graphs):
    def fn(x, scale, count):
        y = (x * scale).t()
        return y.reshape(-1) + count if y.sum() > 0 else y.sum(0) / x.shape[0]

    compiled = compile_(fn, dynamic=True)
    for rows, scale, count in (3, 1.5, 7), (5, 2.5, 9), (6, -0.5, 9), (2, -4.0, 3):
        x = torch.rand(rows, 4)
        assert_same(compiled(x, scale, count), fn(x, scale, count))
    assert len(graphs) == 3


@pytest.mark.full
def test_arithmetic_on_python_floats():
    """Dynamo turns it into tensor ops after decomposing, so each of those needs a rule."""

    def fn(x, a, b):
        return x * (a / b) + x * (1 / a) - x / (a * b - abs(b)) + x * max(a, b) + x * (a**2 + -b)

    compiled, x = compile_(fn, dynamic=True), torch.rand(3)
    for a, b in (1.5, 2.5), (0.3, -7.0):
        assert_same(compiled(x, a, b), fn(x, a, b))


@pytest.mark.parametrize("dynamic", [False, True])
def test_views_stay_views_and_inputs_are_changed(dynamic):
    def fn(x, y):
        y[0].add_(1)
        doubled = (x * 2).t()
        return x[1:].t(), doubled, doubled[1:, ::2], y[:, 1], (x + 1)[:, 1:2].expand(-1, 5)

    ours, theirs = torch.arange(40.0).view(2, 5, 4), torch.arange(40.0).view(2, 5, 4)
    got, expected = (
        compile_(fn, dynamic=dynamic)(ours[1, 1:], ours[0].clone()),
        fn(theirs[1, 1:], theirs[0].clone()),
    )
    assert [x.stride() for x in got] == [x.stride() for x in expected]
    for results in got, expected:
        results[0].neg_()
        results[2].neg_()
    assert_same((got, ours), (expected, theirs))


def test_equal_results_do_not_share_memory():
    compiled, x = compile_(lambda x: (x + 1, x + 1, x.clone(), torch.arange(4.0))), torch.ones(4)
    for _ in range(2):
        first, second, copied, constant = compiled(x)
        assert_same(constant, torch.arange(4.0))
        for result in first, copied, constant:
            result.zero_()
        assert_same((second, x), (torch.full([4], 2.0), torch.ones(4)))


def test_gradients_and_statistics_are_eagers():
    eager = nn.Sequential(
        nn.Conv1d(2, 3, 2), nn.BatchNorm1d(3), nn.ReLU(), nn.Flatten(), nn.Linear(9, 2)
    )
    model, x = copy.deepcopy(eager), torch.randn(4, 2, 4)
    for each in compile_(model), eager:
        each(x).square().sum().backward()
    states = [([p.grad for p in each.parameters()], each.state_dict()) for each in (model, eager)]
    assert_same(*states, rtol=1e-4, atol=1e-4)


@torch.library.custom_op("torchlin_test::steep", mutates_args=())
def steep(x: torch.Tensor) -> torch.Tensor:
    return x * 2


steep.register_fake(torch.empty_like)


def test_an_op_without_a_rule_is_refused():
    with pytest.raises(Exception, match=r"torchlin_test.steep on f32.2.: no pattern"):
        compile_(lambda x: steep(x))(torch.ones(2))


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="unknown option max_autotune"):
        torch.compile(lambda x: -x, backend="torchlin", options={"max_autotune": 1})(torch.ones(2))
