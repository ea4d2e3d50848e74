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
from torchlin.frontends.torch.export import exported
from torchlin_conversion.report import LoweringError

OPERATORS = {op.full_name: op for op in op_db}
FLOAT32 = (torch.float32,)
OTHER_DTYPES = (torch.int64, torch.uint8, torch.bool, torch.float16, torch.bfloat16, torch.float64)
#: From best to worst. An operator is skipped if no sample is deterministic and can be exported.
STATUSES = ("skipped", "passed", "refused", "failed", "wrong", "crashed")
_TIME_LIMIT = 900
#: Relative and absolute.
_TOLERANCES = {
    torch.bfloat16: 2e-2,
    torch.float16: 3e-3,
    torch.float32: 1e-4,
    torch.complex64: 1e-4,
    torch.float64: 1e-10,
    torch.complex128: 1e-10,
}
#: In 16 bits, eager's kernels for these round coordinates or partial sums, and lose more than the
#: tolerance. The reference is eager in float32, rounded once.
_ROUNDS_EARLY = re.compile(r"nn\.functional\.(conv_transpose\dd|grid_sample)|grid_sampler_2d")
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
        if self.op.has_nondeterministic_output:
            return False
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


def samples_of(op, dtype, **options):
    """The first, middle and last sample."""
    if not op.supports_dtype(dtype, "cpu"):
        return []
    torch.random.manual_seed(0)
    every = list(op.sample_inputs("cpu", dtype, **options))
    chosen = sorted({0, len(every) // 2, len(every) - 1}) if every else []
    return [Sample(op, every[n], f"{str(dtype)[6:]} sample {n}") for n in chosen]


def _capture(samples):
    """The samples as one model and its program, or None if ``torch.export`` fails on them."""
    model = Together(samples)
    with contextlib.suppress(ModelError):
        return model, exported(model, (model.inputs(),))


def _is_sound(model, program):
    """Whether PyTorch itself can run what it exported."""
    try:
        program.module()(model.inputs())
    except Exception:
        return False
    return True


def _comparable(sample, result, tensors):
    """The leaves of a result, without what PyTorch leaves unspecified."""
    if sample.op.name == "topk" and tensors[0].ndim:
        # Which of several equal elements is taken, and with sorted=False in which order.
        _, args, kwargs = tree_unflatten(sample.leaves, sample.spec)
        axis = args[1] if len(args) > 1 else kwargs.get("dim", -1)
        result = result[0], tensors[0].gather(axis, result[1])
    if sample.op.name == "sort" and tensors[0].ndim:
        # The order of equal elements, unless the sort is stable.
        _, args, kwargs = tree_unflatten(sample.leaves, sample.spec)
        if not kwargs.get("stable"):
            axis = args[0] if args else kwargs.get("dim", -1)
            result = result[0], tensors[0].gather(axis, result[1]), result[1].sort(axis)[0]
    return tree_leaves((result, tensors))


def compare(got, expected):
    assert len(got) == len(expected), f"{len(got)} results, not {len(expected)}"
    for ours, theirs in zip(got, expected, strict=True):
        if theirs is None or ours is None:
            assert ours is theirs, f"{ours} is not {theirs}"
            continue
        tolerance = _TOLERANCES.get(torch.as_tensor(theirs).dtype, 0)
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)


def _expected(sample, tensors):
    """Eager's result. It may change ``tensors``."""
    if not _ROUNDS_EARLY.fullmatch(sample.op.name) or tensors[0].element_size() != 2:
        return sample(tensors)
    return sample([x.float() for x in tensors]).to(tensors[0].dtype)


def _judge(model, program, lower_only=False):
    """An outcome for each sample, or just one if the model as a whole did not run."""
    try:
        if lower_only:
            torchlin.lower(program)
            return [Outcome("passed")] * len(model.samples)
        ours, theirs = model.inputs(), model.inputs()
        compiled = torchlin.compile(program, threads=1)
        results = list(zip(compiled(ours), map(_expected, model.samples, theirs), strict=True))
    except LoweringError as error:
        return Outcome("refused", "; ".join(sorted({f"{x.op}: {x.reason}" for x in error.refused})))
    except ModelError as error:
        return Outcome("refused", re.sub(r"\S+\.py:\d+: ", "", str(error)))
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        return Outcome("failed", f"{Path(where.filename).name}:{where.lineno}: {error!r:.600}")
    outcomes = []
    for sample, (got, expected), *after in zip(model.samples, results, ours, theirs, strict=True):
        try:
            compare(_comparable(sample, got, after[0]), _comparable(sample, expected, after[1]))
            outcomes.append(Outcome("passed"))
        except (AssertionError, TypeError) as error:
            outcomes.append(Outcome("wrong", f"{sample.label}: {error}"))
    return outcomes


def _outcomes(samples, lower_only):
    """Runs the samples together, and in halves if that fails. Leaves out those not captured."""
    captured = _capture(samples)
    judged = captured and _judge(*captured, lower_only)
    if isinstance(judged, list):
        return list(zip(samples, judged, strict=True))
    if len(samples) == 1:
        return [(samples[0], judged)] if judged and _is_sound(*captured) else []
    # Cut between operators first, so that each stays in one run of the compiler.
    cuts = [n for n in range(1, len(samples)) if samples[n].op is not samples[n - 1].op]
    cut = cuts[len(cuts) // 2] if cuts else len(samples) // 2
    return _outcomes(samples[:cut], lower_only) + _outcomes(samples[cut:], lower_only)


def _run(names, dtypes, lower_only):
    """The worst outcome of each operator's samples, so that a refusal hides no wrong value."""
    samples = [s for name in names for dtype in dtypes for s in samples_of(OPERATORS[name], dtype)]
    outcomes = dict.fromkeys(names, Outcome("skipped", "no sample in these dtypes on a CPU"))
    outcomes |= {
        s.op.full_name: Outcome("skipped", "random, or fails in eager mode") for s in samples
    }
    samples = [sample for sample in samples if sample.is_deterministic()]
    outcomes |= {s.op.full_name: Outcome("skipped", "torch.export fails") for s in samples}
    for sample, outcome in _outcomes(samples, lower_only) if samples else ():
        name = sample.op.full_name
        outcomes[name] = max(outcomes[name], outcome, key=lambda x: STATUSES.index(x.status))
    return outcomes


def _serve(connection, run):
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    # OpInfo seeds its random operators inside the call, which would make them look deterministic.
    mock.patch("torch.manual_seed").start()
    mock.patch("torch.testing._utils.freeze_rng_state", contextlib.nullcontext).start()
    while request := connection.recv():
        with contextlib.redirect_stderr(io.StringIO()):
            outcome = run(*request)
        connection.send(outcome)


class Runner:
    """Runs operators in a child process, so that a crash or a hang is just a result."""

    def __init__(self, suite=_run):
        self._suite = suite

    @functools.cached_property
    def _child(self):
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(
            target=_serve, args=[theirs, self._suite], daemon=True
        )
        process.start()
        theirs.close()
        return process, ours

    def run(self, names, dtypes=FLOAT32, lower_only=False):
        """The outcome of each operator. They share one compiled model as far as possible."""
        process, connection = self._child
        connection.send((names, dtypes, lower_only))
        with contextlib.suppress(EOFError):
            if connection.poll(_TIME_LIMIT):
                return connection.recv()
        self.close()
        if len(names) > 1:
            return {name: self.run([name], dtypes, lower_only)[name] for name in names}
        return {names[0]: Outcome("crashed", f"no answer; exit status {process.exitcode}")}

    def close(self):
        if child := vars(self).pop("_child", None):
            child[0].kill()
            child[0].join()


def expected_outcomes(dtypes):
    """The operators that do not pass, as their file lists them."""
    name = "float32" if dtypes == FLOAT32 else "other_dtypes"
    lines = Path(__file__).with_name(f"opinfo_{name}.txt").read_text().splitlines()
    rows = [[*line.split(maxsplit=2), ""] for line in lines if line and not line.startswith("#")]
    return {name: Outcome(status, reason) for status, name, reason, *_ in rows}


def batches(names, dtypes):
    """Groups of operators that can share a model. One that is expected not to pass is alone."""
    expected, size = expected_outcomes(dtypes), 12 if dtypes == FLOAT32 else 3
    names = [name for name in names if dtypes == FLOAT32 or is_core(name)]
    passing = [name for name in names if name not in expected]
    groups = [passing[start : start + size] for start in range(0, len(passing), size)]
    return groups + [[name] for name in names if name in expected]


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
    dtypes = OTHER_DTYPES if options.other_dtypes else FLOAT32
    with contextlib.closing(Runner()) as runner:
        for batch in batches(names, dtypes):
            for name, outcome in runner.run(batch, dtypes, options.lower_only).items():
                counts[outcome.status] += 1
                print(f"{outcome.status:8}{name}  {' '.join(outcome.detail.split())}", flush=True)
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()))


if __name__ == "__main__":
    main()
