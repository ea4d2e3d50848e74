"""``flex_attention`` as graphs of plain ops: one for its scores, and one for its blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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


def _table(blocks: Sequence[Any], keys: Any) -> Any:
    """For each block: 0 if it is hidden, 1 if the mask function decides, and 2 if it is full."""
    counts, indices, full_counts, full_indices, _, width, _ = blocks
    columns = (keys + width - 1) // width
    table = _listed(counts, indices, columns).to(torch.int32)
    if full_counts is None:
        return table
    return torch.where(_listed(full_counts, full_indices, columns), 2, table)


class Parts(NamedTuple):
    """A call of ``flex_attention``. Both graphs take ``inputs``, the second after the products."""

    inputs: list[Any]
    #: None without a block mask.
    table: Any
    block_size: list[int]
    #: Gives the scores, and which of them the mask function keeps.
    scores: Any


def _traced(function: Callable[..., Any], examples: Sequence[Any]) -> Any:
    trace = private.make_fx(function, decompositions())
    try:
        with (
            private.detect_fake_mode(examples),
            private.enable_python_dispatcher(),
            torch.no_grad(),
        ):
            return trace(*examples)
    except RuntimeError as error:
        raise ModelError(f"its functions cannot be traced: {str(error)[:300]}") from None


def parts_of(node: Any, operand: Callable[[Any], Any]) -> Parts:
    """Takes ``node`` apart.

    As in Inductor's kernels, a block mask's tables say which keys count. Eager mode ignores them.
    """
    query, key, _, score, blocks, scale, _, for_score, for_mask = node.args
    blocks = (*blocks[2:6], *blocks[-3:])  # The other tables are these, transposed.
    arguments = (key, blocks, score, scale, for_score, for_mask)
    leaves = [x for x in private.tree_leaves(arguments) if isinstance(x, torch.fx.Node)]
    inputs = [x for x in dict.fromkeys(leaves) if x not in (score, blocks[-1])]
    examples = [x.meta["val"] for x in inputs]

    def bound(given: Sequence[Any]) -> Any:
        values = dict(zip(inputs, given, strict=True))
        return torch.fx.node.map_arg(arguments, lambda x: values[x] if x in values else operand(x))

    def table(*given: Any) -> Any:
        keys, tables, *_ = bound(given)
        return _table(tables, keys.shape[-2])

    def scores(dots: Any, *given: Any) -> tuple[Any, Any]:
        _, tables, modify, factor, of_score, of_mask = bound(given)
        modify = private.vmap_over_scores(modify, prefix=(0,), suffix=(None,) * len(of_score))
        keeps = private.vmap_over_scores(tables[-1], prefix=(), suffix=(None,) * len(of_mask))
        positions = [torch.arange(size) for size in dots.shape]
        with private.indexing_as_index_op():
            modified = modify(dots * factor, *positions, *of_score)
            return modified.to(dots.dtype), keeps(*positions, *of_mask)

    q, k = query.meta["val"], key.meta["val"]
    with private.detect_fake_mode(examples):
        wide = torch.promote_types(q.dtype, torch.float32)
        dots = torch.empty([*q.shape[:-1], k.shape[-2]], dtype=wide)
    # Under ``torch.compile`` these may be symbols. Asking for their values makes a guard.
    height, width = (int(x.meta["val"] if isinstance(x, torch.fx.Node) else x) for x in blocks[4:6])
    tables = _traced(table, examples) if width < _NO_BLOCKS else None
    return Parts(inputs, tables, [height, width], _traced(scores, [dots, *examples]))
