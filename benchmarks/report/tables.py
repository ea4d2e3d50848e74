"""The table of each section but the sweep of ops."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.harness.records import (
    AFTER_IMPORTS,
    BARE_SESSION,
    FIRST_ANSWER,
    HIGH,
    INT4,
    LIBRARY,
    OPENVINO_DEFAULT,
    OURS,
    Race,
    Record,
    Results,
)
from benchmarks.report import markdown
from benchmarks.report.markdown import each_race, milliseconds, number, ratio, speeds, table


def _error_of(record: Record, contender: str, step: str = "") -> str:
    entries = [race.entries.get(contender) for race in record.races if race.step == step]
    entry = next((each for each in entries if each and each.seconds), None)
    return markdown.error(entry.error) if entry else "none"


def models(results: Results, kind: str) -> str:
    headings = ["Model", "torchlin, ms", "Over ONNX Runtime", "Over OpenVINO", "Over its default"]
    headings += ["torchlin's error", "That default's error", "What it is"]
    rows = (
        [
            f"`{name}`",
            each_race(record, milliseconds),
            *(speeds(record, peer) for peer in ("onnxruntime", "openvino", OPENVINO_DEFAULT)),
            _error_of(record, OURS),
            _error_of(record, OPENVINO_DEFAULT),
            record.case.about,
        ]
        for name, record in results.of_kinds("inference", [kind]).items()
    )
    return table(headings, rows)


def _tokens_a_second(contender: str, race: Race) -> str:
    ours = race.entries[contender]
    return markdown.ratio(0) if ours.fault else number(1 / ours.median)


def _decoding_rows(record: Record) -> Iterator[list[str]]:
    def plain(race: Race) -> str:
        return markdown.ratio(race.speed(["onnxruntime"], f"{OURS}, plain"))

    steps = sorted(dict.fromkeys(race.step for race in record.races), key=lambda x: x[0])
    for ours, kind in {OURS: record.case.kind, HIGH: "f32 at high", INT4: "f32 to int4"}.items():
        for step in steps if all(ours in race.entries for race in record.races) else ():
            yield [
                kind,
                step,
                each_race(record, partial(_tokens_a_second, ours), step),
                speeds(record, "llama.cpp", step, ours),
                speeds(record, "onnxruntime", step, ours),
                each_race(record, plain, step) if ours == OURS else "",
                ", ".join(_error_of(record, x, step) for x in (ours, "llama.cpp", "onnxruntime")),
            ]


def decoding(results: Results) -> str:
    headings = ["Type", "Step", "Tokens a second", "Over llama.cpp", "Over ONNX Runtime"]
    headings += ["The same, from standard ops", "Errors of torchlin, llama.cpp and ONNX Runtime"]
    records = results.section("decoding").values()
    return table(headings, (row for record in records for row in _decoding_rows(record)))


def exported(results: Results) -> str:
    rows = (
        [f"`{name}`", each_race(record, milliseconds), speeds(record, "eager"), record.case.about]
        for name, record in results.section("exported").items()
    )
    return table(["Case", "torchlin, ms", "Over eager mode", "What it is"], rows)


def _first_answers(race: Race) -> str:
    return ", ".join(f"{race.entries[x].median:.1f}" for x in (OURS, "eager"))


def optimized(results: Results) -> str:
    headings = ["Case", "torchlin, ms", "Over eager mode", "Over ONNX Runtime"]
    headings += ["Over a bare session", "First answer of torchlin and eager mode, s", "What it is"]
    rows = (
        [
            f"`{name}`",
            each_race(record, milliseconds),
            *(
                speeds(record, peer) if any(peer in x.entries for x in record.races) else ""
                for peer in ("eager", "onnxruntime", BARE_SESSION)
            ),
            "".join(_first_answers(x) for x in record.races if x.step == FIRST_ANSWER),
            record.case.about,
        ]
        for name, record in results.section("optimize").items()
    )
    return table(headings, rows)


def _peaks(record: Record) -> str:
    entries = record.races[0].entries if record.races else {}
    peaks = (entries[x].peak_bytes if x in entries else None for x in (OURS, "eager", "inductor"))
    return ", ".join(f"{peak / 1e9:.1f}" if peak else "none" for peak in peaks)


def torch_compile(results: Results) -> str:
    headings = ["Case", "torchlin, ms", "Over eager mode", "Over Inductor"]
    headings += ["Peak GB of torchlin, eager mode and Inductor", "What it is"]
    rows = (
        [
            f"`{name}`",
            each_race(record, milliseconds),
            speeds(record, "eager"),
            speeds(record, "inductor"),
            _peaks(record),
            record.case.about,
        ]
        for name, record in results.section("torch_compile").items()
    )
    return table(headings, rows)


def calls(results: Results) -> str:
    def microseconds(runtime: str) -> Callable[[Race], str]:
        return lambda race: number(1e6 * x.median) if (x := race.fastest([runtime])) else "none"

    rows = (
        [each_race(record, microseconds(x)) for x in (OURS, "onnxruntime", "openvino")]
        for record in results.section("calls").values()
    )
    return table(["torchlin, µs", "ONNX Runtime, µs", "OpenVINO, µs"], rows)


def library(results: Results) -> str:
    def over_python(race: Race) -> str:
        if race.entries[OURS].fault or race.entries[LIBRARY].fault:
            return markdown.ratio(0)
        rounds = zip(race.entries[OURS].seconds, race.entries[LIBRARY].seconds, strict=True)
        return markdown.ratio(statistics.median(a / b for a, b in rounds))

    def first_answer(record: Record, runtime: str) -> str:
        races = (race for race in record.races if race.step == FIRST_ANSWER)
        return " / ".join(milliseconds(race, runtime) for race in races)

    headings = ["Model", "Speed over torchlin's from Python", "First answer, ms"]
    headings += ["ONNX Runtime's, ms", "The same after its imports, ms"]
    rows = (
        [
            f"`{name}`",
            each_race(record, over_python),
            *(first_answer(record, x) for x in (OURS, "onnxruntime", AFTER_IMPORTS)),
        ]
        for name, record in results.section("library").items()
    )
    return table(headings, rows)


#: For each heading: the section, and the figure in it.
_COSTS = {
    "Compile, s": ("compiling", "seconds"),
    "With new weights, s": ("compiling", "seconds with new weights"),
    "Compile's peak, MB": ("compiling", "peak bytes"),
    "`.onnx`, MB": ("compiling", "ONNX bytes"),
    "`.vmfb`, MB": ("compiling", "vmfb bytes"),
    "A call's memory, MB": ("memory", "torchlin bytes"),
    "ONNX Runtime's, MB": ("memory", "onnxruntime bytes"),
}


def costs(results: Results) -> str:
    def cell(name: str, section: str, figure: str) -> str:
        record = results.section(section).get(name)
        if record is None or figure not in record.figures:
            return markdown.ratio(0) if record and record.failure else ""
        value = record.figures[figure] / (1e6 if figure.endswith("bytes") else 1)
        return f"{value:,.{int(value < 100)}f}"

    names = results.section("compiling") | results.section("memory")
    rows = ([f"`{name}`", *(cell(name, *column) for column in _COSTS.values())] for name in names)
    return table(["Model", *_COSTS], rows)


def compile_time(results: Results) -> str:
    seconds = [x.figures["seconds"] for x in results.section("compiling").values() if x.figures]
    if not seconds:
        return ""
    median = statistics.median(seconds)
    return f"A model compiles in {median:.1f} s in the median, and in {max(seconds):.1f} s at most."


def _faults_of(record: Record) -> dict[str, str]:
    if record.failure:
        return {"all": record.failure}
    return {name: x.fault for race in record.races for name, x in race.entries.items() if x.fault}


def faults(results: Results) -> str:
    """Every contender that failed or was wrong, peers included."""
    rows = (
        [f"{section}: `{name}`", f"{contender}: `{fault.replace('`', '')[:160]}`"]
        for section, records in results.sections.items()
        for name, record in records.items()
        for contender, fault in _faults_of(record).items()
    )
    if not results.sections:
        return ""
    return table(["Case", "Fault"], rows) or "Every contender ran every case, with right results."


def fleet(results: Results) -> str:
    """The file for four CPUs, over the files for one."""

    def cells(figures: dict[str, float]) -> list[str]:
        if not figures:
            return ["**failed**"] * 4
        size = figures["fleet bytes"]
        over = (ratio(figures[f"speed over {kind}"]) for kind in ("usual", "least"))
        return [number(size / 1e6), ratio(size / figures["usual bytes"]), *over]

    headings = "Model", "MB", "Size over `cpu`", "Speed over `cpu`", "With AVX2, over `x86-64-v3`"
    rows = ([name, *cells(x.figures)] for name, x in results.section("fleet").items())
    return table(headings, rows)


def archived(results: Results) -> str:
    """A module whose weights are in an archive, beside one that holds them."""

    def cells(figures: dict[str, float]) -> list[str]:
        if not figures:
            return ["**failed**"] * 5
        sizes = (number(figures[f"{kind} bytes"] / 1e6) for kind in ("small", "archive"))
        loads = (number(figures[f"{kind} load"] * 1e3) for kind in ("small", "usual"))
        return [*sizes, ratio(figures["speed with an archive"]), *loads]

    headings = (
        "Model",
        "Module, MB",
        "Archive, MB",
        "Speed over usual",
        "Load, ms",
        "Usual load, ms",
    )
    rows = ([name, *cells(x.figures)] for name, x in results.section("fleet").items())
    return table(headings, rows)
