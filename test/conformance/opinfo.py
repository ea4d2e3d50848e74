"""Runs PyTorch's OpInfo samples through ``torchlin.compile`` and compares with eager.

From ``test/``: ``python -m conformance.opinfo [--other-dtypes] [--lower-only] [REGEX]``.
"""

import argparse
import contextlib
import copy
import functools
import io
import logging
import multiprocessing
import re
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import torchlin
from conformance.core_ops import core_overloads
from torchlin.errors import ModelError
from torchlin.frontends.torch_export import exported
from torchlin_conversion.report import LoweringError

OPERATORS = {op.full_name: op for op in op_db}
FLOAT32 = (torch.float32,)
OTHER_DTYPES = (torch.int64, torch.uint8, torch.bool, torch.float16, torch.bfloat16, torch.float64)
_TIME_LIMIT = 600
#: Relative and absolute.
_TOLERANCES = {
    torch.bfloat16: 2e-2,
    torch.float16: 3e-3,
    torch.float32: 1e-4,
    torch.complex64: 1e-4,
    torch.float64: 1e-10,
    torch.complex128: 1e-10,
}
#: The functions that lead to those core ops which have no OpInfo of their own name.
_REACH_CORE_OPS = re.compile(
    r"nn\.functional\.(conv(_transpose)?\dd|(layer|group|batch)_norm|max_pool[23]d|grid_sample"
    r"|pad\.(constant|reflect|replicate)|interpolate\.(bilinear|nearest))|fft\.i?rfft|__getitem__"
    r"|(min|max)\.reduction_with_dim|to"
)


def is_core(name):
    """Whether the operator is one that ATen tags as core."""
    word = OPERATORS[name].name.removeprefix("nn.functional.")
    core = {
        op.overloadpacket.__name__.strip("_").removesuffix("_forward") for op in core_overloads()
    }
    return word in core or bool(_REACH_CORE_OPS.fullmatch(name))


@dataclass(frozen=True)
class Outcome:
    """``passed``, ``refused``, ``wrong``, ``failed``, ``crashed``, or ``skipped``: no sample is
    deterministic and captured by ``torch.export``."""

    status: str
    detail: str = ""


class Sample:
    """One call of an operator. Its tensors become inputs of the model, and the rest constants."""

    def __init__(self, op, given, label):
        self.op, self.label = op, label
        self.leaves, self.spec = tree_flatten((given.input, given.args, given.kwargs))

    def tensors(self):
        """Copies, in the layout of the originals: some operators change their operands."""
        return copy.deepcopy([x.detach() for x in self.leaves if isinstance(x, torch.Tensor)])

    def __call__(self, tensors):
        given = iter(tensors)
        leaves = [next(given) if isinstance(x, torch.Tensor) else x for x in self.leaves]
        first, args, kwargs = tree_unflatten(leaves, self.spec)
        return self.op(first, *args, **kwargs)

    def is_deterministic(self):
        before = torch.get_rng_state()
        try:
            self(self.tensors())
        except Exception:
            return False  # Not valid on a CPU.
        return torch.equal(before, torch.get_rng_state())


class Together(torch.nn.Module):
    """Several samples in one model, to share a run of the compiler."""

    def __init__(self, samples):
        super().__init__()
        self.samples = samples

    def forward(self, inputs):
        return [sample(tensors) for sample, tensors in zip(self.samples, inputs, strict=True)]

    def inputs(self):
        return [sample.tensors() for sample in self.samples]


