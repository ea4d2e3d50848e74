"""Removes mutation from a program, and brings the ops that have no rule to ops that have one."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchlin.errors import ModelError
from torchlin.frontends.torch import foreach, gradients, grid_gradients, layers, prims, private
from torchlin.frontends.torch.operands import arguments_of, rule_name
from torchlin.frontends.torch.private import schema_of
from torchlin.frontends.torch.strides import LAYOUT_OPS
from torchlin.frontends.torch.values import identity_of
from torchlin_conversion.registry import find_rule

aten = torch.ops.aten


def _resize(x: Any, shape: Any, *, memory_format: Any = None) -> Any:
    if not x.is_contiguous() or memory_format not in (None, torch.contiguous_format):
        return NotImplemented
    return aten.constant_pad_nd(x.view(-1), [0, math.prod(shape) - x.numel()]).view(shape)


def _embedding_renorm(weight: Any, indices: Any, limit: float, order: float) -> Any:
    rows = weight[indices]
    norms = torch.linalg.vector_norm(rows, order, dim=-1, keepdim=True)
    return weight.index_put(
        [indices], torch.where(norms > limit, rows * (limit / (norms + 1e-7)), rows)
    )


#: What in-place ops become when mutation is removed, and PyTorch has no decomposition for.
_OWN = {aten.resize.default: _resize, aten.embedding_renorm.default: _embedding_renorm}


def is_kept(op: Any) -> bool:
    """Whether the importer and the rules take ``op`` as it is."""
    return rule_name(op) in LAYOUT_OPS or find_rule(rule_name(op)) is not None


def decompositions(everything: bool = True) -> dict[Any, Callable[..., Any]]:
    """For the ops without a rule: PyTorch's way to core ATen, or every way that it has."""
    table = torch.export.default_decompositions().materialize() | _OWN
    for family in foreach, gradients, grid_gradients, layers:
        table |= family.DECOMPOSITIONS
    if everything:
        primitive = set(prims.ELEMENTWISE.values())
        further = {
            op: function
            for op, function in private.decomposition_table.items()
            if isinstance(op, private.OpOverload)
            and not schema_of(op).is_mutable
            and op not in primitive
        }
        table = further | table
    table = {op: function for op, function in table.items() if not is_kept(op)}
    return table | prims.DECOMPOSITIONS


def calls_in(program: Any) -> Iterator[Any]:
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            yield from (node for node in module.graph.nodes if node.op == "call_function")


def _updates_statistics(node: Any) -> bool:
    """The normalizations change their running statistics, though their schemas do not say so."""
    names = [parameter.name for parameter in schema_of(node.target).arguments]
    if "running_mean" not in names:
        return False
    given = dict(zip(names, arguments_of(node), strict=True))
    training = given.get("training") or given.get("use_input_stats")
    return bool(training) and given["running_mean"] is not None


def _aliased(node: Any) -> Iterator[Any]:
    """The views that lead to ``node``, from the last to the first."""
    while isinstance(node, torch.fx.Node) and node.op == "call_function" and node.args:
        if node.target is not operator.getitem:
            is_op = isinstance(node.target, private.OpOverload)
            if not is_op or schema_of(node.target).arguments[0].alias_info is None:
                return
            yield node
        node = node.args[0]


def check_writes(program: Any) -> None:
    """PyTorch makes a write through ``unfold`` zero the gaps between windows, and add overlaps."""
    for node in calls_in(program):
        if not isinstance(node.target, private.OpOverload):
            continue
        for parameter, x in zip(schema_of(node.target).arguments, arguments_of(node), strict=True):
            is_written = parameter.alias_info is not None and parameter.alias_info.is_write
            written = private.tree_leaves(x) if is_written else ()
            for view in itertools.chain.from_iterable(map(_aliased, written)):
                if view.target is aten.unfold.default and not _tiles_its_source(view):
                    raise ModelError(
                        f"{node.target} writes through an unfold whose windows overlap or leave "
                        "gaps, which PyTorch cannot export faithfully: write to a slice instead"
                    )


def _tiles_its_source(unfold: Any) -> bool:
    source, _, size, step = arguments_of(unfold)
    counts = source.meta["val"].numel(), unfold.meta["val"].numel()
    return size == step and all(isinstance(n, int) for n in counts) and counts[0] == counts[1]


def _untied(program: Any) -> Any:
    """PyTorch cannot follow a write to a buffer that has two names. The graph uses only one."""
    stored = {**program.state_dict, **program.constants}
    placeholders = program.graph.find_nodes(op="placeholder")
    specs = zip(placeholders, program.graph_signature.input_specs, strict=True)
    used = {spec.target: bool(node.users) for node, spec in specs if spec.target in stored}
    identities = {identity_of(stored[name]) for name, is_used in used.items() if is_used}
    spare = {
        name: _without_values(stored[name])
        for name, is_used in used.items()
        if not is_used and identity_of(stored[name]) in identities
    }
    return private.with_weights(program, spare) if spare else program


def _without_values(weight: Any) -> Any:
    empty = torch.empty_like(weight)
    is_parameter = isinstance(weight, torch.nn.Parameter)
    return torch.nn.Parameter(empty, weight.requires_grad) if is_parameter else empty


def decomposed(program: Any) -> Any:
    """``program`` without mutation, in ops that have rules wherever PyTorch can bring it there."""
    calls = [node for node in calls_in(program) if isinstance(node.target, private.OperatorBase)]
    overloads = [node for node in calls if isinstance(node.target, private.OpOverload)]
    hidden = {node.target for node in overloads if _updates_statistics(node)}
    ops = {node.target for node in overloads}
    changes = hidden or any(schema_of(op).is_mutable for op in ops)
    ready = all(is_kept(op) and rule_name(op) not in LAYOUT_OPS for op in ops)
    if ready and not changes and len(calls) == len(overloads):
        return program  # Decomposing traces the whole model again.
    program = _untied(program) if changes else program
    composite = torch.export.default_decompositions()
    opened = {op: composite[op] for op in hidden if op in composite}
    try:
        result = program.run_decompositions(decompositions() | opened)
    except Exception:
        # Some of the further decompositions cannot be traced. Their ops are then refused by name.
        result = program.run_decompositions(decompositions(everything=False) | opened)
    # Tokens only order effects, and checks keep their order without them.
    return private.remove_effect_tokens(result) if result.graph_signature.input_tokens else result
