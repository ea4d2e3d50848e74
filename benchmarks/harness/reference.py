"""Judges a contender's results by the reference's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.harness.modes import MODES
from benchmarks.harness.records import OPENVINO_DEFAULT, OURS, Entry, runtime_of
from torchlin.checking.compare import Tolerance, describe, difference, first_difference, widened

#: With a greater error than this, a runtime computes something else.
_ROUGH_ERROR = 0.25

Arrays = Sequence[Any]


def relative_error(got: Arrays, expected: Arrays) -> float | None:
    """The RMS error over the standard deviation, in the worst result. None if the types differ."""
    if list(map(describe, got)) != list(map(describe, expected)):
        return None
    errors = [0.0]
    for a, b in zip(map(widened, got), map(widened, expected), strict=True):
        finite = np.isfinite(b)
        if (distance := np.abs(a[finite] - b[finite])).any():
            scale = b[finite].std() or np.abs(b[finite]).max() or 1
            errors.append(np.sqrt(np.mean(distance**2)) / scale)
    return float(np.nan_to_num(np.max(errors), nan=math.inf))


def _beyond(error: float | None, limit: float) -> str:
    if error is None:
        return "the shapes or types of its results differ"
    return "" if error <= limit else f"its error is {error:.2g}, over the limit of {limit:.2g}"


@dataclass(frozen=True)
class Reference:
    expected: Arrays
    #: What is wrong with torchlin's results, if anything, given them and their error.
    objection: Callable[[Arrays, float | None], str]
    #: A peer counts even if it is less exact than torchlin must be.
    peer_limit: float = _ROUGH_ERROR
    #: The error of results that were computed with less precision.
    rough_error: Callable[[Arrays, Arrays], float | None] = relative_error

    @staticmethod
    def within(expected: Arrays, rtol: float, atol: float) -> Reference:
        """Every element must be close, and every integer equal."""

        def objection(got: Arrays, _: float | None) -> str:
            found = first_difference(got, expected, Tolerance(rtol, atol))
            return found.message if found else ""

        return Reference(expected, objection)

    @staticmethod
    def roughly(expected: Arrays, limit: float = _ROUGH_ERROR) -> Reference:
        """For quantized models, in which one rounding that differs grows from layer to layer."""
        return Reference(expected, lambda _, error: _beyond(error, limit), max(limit, _ROUGH_ERROR))

    @staticmethod
    def scaled(expected: Arrays, tolerance: float) -> Reference:
        """As ``within``, with an ``atol`` that follows the size of each result."""

        def objection(got: Arrays, error: float | None) -> str:
            if error is None:
                return _beyond(error, tolerance)
            for a, b in zip(got, expected, strict=True):
                typical = np.sqrt(np.mean(np.abs(widened(b)) ** 2))
                if found := difference(a, b, Tolerance(tolerance, tolerance * typical)):
                    return found.message
            return ""

        return Reference(expected, objection)

    @staticmethod
    def in_distribution(expected: Arrays, tolerance: float) -> Reference:
        """For one result of random numbers: its mean and its deviation must be close."""

        def objection(got: Arrays, error: float | None) -> str:
            if error is None:
                return _beyond(error, tolerance)
            a, b = widened(got[0]), widened(expected[0])
            return _beyond(np.hypot(a.mean() - b.mean(), a.std() - b.std()) / b.std(), tolerance)

        return Reference(expected, objection, peer_limit=math.inf)

    def judge(self, contender: str, got: Arrays) -> Entry:
        is_rough = contender in MODES or contender == OPENVINO_DEFAULT
        error = (self.rough_error if is_rough else relative_error)(got, self.expected)
        if contender in MODES:
            objection = _beyond(error, MODES[contender].bound)
        elif runtime_of(contender) == OURS:
            objection = self.objection(got, error)
        else:
            objection = "" if contender == OPENVINO_DEFAULT else _beyond(error, self.peer_limit)
        return Entry(error=error, fault=objection and f"wrong: {objection}")
