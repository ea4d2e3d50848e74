"""Exports a PyTorch model, and decomposes the ops that have no rule."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import torch
from torch_mlir import ir

from torchlin.frontends.fx_graph import import_program, rule_name
from torchlin_conversion.registry import find_rule


def _has_rule(op: Any) -> bool:
    return find_rule(rule_name(op)) is not None


def _decomposed(program: Any) -> Any:
    """``program`` without mutation, in ops that have rules wherever PyTorch can bring it there."""
    calls = [node.target for node in program.graph.nodes if node.op == "call_function"]
    ops = [op for op in calls if isinstance(op, torch._ops.OperatorBase)]
    plain = all(isinstance(op, torch._ops.OpOverload) and not op._schema.is_mutable for op in ops)
    if plain and all(map(_has_rule, ops)):
        return program  # Decomposing traces the whole model again.
    table = torch.export.default_decompositions().materialize()
    return program.run_decompositions({op: f for op, f in table.items() if not _has_rule(op)})


def import_torch(model: Any, args: Sequence[Any], dynamic_shapes: Any) -> ir.Module:
    if isinstance(model, (str, os.PathLike)):
        model = torch.export.load(model)
    if not isinstance(model, torch.export.ExportedProgram):
        model = torch.export.export(model, tuple(args), dynamic_shapes=dynamic_shapes)
    return import_program(_decomposed(model))
