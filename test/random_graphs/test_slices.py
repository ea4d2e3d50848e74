"""A few seeds by each route, and more with ``--full``."""

import functools

import pytest

from random_graphs.trying import Route
from random_graphs.verdicts import Verdict

#: For each route: the seeds that always run, and those of ``--full``.
SEEDS = {
    "compile": (range(11, 19), range(40)),
    "plain": ((11, 14, 16), range(10, 20)),
    "torch": ((0, 3), range(12)),
}
route_named = functools.cache(Route)


def cases():
    for name, (quick, full) in SEEDS.items():
        for seed in full:
            marks = [] if seed in quick else [pytest.mark.full]
            yield pytest.param(name, seed, marks=marks)


@pytest.mark.parametrize(("name", "seed"), list(cases()))
def test_seed(name, seed):
    route = route_named(name)
    case = route.generate(seed)
    assert not isinstance(case, Verdict), case
    verdict = route.judge(case)
    again = f"PYTHONPATH=test python -m random_graphs {seed} 1 --route {name} --reduce"
    assert not verdict.is_failure, f"{verdict.kind}: {verdict.detail}\n{case}\n{again}"
