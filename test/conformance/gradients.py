"""Runs OpInfo's differentiable operators through ``torch.compile``, and compares the gradients.

From ``test/``: ``python -m conformance.gradients [--lower-only] [--every N] [REGEX]``.
"""

import argparse
import contextlib
import re
from collections import Counter
from unittest import mock

import torch
from torch._dynamo.exc import BackendCompilerFailed, TorchDynamoException
from torch.utils._pytree import tree_leaves

from conformance.opinfo import (
    FLOAT32,
    OPERATORS,
    STATUSES,
    Outcome,
    Runner,
    compare,
    expected_outcomes,
    samples_of,
)
from torchlin import errors
from torchlin.dynamo import fallback, functions
from torchlin_conversion.report import LoweringError

_BATCH = 8
#: On a sample of each, eager's own gradient is further from float64's than the tolerance.
_LOSES_DIGITS = {"logcumsumexp", "native_layer_norm", "linalg.householder_product"}
_NEIGHBOURS = 4


def differentiable():
    """The operators that pass forward in float32, and have a gradient there."""
    others = expected_outcomes(FLOAT32)
    return [
        name
        for name, op in OPERATORS.items()
        if name not in others
        and op.supports_autograd
        and torch.float32 in op.supported_backward_dtypes("cpu")
    ]


def batches(names):
    return [names[start : start + _BATCH] for start in range(0, len(names), _BATCH)]


def _inputs(sample):
    given = [x for x in sample.leaves if isinstance(x, torch.Tensor)]
    return [x.requires_grad_(y.requires_grad) for x, y in zip(sample.tensors(), given, strict=True)]


def _results(sample, tensors):
    """Copies, since the gradient of a view that is returned would be left to PyTorch."""
    results = [x for x in tree_leaves(sample(tensors)) if getattr(x, "requires_grad", False)]
    if sample.op.name == "topk":  # Its order may be unspecified.
        return [x.flatten().sort()[0] for x in results]
    return [x.clone() for x in results]


def _gradients(results, inputs):
    """Of a weighted sum of ``results``, for each of the lists ``inputs``."""
    weights = [
        torch.randn(y.shape, dtype=y.dtype, generator=torch.Generator().manual_seed(0))
        for y in results
    ]
    torch.autograd.backward(results, weights)
    return [[torch.zeros_like(x) if x.grad is None else x.grad for x in each] for each in inputs]


def _reference(sample):
    """Eager's gradients, or None if it has none."""
    with contextlib.suppress(RuntimeError):
        if sample.is_deterministic() and (results := _results(sample, inputs := _inputs(sample))):
            return _gradients(results, [inputs])[0]


def _compiled(samples, backend="torchlin"):
    """Dynamo sees one call, which AOTAutograd traces through."""

    @torch.compiler.allow_in_graph
    def together(inputs):
        return [y for pair in zip(samples, inputs, strict=True) for y in _results(*pair)]

    torch.compiler.reset()
    return torch.compile(
        lambda inputs: together(inputs),
        backend=backend,
        fullgraph=True,
        dynamic=False,
        options={"threads": 1} if backend == "torchlin" else None,
    )


def _is_sound(sample):
    """Whether PyTorch itself can run the graphs that it traced."""
    inputs = [_inputs(sample)]
    try:
        _gradients(_compiled([sample], "aot_eager")(inputs), inputs)
    except RuntimeError:
        return False
    return True


def _errors(sample, inputs, gradients):
    """How far each gradient is from float64's."""
    wide = [x.detach().double().requires_grad_() for x in inputs]
    (exact,) = _gradients([y.float() for y in _results(sample, wide)], [wide])
    return torch.stack([(a - b).abs().max() for a, b in zip(gradients, exact, strict=True)])


def _is_as_exact(sample, got, expected):
    """Whether each error is at most twice eager's largest, here and one rounding away.

    On one input alone, eager's roundings may cancel by luck.
    """
    given, generator = _inputs(sample), torch.Generator().manual_seed(0)
    worst = _errors(sample, given, expected)
    for _ in range(_NEIGHBOURS):
        sides = [torch.randn(x.shape, generator=generator) * torch.inf for x in given]
        near = [x.detach().nextafter(y).requires_grad_() for x, y in zip(given, sides, strict=True)]
        (gradients,) = _gradients(_results(sample, near), [near])
        worst = worst.maximum(_errors(sample, near, gradients))
    return bool((_errors(sample, given, got) <= 2 * worst).all())


