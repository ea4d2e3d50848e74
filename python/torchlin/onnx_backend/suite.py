"""ONNX's own ``BackendTest`` on torchlin: the node tests, and the simple and light models."""

from __future__ import annotations

import functools
import os
import tempfile
import tomllib
import traceback
import unittest
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any
from unittest import mock

from onnx.backend.test import BackendTest

from torchlin import onnx_backend
from torchlin.errors import ModelError
from torchlin.onnx_backend.workers import Lost, run_isolated
from torchlin_conversion.report import LoweringError
from torchlin_ir.errors import TorchlinError

_KINDS = {"OnnxBackendNodeModelTest": "node", "OnnxBackendSimpleModelTest": "simple"}


@dataclass(frozen=True)
class Result:
    name: str
    #: "node", "simple" or "light".
    kind: str
    #: "passed", "refused", "mismatch", "error" or "lost" (a crash or a hang).
    outcome: str
    #: The outcome that the file of expected failures gives, or "passed".
    expected: str
    message: str
    seconds: float


class _Strict(BackendTest):
    @classmethod
    def assert_similar_outputs(
        cls, ref_outputs: Sequence[Any], outputs: Sequence[Any], *args: Any, **kwargs: Any
    ) -> None:
        """ONNX's own comparison overlooks a short sequence, and fails on rank 0 in one."""
        assert len(outputs) == len(ref_outputs), f"{len(outputs)} values, not {len(ref_outputs)}"
        for wanted, got in zip(ref_outputs, outputs, strict=True):
            if isinstance(wanted, list) and isinstance(got, list):
                cls.assert_similar_outputs(wanted, got, *args, **kwargs)
            elif wanted is not None or got is not None:
                super().assert_similar_outputs([wanted], [got], *args, **kwargs)


@functools.cache
def cases() -> dict[str, tuple[str, type[unittest.TestCase]]]:
    """The kind and the test class of each case, by name."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        classes = _Strict(onnx_backend, __name__).test_cases  # type: ignore[arg-type]
    return {
        name.removesuffix("_cpu"): (_KINDS.get(title, "light"), tests)
        for title, tests in classes.items()
        for name in vars(tests)
        if name.startswith("test_") and name.endswith("_cpu")
    }


def expected_failures() -> dict[str, str]:
    """The outcome of each case that is not expected to pass."""
    listed = resources.files(__package__).joinpath("expected_failures.toml").read_text("utf-8")
    groups = tomllib.loads(listed).get("group", [])
    return {name: group["outcome"] for group in groups for name in group["cases"]}


def _run_case(target: str, name: str) -> tuple[str, str]:
    test = getattr(cases()[name][1](), f"{name}_cpu")
    # The light models write their test data to this folder.
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, ONNX_MODELS=folder):
        try:
            test(target=target, threads=1)
        except (LoweringError, ModelError) as error:
            return "refused", str(error)
        except AssertionError as error:
            return "mismatch", str(error).strip()
        except TorchlinError as error:
            return "error", str(error)
        except Exception as error:
            return "error", "".join(traceback.format_exception(error, limit=-4)).strip()
    return "passed", ""


def run(
    names: Sequence[str], workers: int, timeout: float, target: str = "cpu"
) -> Iterator[Result]:
    """The result of each case, as it ends."""
    expected, work = expected_failures(), functools.partial(_run_case, target)
    for name, answer, seconds in run_isolated(work, names, workers, timeout):
        outcome, message = ("lost", str(answer)) if isinstance(answer, Lost) else answer
        yield Result(
            name, cases()[name][0], outcome, expected.get(name, "passed"), message, seconds
        )
