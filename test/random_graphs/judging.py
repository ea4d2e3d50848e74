"""Runs an ONNX case by one route, and compares the results with the reference."""

from __future__ import annotations

import collections
import contextlib

import numpy as np
import onnx.reference

import onnx
from random_graphs.case import Case
from random_graphs.oracle import Runner, runner
from random_graphs.routes import by_archive, by_compile, by_plain_iree
from random_graphs.values import F64, Reject, Value, gaps, kind_of
from random_graphs.verdicts import Verdict, isolated
from torchlin.errors import TorchlinError

#: How much further than its shadows a result may lie from the reference.
_MARGIN = 6


def _outside(got: np.ndarray, want: np.ndarray, limit: float) -> np.ndarray:
    if not limit and kind_of(want.dtype) != "f":
        return np.asarray(got != want)
    return ~np.isclose(got.astype(F64), want.astype(F64), 1e-5, limit, equal_nan=True)


def difference(got: np.ndarray, value: Value, trial: int, want: np.ndarray | None = None) -> str:
    """Empty if ``got`` is as close to ``want``, by default the reference, as the shadows allow.

    No element may be further off than the noisiest allows. Since a few noisy elements would then
    excuse all others, three quarters must also keep to the noise that nine tenths stay under.
    """
    got, want = np.asarray(got), value.runs[trial][0] if want is None else want
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{value.name} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    limit = _MARGIN * value.slack(trial)
    bad = _outside(got, want, limit)
    if not bad.any() and limit and want.size >= 64:
        limit = _MARGIN * float(np.quantile(value.noise(trial), 0.9))
        bad = _outside(got, want, limit)
        bad &= bad.mean() > 0.25
    if not bad.any():
        return ""
    at = tuple(int(n) for n in np.argwhere(bad)[0])
    return (
        f"{value.name} {list(want.shape)}: {bad.sum()} of {bad.size} differ, at {at} {got[at]} "
        f"for {want[at]}; largest gap {gaps(got, want).max():.3g}, allowed {limit:.3g}"
    )


def _aligned(array: np.ndarray) -> np.ndarray:
    """A copy that torchlin borrows, so that a write to an input would show."""
    room = np.empty(array.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _is_disputed(model: onnx.ModelProto, feeds: dict, got, value: Value, trial: int) -> bool:
    """Whether onnx.reference gives torchlin's answer and not ONNX Runtime's."""
    try:
        other = np.asarray(onnx.reference.ReferenceEvaluator(model).run([value.name], feeds)[0])
    except Exception:  # It lacks many cases, and fails in many ways.
        return False
    if other.shape != value.runs[trial][0].shape:
        return other.shape == got.shape and not _outside(got, other, 1e-4).any()
    return bool(difference(other, value, trial)) and not difference(got, value, trial, other)


def _check_trial(case: Case, model: onnx.ModelProto, runners: list[Runner], trial: int):
    """Yields each thing that is not as it should be."""
    feeds, results = case.feeds(model, trial), []
    floats = {name: x for name, x in feeds.items() if kind_of(x.dtype) == "f"}
    for run in runners:
        with contextlib.suppress(TorchlinError):  # Leaves NaN in the buffers that are reused.
            run(feeds | {name: np.full_like(x, np.nan) for name, x in floats.items()})
        given = {name: _aligned(x) for name, x in feeds.items()}
        results.append(run(given))
        if any(given[name].tobytes() != x.tobytes() for name, x in feeds.items()):
            yield Verdict("wrong", "an input was changed")
    for name, got, again in zip(case.outputs, *results, strict=True):
        value = case.graph.values[name]
        if problem := difference(got, value, trial):
            disputed = _is_disputed(model, feeds, got, value, trial)
            yield Verdict("oracle" if disputed else "wrong", problem)
        if not np.array_equal(got, again, equal_nan=value.is_float):
            yield Verdict("wrong", f"{name} differs between one thread and several")


def _misfits(case: Case, model: onnx.ModelProto) -> list[tuple[dict, list | None]]:
    """Inputs with dynamic sizes that may not fit, and the shapes of their results, if any."""
    rng, feeds, run = np.random.default_rng(0), case.feeds(model, 0), runner(model)
    found = []
    for _ in range(4):
        sizes, given = collections.defaultdict(lambda: int(rng.choice([1, 2, 3, 10, 40]))), {}
        for port in model.graph.input:
            shape = [
                d.dim_value if d.HasField("dim_value") else sizes[d.dim_param or (port.name, n)]
                for n, d in enumerate(port.type.tensor_type.shape.dim)
            ]
            given[port.name] = np.resize(feeds[port.name], shape)
        try:
            found.append((given, [y.shape for y in run(given)]))
        except Reject:
            found.append((given, None))
    return found


def _check_misfits(misfits: list[tuple[dict, list | None]], run: Runner):
    """Above all, such a call must not crash."""
    for given, want in misfits:
        with contextlib.suppress(TorchlinError):
            if (shapes := [y.shape for y in run(given)]) != want:
                sizes = [x.shape for x in given.values()]
                yield Verdict("lenient", f"{shapes}, for {want or 'an error'}, from {sizes}")


def _judge(case: Case, model: onnx.ModelProto, runners: list[Runner], misfits: list) -> Verdict:
    found = []
    for trial in case.graph.trials:
        try:
            verdicts = list(_check_trial(case, model, runners, trial))
        except TorchlinError as error:
            verdicts = [Verdict.of(error)]
        found += [Verdict(kind, f"trial {trial}: {detail}") for kind, detail in verdicts]
        if failures := [verdict for verdict in found if verdict.is_failure]:
            return failures[0]
    return [*found, *_check_misfits(misfits, runners[0]), Verdict("ok")][0]


def judge_compile(case: Case, route=by_compile) -> Verdict:
    model = case.model()
    # ONNX Runtime itself may crash on sizes that do not fit.
    misfits = isolated(lambda: _misfits(case, model), 20) if case.graph.symbols else []
    misfits = misfits if isinstance(misfits, list) else []
    return _judge(case, model, route(model, case.target), misfits)


def judge_archive(case: Case) -> Verdict:
    return judge_compile(case, by_archive)


def judge_plain(case: Case) -> Verdict:
    model = case.model()
    return _judge(case, model, by_plain_iree(model, case.target), [])
