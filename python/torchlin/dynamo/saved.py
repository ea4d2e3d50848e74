"""Chooses the layout of the activations that a forward graph saves for its backward graph.

Convolutions write and read channels last. In eager's layout, each saved activation would be
transposed once in either graph, although nobody else ever sees it.
"""

from __future__ import annotations

from typing import Any

import torch

from torchlin.frontends.torch import private
from torchlin.frontends.torch.strides import base_of, inverse_of, memory_order, transposition

aten = torch.ops.aten


def _example(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, torch.fx.Node) else None


def _channels_last(graph: Any) -> set[Any]:
    """The results of convolutions, and what is computed from them with the same channels."""
    ranks: dict[Any, set[tuple[int, Any]]] = {}
    for node in graph.nodes:
        given = {each for x in node.all_input_nodes for each in ranks.get(x, ())}
        if isinstance(x := _example(node), torch.Tensor):
            own = {(x.ndim, str(x.shape[1]))} if x.ndim > 2 else set()
            given = own if node.target is aten.convolution.default else own & given
        ranks[node] = given
    return {node for node, found in ranks.items() if found and hasattr(_example(node), "shape")}


def _turned(graph: Any, node: Any, order: list[int]) -> Any:
    view = graph.call_function(aten.permute.default, (node, order))
    view.meta["val"] = node.meta["val"].permute(order)
    copy = graph.call_function(
        aten.clone.default, (view,), {"memory_format": torch.contiguous_format}
    )
    copy.meta["val"] = view.meta["val"].clone(memory_format=torch.contiguous_format)
    return copy


def _is_whole(node: Any) -> bool:
    """Whether ``node`` is contiguous, and all of its base in the same shape."""
    x, base = _example(node), _example(base_of(node))
    sizes = zip(x.shape, base.shape, strict=False)
    is_same = x.ndim == base.ndim and all(private.statically_known_true(a == b) for a, b in sizes)
    is_plain = memory_order(x) == memory_order(base) and not (x.is_conj() or x.is_neg())
    return is_same and is_plain and _is_row_major(x)


def _is_row_major(x: Any) -> bool:
    return memory_order(x) is not None and transposition(x) is None


def save_channels_last(forward: Any, backward: Any, results: int) -> None:
    """Changes both graphs. The outputs of ``forward`` after its first ``results`` are saved."""
    end, wanted = forward.graph.output_node(), _channels_last(forward.graph)
    outputs = list(end.args[0])
    inputs = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    tensors = [x for x in outputs if isinstance(_example(x), torch.Tensor)]
    kept = {base_of(x) for x in tensors if x in outputs[:results] or not _is_whole(x)}
    first_op = next(node for node in backward.graph.nodes if node.op != "placeholder")
    copies: dict[Any, Any] = {}
    for position, node in enumerate(outputs[results:], results):
        if node not in wanted or (base := base_of(node)) in kept or node.name not in inputs:
            continue
        order = [0, *range(2, _example(node).ndim), 1]
        if base not in copies:
            with forward.graph.inserting_before(end):
                copies[base] = _turned(forward.graph, base, order)
        outputs[position], given = copies[base], inputs.pop(node.name)
        users = list(given.users)
        given.meta = given.meta | {"val": copies[base].meta["val"]}
        with backward.graph.inserting_before(first_op):
            restored = _turned(backward.graph, given, inverse_of(order))
        for user in users:
            user.replace_input_with(given, restored)
    end.args = (type(end.args[0])(outputs),)
    forward.recompile()
    backward.recompile()
