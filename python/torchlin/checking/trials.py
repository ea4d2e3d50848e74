"""Chooses the inputs to try, and runs the reference on them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from torchlin.checking.compare import describe, widened
from torchlin.checking.inputs import STYLES, draw, size_choices
from torchlin.checking.subject import Ports, Subject, Trial
from torchlin.errors import InputError
from torchlin.interface.signature import Signature

#: A model with dynamic sizes is tried at this many.
_SIZES_TRIED = 3


def label(trial: Trial) -> str:
    return f"{', '.join(map(describe, trial.inputs)) or 'none'} ({trial.origin})"


def _has_nan(results: list[Any]) -> bool:
    arrays = (x for x in results if isinstance(x, np.ndarray) and x.dtype.kind in "fcV")
    return any(np.isnan(widened(array)).any() for array in arrays)


def _seeded(subject: Subject, ports: Ports, sizes: Mapping[str, int], like: Trial | None) -> Trial:
    """The first draw that the reference accepts, and if possible turns into no NaN."""
    examples = [None] * len(ports.specs) if like is None else like.inputs
    with_nan: list[Trial] = []
    errors: list[Exception] = []
    for style in STYLES:
        pairs = enumerate(zip(ports.specs, examples, strict=True))
        inputs = [x if spec is None else draw(spec, sizes, style, n, x) for n, (spec, x) in pairs]
        trial = Trial("seeded", inputs)
        try:
            trial.expected = subject.reference(inputs) if subject.has_reference else None
        except Exception as error:
            errors.append(error)
            continue
        if not _has_nan(trial.expected or []):
            return trial
        with_nan.append(trial)
        if style != STYLES[0]:
            break  # Constant inputs would test less than a few NaN do.
    if with_nan:
        return with_nan[0]
    raise errors[0]


def make_trials(subject: Subject, signature: Signature | None) -> list[Trial]:
    """The given inputs or else seeded ones, and for a dynamic model seeded ones of other sizes.

    Sizes that the reference rejects are left out: an ONNX model does not declare its ranges.
    """
    trials = subject.given_trials()
    for trial in trials if subject.has_reference else ():
        trial.expected = subject.reference(trial.inputs)
    ports, like = subject.ports(signature), next(iter(trials), None)
    if ports is None and not trials:
        raise InputError("the model does not declare the shapes of its inputs: give it inputs")
    if ports is None or (trials and not ports.symbols):
        return trials
    specs, errors = [spec for spec in ports.specs if spec is not None], []
    tried = {tuple(x.shape for x in t.inputs if isinstance(x, np.ndarray)) for t in trials}
    for sizes in size_choices(specs, ports.symbols):
        shapes = tuple(spec.sizes(sizes) for spec in specs)
        if len(tried) < _SIZES_TRIED and shapes not in tried:
            try:
                trials.append(_seeded(subject, ports, sizes, like))
                tried.add(shapes)
            except Exception as error:
                errors.append(error)
    if not trials:
        raise errors[0]
    return trials
