"""How the benchmark checks results, and how it survives a case that goes wrong."""

import os
import signal
import time

import numpy as np
import pytest

from benchmarks.harness.racing import Pace, race
from benchmarks.harness.records import Case
from benchmarks.harness.reference import Reference
from benchmarks.harness.section import Section, Settings
from torchlin.bench.workload import Runner

EXPECTED = np.random.default_rng(0).standard_normal(10_000).astype(np.float32)


def misbehave(name, _settings):
    if name == "crashes":
        os.kill(os.getpid(), signal.SIGKILL)
    if name == "hangs":
        time.sleep(600)
    return {"inverse": 1 / len(name.removeprefix("raises"))}


@pytest.mark.parametrize("shares_process", [False, True])
def test_a_case_that_goes_wrong_is_recorded_and_stops_no_other(tmp_path, shares_process):
    cases = {name: Case("", "", name) for name in ("crashes", "hangs", "raises", "good")}
    section = Section(cases, misbehave, patience=2, shares_process=shares_process)
    records = dict(section.run(list(cases), Settings(tmp_path, tmp_path)))
    assert {name: record.failure for name, record in records.items()} == {
        "crashes": "crashed with status -9",
        "hangs": "hung for 2 s",
        "raises": "ZeroDivisionError: division by zero",
        "good": "",
    }
    assert records["good"].figures == {"inverse": 0.25}


def test_only_right_contenders_are_timed_and_a_peer_may_be_less_exact():
    results = {
        "torchlin": EXPECTED,
        "torchlin, dynamic": EXPECTED + np.float32(0.01),
        "onnxruntime": EXPECTED + np.float32(0.01),
        "openvino": -EXPECTED,
        "openvino default": -EXPECTED,
    }
    starters = {name: lambda y=y: Runner(lambda: y) for name, y in results.items()}
    starters["eager"] = lambda: 1 / 0
    entries = race(starters, Reference.within([EXPECTED], 1e-3, 1e-3), Pace(rounds=3), 1).entries
    timed = [name for name, entry in entries.items() if len(entry.seconds) == 3]
    assert timed == ["torchlin", "onnxruntime", "openvino default"]
    assert entries["openvino default"].error == pytest.approx(2, rel=0.01)
    assert entries["eager"].fault.startswith("failed: ZeroDivisionError")


@pytest.mark.parametrize(
    "reference",
    [
        Reference.within([EXPECTED], 1e-3, 1e-3),
        Reference.scaled([EXPECTED], 1e-3),
        Reference.roughly([EXPECTED]),
        Reference.in_distribution([EXPECTED], 0.1),
    ],
    ids=["within", "scaled", "roughly", "in_distribution"],
)
def test_every_kind_of_reference_tells_wrong_from_right(reference):
    assert not reference.judge("torchlin", [EXPECTED.copy()]).fault
    with_nan = np.where(np.arange(EXPECTED.size) == 7, np.nan, EXPECTED)
    for wrong in EXPECTED * 2, EXPECTED[1:], EXPECTED.astype(np.float64), with_nan:
        assert reference.judge("torchlin", [wrong]).fault
