"""Rewrites docs/ops.md from the registry: ``.venv/bin/python tools/ops_page.py``."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import onnx.defs

from torchlin.frontends.onnx.schemas import function_ops
from torchlin_conversion.registry import built_in_rules

PAGE = Path(__file__).resolve().parent.parent / "docs" / "ops.md"
_INTRODUCTION = """\
# Supported ops

`.venv/bin/python tools/ops_page.py` writes this page from the registry. `torchlin ops MODEL` tells
what one model needs and lacks. A rule may refuse some arguments, and then gives the reason.
"""


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name.removeprefix('onnx.')}`" for name in sorted(names))


def _table(families: Mapping[str, set[str]], folder: str) -> str:
    rows = [
        f"| [{family}](../lib/torchlin_conversion/{folder}/{family}.py) | {_listed(names)} |"
        for family, names in sorted(families.items())
    ]
    return "\n".join(["| File | Ops |", "| --- | --- |", *rows])


def page() -> str:
    families: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for rule in built_in_rules():
        _, folder, family = rule.function.__module__.split(".")[:3]
        families[folder][family].add(rule.name)
    from_onnx, from_torch = (set().union(*families[x].values()) for x in ("onnx", "aten"))
    expanded = set(function_ops()) - from_onnx
    defined = {f"{s.domain or 'onnx'}.{s.name}" for s in onnx.defs.get_all_schemas()}
    parts = [
        _INTRODUCTION.rstrip(),
        "## ONNX",
        f"{len(from_onnx)} ops have a rule.",
        _table(families["onnx"], "onnx"),
        f"These are expanded by ONNX's own definition: {_listed(expanded)}.",
        f"These are refused: {_listed(defined - from_onnx - expanded)}.",
        "## PyTorch",
        f"{len(from_torch)} ops of the Torch dialect have a rule. Any other that PyTorch can "
        "decompose into these works too: see [PyTorch models](pytorch.md).",
        _table(families["aten"], "aten"),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
