"""Imports an exported program as the function ``main``, with its variants as branches."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import OutputKind
from torch_mlir import ir

from torchlin.frontends.torch.graph import Weights, main_function, record_interface
from torchlin.frontends.torch.nodes import SYMBOLIC, NodeImporter, size_of
from torchlin.frontends.torch.sizes import (
    DynamicSizes,
    Variant,
    require,
    user_inputs,
    varying_inputs,
)
from torchlin.frontends.torch.values import (
    arithmetic,
    array_of,
    call,
    known_size,
    tensor_type,
    type_of,
    value_of,
)
from torchlin.interface import torch_calls, trees
from torchlin_conversion.report import printable
from torchlin_ir import emit

_STATE = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


def _notes(name: str, sizes: Sequence[str] = ()) -> ir.Attribute:
    notes = {"torchlin.name": ir.StringAttr.get(name)}
    if any(sizes):
        notes["torchlin.sizes"] = ir.ArrayAttr.get([ir.StringAttr.get(size) for size in sizes])
    return ir.DictAttr.get(notes)


def _example(result: Any) -> Any:
    return result.meta.get("val") if isinstance(result, torch.fx.Node) else result


class _Program:
    """The parts of a functional ``ExportedProgram``. What it changes goes by name or position."""

    def __init__(self, program: Any) -> None:
        self.exported, signature = program, program.graph_signature
        specs = zip(program.graph.find_nodes(op="placeholder"), signature.input_specs, strict=True)
        self.weights = {spec.target: node for node, spec in specs if spec.target is not None}
        self.stored = {**program.state_dict, **program.constants}
        self.given = user_inputs(program)
        outputs = list(
            zip(signature.output_specs, program.graph.output_node().args[0], strict=True)
        )
        positions = {node.name: position for position, node in enumerate(self.given)}
        self.returned = [x for spec, x in outputs if spec.kind is OutputKind.USER_OUTPUT]
        self.state = {spec.target: x for spec, x in outputs if spec.kind in _STATE}
        self.mutated = {
            positions[spec.target]: x
            for spec, x in outputs
            if spec.kind is OutputKind.USER_INPUT_MUTATION
        }

    def bind_weights(
        self, importer: NodeImporter, constants: Weights, state: Mapping[str, ir.Value]
    ) -> None:
        for name, node in self.weights.items():
            if name in state:
                importer.bind(node, state[name])
            else:
                constants.bind(importer, node, self.stored[name], name)

    def results(self, mutated: Sequence[int], state: Sequence[str]) -> list[Any]:
        """The nodes for the model's results, then for those inputs, then for those buffers."""
        inputs = [self.mutated.get(position, self.given[position]) for position in mutated]
        return [*self.returned, *inputs, *(self.state.get(x, self.weights[x]) for x in state)]

    def can_stand_for(self, general: _Program) -> bool:
        """Whether its results have the structure, ranks and dtypes of the ``general`` ones."""
        if self.exported.call_spec.out_spec != general.exported.call_spec.out_spec:
            return False
        pairs = zip(map(_example, self.returned), map(_example, general.returned), strict=True)
        return all(_is_like(*pair) for pair in pairs)


def _is_like(own: Any, general: Any) -> bool:
    if isinstance(own, torch.Tensor) or isinstance(general, torch.Tensor):
        both = isinstance(own, torch.Tensor) and isinstance(general, torch.Tensor)
        return both and (own.ndim, own.dtype) == (general.ndim, general.dtype)
    if isinstance(general, SYMBOLIC):
        return isinstance(own, (type(general), general.node.pytype))
    return type(own) is type(general) and bool(own == general)


def _common_type(examples: Sequence[Any]) -> ir.Type:
    if not isinstance(first := examples[0], torch.Tensor):
        return type_of(first)
    axes = [{*map(known_size, sizes)} for sizes in zip(*(x.shape for x in examples), strict=True)]
    return tensor_type([sizes.pop() if len(sizes) == 1 else None for sizes in axes], first.dtype)


def _narrowed(value: ir.Value, example: Any) -> ir.Value:
    """An input with the static sizes that a variant was traced for."""
    message = "the model was exported for other sizes beside one of 0 or 1"
    if not isinstance(example, torch.Tensor):
        if not isinstance(example, SYMBOLIC):
            require(arithmetic("eq", [value, example]), message)
        return value
    if value.type == type_of(example):
        return value
    shape: list[Any] = []
    for axis, size in enumerate(map(known_size, example.shape)):
        if size is not None:
            require(arithmetic("eq", [size_of(value, axis), size]), message)
        shape.append(size_of(value, axis) if size is None else size)
    return call("aten.view", [value, shape], [type_of(example)])[0]


