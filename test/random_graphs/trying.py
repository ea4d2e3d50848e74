"""Takes a seed along a route, in forked children of a process that has loaded everything."""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile

import torchlin
from random_graphs import judging, reducing, themes
from random_graphs.verdicts import Verdict, isolated
from torchlin.errors import TorchlinError
from torchlin.system.targets import find_target

ROUTES = ("compile", "archive", "plain", "torch")


class Route:
    def __init__(self, name: str, seconds: int = 300) -> None:
        self.seconds = seconds
        #: Shared by the seeds, so a kernel that is wrongly taken for another shows.
        self._cache = tempfile.TemporaryDirectory(prefix="torchlin-")
        if name == "torch":
            from random_graphs import mutation  # The other routes need not wait for PyTorch.

            self._generate, self._judge = mutation.generate, mutation.judge
            self._reduced = mutation.reduced
            first = mutation.generate(0)
            model, examples = first.module(), first.inputs(0)
        else:
            self._generate, self._reduced = themes.generate, reducing.reduced
            self._judge = getattr(judging, f"judge_{name}")
            model, examples = themes.generate(0).model(), ()
        for target in themes.TARGETS:
            find_target(target)
        with contextlib.suppress(TorchlinError):
            torchlin.lower(model, examples)  # Loads the front end and the rules.

    def generate(self, seed: int):
        """A case, or the verdict on a seed that has none."""
        case = isolated(functools.partial(self._generate, seed), self.seconds)
        if isinstance(case, Verdict):
            return case if case.kind == "traceback" else Verdict("skipped", case.detail)
        return case if case.size else Verdict("skipped", "no op fitted")

    def judge(self, case) -> Verdict:
        def work() -> Verdict:
            os.environ["TORCHLIN_CACHE"] = self._cache.name
            return self._judge(case)

        return isolated(work, self.seconds)

    def reduced(self, case, verdict: Verdict):
        return self._reduced(case, verdict, self.judge)
