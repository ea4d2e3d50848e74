"""One functional graph whose ops all have rules, as a compiled function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch_mlir import ir

from torchlin.dynamo import functions
from torchlin.dynamo.frozen_weights import FrozenWeights, Run
from torchlin.dynamo.lending import lent
from torchlin.dynamo.precision import allowed_precision
from torchlin.frontends.torch import private
from torchlin.frontends.torch.graph import follows_from, import_graph, symbols_in_shapes
from torchlin.frontends.torch.nodes import SYMBOLIC
from torchlin.frontends.torch.strides import base_of, inverse_of, memory_order, transposition
from torchlin.passes.lowering import lower_module
from torchlin_conversion.report import LoweringError
from torchlin_ir.float_mode import default_float_mode


@dataclass(frozen=True)
class Settings:
    """What the parts of one graph have in common. Nodes go by their names."""

    #: For ``functions.compiled``.
    options: Mapping[str, Any]
    #: The parameters and buffers that the graph leaves alone, and whether they may be compiled in.
    weights: Collection[str]
    freeze: bool
    passes: Sequence[str] = ()


@dataclass(frozen=True)
class _Result:
    """Stands for the result of the compiled function at ``position``."""

    position: int


@dataclass(frozen=True)
class _Base:
    """A tensor that is computed."""

    result: _Result
    #: Brings the result's axes back from the order of memory.
    order: Sequence[int] | None
    #: None if it is contiguous.
    strides: Sequence[Any] | None
    #: Or overlaps, so that its elements have to be copied to their places.
    has_gaps: bool

    def lay_out(self, results: list[Any]) -> None:
        """Gives the result its strides."""
        values = results[self.result.position]
        strides = [results[n.position] if isinstance(n, _Result) else n for n in self.strides or ()]
        if self.has_gaps:
            results[self.result.position] = _laid_out(values, strides)
        else:
            values.as_strided_([values.shape[n] for n in self.order or range(values.ndim)], strides)


#: Gives an output, from the inputs and from the results of the compiled function.
Reader: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], Any]


def _is_alias(view: Any, base: Any) -> bool:
    """Whether ``view`` is all of ``base``, in the same layout."""
    a, b = ([*x.shape, *x.stride(), x.storage_offset()] for x in (view, base))
    pairs = zip(a, b, strict=False)
    return len(a) == len(b) and all(private.statically_known_true(m == n) for m, n in pairs)


def _is_contiguous(example: Any) -> bool:
    step = 1
    for size, stride in zip(reversed(example.shape), reversed(example.stride()), strict=True):
        if not private.statically_known_true(stride == step):
            return False
        step = step * size
    return True


def _laid_out(values: Any, strides: Sequence[int]) -> Any:
    result = values.new_empty_strided(values.shape, strides)
    once = tuple(slice(None if step else 1) for step in strides)
    result[once] = values[once]
    return result


class CompiledPart:
    """Its outputs have eager's strides, and share memory as eager's do.

    It is lowered at once, so that Dynamo sees a refusal, and compiled when it first runs.
    """

    def __init__(self, graph: Any, settings: Settings) -> None:
        self._graph, self._settings = graph, settings
        self._inputs = graph.graph.find_nodes(op="placeholder")
        examples = {node: node.meta.get("val") for node in self._inputs}
        #: These are constants. The token that orders effects is one, and is not even passed.
        self._empty = {
            node: torch.empty(x.shape, dtype=x.dtype, device="cpu")
            for node, x in examples.items()
            if isinstance(x, torch.Tensor) and all(type(n) is int for n in x.shape) and 0 in x.shape
        }
        symbols = symbols_in_shapes(x for node, x in examples.items() if node.users)
        self._used = [
            position
            for position, (node, example) in enumerate(examples.items())
            if (node.users or isinstance(example, SYMBOLIC))
            and node not in self._empty
            and not follows_from(example, symbols)
            and not private.is_nested_int(example)  # It only names a jagged axis.
        ]
        self._computed: list[Any] = []
        self._bases: dict[Any, _Base] = {}
        self._readers = [self._reader(node) for node in graph.graph.output_node().args[0]]
        #: Those that do not lie as the compiled function gives them.
        self._strided = [base for base in self._bases.values() if base.strides is not None]
        calls = [node for node in graph.graph.nodes if node.op == "call_function"]
        self._is_needed = bool(self._computed) or any(base_of(node) is node for node in calls)
        self._has_convolutions = any("convolution" in str(node.target) for node in calls)
        #: The compiled forms for each precision.
        self._forms: dict[str, FrozenWeights] = {}
        self._lowered: ir.Module | None = None
        try:
            self._lowered = self._lower({}) if self._is_needed else None
        except LoweringError as error:
            # A rule that needs a constant is content once the weights are compiled in.
            needs = [{self._used[n] for n in item.runtime_inputs} for item in error.refused]
            if not all(need.intersection(self._current_forms().candidates) for need in needs):
                raise

    def _current_forms(self) -> FrozenWeights:
        settings = self._settings
        precision = settings.options.get("precision") or allowed_precision(self._has_convolutions)
        if precision not in self._forms:
            to_freeze = settings.weights if settings.freeze else ()
            build = functools.partial(self._build, {**settings.options, "precision": precision})
            self._forms.setdefault(precision, FrozenWeights(self._inputs, to_freeze, build))
        return self._forms[precision]

    @default_float_mode()
    def _lower(self, weights: Mapping[int, Any]) -> ir.Module:
        nodes = self._inputs
        inputs = [nodes[n] for n in self._used if n not in weights]
        constants = self._empty | {nodes[n]: weight for n, weight in weights.items()}
        module = import_graph(self._graph, inputs, self._computed, constants)
        lower_module(module, self._settings.passes, for_schedule=True)
        return module

    @default_float_mode()
    def _build(
        self, options: Mapping[str, Any], inputs: Sequence[Any], frozen: Sequence[int]
    ) -> Run:
        passed = [n for n in self._used if n not in frozen]
        module, self._lowered = self._lowered, None
        if frozen or module is None:
            module = self._lower({n: lent(inputs[n]) for n in frozen})
        orders = [transposition(self._inputs[n].meta["val"]) for n in passed]
        function = functions.compiled(module, orders, **options)
        return lambda given: function([given[n] for n in passed])

    def _compute(self, value: Any) -> Any:
        if not isinstance(value, (torch.fx.Node, *SYMBOLIC)):
            return value
        self._computed.append(value)
        return _Result(len(self._computed) - 1)

    def _base(self, node: Any) -> _Base:
        example = node.meta["val"]
        strides = None if _is_contiguous(example) else [*map(self._compute, example.stride())]
        order, has_gaps = transposition(example), memory_order(example) is None
        return _Base(self._compute(node), order and inverse_of(order), strides, has_gaps)

    def _number(self, value: Any) -> Reader:
        found = self._compute(value)
        if isinstance(found, _Result):
            return lambda _, results: results[found.position]
        return lambda *_: found

    def _whole(self, node: Any) -> Reader:
        """Reads an input, or a tensor that is computed."""
        if node in self._inputs:
            position = self._inputs.index(node)
            return lambda inputs, _: inputs[position]
        if node not in self._bases:
            self._bases[node] = self._base(node)
        position = self._bases[node].result.position
        return lambda _, results: results[position]

    def _reader(self, node: Any) -> Reader:
        """Settles where an output comes from, so that a call has little to decide."""
        if node in self._inputs:
            return self._whole(node)
        example = node.meta.get("val") if isinstance(node, torch.fx.Node) else node
        if not isinstance(example, torch.Tensor):
            return self._number(node if isinstance(example, SYMBOLIC) else example)
        base = base_of(node)
        whole = base.meta["val"]
        if base is node or (example.is_conj(), example.is_neg()) != (
            whole.is_conj(),
            whole.is_neg(),
        ):
            return self._whole(node)
        source = self._whole(base)
        if _is_alias(example, whole):
            return lambda *given: source(*given).detach()
        offset = self._number(example.storage_offset() - whole.storage_offset())
        shape, strides = ([*map(self._number, x)] for x in (example.shape, example.stride()))

        def view(*given: Sequence[Any]) -> Any:
            x = source(*given).detach()
            sizes, steps = [n(*given) for n in shape], [n(*given) for n in strides]
            return x.as_strided(sizes, steps, x.storage_offset() + offset(*given))

        return view

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        results = self._current_forms().function_for(inputs)(inputs) if self._is_needed else []
        for base in self._strided:
            base.lay_out(results)
        return [read(inputs, results) for read in self._readers]
