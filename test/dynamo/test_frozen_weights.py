"""Which weights ``torch.compile`` compiles in, and that a change to one is always seen."""

import copy
import gc
import weakref

import pytest
import torch
from torch import nn

from support.with_dynamo import compile_
from support.with_torch import assert_same


def input_counts(graphs):
    return [len(graph.signature.inputs) for graph in graphs]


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
    assert input_counts(graphs) == [1]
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
    assert input_counts(graphs) == [1, 7]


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


@torch.no_grad()
def test_each_instance_keeps_its_weights_compiled_in_also_in_channels_last(graphs):
    models = [nn.Conv2d(2, 4, 3).to(memory_format=torch.channels_last) for _ in range(2)]
    models.append(copy.deepcopy(models[0]))
    x = torch.randn(2, 2, 5, 6).contiguous(memory_format=torch.channels_last)
    apply = compile_(lambda model: model(x))
    for model in models * 2:
        got, expected = apply(model), model(x)
        assert_same(got, expected)
        assert got.stride() == expected.stride()
    assert [graph.signature.inputs[0].shape for graph in graphs] == [[2, 5, 6, 2]] * 2
    assert input_counts(graphs) == [1, 1]
    models[0].weight.data[-1, -1, -1, -1] += 1
    for model in models:
        assert_same(apply(model), model(x))
    assert input_counts(graphs) == [1, 1, 3]


@torch.no_grad()
def test_a_large_matrix_that_meets_few_rows_is_an_input(graphs):
    """It is used where it lies, at any address."""
    model, x, memory = nn.Linear(256, 128), torch.randn(1, 256), torch.randn(33000) / 16
    compiled = compile_(model)
    for start in 4, 4, 0, 7:
        model.weight.data = memory.neg_()[start : start + 128 * 256].view(128, 256)
        assert_same(compiled(x), model(x))
    assert input_counts(graphs) == [3]


@torch.no_grad()
def test_a_recompile_frees_the_older_copy_of_the_weights(graphs):
    model, xs = nn.Linear(3, 4), [torch.randn(rows, 3) for rows in (2, 3)]
    compiled = compile_(model, dynamic=False)
    for x in xs:
        assert_same(compiled(x), model(x))
    first = weakref.ref(graphs.pop(0))
    gc.collect()
    assert first() is None
    for x in xs * 2:
        assert_same(compiled(x), model(x))
    assert input_counts(graphs) == [1, 1]


@torch.no_grad()
def test_weights_can_be_swapped_after_a_call(graphs):
    model, x = nn.Conv2d(4, 8, 3), torch.randn(1, 4, 8, 8)
    compiled = compile_(model)
    for _ in range(3):
        assert_same(compiled(x), model(x))
        for weight in model.parameters():
            torch.utils.swap_tensors(weight, nn.Parameter(torch.randn_like(weight)))
    assert input_counts(graphs) == [1, 3]


@torch.no_grad()
def test_the_weights_of_experts_are_an_input(graphs):
    """A hash of them in each call would read every expert."""

    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = nn.Parameter(torch.randint(-2, 3, (4, 128, 64)).bfloat16())

        def forward(self, x, ends):
            return torch._grouped_mm(x, self.weights.mT, ends)

    model = Experts()
    inputs = torch.randint(-2, 3, (3, 64)).bfloat16(), torch.tensor([1, 1, 2, 3]).int()
    assert_same(compile_(model)(*inputs), model(*inputs))
    assert input_counts(graphs) == [3]
