"""Rewrites the tables of docs/torch-mlir.md: ``.venv/bin/python tools/linalg_page.py``.

An op is listed if the conversion's source names it, or if converting a lit test gives it.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from torch_mlir import ir

from torchlin.frontends.mlir import new_context, prepare
from torchlin_conversion.driver import convert_to_linalg
from torchlin_ir import emit
from torchlin_ir.composites import COMPOSITE
from torchlin_ir.errors import TorchlinError

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "torch-mlir.md"
_PACKAGES = ("lib/torchlin_conversion", "lib/torchlin_ir", "python/torchlin/compiler/weights.py")
#: These name ops that they only read, or that only the guards make.
_READERS = re.compile(
    r"iree_faults|rewrites|foreign/|expansion\.py|modules\.py|conversion/functions\.py"
)
#: They stand in the IR only while it is being built.
_SCAFFOLDS = {"builtin.unrealized_conversion_cast", "scf.execute_region"}


def _sources() -> Iterator[tuple[Path, ast.Module]]:
    for package in map(ROOT.joinpath, _PACKAGES):
        for path in sorted(package.rglob("*.py")) or [package]:
            if not _READERS.search(str(name := path.relative_to(ROOT))):
                yield name, ast.parse(path.read_text("utf-8"))


def named_ops() -> set[str]:
    """A file that completes a name, as in f"math.{name}", may do so with any of its words."""
    names = set()
    for _, tree in _sources():
        texts = [x.value for x in ast.walk(tree) if isinstance(x, ast.Constant)]
        texts = [x for x in texts if isinstance(x, str) and re.fullmatch(r"[a-z0-9_. -]+", x)]
        words = {word for text in texts for word in text.split()}
        names |= words | {f"linalg.{x}" for x in words if re.search("conv_|pooling_", x)}
        names |= {start + x for start in words & {"arith.", "math."} for x in words}
    known = filter(new_context().is_registered_operation, names - _SCAFFOLDS)
    return {name for name in known if not name.startswith("torch")}


def contents(module: ir.Operation) -> set[str]:
    """Lists the ops of a module, its composites, and the element types of its values."""
    found = set()
    for op in emit.walk(module):
        found.add(op.attributes[COMPOSITE].value if COMPOSITE in op.attributes else op.name)
        found.update(re.sub(r"^tensor<([\d?]+x)*(.*)>$", r"\2", str(x.type)) for x in op.results)
    return found


@functools.cache
def converted() -> frozenset[str]:
    """Gives the ``contents`` that the lit tests of the rules gain by their conversion."""
    found = set()
    context = new_context()
    context.allow_unregistered_dialects = True  # An archived weight has an attribute of IREE.
    for path in (x for family in ("aten", "onnx") for x in ROOT.glob(f"test/lit/{family}/*.mlir")):
        for case in path.read_text("utf-8").split("// -----"):
            if "expected-error" not in case:
                module = ir.Module.parse(case, context).operation
                given = contents(module)
                with (
                    context,
                    contextlib.suppress(TorchlinError),
                ):  # It needs the options of its file.
                    prepare(module)
                    convert_to_linalg(module, guards=False)
                    found |= contents(module) - given
    return frozenset(found)


def named_composites() -> dict[str, tuple[Path, list[str]]]:
    """Finds each call of the builder ``composite``: its file, and the attributes that it names."""
    found: dict[str, tuple[Path, list[str]]] = {}
    for path, tree in _sources():
        for call in ast.walk(tree):
            match call:
                case ast.Call(ast.Name("composite"), [ast.Constant(name), *_], words):
                    known = found.setdefault(name, (path, []))[1]
                    known += [x for word in words if (x := word.arg or "...") not in known]
    return found


def _ops_table(ops: set[str]) -> list[str]:
    dialects = defaultdict(list)
    for op in sorted(ops):
        dialect, _, name = op.partition(".")
        dialects[dialect].append(f"`{name}`")
    rows = (f"| `{dialect}` | {', '.join(names)} |" for dialect, names in dialects.items())
    return ["| Dialect | Ops |", "| --- | --- |", *rows]


def _composites_table() -> list[str]:
    files = defaultdict(list)
    for name, (path, words) in sorted(named_composites().items()):
        files[path].append(f"`{name}`" + f" ({', '.join(words)})" * bool(words))
    rows = (f"| [{path.stem}](../{path}) | {', '.join(files[path])} |" for path in sorted(files))
    return ["| Builder | Composites (and their attributes) |", "| --- | --- |", *rows]


def page() -> str:
    text = PAGE.read_text("utf-8")
    ops = named_ops() | {name for name in converted() if "." in name}
    tables = {"ops": _ops_table(ops), "composites": _composites_table()}
    for name, lines in tables.items():
        start = f"<!-- generated: {name} -->\n"
        before, _, rest = text.partition(start)
        text = "\n".join([before + start, *lines, "", rest[rest.index("<!-- end -->") :]])
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
