"""A few seeds, and more with ``--full``."""

import functools

import pytest

from random_blocks.trying import Judge

#: Short ones, of every route and target.
QUICK = (0, 2, 6, 7, 8, 9, 13, 19, 20)
the_judge = functools.cache(Judge)


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[] if n in QUICK else [pytest.mark.full]) for n in range(30)]
)
def test_seed(seed):
    verdict = the_judge()(seed)
    again = f"PYTHONPATH=test python -m random_blocks {seed} 1 --verbose"
    assert verdict.kind == "ok", f"{verdict.kind}: {verdict.detail}\n{again}"


#: The first is quick. The last two train with an outlier, or have a gradient whose terms cancel.
ROUNDING = (2054, 2051, 2052, 2053, 2055, 2056, 2057, 2059, 2050, 2060)


@pytest.mark.parametrize("precision", ["high", "medium"])
@pytest.mark.parametrize(
    "seed", [ROUNDING[0], *(pytest.param(n, marks=pytest.mark.full) for n in ROUNDING[1:])]
)
def test_seed_at_a_lower_precision(seed, precision):
    verdict = the_judge(precision=precision)(seed)
    again = f"PYTHONPATH=test python -m random_blocks {seed} 1 --precision {precision} --verbose"
    assert verdict.kind == "ok", f"{verdict.kind}: {verdict.detail}\n{again}"
