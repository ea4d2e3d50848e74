"""``torch.compile(model, backend="torchlin")``."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from support.with_dynamo import check_gradients, compile_
from support.with_torch import assert_same
from torchlin.dynamo import direct
from torchlin.errors import RunError
from torchlin_schedule.emitting import program


@pytest.mark.full
def test_the_back_end_needs_no_import():
    script = (
        "import torch; print(torch.compile(lambda x: x + 1, backend='torchlin')(torch.ones(1)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "tensor([2.])\n"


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


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="unknown option max_autotune"):
        torch.compile(lambda x: -x, backend="torchlin", options={"max_autotune": 1})(torch.ones(2))


def test_a_mode_changes_nothing():
    negate = torch.compile(lambda x: -x, backend="torchlin", mode="max-autotune")
    assert_same(negate(torch.ones(2)), -torch.ones(2))
    with pytest.raises(Exception, match="unknown mode quick"):
        torch.compile(lambda x: +x, backend="torchlin", mode="quick")(torch.ones(2))


def test_draws_come_from_pytorchs_generator():
    def fn(x):
        before = x + torch.randn_like(x)
        torch._dynamo.graph_break()
        return before - torch.randn_like(x)

    compiled, x, draws = compile_(fn), torch.zeros(2000), []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        draws.append([compiled(x), compiled(x)])
    assert_same(draws[0], draws[1], rtol=0, atol=0)
    for independent in (
        draws[0][0],
        (draws[0][0] - draws[0][1]) / 2**0.5,
        (draws[0][0] - draws[2][0]) / 2**0.5,
    ):
        assert 1.3 < independent.std() < 1.55


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_around_dropout_draws_the_same_mask_again(reentrant):
    x = torch.ones(400, requires_grad=True)
    y = checkpoint(compile_(lambda x: functional.dropout(x, 0.5)), x, use_reentrant=reentrant)
    y.sum().backward()
    assert set(y.tolist()) == {0, 2}
    assert_same(x.grad, y.detach())


def test_a_checkpoint_inside_the_graph_keeps_its_mask():
    def block(x):
        return functional.dropout(x, 0.5) * x

    x = torch.ones(400, requires_grad=True)
    y = compile_(lambda x: checkpoint(block, x, use_reentrant=False), fullgraph=True)(x)
    for _ in range(2):
        y.sum().backward(retain_graph=True)
    assert set(y.tolist()) == {0, 2}
    assert_same(x.grad, 4 * y.detach())


def test_a_nested_region_is_compiled_in_place():
    block = torch.compiler.nested_compile_region(lambda x, w: (x @ w).tanh())

    def fn(x, w):
        return block(block(x, w), w)

    args = torch.randn(3, 8), torch.randn(8, 8)
    assert_same(compile_(fn)(*args), fn(*args))
    check_gradients(fn, *args)


def test_integers_meet_a_float_in_the_default_dtype():
    def fn(n):
        found = torch.searchsorted(n, 16777216.5), torch.bucketize(16777216.5, n)
        return n > 16777216.5, n == 16777217.0, torch.isclose(n, n.flip(0), 0.0, 0.5), found

    n = torch.tensor([16777216, 16777217])
    torch.set_default_dtype(torch.float64)
    try:
        assert_same(compile_(fn)(n), fn(n))
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.full)])
def test_as_strided_counts_from_the_start_of_the_storage(dynamic):
    def fn(x):
        return x.as_strided([2, 2], [2, 1], 4) + 1

    compiled, storage = compile_(fn, dynamic=dynamic), torch.arange(20.0)
    for start in 0, 3, 0, 2:
        assert_same(compiled(storage[start : start + 10]), fn(storage[start : start + 10]))


def test_results_gradients_and_inputs_can_be_resized():
    x = torch.zeros(2, 3, requires_grad=True)
    plain, turned = compile_(lambda x: (x + 1, x.t() + 1))(x)
    (gradient,) = torch.autograd.grad(plain.sum(), x)
    for tensor, value in (plain, 1.0), (turned, 1.0), (gradient, 1.0), (x, 0.0):
        assert_same(tensor.detach().resize_(80)[:6], torch.full([6], value))


def test_a_refusal_comes_while_dynamo_compiles(graphs):
    def fn(x):
        return torch.linalg.svd(x + 1)[0]

    x = torch.randn(3, 3)
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="only defined up to sign"):
        compile_(fn)(x)
    torch.compiler.reset()
    with torch._dynamo.config.patch(suppress_errors=True):
        assert_same(compile_(fn)(x), fn(x))
    assert not graphs


def test_constants_and_checks_in_the_graph():
    def fn(x):
        return torch.linalg.inv(x + torch.tensor([[3.0, 0], [0, 3]]))

    compiled, x = compile_(fn, fullgraph=True), torch.rand(2, 2)
    assert_same(compiled(x), fn(x))
    with pytest.raises(RunError):
        compiled(torch.eye(2) * -3)


@pytest.mark.parametrize("dynamic", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_write_through_unfold_leaves_the_gaps_alone(dynamic):
    def fn(x):
        gaps, tail, inner = x * 1, x * 2, x * 3
        gaps.unfold(1, 2, 3)[:, 1] = 5
        tail.unfold(dimension=-1, size=3, step=3).mul_(2)
        inner[1:].t().unfold(0, 1, 4).neg_()
        return gaps, tail, inner, gaps.unfold(1, 3, 2).sum(-1)

    def change(x):
        x.unfold(1, 2, 3).add_(10)

    ours, theirs = torch.arange(24.0).view(3, 8), torch.arange(24.0).view(3, 8)
    check_gradients(fn, ours, dynamic=dynamic)
    with torch.inference_mode():
        compile_(change, dynamic=dynamic)(ours)
    change(theirs)
    assert_same(ours, theirs)


def test_writes_through_unfold_that_no_version_counter_shows():
    def through_data(x):
        (y := x * 2).unfold(1, 2, 3).data.add_(1)
        return y

    def through_a_list(x):
        torch._foreach_add_([(y := x * 2).unfold(1, 2, 3)], 1)
        return y

    for fn in through_data, through_a_list:
        assert_same(compile_(fn)(x := torch.randn(3, 8)), fn(x))


@torch.inference_mode()
def test_a_write_to_an_input_whose_windows_overlap_is_an_error():
    def fn(whole, windows):
        windows[0] = 5
        return whole * 2

    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="overlap"):
        compile_(fn)(x := torch.zeros(8), x.unfold(0, 3, 2))


def test_a_write_through_overlapping_windows_is_an_error():
    def fn(x):
        (y := x + 1).unfold(0, 3, 2)[0].fill_(7)
        return y

    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="overlap"):
        compile_(fn)(torch.zeros(8))


def test_calls_share_pytorchs_threads_and_may_run_at_once():
    def fn(x, w):
        y = (x @ w.t()).relu()
        return y[y > 1], y.sum(0)

    compiled = torch.compile(fn, backend="torchlin", fullgraph=True)
    inputs, before = (torch.randn(300, 64), torch.randn(200, 64)), torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        first = compiled(*inputs)
        with ThreadPoolExecutor(3, initializer=torch.set_num_threads, initargs=[3]) as pool:
            results = list(pool.map(lambda _: compiled(*inputs), range(12)))
    finally:
        torch.set_num_threads(before)
    assert_same(first, fn(*inputs), rtol=1e-4, atol=1e-4)
    assert_same(results, [first] * 12, rtol=0, atol=0)


def test_a_call_that_needs_more_memory_starts_again(monkeypatch):
    monkeypatch.setattr(program, "_FOR_DYNAMIC_SIZES", 0)
    monkeypatch.setattr(direct._TorchHost, "_alive", set())
    compiled = compile_(lambda x: (x @ x.t()) @ x, dynamic=True)
    for rows in 5, 1500:
        x = torch.rand(rows, 3)
        assert_same(compiled(x), (x @ x.t()) @ x, rtol=1e-4, atol=1e-4)


def test_without_the_schedule_a_graph_runs_on_irees_runtime():
    x = torch.randn(3, 4).t()
    got = torch.compile(lambda x: x + 1, backend="torchlin", options={"schedule": False})(x)
    assert_same((got, got.stride()), (x + 1, x.stride()))
    assert got.resize_(40).shape == (40,)
