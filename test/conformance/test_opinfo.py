"""PyTorch's OpInfo database as a conformance suite. Expected refusals are strict."""

import contextlib

import pytest

from conformance.opinfo import (
    FLOAT32,
    OPERATORS,
    OTHER_DTYPES,
    Outcome,
    Runner,
    batches,
    expected_outcomes,
)

#: Without ``--full``: every so-many-th operator in float32, and these in the other dtypes.
_SLICE_STEP = 30
_SLICE_IN_OTHER_DTYPES = ["amax", "div.floor_rounding", "gather"]


@pytest.fixture(scope="module")
def runner():
    with contextlib.closing(Runner()) as runner:
        yield runner


def cases(dtypes, sliced, kind):
    others = [name for name in OPERATORS if name not in sliced]
    for names, marks in (sliced, []), (others, [pytest.mark.full]):
        for batch in batches(names, dtypes):
            yield pytest.param(batch, dtypes, marks=marks, id=f"{kind}-{'+'.join(batch)}")


@pytest.mark.parametrize(
    ("names", "dtypes"),
    [
        *cases(FLOAT32, list(OPERATORS)[::_SLICE_STEP], "float32"),
        *cases(OTHER_DTYPES, _SLICE_IN_OTHER_DTYPES, "other_dtypes"),
    ],
)
def test_operators(runner, names, dtypes):
    expected = expected_outcomes(dtypes)
    for name, outcome in runner.run(names, dtypes).items():
        wanted = expected.get(name, Outcome("passed"))
        assert outcome.status == wanted.status, f"{name}: {outcome.detail}"
        if outcome.status == "refused":
            assert " ".join(outcome.detail.split()) == wanted.detail, name


@pytest.mark.parametrize("dtypes", [FLOAT32, OTHER_DTYPES])
def test_only_refusals_and_skips_are_expected_and_each_has_a_reason(dtypes):
    for name, outcome in expected_outcomes(dtypes).items():
        assert name in OPERATORS
        assert outcome.status in ("refused", "skipped")
        assert outcome.detail, name


def test_at_least_85_percent_are_expected_to_pass():
    statuses = [outcome.status for outcome in expected_outcomes(FLOAT32).values()]
    assert statuses.count("refused") <= 0.15 * (len(OPERATORS) - statuses.count("skipped"))
