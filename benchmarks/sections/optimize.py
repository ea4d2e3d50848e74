"""``torchlin.optimize`` on the libraries' own calls, beside eager PyTorch.

``encode`` also runs over ONNX Runtime, and ``generate`` beside a bare session. The first answer is
that of a new process on one thread, imports included, with the model in the compile cache.
"""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import torchlin
from benchmarks.harness.processes import watch
from benchmarks.harness.racing import Pace, Starters, race
from benchmarks.harness.records import BARE_SESSION, FIRST_ANSWER, OURS, Case, Entry, Race
from benchmarks.harness.reference import Reference
from benchmarks.harness.section import Section, Settings
from benchmarks.models import decoder, served
from benchmarks.models.building import OneOutput
from benchmarks.models.served import SERVICES, Service
from torchlin.bench.contenders import onnxruntime_session
from torchlin.bench.workload import Runner

_PACE = Pace(rounds=7, turn_seconds=0.1, most_seconds=3)
_ENCODE, _GENERATE = "encode_mpnet", "smollm2"
#: One of each kind of model gets a first answer, since the imports take ten seconds.
_STARTED_ANEW = (_ENCODE, "image_classification", "whisper_timestamps", _GENERATE)


def _folder(settings: Settings) -> Path:
    return settings.models / "served"


def _service(name: str, settings: Settings) -> Service:
    """Loads a case. Its compiled forms outlive the run, since the exports take minutes."""
    os.environ["TORCHLIN_CACHE"] = str(_folder(settings) / "cache")
    transformers.logging.set_verbosity_error()
    return SERVICES[name][0](_folder(settings))


def _write_encoder(model: Any, path: Path) -> None:
    """Exports for any batch and length, and fuses what ONNX Runtime's optimizer can."""
    from onnxruntime.transformers.optimizer import optimize_model

    inputs = torch.ones(2, 8, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64)
    axes = {0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO}
    module = OneOutput(model, "last_hidden_state").eval()
    program = torch.onnx.export(module, inputs, dynamic_shapes=[axes, axes], verbose=False)
    sizes = model.config.num_attention_heads, model.config.hidden_size
    fused = optimize_model(program.model_proto, "bert", *sizes, opt_level=0)
    fused.save_model_to_file(unfinished := path.with_suffix(".unfinished"))
    unfinished.replace(path)


def _bare_file(settings: Settings) -> Path:
    return decoder.file(settings.models / "smollm2_f32", "plain_f32")


def prepare(name: str, settings: Settings) -> None:
    _folder(settings).mkdir(parents=True, exist_ok=True)
    if name == _ENCODE and not (path := _folder(settings) / "mpnet.onnx").exists():
        _write_encoder(_service(name, settings).model[0].model, path)
    if name == _GENERATE:
        _bare_file(settings)


def _over_onnxruntime(service: Service, settings: Settings, threads: int) -> Runner:
    """The same ``encode``, whose transformer is a session of ONNX Runtime's."""
    session = onnxruntime_session(_folder(settings) / "mpnet.onnx", threads)
    names = [port.name for port in session.get_inputs()]

    def forward(input_ids: Any, attention_mask: Any, **_: Any) -> dict[str, Any]:
        feeds = dict(zip(names, (input_ids.numpy(), attention_mask.numpy()), strict=True))
        return {"last_hidden_state": torch.from_numpy(session.run(None, feeds)[0])}

    model = copy.deepcopy(service.model)
    model[0].model.forward = forward
    return Runner(partial(service.answer, model))


def _bare_session(_: Service, settings: Settings, threads: int) -> Runner:
    """A greedy loop around the decoder of standard ops, which is compiled for one row."""
    compiled = torchlin.compile(_bare_file(settings), state="cache", threads=threads)
    prompt, end = served.prompt().input_ids.numpy(), decoder.config()["eos_token_id"]

    def generate() -> list[Any]:
        session, parts = compiled.session(), [prompt]
        for _ in range(served.NEW_TOKENS):
            logits = session(parts[-1])
            logits[..., end] = -np.inf
            parts.append(logits.argmax(-1))
        return [np.concatenate(parts, 1)]

    return Runner(generate)


_PEERS: dict[str, dict[str, Callable[[Service, Settings, int], Runner]]] = {
    _ENCODE: {"onnxruntime": _over_onnxruntime},
    _GENERATE: {BARE_SESSION: _bare_session},
}


def _optimized(service: Service, _: Settings, threads: int) -> Runner:
    return Runner(partial(service.answer, torchlin.optimize(service.model, threads=threads)))


def _eager(service: Service, *_: Any) -> Runner:
    return Runner(partial(service.answer, service.model))


def _first_answers(name: str, settings: Settings) -> Race:
    """Starts both processes at once, so that they meet the same machine."""
    command = [sys.executable, "-m", served.__name__, name, _folder(settings)]
    with ThreadPoolExecutor() as pool:
        ours, eager = pool.map(partial(watch, HF_HUB_OFFLINE="1"), [[*command, OURS], command])
    return Race(1, {OURS: Entry([ours.seconds]), "eager": Entry([eager.seconds])}, FIRST_ANSWER)


def measure(name: str, settings: Settings) -> list[Race]:
    service = _service(name, settings)
    reference = Reference.within(service.answer(service.model), rtol=1e-3, atol=1e-3)
    peers = {"eager": _eager} | _PEERS.get(name, {}) if settings.has_peers else {}
    races = []
    for threads in settings.threads:
        torch.set_num_threads(threads)
        starters: Starters = {
            contender: partial(start, service, settings, threads)
            for contender, start in ({OURS: _optimized} | peers).items()
        }
        races.append(race(starters, reference, _PACE.times(settings.effort), threads))
    if settings.has_peers and name in _STARTED_ANEW:
        races.append(_first_answers(name, settings))
    return races


_CASES = {name: Case("optimize", about, name) for name, (_, about) in SERVICES.items()}
SECTION = Section(_CASES, measure, patience=600, prepare=prepare, shares_process=True)
