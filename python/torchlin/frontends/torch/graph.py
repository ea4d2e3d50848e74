"""Imports an exported program, or a bare FX graph, as the function ``main``."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch_mlir import ir

from torchlin.errors import ModelError
from torchlin.frontends.torch.nodes import SYMBOLIC, NodeImporter
from torchlin.frontends.torch.sizes import DynamicSizes, Input, source_names
from torchlin.frontends.torch.strides import inverse_of, transposition
from torchlin.frontends.torch.values import array_of, call, literal, tensor_type, type_of, value_of
from torchlin.interface import torch_calls, trees
from torchlin_ir import emit

_STATE = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


def _notes(name: str, sizes: Sequence[str] = ()) -> ir.Attribute:
    notes = {"torchlin.name": ir.StringAttr.get(name)}
    if any(sizes):
        notes["torchlin.sizes"] = ir.ArrayAttr.get([ir.StringAttr.get(size) for size in sizes])
    return ir.DictAttr.get(notes)


def _stored_type(example: Any) -> ir.Type:
    order = transposition(example)
    return (
        tensor_type([example.shape[n] for n in order], example.dtype) if order else type_of(example)
    )


def _from_stored(value: ir.Value, example: Any) -> ir.Value:
    order = transposition(example)
    return (
        call("aten.permute", [value, inverse_of(order)], [type_of(example)])[0] if order else value
    )


def _as_stored(result: Any, importer: NodeImporter) -> ir.Value:
    value = value_of(importer.operand(result))
    if isinstance(result, torch.fx.Node) and (order := transposition(result.meta.get("val"))):
        return call("aten.permute", [value, order], [_stored_type(result.meta["val"])])[0]
    return value


@contextlib.contextmanager
def _main(
    graph: Any, inputs: Sequence[Any], as_stored: bool = False
) -> Iterator[tuple[ir.Module, Any, NodeImporter]]:
    """A new module whose function takes the placeholders ``inputs``. The caller emits its body."""
    with emit.new_context(), ir.Location.unknown():
        module, importer = ir.Module.create(), NodeImporter(graph)
        types = [(_stored_type if as_stored else type_of)(x.meta["val"]) for x in inputs]
        with ir.InsertionPoint(module.body):
            main = emit.op("func.func", regions=1, sym_name=ir.StringAttr.get("main"))
        main.attributes["torch.assume_strict_symbolic_shapes"] = ir.UnitAttr.get()
        with emit.body(main, types) as arguments:
            for node, argument in zip(inputs, arguments, strict=True):
                if as_stored:
                    argument = _from_stored(argument, node.meta["val"])
                importer.bind(node, argument)
            yield module, main, importer
        returned = emit.operations(main.regions[0].blocks[0])[-1].operands
        kind = ir.FunctionType.get(types, [value.type for value in returned])
        main.attributes["function_type"] = ir.TypeAttr.get(kind)


def _record(main: ir.Operation, **interface: Any) -> None:
    text = json.dumps({"torch": {"ranges": [], "mutated": [], "state": [], **interface}})
    main.attributes["torchlin.interface"] = ir.StringAttr.get(text)


def import_graph(
    graph: Any,
    inputs: Sequence[Any],
    results: Sequence[Any],
    weights: Mapping[Any, Any],
) -> ir.Module:
    """A functional graph, from the placeholders ``inputs`` to any of its nodes or sizes.

    ``weights`` gives constant tensors for other placeholders. A tensor that was traced with a
    ``transposition`` goes in or out with its axes in that order, so that nobody has to copy it.
    """
    with _main(graph, inputs, as_stored=True) as (module, main, importer):
        _bind_weights(importer, weights, [], {})
        importer.emit_nodes()
        emit.op("func.return", [_as_stored(result, importer) for result in results])
        arguments = [{"name": node.name, "tree": port} for port, node in enumerate(inputs)]
        result = {"type": "list", "items": list(range(len(results)))}
        _record(main, arguments=arguments, positional=len(inputs), result=result)
    return module


def _user_inputs(program: Any, nodes: Sequence[Any]) -> tuple[list[Input], dict[str, Any]]:
    """The inputs that vary, and where each of them sits among the arguments of a call."""
    positional, keywords = program.call_spec.in_spec.children()
    names = program.module_call_graph[0].signature.forward_arg_names or []
    names = names[: positional.num_children] or [
        f"input_{n}" for n in range(positional.num_children)
    ]
    inputs: list[Input] = []
    arguments, left = [], enumerate(nodes)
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


def _identity(tensor: Any) -> tuple[Any, ...]:
    """Equal for two weights that are tied."""
    if tensor.layout is not torch.strided or type(tensor.detach()) is not torch.Tensor:
        return (id(tensor),)
    layout = (tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype)
    return (tensor.untyped_storage().data_ptr(), *layout, tensor.is_conj(), tensor.is_neg())


def _bind_weights(
    importer: NodeImporter,
    weights: Mapping[Any, Any],
    state: Sequence[Any],
    names: Mapping[Any, str],
) -> None:
    made = {_identity(weights[node]): importer.values[node] for node in state}
    mutated = {key[0] for key in made}
    for node, weight in weights.items():
        if node.users and node not in state:
            if not isinstance(weight, torch.Tensor):
                raise ModelError(f"'{node.name}' is a {type(weight).__name__}, not a tensor")
            key = _identity(weight)
            if weight.numel() and key[0] in mutated:
                raise ModelError(
                    f"'{node.name}' shares memory with a buffer that the model changes"
                )
            if key not in made:
                made[key] = literal(weight, names.get(node, ""))
            importer.bind(node, made[key])


def import_program(program: Any, saved_guards: Sequence[str] = ()) -> ir.Module:
    """A functional ``ExportedProgram``, with the interface that ``torch_calls`` applies.

    ``main`` takes the user's inputs and then the buffers that the model changes. It returns the
    model's results, then the new values of the inputs that it changes, then those of the buffers.
    """
    signature, stored = program.graph_signature, {**program.state_dict, **program.constants}
    placeholders = program.graph.find_nodes(op="placeholder")
    specs = list(zip(placeholders, signature.input_specs, strict=True))
    by_target = {spec.target: node for node, spec in specs if spec.target is not None}
    weights = {node: stored[target] for target, node in by_target.items()}
    given = [node for node, spec in specs if spec.kind is InputKind.USER_INPUT]
    inputs, interface = _user_inputs(program, given)
    targets = [spec.target for spec in signature.output_specs if spec.kind in _STATE]
    state = [by_target[target] for target in targets]
    sizes, ports = DynamicSizes(inputs, program), [x.node.name for x in inputs]
    with _main(program.graph_module, [x.node for x in inputs] + state) as (module, main, importer):
        for node in given:
            importer.values.setdefault(node, node.meta["val"])
        sizes.emit_checks(importer, saved_guards)
        _bind_weights(
            importer, weights, state, {node: target for target, node in by_target.items()}
        )
        outputs = list(zip(signature.output_specs, importer.run(), strict=True))
        returned = [x for spec, x in outputs if spec.kind is OutputKind.USER_OUTPUT]
        changed = [(s.target, x) for s, x in outputs if s.kind is OutputKind.USER_INPUT_MUTATION]
        results = [x for x in returned if isinstance(x, ir.Value)]
        numbers = iter(range(len(results)))
        leaves = [next(numbers) if isinstance(x, ir.Value) else trees.constant(x) for x in returned]
        results += [x for _, x in changed] + [x for spec, x in outputs if spec.kind in _STATE]
        emit.op("func.return", results)
        interface |= {
            "result": trees.require_buildable(
                trees.describe(program.call_spec.out_spec, iter(leaves))
            ),
            "ranges": sizes.ranges(),
            "mutated": [ports.index(target) for target, _ in changed],
            "state": [torch_calls.pack(array_of(weights[node])) for node in state],
        }
        tensors = {x: x.node.meta["val"] for x in inputs if hasattr(x.node.meta["val"], "shape")}
        notes = [_notes(x.name, sizes.names(tensors[x]) if x in tensors else ()) for x in inputs]
        main.attributes["arg_attrs"] = ir.ArrayAttr.get([*notes, *map(_notes, targets)])
        _record(main, **interface)
    return module
