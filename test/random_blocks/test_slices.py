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
