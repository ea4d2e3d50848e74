"""Prefill and decoding of SmolLM2-135M, beside ONNX Runtime and llama.cpp.

All get the same weights and the same tokens, and have their logits checked.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import onnx
import torchlin
from benchmarks.harness.decoders import Decoder, LlamaCpp, OnnxRuntime, Torchlin
from benchmarks.harness.modes import ModeFiles
from benchmarks.harness.racing import Pace, reason, take_turns
from benchmarks.harness.records import HIGH, INT4, OURS, Case, Entry, Race
from benchmarks.harness.reference import Reference, relative_error
from benchmarks.harness.section import Section, Settings
from benchmarks.models import decoder, llama_file
from benchmarks.models.decoder import Array

#: Each case's precision, as decoder.py names it.
_PRECISIONS = {"smollm2_f32": "f32", "smollm2_int4": "q4"}
_F32 = "smollm2_f32"
#: The mode in which each case also compiles the f32 file.
_MODES = {_F32: HIGH, "smollm2_int4": INT4}
#: The style of the file that each of torchlin's contenders runs.
_STYLES = {OURS: "gqa", f"{OURS}, plain": "plain"}
#: The lengths of the prompts.
_PACES = {128: Pace(rounds=3), 1000: Pace(rounds=2)}
_NEW_TOKENS = 16
_F32_ERROR = 1e-3
#: The most that torchlin's error in int4 may be of ONNX Runtime's.
_INT4_ERROR = 1.5

_prompt = functools.cache(decoder.prompt)


@dataclass(frozen=True)
class _Generation:
    #: Both in seconds a token.
    prefill: float
    decoding: float
    logits: Array


def _generate(model: Decoder, context: int) -> _Generation:
    ids = _prompt(context + _NEW_TOKENS)
    seconds, logits = [], []
    model.reset()
    for first, end in itertools.pairwise([0, *range(context, ids.size + 1)]):
        start = time.perf_counter()
        logits.append(model(ids[:, first:end], end))
        seconds.append(time.perf_counter() - start)
    return _Generation(seconds[0] / context, statistics.median(seconds[1:]), np.stack(logits))


def _onnx_file(name: str, settings: Settings, style: str = "gqa") -> Path:
    return decoder.file(settings.models / name, f"{style}_{_PRECISIONS[name]}")


def _with_float_activations(path: Path) -> bytes:
    model = onnx.load(path)
    for attribute in (x for node in model.graph.node for x in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1
    return model.SerializeToString()


def prepare(name: str, settings: Settings) -> None:
    if name != _F32 and settings.has_peers:
        prepare(_F32, settings)
    folder = settings.models / name
    if (folder / "complete").exists():
        return
    for style in _STYLES.values():
        _onnx_file(name, settings, style)
    llama_file.write(folder / "model.gguf", _PRECISIONS[name])
    exact = OnnxRuntime(_with_float_activations(_onnx_file(name, settings)), threads=1)
    usual = OnnxRuntime(_onnx_file(name, settings), threads=1)
    for context in _PACES:
        logits = _generate(exact, context).logits
        error = relative_error([_generate(usual, context).logits], [logits])
        limit = max(_F32_ERROR, _INT4_ERROR * error)
        np.savez(folder / f"expected_{context}.npz", logits=logits, limit=limit)
    (folder / "complete").touch()


def _mode_files(settings: Settings) -> ModeFiles:
    return ModeFiles(_onnx_file(_F32, settings), settings.compiled(_F32), state="cache")


def build(name: str, settings: Settings) -> None:
    for style in _STYLES.values():
        model = torchlin.compile(_onnx_file(name, settings, style), state="cache", threads=1)
        model.save(settings.compiled(f"{name}-{style}"))
    if settings.has_peers:
        _mode_files(settings).build([_MODES[name]])


def _starters(name: str, settings: Settings, threads: int) -> dict[str, Callable[[], Decoder]]:
    starters: dict[str, Callable[[], Decoder]] = {
        contender: partial(Torchlin, settings.compiled(f"{name}-{style}"), threads)
        for contender, style in _STYLES.items()
    }
    if settings.has_peers:
        mode = _MODES[name]
        starters[mode] = lambda: Torchlin(_mode_files(settings)[mode], threads)
        llama = partial(LlamaCpp, settings.models / name / "model.gguf", threads)
        starters["onnxruntime"] = partial(OnnxRuntime, _onnx_file(name, settings), threads)
        starters["llama.cpp"] = partial(llama, flash_attention=False)
        starters["llama.cpp, flash attention"] = partial(llama, flash_attention=True)
    return starters


def _judge(name: str, settings: Settings, context: int, contender: str, logits: Array) -> Entry:
    case = _F32 if contender == _MODES[name] else name
    expected = np.load(settings.models / case / f"expected_{context}.npz")
    exact = expected["logits"]
    if contender == INT4:  # Rounded weights shift all of a token's logits, which softmax ignores.
        logits, exact = (x - x.mean(-1, keepdims=True) for x in (logits, exact))
    return Reference.roughly([exact], float(expected["limit"])).judge(contender, [logits])


def _races(name: str, settings: Settings, threads: int) -> Iterator[Race]:
    models: dict[str, Decoder] = {}
    failed: dict[str, Entry] = {}
    for contender, start in _starters(name, settings, threads).items():
        try:
            model = start()
            _generate(model, 16)
            models[contender] = model
        except Exception as error:
            failed[contender] = Entry(fault=f"failed: {reason(error)}")
    for context, pace in _PACES.items():
        turns = {each: partial(_generate, model, context) for each, model in models.items()}
        runs = take_turns(turns, pace.times(settings.effort), threads)
        verdicts = {x: _judge(name, settings, context, x, runs[x][-1].logits) for x in runs}
        for phase in "decoding", "prefill":
            entries = {
                each: dataclasses.replace(verdict, seconds=[getattr(x, phase) for x in runs[each]])
                for each, verdict in verdicts.items()
            }
            yield Race(threads, entries | failed, f"{phase}, context {context}")


def measure(name: str, settings: Settings) -> list[Race]:
    return [race for threads in settings.threads for race in _races(name, settings, threads)]


_CASES = {name: Case(name.partition("_")[2], "SmolLM2-135M", name) for name in _PRECISIONS}
SECTION = Section(_CASES, measure, patience=300, prepare=prepare, build=build)
