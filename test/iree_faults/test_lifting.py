"""Guarded Linalg gets the same products from the schedule, and gives the same values."""

import pytest

import torchlin
from random_graphs import judging, themes
from support.host import HOST
from torchlin.api import compile_lowered
from torchlin.compiler.scheduling import planned


def kinds(model, guards):
    schedule = planned(torchlin.lower(model, guards=guards).operation, HOST)
    return [x.kind for x in schedule.steps if x.flops != 0 and x.kind != "reduce"]


@pytest.mark.parametrize("seed", range(1000, 1008))
def test_a_random_graph(seed, monkeypatch):
    def by_guarded_linalg(model, _target):
        compiled = compile_lowered(torchlin.lower(model), threads=1)

        def run(feeds):
            results = compiled(**feeds)
            return list(results) if isinstance(results, tuple) else [results]

        return [run, run]

    case = themes.generate(seed)
    assert sorted(kinds(case.model(), True)) == sorted(kinds(case.model(), False))
    monkeypatch.setattr(judging, "by_plain_iree", by_guarded_linalg)
    assert judging.judge_plain(case).kind == "ok"
