"""Ops without a rule run in PyTorch, between compiled parts."""

import pytest
import torch
from torch.nn import functional

from support.with_dynamo import check_gradients, compile_
from support.with_torch import assert_same
from torchlin.errors import FallbackWarning


@torch.library.custom_op("torchlin_test::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    """Its result has another layout than it declares."""
    return torch.from_numpy(x.detach().numpy().copy(order="F") / 2)


halve.register_fake(torch.empty_like)
halve.register_autograd(lambda _, gradient: halve(gradient))


@torch.library.custom_op("torchlin_test::advance", mutates_args=["count"])
def advance(count: torch.Tensor, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    count += 1
    return x + count, x - count


advance.register_fake(lambda _, x: (torch.empty_like(x), torch.empty_like(x)))


def test_a_custom_op_runs_between_compiled_parts(graphs):
    def fn(x):
        half = halve(x.relu())
        return half.t() + x.shape[0], half[1:]

    compiled = compile_(fn, dynamic=True, fullgraph=True)
    for rows in 4, 6:
        x = torch.randn(rows, 5)
        assert_same(compiled(x), fn(x))
    assert len(graphs) == 2


def test_a_custom_op_has_its_gradient():
    check_gradients(lambda x: halve(x).sin(), torch.randn(4, 5))


def test_a_custom_op_may_change_its_argument():
    def fn(count, x):
        more, less = advance(count, x)
        return more * less + count

    compiled, x, counts = compile_(fn, fullgraph=True), torch.randn(3), torch.zeros(2, 1).unbind()
    ours, theirs = (count.clone() for count in counts)
    for _ in range(2):
        assert_same((compiled(ours, x), ours), (fn(theirs, x), theirs))


def test_an_aten_op_is_reported_once():
    def fn(x):
        return torch.linalg.eigvals(x).abs().sum() + torch.linalg.eigvals(x + 1).abs().sum()

    compiled, x = compile_(fn, fullgraph=True), torch.randn(4, 4)
    with pytest.raises(FallbackWarning):  # The tests make it an error.
        compiled(x)
    with pytest.warns(FallbackWarning, match="aten.+linalg_eig") as caught:
        for _ in range(2):
            assert_same(compiled(x), fn(x))
    assert [warning.category for warning in caught].count(FallbackWarning) == 1


@pytest.mark.parametrize("option", ["sparse", "scale_grad_by_freq"])
def test_pytorch_runs_both_directions_of_a_bag_whose_gradient_has_no_rule(option):
    def fn(table, indices, starts):
        return functional.embedding_bag(indices, table, starts, **{option: True})

    with pytest.warns(FallbackWarning, match="aten._embedding_bag"):
        check_gradients(fn, torch.randn(9, 3), torch.tensor([1, 4, 4, 8, 0]), torch.tensor([0, 3]))
