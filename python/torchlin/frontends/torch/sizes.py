"""What an exported program assumes about its dynamic sizes, turned into checks."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from unittest import mock

import sympy
import torch
from torch.export.graph_signature import InputKind
from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin.frontends.torch import private
from torchlin.frontends.torch.nodes import SYMBOLIC, NodeImporter, size_of
from torchlin.frontends.torch.values import arithmetic, evaluate, value_of
from torchlin.interface import trees
from torchlin_ir import emit


@dataclass(frozen=True, eq=False)
class Input:
    """A tensor or a number that the user passes."""

    name: str
    node: Any
    #: How PyTorch's guards may spell it.
    sources: Sequence[str] = ()


@dataclass(frozen=True)
class Variant:
    """What a module does at sizes for which its general program does not hold."""

    #: By the general program's symbols.
    sizes: Mapping[str, int]
    program: Any = None
    #: Why there is no program.
    refusal: str = ""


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


def user_inputs(program: Any) -> list[Any]:
    """The placeholders for the leaves of a call's arguments."""
    nodes = program.graph.find_nodes(op="placeholder")
    specs = zip(nodes, program.graph_signature.input_specs, strict=True)
    return [node for node, spec in specs if spec.kind is InputKind.USER_INPUT]


def varying_inputs(program: Any) -> tuple[list[Input], dict[str, Any]]:
    """The inputs that vary, and where each of them sits among the arguments of a call."""
    positional, keywords = program.call_spec.in_spec.children()
    names = program.module_call_graph[0].signature.forward_arg_names or []
    names = names[: positional.num_children] or [
        f"input_{n}" for n in range(positional.num_children)
    ]
    inputs: list[Input] = []
    arguments, left = [], enumerate(user_inputs(program))
    specs = [*positional.children(), *keywords.children()]
    for name, spec in zip([*names, *keywords.context], specs, strict=True):
        leaves: list[int | dict[str, Any]] = []
        for path in trees.leaf_paths(spec):
            position, node = next(left)
            example = node.meta["val"]
            if isinstance(example, (torch.Tensor, *SYMBOLIC)):
                leaves.append(len(inputs))
                label = ".".join([name, *map(str, path)])
                inputs.append(Input(label, node, source_names(name, path, position)))
            else:
                leaves.append(trees.constant(example))
        arguments.append({"name": name, "tree": trees.describe(spec, iter(leaves))})
    return inputs, {"arguments": arguments, "positional": positional.num_children}


@contextlib.contextmanager
def as_when_traced(program: Any) -> Iterator[list[str]]:
    """Makes a program that was read from a file take its sizes to be at least 2, as its trace did.

    Decomposing it would otherwise add guards against a size of 1. This gives the program's own
    guards, which a file keeps only as text.
    """
    environment = private.shape_environment(program.graph_module)
    if environment is None or environment.var_to_sources:
        yield []
        return
    shapes = (getattr(node.meta["val"], "shape", ()) for node in user_inputs(program))
    sizes = {n.node.expr for shape in shapes for n in shape if isinstance(n, torch.SymInt)}
    ranges = {
        size: limits & type(limits)(2, limits.upper)
        for size, limits in environment.var_to_range.items()
        if size in sizes and limits.lower < 2 <= private.size_hint(environment, size)
    }
    with (
        mock.patch.dict(environment.var_to_range, ranges),
        mock.patch.object(environment, "guards", []),
    ):
        yield private.guards_as_text(program)


def small_values(program: Any) -> dict[Any, list[int]]:
    """For each symbol of the inputs' shapes, which of 0 and 1 a call may give it."""
    return DynamicSizes(varying_inputs(program)[0], program).small_values()


def require(condition: ir.Value | None, message: str) -> None:
    emit.op("torch.runtime.assert", [condition], message=ir.StringAttr.get(message))


def _holds_from_two_on(condition: Any) -> bool:
    """Whether ``condition`` follows from a trace's belief that each size is at least 2."""
    sizes = (symbol for symbol in condition.free_symbols if symbol.is_positive)
    shifted = {size: sympy.Dummy(integer=True, nonnegative=True) + 2 for size in sizes}
    return bool(condition.xreplace(shifted) == sympy.true)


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

    def small_values(self) -> dict[Any, list[int]]:
        def admits(size: _DynamicSize, symbol: Any, value: int) -> bool:
            (low, high), n = self._range(size), size.expression.subs(symbol, value)
            return not n.is_number or bool((low or 0) <= n and (high is None or n <= high))

        symbols = {s for x in self._sizes if x.axis is not None for s in x.expression.free_symbols}
        return {
            symbol: [n for n in (1, 0) if all(admits(x, symbol, n) for x in self._sizes)]
            for symbol in symbols
        }

    def describe(self, sizes: Mapping[str, int]) -> str:
        """Such as "axis 0 of input 'x' is 1", from the values of symbols."""
        places = {str(size.expression): str(size) for size in reversed(self._sizes)}
        return " and ".join(f"{places.get(s, self._named(s))} is {n}" for s, n in sizes.items())

    def emit_checks(
        self, importer: NodeImporter, saved_guards: Sequence[str] = (), repeats: bool = False
    ) -> None:
        """Makes the function itself check ranges, derived sizes and guards, whoever calls it.

        Sizes with one symbol are compared if ``repeats``; otherwise their names see to that.
        """
        for size in self._sizes:
            self._solve_for_root(size, importer)
        printer, seen = private.PythonPrinter(), set()
        for size in self._sizes:
            is_repeated = repeats and size.expression in seen
            if not size.expression.is_Symbol or size.axis is None or is_repeated:
                wanted = evaluate(printer.doprint(size.expression), importer.symbols)
                message = f"{size} must be {self._named(size.expression)}"
                require(arithmetic("eq", [size.value(importer), wanted]), message)
            tests = zip(("ge", "le"), ("least", "most"), self._range(size), strict=True)
            for test, word, limit in () if size.expression in seen else tests:
                if limit is not None:
                    holds = arithmetic(test, [size.value(importer), limit])
                    require(holds, f"{size} must be at {word} {limit}")
            seen.add(size.expression)
        for guard in self._environment.guards if self._environment else ():
            # A guard may name a symbol that the trace has since found equal to another.
            condition = private.in_final_symbols(self._environment, guard.expr)
            if condition != guard.expr and _holds_from_two_on(condition):
                continue  # Had the trace known that equality sooner, it would have left no guard.
            # Other symbols stand for strides, which a compiled model does not have.
            if {str(symbol) for symbol in condition.free_symbols} <= importer.symbols.keys():
                code = printer.doprint(condition)
                message = f"the model was exported for sizes with {self._named(code)}"
                require(evaluate(code, importer.symbols), message)
        terms = dict(self._terms(importer)) if saved_guards else {}
        for code in saved_guards:
            if not re.search(r"\.(stride|storage_offset)\(", code):
                shown = re.sub(r"L\['(\w+)'\]", r"\1", code)
                require(evaluate(code, terms), f"the model was exported for sizes with {shown}")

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
