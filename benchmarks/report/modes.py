"""The tables of the modes that trade accuracy for speed."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

from benchmarks.harness.records import (
    HIGH,
    INT4,
    INT8,
    MEDIUM,
    OPENVINO_DEFAULT,
    OURS,
    Race,
    Record,
    Results,
)
from benchmarks.report import markdown
from benchmarks.report.headline import FLOAT_KINDS, ONNX_PEERS, thread_counts

TRANSFORMERS = ("minilm", "distilgpt2", "vit", "whisper_encoder")
DENSE = (*TRANSFORMERS, "resnet50", "mobilenet_v2", "video_resnet")

#: One number of a race, if the race has what it takes.
_Figure = Callable[[Race], float | None]
#: Makes a cell of the figures of the cases, by name.
_Summary = Callable[[Mapping[str, float]], str]


def _speed(contender: str, peers: Collection[str], race: Race) -> float | None:
    return race.speed(peers, contender) if contender in race.entries else None


def _error(contender: str, race: Race) -> float | None:
    return race.entries[contender].error if contender in race.entries else None


def _error_beside_default(race: Race) -> float | None:
    ours = _error(HIGH, race)
    theirs = _error(OPENVINO_DEFAULT, race)
    return ours / theirs if ours is not None and theirs else None


def _cosine(race: Race) -> float | None:
    return race.entries[INT8].cosine if INT8 in race.entries else None


def models(results: Results) -> str:
    def errors(record: Record, contender: str) -> str:
        entry = record.races[0].entries.get(contender)
        return markdown.error(entry.error) if entry else "none"

    def speeds(record: Record, contender: str, peers: Collection[str]) -> str:
        return markdown.each_race(record, lambda x: markdown.ratio(_speed(contender, peers, x)))

    headings = ["Model", "Type", 'Over "highest"', "Over the faster f32 peer"]
    headings += ["Over OpenVINO's default", "Error", "That default's error"]
    rows = (
        [
            f"`{name}`",
            mode.removeprefix(OURS).strip(),
            *(speeds(record, mode, peers) for peers in ([OURS], ONNX_PEERS, [OPENVINO_DEFAULT])),
            errors(record, mode),
            errors(record, OPENVINO_DEFAULT),
        ]
        for name, record in results.of_kinds("inference", FLOAT_KINDS).items()
        for mode in (HIGH, MEDIUM, INT8)
        if record.races and mode in record.races[0].entries
    )
    return markdown.table(headings, rows)


def _mean(figures: Mapping[str, float]) -> str:
    values = list(figures.values())
    return markdown.ratio(statistics.geometric_mean(values) if all(values) else 0)


def _lowest(figures: Mapping[str, float]) -> str:
    name = min(figures, key=figures.__getitem__)
    return f"{markdown.ratio(figures[name])} ({name})"


def _greatest(figures: Mapping[str, float]) -> str:
    name = max(figures, key=figures.__getitem__)
    return f"{figures[name]:.2g} ({name})"


def _least_cosine(figures: Mapping[str, float]) -> str:
    return f"{min(figures.values()):.4f}"


def _median_of_networks(records: Mapping[str, Record], figures: Mapping[str, float]) -> str:
    forms: dict[str, list[float]] = {}
    for name, figure in figures.items():
        forms.setdefault(records[name].case.network, []).append(figure)
    return markdown.ratio(statistics.median(map(min, forms.values())))


def _summaries(results: Results) -> Iterator[tuple[str, Mapping[str, Record], _Figure, _Summary]]:
    def named(section: str, *names: str) -> dict[str, Record]:
        return {name: x for name, x in results.section(section).items() if name in names}

    def decoding(contender: str, race: Race) -> float | None:
        return _speed(contender, [OURS], race) if race.step == "decoding, context 128" else None

    floats = results.of_kinds("inference", FLOAT_KINDS)
    dense = named("inference", *DENSE)
    sentences = named("inference", "minilm_sentences")
    high = partial(_speed, HIGH, [OURS])
    over_eager = partial(_speed, OURS, ["eager"])
    yield '"high" over "highest", mean of the dense models', dense, high, _mean
    yield "The same, of their transformers", named("inference", *TRANSFORMERS), high, _mean
    yield "The same, lowest of all float models", floats, high, _lowest
    yield 'The greatest error of "high" on a dense model', dense, partial(_error, HIGH), _greatest
    yield (
        '"high" over the faster f32 peer, median of all float networks',
        floats,
        partial(_speed, HIGH, ONNX_PEERS),
        partial(_median_of_networks, floats),
    )
    for name, mode in ("high", HIGH), ("medium", MEDIUM):
        title = f'"{name}" over OpenVINO\'s default, mean of the dense models'
        yield title, dense, partial(_speed, mode, [OPENVINO_DEFAULT]), _mean
    title = 'The error of "high" over that default\'s, greatest of the dense models'
    yield title, dense, _error_beside_default, _greatest
    training = named("torch_compile", "train_bert_base")
    yield '"high" over "highest", training BERT-base', training, high, _mean
    f32 = named("decoding", "smollm2_f32")
    yield '"high" over "highest", decoding SmolLM2', f32, partial(decoding, HIGH), _mean
    yield "MiniLM in bf16, over eager mode", named("exported", "minilm_bf16"), over_eager, _mean
    autocast = named("torch_compile", "train_bert_mini_autocast")
    yield "A training step under autocast, over eager mode", autocast, over_eager, _mean
    yield "int8 over f32, a batch of sentences", sentences, partial(_speed, INT8, [OURS]), _mean
    yield "The least cosine of its embeddings to f32's", sentences, _cosine, _least_cosine
    over_onnxruntime = partial(_speed, OURS, ["onnxruntime"])
    mpnet = named("inference", "mpnet_int8")
    yield "mpnet as Optimum quantizes it, over ONNX Runtime", mpnet, over_onnxruntime, _mean
    int4 = named("decoding", "smollm2_int4")
    yield "int4 over the int4 ONNX file, decoding SmolLM2", int4, partial(decoding, INT4), _mean


def _figures(records: Mapping[str, Record], figure: _Figure, threads: int) -> dict[str, float]:
    races = [(name, race) for name, x in records.items() for race in x.races]
    found = [(name, figure(race)) for name, race in races if race.threads == threads]
    return {name: value for name, value in found if value is not None}


def summary(results: Results) -> str:
    counts = sorted({n for records in results.sections.values() for n in thread_counts(records)})
    rows = []
    for title, records, figure, cell in _summaries(results):
        figures = [_figures(records, figure, count) for count in counts]
        if any(figures):
            failed = ", ".join(name for name, record in records.items() if record.failure)
            title += f" (without {failed}, which **failed**)" * bool(failed)
            rows.append([title, *(cell(each) if each else "" for each in figures)])
    return markdown.table(["Work", *map(markdown.threads, counts)], rows)
