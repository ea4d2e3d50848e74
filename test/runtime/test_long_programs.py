"""Programs that are cut into parts, whose values pass from one part to another."""

import pytest

from random_graphs.judging import judge_compile
from random_graphs.themes import generate
from torchlin_schedule.emitting import program


@pytest.mark.parametrize("seed", [6, 9, 16, 36, 46])
def test_loops_and_branches_across_parts(monkeypatch, seed):
    monkeypatch.setenv("TORCHLIN_CACHE", "off")
    monkeypatch.setattr(program, "_MOST_ITEMS", 3)
    assert judge_compile(generate(seed)).kind == "ok"
