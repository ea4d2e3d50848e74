"""Takes one model through the stages."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchlin.artifact import Artifact
from torchlin.checking.compare import Tolerance, first_difference
from torchlin.checking.diagnosis import Diagnosis
from torchlin.checking.report import Report
from torchlin.checking.search import Symptom, explain, symptom_of
from torchlin.checking.subject import Subject, Trial
from torchlin.checking.trials import label, make_trials
from torchlin.compiler.build import compile_module
from torchlin.compiler.reflection import signature_of
from torchlin.errors import ModelError
from torchlin.frontends import framework_of
from torchlin.interface.signature import Signature
from torchlin.runtime import CompiledModel
from torchlin_conversion.driver import convert_to_linalg


def subject_of(model: Any, args: Any, kwargs: Mapping[str, Any], dynamic_shapes: Any) -> Subject:
    framework = framework_of(model)
    if isinstance(args, Mapping):
        args, kwargs = (), {**args, **kwargs}
    args = tuple(args) if isinstance(args, (tuple, list)) else (args,)
    if framework == "torch":
        try:
            from torchlin.checking.torch_subject import TorchSubject
        except ModuleNotFoundError as error:
            raise ModelError(f"{error}: install torchlin with the extra [torch]") from None
        return TorchSubject(model, args, kwargs, dynamic_shapes)
    if dynamic_shapes is not None:
        raise ModelError("dynamic_shapes is for PyTorch modules: this model declares its own sizes")
    if kwargs and (args or framework == "mlir"):
        raise ModelError("give all of this model's inputs by position")
    if framework == "onnx":
        from torchlin.checking.onnx_subject import OnnxSubject

        return OnnxSubject(model, kwargs or args)
    return Subject(model, args)


@dataclass
class Check:
    """Fills in ``report``, and calls ``show`` whenever it starts something new."""

    report: Report
    tolerance: Tolerance
    reproducers: Path | None
    show: Callable[[str], None]
    _symptom: Symptom = "other"

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        """An exception fails the stage, and goes no further."""
        stage = self.report.stage(name)
        stage.status = "running"
        self.show(name)
        start = time.perf_counter()
        try:
            yield
            stage.status = "ok"
        except Exception as error:
            stage.status, stage.message, self._symptom = "failed", explain(error), symptom_of(error)
        stage.seconds += time.perf_counter() - start

    def _is_ok(self, name: str) -> bool:
        return self.report.stage(name).status == "ok"

    @contextmanager
    def _narrowing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.report.notes.append(f"this could not be narrowed to an op: {explain(error)}")

    def _diagnosis(self, subject: Subject, trial: Trial) -> Diagnosis:
        return Diagnosis(self.report, subject, trial, self.tolerance, self.reproducers, self.show)

    def run(self, make_subject: Callable[[], Subject]) -> None:
        """The import goes first: it checks the file, and finds the model's dynamic sizes."""
        signature: Signature | None = None
        trials: list[Trial] = []
        subject: Subject | None = None
        with self._stage("import"):
            subject = make_subject()
            module = subject.imported()
        if not self._is_ok("import"):
            if subject is not None and subject.runs_by_itself():
                with self._stage("reference run"):
                    make_trials(subject, None)
            return
        assert subject is not None
        with self._stage("lowering"):
            convert_to_linalg(module.operation, guards=False)
            signature = signature_of(module)
        if subject.has_reference:
            with self._stage("reference run"):
                trials = make_trials(subject, signature)
        if not self._is_ok("lowering"):
            return
        with self._stage("iree-compile"):
            artifact = compile_module(module, "cpu", True, True)
        del module
        if not self._is_ok("iree-compile"):
            with self._narrowing():
                if trials and self._symptom == "compile":
                    self._diagnosis(subject, trials[0]).find_fault("compile")
            return
        if not subject.has_reference:
            self.report.notes.append(
                "a model in MLIR has no reference: its results were not compared"
            )
            with self._stage("inference"):
                trials = make_trials(subject, signature)
        for trial in trials:
            self.report.inputs.append(label(trial))
            if not self._try(subject, artifact, trial):
                break

    def _try(self, subject: Subject, artifact: Artifact, trial: Trial) -> bool:
        stage, found = self.report.stage("inference"), None
        with self._stage("inference"):
            got = subject.run(CompiledModel(artifact), trial.inputs)  # Each trial has fresh state.
            if trial.expected is not None:
                found = first_difference(got, trial.expected, self.tolerance)
        if found is not None:
            stage.status, stage.message, self._symptom = "mismatch", found.message, "mismatch"
        if stage.status == "ok" or self._symptom == "other" or not subject.has_reference:
            return stage.status == "ok"
        with self._narrowing():
            diagnosis = self._diagnosis(subject, trial)
            if found is None or not found.only_values or not subject.is_quantized():
                diagnosis.find_fault(self._symptom)
            elif diagnosis.is_drift(got, found.is_far):
                stage.status, stage.message = "ok", ""
        return self._is_ok("inference")