class _Lowered(Exception):
    """Both graphs are lowered, and the first is about to be compiled."""


def _refuse_fallback(module, _settings):
    """The warning would come only when the graph runs, and not for every op."""
    names = {name for node in module.graph.nodes for name in fallback._missing(node)}
    raise errors.ModelError(f"{', '.join(sorted(names))} would run in PyTorch")


def _judge(samples, references, lower_only):
    """An outcome for each sample, or just one if they did not run as a whole."""
    inputs = [_inputs(sample) for sample in samples]
    stop = mock.patch.object(functions, "compiled", side_effect=_Lowered)
    forbid = mock.patch.object(fallback, "_MixedGraph", _refuse_fallback)
    try:
        with forbid, stop if lower_only else contextlib.nullcontext():
            gradients = _gradients(_compiled(samples)(inputs), inputs)
    except _Lowered:
        return [Outcome("passed")] * len(samples)
    except TorchDynamoException as error:
        cause = error.inner_exception if isinstance(error, BackendCompilerFailed) else error
        is_clear = cause is error or isinstance(cause, (LoweringError, errors.ModelError))
        return Outcome("refused" if is_clear else "failed", f"{cause!s:.400}")
    except Exception as error:
        return Outcome("failed", f"{error!r:.400}")
    outcomes = []
    for sample, got in zip(samples, gradients, strict=True):
        try:
            compare(got, references[sample])
            outcomes.append(Outcome("passed"))
        except AssertionError as error:
            is_right = sample.op.name in _LOSES_DIGITS and _is_as_exact(
                sample, got, references[sample]
            )
            outcomes.append(
                Outcome("passed") if is_right else Outcome("wrong", f"{sample.label}: {error}")
            )
    return outcomes


def _outcomes(samples, references, lower_only):
    """Runs the samples together, and half of the operators at a time if that fails."""
    judged = _judge(samples, references, lower_only)
    if isinstance(judged, list):
        return list(zip(samples, judged, strict=True))
    cuts = [n for n in range(1, len(samples)) if samples[n].op is not samples[n - 1].op]
    if len(samples) == 1:
        return (
            []
            if judged.status == "failed" and not _is_sound(samples[0])
            else [(samples[0], judged)]
        )
    cut = cuts[len(cuts) // 2] if cuts else len(samples) // 2
    return [
        x
        for half in (samples[:cut], samples[cut:])
        for x in _outcomes(half, references, lower_only)
    ]


def run_gradients(names, dtypes, lower_only):
    """The worst outcome of each operator's samples. Falling back to PyTorch counts as a refusal."""
    given = [x for name in names for x in samples_of(OPERATORS[name], *dtypes, requires_grad=True)]
    references = {x: gradients for x in given if (gradients := _reference(x)) is not None}
    outcomes = dict.fromkeys(names, Outcome("skipped", "no sample has a gradient in eager mode"))
    for sample, outcome in _outcomes([*references], references, lower_only) if references else ():
        name = sample.op.full_name
        outcomes[name] = max(outcomes[name], outcome, key=lambda x: STATUSES.index(x.status))
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default=".*", help="must match an operator's whole name"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="every Nth operator only")
    parser.add_argument("--lower-only", action="store_true", help="do not compile or run")
    options = parser.parse_args()
    names = [name for name in differentiable() if re.fullmatch(options.pattern, name)]
    counts = Counter()
    with contextlib.closing(Runner(run_gradients)) as runner:
        for batch in batches(names[:: options.every]):
            for name, outcome in runner.run(batch, FLOAT32, options.lower_only).items():
                counts[outcome.status] += 1
                print(f"{outcome.status:8}{name}  {' '.join(outcome.detail.split())}", flush=True)
    print(", ".join(f"{count} {status}" for status, count in counts.most_common()))


if __name__ == "__main__":
    main()