class _Body:
    """Emits the program, or a chain of branches that ends in it if it has variants."""

    def __init__(self, general: _Program, variants: Sequence[Variant]) -> None:
        self.general = general
        self._branches: list[tuple[Mapping[str, int], _Program]] = []
        self._refused: list[tuple[Mapping[str, int], str]] = []
        for variant in variants:
            program = variant.program and _Program(variant.program)
            if program and program.can_stand_for(general):
                self._branches.append((variant.sizes, program))
            else:
                reason = variant.refusal or "gives results of another rank, dtype or structure"
                self._refused.append((variant.sizes, reason))
        self._programs = [general, *(program for _, program in self._branches)]
        self.state = list(dict.fromkeys(name for each in self._programs for name in each.state))
        self.mutated = list(dict.fromkeys(n for each in self._programs for n in each.mutated))
        #: For each result, whether it is computed, and not a constant of the interface.
        self.varies = [
            isinstance(x, torch.fx.Node)
            and (x.op != "placeholder" or isinstance(_example(x), (torch.Tensor, *SYMBOLIC)))
            for x in general.results(self.mutated, self.state)
        ]

    def emit(self, main: NodeImporter, sizes: DynamicSizes) -> list[ir.Value]:
        """``main`` has the inputs and the state."""
        general = self.general
        for fixed, reason in self._refused:
            message = f"when {sizes.describe(fixed)}, the model does something else, which {reason}"
            require(arithmetic("not", [_matches(main, fixed)]), printable(message))
        state = {name: main.values[general.weights[name]] for name in self.state}
        constants = Weights((general.stored[name], value) for name, value in state.items())
        self._importers = {x: NodeImporter(x.exported.graph_module) for x in self._programs}
        self._importers[general] = main
        for program, importer in self._importers.items():
            program.bind_weights(importer, constants, state)
        return self._first_that_matches(self._branches)

    def _results(self, program: _Program) -> list[Any]:
        results = zip(program.results(self.mutated, self.state), self.varies, strict=True)
        return [result for result, varies in results if varies]

    def _run(self, program: _Program) -> list[ir.Value]:
        importer, main = self._importers[program], self._importers[self.general]
        if program is not self.general:
            for node, outer in zip(program.given, self.general.given, strict=True):
                value = main.values[outer]
                is_passed = isinstance(value, ir.Value)
                importer.bind(node, _narrowed(value, node.meta["val"]) if is_passed else value)
            sizes = DynamicSizes(varying_inputs(program.exported)[0], program.exported)
            sizes.emit_checks(importer, repeats=True)
        importer.emit_nodes()
        return [*map(value_of, importer.operand(self._results(program)))]

    def _first_that_matches(self, branches: Sequence[Any]) -> list[ir.Value]:
        if not branches:
            return self._run(self.general)
        (fixed, program), *rest = branches
        examples = ([*map(_example, self._results(each))] for each in self._programs)
        types = [*map(_common_type, zip(*examples, strict=True))]
        condition = _matches(self._importers[self.general], fixed)
        name = ir.StringAttr.get("torch.higher_order.cond")
        op = emit.op("torch.operator", [condition], types, 2, name=name)
        with emit.body(op, [], 0):
            emit.op("torch.operator_terminator", self._run(program))
        with emit.body(op, [], 1):
            emit.op("torch.operator_terminator", self._first_that_matches(rest))
        return list(op.results)


def _matches(importer: NodeImporter, sizes: Mapping[str, int]) -> Any:
    tests = [arithmetic("eq", [importer.symbols[symbol](), n]) for symbol, n in sizes.items()]
    return arithmetic("and", tests)


def import_program(
    program: Any, saved_guards: Sequence[str] = (), variants: Sequence[Variant] = ()
) -> ir.Module:
    """A functional ``ExportedProgram``, with the interface that ``torch_calls`` applies.

    ``main`` takes the user's inputs and then the buffers that the model changes. It returns the
    model's results, then the new values of the inputs that it changes, then those of the buffers.
    """
    general = _Program(program)
    body = _Body(general, variants)
    inputs, interface = varying_inputs(program)
    sizes, ports = DynamicSizes(inputs, program), [x.node for x in inputs]
    state = [general.weights[name] for name in body.state]
    with main_function(program.graph_module, ports + state) as (module, main, importer):
        for node in general.given:
            importer.values.setdefault(node, node.meta["val"])
        sizes.emit_checks(importer, saved_guards)
        emit.op("func.return", body.emit(importer, sizes))
        numbers = itertools.count()
        leaves = [
            next(numbers) if varies else trees.constant(_example(x))
            for x, varies in zip(general.returned, body.varies, strict=False)
        ]
        interface |= {
            "result": trees.require_buildable(
                trees.describe(program.call_spec.out_spec, iter(leaves))
            ),
            "ranges": sizes.ranges(),
            "mutated": [ports.index(general.given[position]) for position in body.mutated],
            "state": [torch_calls.pack(array_of(general.stored[name])) for name in body.state],
        }
        tensors = {x: x.node.meta["val"] for x in inputs if hasattr(x.node.meta["val"], "shape")}
        notes = [_notes(x.name, sizes.names(tensors[x]) if x in tensors else ()) for x in inputs]
        main.attributes["arg_attrs"] = ir.ArrayAttr.get([*notes, *map(_notes, body.state)])
        record_interface(main, **interface)
    return module
