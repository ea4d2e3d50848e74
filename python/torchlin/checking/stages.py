"""Takes one model through the stages."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchlin.artifact import Artifact
from torchlin.checking.compare import FAR, Tolerance, first_difference, rms_error
from torchlin.checking.diagnosis import Diagnosis
from torchlin.checking.modes import EXACT, Mode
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
    mode: Mode = EXACT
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

    def _tolerance(self, least_rms: float = 0.0) -> Tolerance:
        return replace(self.tolerance, rms=max(self.mode.bound, least_rms))

    def _diagnosis(self, subject: Subject, trial: Trial, least_rms: float = 0.0) -> Diagnosis:
        tolerance = self._tolerance(least_rms)
        return Diagnosis(
            self.report, subject, trial, tolerance, self.reproducers, self.show, self.mode
        )

    def run(self, make_subject: Callable[[], Subject]) -> None:
        """The exact compile goes first, since a mode's wide bound could hide a wrong rule."""
        replace(self, mode=EXACT)._run(make_subject)
        if self.mode != EXACT and self.report.passed:
            self.report.inputs.clear()
            self._run(make_subject)

    def _run(self, make_subject: Callable[[], Subject]) -> None:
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
            artifact = compile_module(module, **self.mode.keywords)
        del module
        if not self._is_ok("iree-compile"):
            with self._narrowing():
                if trials and self._symptom == "compile":
                    self._diagnosis(subject, trials[0]).find_fault("compile")
            return
        if not subject.has_reference:
            self.report.notes = ["a model in MLIR has no reference: its results were not compared"]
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
                found = first_difference(got, trial.expected, self._tolerance())
        if self.mode != EXACT and trial.expected is not None and self._is_ok("inference"):
            self._note_error(got, trial.expected)
            if found is None:
                self._look_for_a_hidden_fault(subject, trial)
                return self._is_ok("inference")
        if found is not None:
            stage.status, stage.message, self._symptom = "mismatch", found.message, "mismatch"
        if stage.status == "ok" or self._symptom == "other" or not subject.has_reference:
            return stage.status == "ok"
        with self._narrowing():
            diagnosis = self._diagnosis(subject, trial)
            if found is not None and found.only_values and subject.is_quantized():
                if diagnosis.is_drift(got, found.is_far):
                    stage.status, stage.message = "ok", ""
            elif found is not None and self.mode != EXACT:
                diagnosis.explain_excess()
            else:
                diagnosis.find_fault(self._symptom)
        return self._is_ok("inference")

    def _note_error(self, got: list[Any], expected: list[Any]) -> None:
        if (error := rms_error(got, expected)) is not None:
            self.report.notes.append(
                f"with {self.mode}, the RMS error is {error:.2g} of the results' deviation; "
                f"the bound is {self.mode.bound:g}"
            )

    def _look_for_a_hidden_fault(self, subject: Subject, trial: Trial) -> None:
        """A layer that is far off may still leave the results within a wide bound."""
        with self._narrowing():
            if self._diagnosis(subject, trial, least_rms=FAR).has_wrong_layer():
                stage = self.report.stage("inference")
                stage.status, stage.message = "mismatch", f"a layer is wrong with {self.mode}"
