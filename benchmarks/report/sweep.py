"""The tables of the sweep over single ops."""

from __future__ import annotations

import statistics

from benchmarks.harness.records import DYNAMIC, OURS, Record, Results
from benchmarks.report.headline import lowest_speed, network_speeds
from benchmarks.report.markdown import milliseconds, number, ratio, table

#: A case has only one of them.
_PEERS = ("onnxruntime", "eager")
_KINDS = {
    "onnx": "ONNX's ops, over ONNX Runtime",
    "torch": "PyTorch's ops, over eager mode",
    "gradients": "Their gradients, over eager mode",
}


def summary(results: Results) -> str:
    rows = []
    for kind, title in _KINDS.items():
        speeds = [x.value for x in network_speeds(results.of_kinds("ops", [kind]), _PEERS, 1)]
        if ran := [speed for speed in speeds if speed]:
            counts = len(speeds), sum(x > 1 for x in ran), sum(x < 0.5 for x in ran)
            mean = ratio(statistics.geometric_mean(ran))
            rows.append([title, *map(str, counts), str(len(speeds) - len(ran)), mean])
    headings = ["Kind", "Cases", "Ahead", "Under half the speed", "Failed", "Geometric mean"]
    return table(headings, rows)


def _row(name: str, record: Record) -> list[str]:
    if record.failure:
        return [f"`{name}`", record.case.about, "", "", ratio(0), ratio(0)]
    (race,) = record.races
    peer = next((milliseconds(race, each) for each in _PEERS if each in race.entries), "")
    ours = race.entries[OURS]
    speeds = [ratio(race.speed(_PEERS, x)) if x in race.entries else "" for x in (OURS, DYNAMIC)]
    static = "" if ours.fault else number(1e3 * ours.median)
    return [f"`{name}`", record.case.about, peer, static, *speeds]


def slowest(results: Results, count: int | None = None) -> str:
    """The worst case comes first."""
    records = results.section("ops")
    names = sorted(records, key=lambda name: lowest_speed(records[name], _PEERS, 1, "") or 0)
    headings = ["Case", "Operands", "The peer, ms", "torchlin, ms", "Speed, static", "Dynamic"]
    return table(headings, (_row(name, records[name]) for name in names[:count]))
