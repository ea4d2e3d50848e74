"""Shrinks a case for as long as it fails in the same way."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from random_graphs.case import Case
from random_graphs.verdicts import Verdict


def _smaller(case: Case, verdict: Verdict) -> Iterator[Case]:
    """One output, half of them, and then an earlier output or an input in place of nodes."""
    if len(case.outputs) > 1:
        named = tuple(name for name in case.outputs if name in verdict.detail.split())
        half = len(case.outputs) // 2
        for outputs in filter(None, [named, case.outputs[:half], case.outputs[half:]]):
            yield replace(case, outputs=outputs)
    options = []
    for name in (node.output[0] for node in case.nodes if len(node.output) == 1):
        if name not in case.outputs:
            options += [replace(case, outputs=(name,)), replace(case, cut=(*case.cut, name))]
    for name in case.outputs if len(case.outputs) > 2 else ():
        options.append(replace(case, outputs=tuple(n for n in case.outputs if n != name)))
    yield from sorted(options, key=lambda option: abs(option.size - case.size / 2))


def reduced(case: Case, verdict: Verdict, test: Callable[[Case], Verdict]) -> tuple[Case, Verdict]:
    passed: list[set[str]] = []
    while True:
        for candidate in _smaller(case, verdict):
            names = {node.name for node in candidate.nodes}
            if any(names <= other for other in passed):
                continue
            if (outcome := test(candidate)).kind == verdict.kind:
                case, verdict = candidate, outcome
                break
            passed.append(names)
        else:
            return case, verdict
