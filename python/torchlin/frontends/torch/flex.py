"""``flex_attention`` as a graph of plain ops, by PyTorch's own definition."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from torchlin.errors import ModelError
from torchlin.frontends.torch import private
from torchlin.frontends.torch.decompose import decompositions

#: A call without a block mask has one block of this size.
_NO_BLOCKS = 1 << 30


def _listed(counts: Any, indices: Any, columns: Any) -> Any:
    """Whether each row of blocks has each column among the first ``counts`` of its ``indices``."""
    is_used = torch.arange(indices.shape[-1]) < counts[..., None]
    return ((indices[..., None] == torch.arange(columns)) & is_used[..., None]).any(-2)


def _with_tables(blocks: Sequence[Any], keys: Any, captured: Sequence[Any]) -> tuple[Any, Any]:
    """A mask function and its tensors: all of a full block, and what counts in a partial one."""
    counts, indices, full_counts, full_indices, height, width, function = blocks
    if isinstance(width, int) and width >= _NO_BLOCKS:
        return function, captured
    columns = (keys + width - 1) // width
    partial = _listed(counts, indices, columns)
    full = torch.zeros_like(partial)
    if full_counts is not None:
        full = _listed(full_counts, full_indices, columns)

    def mask(batch: Any, head: Any, i: Any, j: Any, partial: Any, full: Any, *rest: Any) -> Any:
        def has(table: Any) -> Any:
            block = [batch % table.shape[0], head % table.shape[1], i // height, j // width]
            return torch.ops.aten.index(table, block)

        return has(full) | (has(partial) & function(batch, head, i, j, *rest))

    return mask, (partial, full, *captured)


def as_graph(node: Any, operand: Callable[[Any], Any]) -> tuple[Any, list[Any]]:
    """The graph for ``node``, and the nodes that are its inputs.

    As in Inductor's kernels, a block mask's tables say which keys count. Eager mode ignores them.
    """
    query, key, value, score, blocks, scale, options, for_score, for_mask = node.args
    blocks = (*blocks[2:6], *blocks[-3:])  # The other tables are these, transposed.
    arguments = (query, key, value, score, blocks, scale, options, for_score, for_mask)
    leaves = [x for x in private.tree_leaves(arguments) if isinstance(x, torch.fx.Node)]
    inputs = [x for x in dict.fromkeys(leaves) if x not in (score, blocks[-1])]
    examples = [x.meta["val"] for x in inputs]

    def attend(*given: Any) -> Any:
        values = dict(zip(inputs, given, strict=True))
        q, k, v, modify, tables, *settings, captured = torch.fx.node.map_arg(
            arguments, lambda x: values[x] if x in values else operand(x)
        )
        mask, captured = _with_tables(tables, k.shape[-2], captured)
        return private.math_attention(q, k, v, modify, (mask,), *settings, captured)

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
