"""OpInfo's gradients under ``torch.compile``: none is wrong, and nine in ten need no fallback."""

import contextlib

import pytest

from conformance.gradients import batches, differentiable, run_gradients
from conformance.opinfo import Runner

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def runner():
    with contextlib.closing(Runner(run_gradients)) as runner:
        yield runner


@pytest.mark.parametrize("names", batches(differentiable()), ids="+".join)
def test_gradients_are_eagers_or_refused(runner, names):
    for name, outcome in runner.run(names).items():
        assert outcome.status in ("passed", "refused", "skipped"), f"{name}: {outcome.detail}"


def test_at_least_90_percent_lower_in_both_directions(runner):
    """The test above holds each of those to eager's gradients."""
    outcomes = [runner.run(names, lower_only=True) for names in batches(differentiable())]
    statuses = [outcome.status for batch in outcomes for outcome in batch.values()]
    assert statuses.count("passed") >= 0.9 * (len(statuses) - statuses.count("skipped"))