def _samples(op, dtype):
    if op.has_nondeterministic_output or not op.supports_dtype(dtype, "cpu"):
        return []
    torch.random.manual_seed(0)
    every = list(op.sample_inputs("cpu", dtype))
    chosen = sorted({0, len(every) // 2, len(every) - 1}) if every else []
    samples = [Sample(op, every[n], f"{str(dtype)[6:]} sample {n}") for n in chosen]
    return [sample for sample in samples if sample.is_deterministic()]


def _capture(samples):
    """The samples as one model and its program, or None if ``torch.export`` fails on them."""
    model = Together(samples)
    with contextlib.suppress(ModelError):
        return model, exported(model, (model.inputs(),))


def _comparable(sample, result, tensors):
    """The leaves of a result, without what PyTorch leaves unspecified."""
    if sample.op.name == "topk" and tensors[0].ndim:
        # Which of several equal elements is taken, and with sorted=False in which order.
        _, args, kwargs = tree_unflatten(sample.leaves, sample.spec)
        axis = args[1] if len(args) > 1 else kwargs.get("dim", -1)
        result = result[0], tensors[0].gather(axis, result[1])
    return tree_leaves((result, tensors))


def _compare(got, expected):
    assert len(got) == len(expected), f"{len(got)} results, not {len(expected)}"
    for ours, theirs in zip(got, expected, strict=True):
        if theirs is None or ours is None:
            assert ours is theirs, f"{ours} is not {theirs}"
            continue
        tolerance = _TOLERANCES.get(torch.as_tensor(theirs).dtype, 0)
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)


def _judge(model, program, lower_only):
    try:
        if lower_only:
            torchlin.lower(program)
            return Outcome("passed")
        ours, theirs = model.inputs(), model.inputs()
        results = zip(torchlin.compile(program, threads=1)(ours), model(theirs), strict=True)
    except LoweringError as error:
        return Outcome("refused", "; ".join(sorted({f"{x.op}: {x.reason}" for x in error.refused})))
    except ModelError as error:
        return Outcome("refused", re.sub(r"\S+\.py:\d+: ", "", str(error)))
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        return Outcome("failed", f"{Path(where.filename).name}:{where.lineno}: {error!r:.600}")
    for sample, (got, expected), *after in zip(model.samples, results, ours, theirs, strict=True):
        try:
            _compare(_comparable(sample, got, after[0]), _comparable(sample, expected, after[1]))
        except (AssertionError, TypeError) as error:
            return Outcome("wrong", f"{sample.label}: {error}")
    return Outcome("passed")


def _run(name, dtypes, lower_only):
    samples = [sample for dtype in dtypes for sample in _samples(OPERATORS[name], dtype)]
    captured = samples and _capture(samples)
    if samples and not captured:
        samples = [sample for sample in samples if _capture([sample])]
        captured = samples and _capture(samples)
    if not captured:
        return Outcome("skipped")
    outcome = _judge(*captured, lower_only)
    if outcome.status == "refused" and len(samples) > 1:
        # A refusal of one sample must not hide a wrong value in another.
        lowered = [s for s in samples if _judge(*_capture([s]), True).status != "refused"]
        rest = _judge(*_capture(lowered), lower_only) if lowered else outcome
        outcome = outcome if rest.status in ("passed", "refused") else rest
    return outcome


def _serve(connection):
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    # OpInfo seeds its random operators inside the call, which would make them look deterministic.
    mock.patch("torch.manual_seed").start()
    mock.patch("torch.testing._utils.freeze_rng_state", contextlib.nullcontext).start()
    while request := connection.recv():
        with contextlib.redirect_stderr(io.StringIO()):
            outcome = _run(*request)
        connection.send(outcome)


class Runner:
    """Runs operators in a child process, so that a crash or a hang is just a result."""

    @functools.cached_property
    def _child(self):
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(target=_serve, args=[theirs])
        process.start()
        theirs.close()
        return process, ours

    def run(self, name, dtypes=FLOAT32, lower_only=False):
        process, connection = self._child
        connection.send((name, dtypes, lower_only))
        with contextlib.suppress(EOFError):
            if connection.poll(_TIME_LIMIT):
                return connection.recv()
        self.close()
        return Outcome("crashed", f"no answer; exit status {process.exitcode}")

    def close(self):
        if child := vars(self).pop("_child", None):
            child[0].kill()
            child[0].join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default=".*", help="must match an operator's whole name"
    )
    parser.add_argument("--other-dtypes", action="store_true", help="core ops, not in float32")
    parser.add_argument("--lower-only", action="store_true", help="do not compile or run")
    options = parser.parse_args()
    names = [name for name in OPERATORS if re.fullmatch(options.pattern, name)]
    counts = Counter()
    with contextlib.closing(Runner()) as runner:
        for name in filter(is_core, names) if options.other_dtypes else names:
            dtypes = OTHER_DTYPES if options.other_dtypes else FLOAT32
            outcome = runner.run(name, dtypes, options.lower_only)
            counts[outcome.status] += 1
            print(f"{outcome.status:8}{name}  {' '.join(outcome.detail.split())}", flush=True)
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()))


if __name__ == "__main__":
    main()
