"""``flex_attention`` as a graph of plain ops, by PyTorch's own definition."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from torchlin.errors import ModelError
from torchlin.frontends.torch import private
from torchlin.frontends.torch.decompose import decompositions


def as_graph(node: Any, operand: Callable[[Any], Any]) -> tuple[Any, list[Any]]:
    """The graph for ``node``, and the nodes that are its inputs.

    As in eager mode, only the block mask's function counts. Its tables just skip work.
    """
    query, key, value, score, blocks, scale, options, for_score, for_mask = node.args
    arguments = (query, key, value, score, blocks[-1:], scale, options, for_score, for_mask)
    leaves = [x for x in private.tree_leaves(arguments) if isinstance(x, torch.fx.Node)]
    inputs = [x for x in dict.fromkeys(leaves) if x not in (score, blocks[-1])]
    examples = [x.meta["val"] for x in inputs]

    def attend(*given: Any) -> Any:
        values = dict(zip(inputs, given, strict=True))
        filled = torch.fx.node.map_arg(
            arguments, lambda x: values[x] if x in values else operand(x)
        )
        return private.math_attention(*filled)

    trace = private.make_fx(attend, decompositions())
    try:
        with (
            private.detect_fake_mode(examples),
            private.enable_python_dispatcher(),
            torch.no_grad(),
        ):
            return trace(*examples), inputs
    except RuntimeError as error:
        raise ModelError(f"its functions cannot be traced: {str(error)[:300]}") from None
