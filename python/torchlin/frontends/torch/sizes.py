"""What an exported program assumes about its dynamic sizes, turned into checks."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin.frontends.torch import private
from torchlin.frontends.torch.nodes import NodeImporter, size_of
from torchlin.frontends.torch.values import arithmetic, evaluate, value_of
from torchlin_ir import emit


@dataclass(frozen=True, eq=False)
class Input:
    """A tensor or a number that the user passes."""

    name: str
    node: Any
    #: How PyTorch's guards may spell it.
    sources: Sequence[str] = ()


@dataclass(frozen=True)
class _DynamicSize:
    port: int
    input: Input
    #: None if the input itself is the size.
    axis: int | None
    expression: Any

    def __str__(self) -> str:
        name = f"input '{self.input.name}'"
        return name if self.axis is None else f"axis {self.axis} of {name}"

    def value(self, importer: NodeImporter) -> ir.Value:
        value = importer.values[self.input.node]
        return value if self.axis is None else size_of(value, self.axis)


def source_names(name: str, path: Sequence[Any], position: int) -> list[str]:
    """How guards may spell leaf ``position``, which is at ``path`` in the argument ``name``."""
    starred = re.fullmatch(r"(.+)_(\d+)", name)
    roots = [f"L[{name!r}]", *([f"L[{starred[1]!r}][{starred[2]}]"] if starred else [])]
    steps = [(f"[{key!r}]", f".{key}") if isinstance(key, str) else (f"[{key}]",) for key in path]
    return [*map("".join, itertools.product(roots, *steps)), f"L['flat_args'][{position}]"]


def _require(condition: ir.Value | None, message: str) -> None:
    emit.op("torch.runtime.assert", [condition], message=ir.StringAttr.get(message))


class DynamicSizes:
    """The dynamic sizes of a program's inputs."""

    def __init__(self, inputs: Sequence[Input], program: Any) -> None:
        self._inputs = inputs
        self._sizes: list[_DynamicSize] = []
        self._ranges = program.range_constraints
        self._environment = None
        for port, given in enumerate(inputs):
            example = given.node.meta["val"]
            is_tensor = isinstance(example, torch.Tensor)
            for axis, size in enumerate(example.shape) if is_tensor else [(None, example)]:
                if isinstance(size, torch.SymInt) and not size.node.expr.is_number:
                    self._sizes.append(_DynamicSize(port, given, axis, size.node.expr))
                    self._environment = size.node.shape_env
        self._names = dict(self._declared_names())

    def _declared_names(self) -> Iterator[tuple[str, str]]:
        """The name of the ``Dim`` that each symbol came from. A ``.pt2`` file does not keep it."""
        declared = self._environment.source_name_to_debug_name if self._environment else {}
        for size in self._sizes:
            for source in size.input.sources:
                words = re.findall(r"[^\W\d]\w*", declared.get(f"{source}.size()[{size.axis}]", ""))
                if len(words) == len(size.expression.free_symbols) == 1:
                    yield str(*size.expression.free_symbols), words[0]

    def _named(self, code: object) -> str:
        return re.sub(r"\w+", lambda word: self._names.get(word[0], word[0]), str(code))

    def names(self, example: Any) -> list[str]:
        """A name for each dynamic size of a tensor, and "" for each static one."""
        sizes = [getattr(getattr(size, "node", None), "expr", None) for size in example.shape]
        return ["" if size is None or size.is_number else self._named(size) for size in sizes]

    def _range(self, size: _DynamicSize) -> tuple[int | None, int | None]:
        limits = self._ranges.get(size.expression)
        if limits is None:
            return None, None
        low, high = (int(n) if n.is_Integer else None for n in (limits.lower, limits.upper))
        # Tracing assumes that a size is at least 2, but PyTorch runs the result on 0 and 1 too.
        named = any(str(symbol) in self._names for symbol in size.expression.free_symbols)
        assumed = size.axis is not None and not named
        return None if low == 0 or (assumed and low is not None and low <= 2) else low, high

    def ranges(self) -> list[dict[str, int | None]]:
        """The declared ranges, as ``torch_calls`` reads them."""
        limits = [(size, *self._range(size)) for size in self._sizes]
        return [
            {"input": size.port, "axis": size.axis, "min": low, "max": high}
            for size, low, high in limits
            if (low, high) != (None, None)
        ]

    def emit_checks(self, importer: NodeImporter, saved_guards: Sequence[str]) -> None:
        """Makes the function itself check ranges, derived sizes and guards, whoever calls it."""
        for size in self._sizes:
            self._solve_for_root(size, importer)
        printer, seen = private.PythonPrinter(), set()
        for size in self._sizes:
            if not size.expression.is_Symbol or size.axis is None:
                wanted = evaluate(printer.doprint(size.expression), importer.symbols)
                message = f"{size} must be {self._named(size.expression)}"
                _require(arithmetic("eq", [size.value(importer), wanted]), message)
            tests = zip(("ge", "le"), ("least", "most"), self._range(size), strict=True)
            for test, word, limit in () if size.expression in seen else tests:
                if limit is not None:
                    holds = arithmetic(test, [size.value(importer), limit])
                    _require(holds, f"{size} must be at {word} {limit}")
            seen.add(size.expression)
        for guard in self._environment.guards if self._environment else ():
            # Other symbols stand for strides, which a compiled model does not have.
            if {str(symbol) for symbol in guard.expr.free_symbols} <= importer.symbols.keys():
                code = printer.doprint(guard.expr)
                message = f"the model was exported for sizes with {self._named(code)}"
                _require(evaluate(code, importer.symbols), message)
        terms = dict(self._terms(importer)) if saved_guards else {}
        for code in saved_guards:
            if not re.search(r"\.(stride|storage_offset)\(", code):
                shown = re.sub(r"L\['(\w+)'\]", r"\1", code)
                _require(evaluate(code, terms), f"the model was exported for sizes with {shown}")

    def _solve_for_root(self, size: _DynamicSize, importer: NodeImporter) -> None:
        """Defines ``n`` by a size such as ``2*n + 1``, if no input has the size ``n`` itself."""
        missing = [s for s in size.expression.free_symbols if str(s) not in importer.symbols]
        if len(missing) == 1:
            offset = size.expression.subs(missing[0], 0)
            scale = sympy.cancel((size.expression - offset) / missing[0])
            if not (offset.is_Integer and scale.is_Integer):
                raise ModelError(f"{size} is {size.expression}, which cannot be checked")
            rest = arithmetic("sub", [size.value(importer), int(offset)])
            root = arithmetic("floordiv", [rest, int(scale)])
            importer.symbols[str(missing[0])] = functools.partial(value_of, root)

    def _terms(self, importer: NodeImporter) -> Iterator[tuple[str, Callable[[], ir.Value]]]:
        for given in self._inputs:
            value, shape = importer.values[given.node], getattr(given.node.meta["val"], "shape", ())
            for source in given.sources:
                yield source, functools.partial(value_of, value)
                for axis in range(len(shape)):
                    yield f"{source}.size()[{axis}]", functools.partial(size_of, value, axis)
