"""The median and the lowest speed over the peers, for each kind of work."""

from __future__ import annotations

import statistics
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from benchmarks.harness.records import DYNAMIC, OPENVINO_DEFAULT, OURS, Record, Results
from benchmarks.report import markdown

FLOAT_KINDS = ("convolutional", "transformers", "irregular")
ONNX_PEERS = ("onnxruntime", "openvino")


@dataclass(frozen=True)
class _Row:
    #: With a place for the number of networks.
    work: str
    section: str
    kinds: Collection[str]
    peers: tuple[str, ...]
    #: The start of the steps that count.
    step: str = ""


_LANGUAGE_PEERS = ("onnxruntime", "llama.cpp")
_TORCH_PEERS = ("eager", "inductor")
_ROWS = [
    _Row("**{} networks in f32**", "inference", FLOAT_KINDS, ONNX_PEERS),
    _Row("", "inference", FLOAT_KINDS, ("onnxruntime",)),
    _Row("", "inference", FLOAT_KINDS, (OPENVINO_DEFAULT,)),
    _Row("{} more that sort, scan and select", "inference", ["selecting"], ONNX_PEERS),
    _Row("{} networks in int8", "inference", ["int8"], ONNX_PEERS),
    _Row("", "inference", ["int8"], ("onnxruntime",)),
    _Row("Decoding SmolLM2-135M in f32", "decoding", ["f32"], _LANGUAGE_PEERS, "decoding"),
    _Row("The same in int4", "decoding", ["int4"], _LANGUAGE_PEERS, "decoding"),
    _Row("Training steps of {} networks", "torch_compile", ["training"], _TORCH_PEERS),
    _Row("{} networks under `torch.compile`", "torch_compile", ["inference"], _TORCH_PEERS),
    _Row("{} cases of single ONNX ops", "ops", ["onnx"], ("onnxruntime", "eager")),
    _Row("{} of PyTorch's ops and gradients", "ops", ["torch", "gradients"], ("eager",)),
]


@dataclass(frozen=True)
class Speed:
    value: float
    #: The case that has it.
    label: str


def lowest_speed(record: Record, peers: Collection[str], threads: int, step: str) -> float | None:
    """Of the record's races of that step, static or dynamic. 0 if the case failed."""
    if record.failure:
        return 0.0
    races = [race for race in record.races if (race.threads, race.step) == (threads, step)]
    speeds = [x.speed(peers, form) for x in races for form in (OURS, DYNAMIC) if form in x.entries]
    return min((speed for speed in speeds if speed is not None), default=None)


def network_speeds(
    records: Mapping[str, Record], peers: Collection[str], threads: int, step: str = ""
) -> list[Speed]:
    """One speed for each network and step, that of its slowest form. The lowest comes first."""
    found: dict[tuple[str, str], list[Speed]] = {}
    for name, record in records.items():
        steps = {race.step for race in record.races if race.step.startswith(step)} or {step}
        for each in steps:
            if (value := lowest_speed(record, peers, threads, each)) is not None:
                label = each.removeprefix(step).lstrip(", ") or name
                found.setdefault((record.case.network, each), []).append(Speed(value, label))
    slowest = [min(forms, key=lambda speed: speed.value) for forms in found.values()]
    return sorted(slowest, key=lambda speed: speed.value)


def thread_counts(records: Mapping[str, Record]) -> list[int]:
    return sorted({race.threads for record in records.values() for race in record.races})


def _over(row: _Row) -> str:
    if row.peers == (OPENVINO_DEFAULT,):
        return "OpenVINO at its default, which is bf16 where the CPU has it"
    names = [markdown.NAMES[peer] for peer in row.peers]
    if row.section == "ops" or len(names) == 1:
        return names[0]
    return f"the faster of {' and '.join(names)}"


def _cells(speeds: list[Speed]) -> list[str]:
    if not speeds:
        return ["", ""]
    median = statistics.median(speed.value for speed in speeds)
    label = " ".join(speeds[0].label.split("/")[-2:])
    return [markdown.ratio(median), f"{markdown.ratio(speeds[0].value)} ({label})"]


def _rows(results: Results, counts: list[int]) -> Iterator[list[str]]:
    for row in _ROWS:
        records = results.of_kinds(row.section, row.kinds)
        measured = thread_counts(records)
        speeds = [
            network_speeds(records, row.peers, count, row.step) if count in measured else []
            for count in counts
        ]
        if any(speeds):
            cells = [cell for each in speeds for cell in _cells(each)]
            yield [row.work.format(max(map(len, speeds))), _over(row), *cells]


def headline(results: Results) -> str:
    counts = sorted({n for records in results.sections.values() for n in thread_counts(records)})
    headings = ["Work", "Over"]
    for count in counts:
        headings += [f"Median, {markdown.threads(count)}", "Lowest"]
    table = markdown.table(headings, _rows(results, counts))
    return table and f"{table}\n\nMeasured on {results.machine}."
