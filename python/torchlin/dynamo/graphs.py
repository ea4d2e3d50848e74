"""The back end of ``torch.compile(model, backend="torchlin")``.

AOTAutograd removes mutation, derives the backward graph, and hands each graph to ``fallback``,
which cuts it into ``parts``.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils.checkpoint import CheckpointPolicy

from torchlin.compiler.options import schedule_options
from torchlin.dynamo.attention import keep_attention_whole
from torchlin.dynamo.fallback import compile_graph
from torchlin.dynamo.parts import Settings
from torchlin.dynamo.resizing import keep_eagers_resizing
from torchlin.dynamo.saved import save_channels_last
from torchlin.dynamo.unfolding import check_written_inputs, replace_written_unfolds
from torchlin.errors import ModelError
from torchlin.frontends.torch import gradients, private
from torchlin.frontends.torch.decompose import decompositions
from torchlin.frontends.torch.strides import reads_at_fixed_offset
from torchlin.passes.lowering import checked_passes

_OPTIONS = ("threads", "schedule", "winograd", "precision", "freeze", "passes")
#: They choose between Inductor's techniques, and all mean the same here.
_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def _modules_in(module: Any) -> list[Any]:
    return [x for x in module.modules() if isinstance(x, torch.fx.GraphModule)]


def _draws(node: Any) -> bool:
    if node.target is operator.getitem:
        return _draws(node.args[0])
    if isinstance(node.target, private.HigherOrderOperator):
        bodies = [x.target for x in node.all_input_nodes if x.op == "get_attr"]
        found = [operator.attrgetter(name)(node.graph.owning_module) for name in bodies]
        graphs = [body.graph for body in found if isinstance(body, torch.fx.GraphModule)]
        return any(_draws(x) for graph in graphs for x in graph.nodes)
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _partition(joint: Any, *args: Any, **kwargs: Any) -> Any:
    """Inside a checkpoint, what was drawn is saved, and only the rest is computed again."""
    for node in joint.graph.nodes:
        if "recompute" in node.meta and _draws(node):
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    forward, backward = private.default_partition(joint, *args, **kwargs)
    save_channels_last(forward, backward, kwargs["num_fwd_outputs"])
    return forward, backward


def _guard_offsets(graph: Any) -> None:
    """Dynamo's own guards let an input start anywhere in its storage."""
    for node in graph.graph.find_nodes(op="placeholder"):
        example = node.meta.get("example_value")
        is_plain = isinstance(example, torch.Tensor) and example.layout is torch.strided
        if is_plain and example.ndim and isinstance(example.storage_offset(), int):
            which = private.TensorProperty.STORAGE_OFFSET
            offset = private.TensorPropertySource(private.source_of(node), which)
            private.install_guard(offset.make_guard(private.equality_guard))


def _weights(graph: Any) -> set[str]:
    inputs = graph.find_nodes(op="placeholder")
    return {inputs[n].name for n in private.weight_positions()}


def backend(
    graph: Any,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """Compiles one of Dynamo's graphs. ``options`` are ``freeze``, or ``torchlin.compile``'s."""
    if "quantize" in (options or ()):
        raise ModelError(
            "quantize is for torchlin.compile: here the weights may change at any call"
        )
    if unknown := sorted(set(options or ()) - set(_OPTIONS)):
        raise ModelError(f"unknown option {unknown[0]}: the options are {', '.join(_OPTIONS)}")
    schedule_options(precision=(options or {}).get("precision", "highest"))
    if mode is not None and mode not in _MODES:
        raise ModelError(f"unknown mode {mode}: the modes are {', '.join(_MODES)}")
    for example in examples:
        if isinstance(example, torch.Tensor) and example.device.type != "cpu":
            raise ModelError(f"this back end needs tensors on the CPU, not {example.device}")
    for module in _modules_in(graph):
        replace_written_unfolds(module)
        keep_eagers_resizing(module)
        keep_attention_whole(module)
    given = dict(options or {})
    passes = checked_passes(given.pop("passes", ()))
    freezes = given.pop("freeze", True)

    def compile_one(module: Any, _: Any, freeze: bool = False, is_backward: bool = False) -> Any:
        if not is_backward and any(reads_at_fixed_offset(x.graph) for x in _modules_in(module)):
            _guard_offsets(graph)
        if not is_backward:
            check_written_inputs(module.graph, examples)
        private.keep_saved_tensors()
        with private.with_real_tensors():
            weights = set() if is_backward else _weights(module.graph)
            run = compile_graph(module, Settings(given, weights, freeze, passes))
        boxed: Any = functools.partial(run)
        boxed._boxed_call = True
        return boxed

    with private.autograd_settings(force_non_lazy_backward_lowering=True):
        return private.aot_autograd(
            fw_compiler=compile_one,
            bw_compiler=functools.partial(compile_one, is_backward=True),
            inference_compiler=functools.partial(compile_one, freeze=freezes),
            partition_fn=_partition,
            decompositions=decompositions() | gradients.FOR_TRAINING,
        )(graph, examples)
