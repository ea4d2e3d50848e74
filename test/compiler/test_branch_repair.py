import pytest

from torchlin.compiler.branch_repair import in_order
from torchlin.errors import CompileError


def test_a_register_is_read_before_it_is_overwritten():
    moves = [("i1", "i2"), ("R0", "r1"), ("i2", "i3"), ("i0", "i1")]
    assert in_order(moves, set()) == [("i2", "i3"), ("R0", "r1"), ("i1", "i2"), ("i0", "i1")]


def test_a_swap_through_a_scratch_register_is_left_alone():
    moves = [("i0", "i9"), ("i1", "i0"), ("i9", "i1")]
    assert in_order(moves, {"i9"}) == moves


def test_a_swap_without_one_is_an_error():
    with pytest.raises(CompileError, match="faulty branch"):
        in_order([("i0", "i1"), ("i1", "i0")], set())
