"""Keeps PyTorch from decomposing an ``interpolate`` whose meaning that would change.

Eager's kernels ignore the scale of an axis that keeps its size or doubles. The decompositions,
which PyTorch applies before any back end sees the op, do not.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch

from torchlin.frontends.torch import private

_RESIZES = re.compile(r"interpolate|_?upsample.*")


def _as_in_eager(resize: Callable[..., Any]) -> Callable[..., Any]:
    def resize_as_in_eager(*args: Any, **kwargs: Any) -> Any:
        leaves, tree = private.tree_flatten((args, kwargs))
        result = resize(*args, **kwargs)
        if not any(isinstance(n, (float, torch.SymFloat)) and n % 1 != 0 for n in leaves):
            return result
        x = next(leaf for leaf in leaves if isinstance(leaf, torch.Tensor))
        sizes = zip(x.shape[2:], result.shape[2:], strict=True)
        if not any(new == old or new == 2 * old for old, new in sizes):
            return result
        # Without the decomposition, the op takes only static sizes.
        static = x.view([int(size) for size in x.shape])
        args, kwargs = private.tree_unflatten([static if n is x else n for n in leaves], tree)
        with private.no_python_dispatcher():
            return resize(*args, **kwargs)

    return resize_as_in_eager


def keep_eagers_resizing(module: Any) -> None:
    """Changes one of Dynamo's graphs."""
    calls = (node for node in module.graph.nodes if node.op == "call_function")
    resizes = [x for x in calls if _RESIZES.fullmatch(getattr(x.target, "__name__", ""))]
    for node in resizes:
        node.target = _as_in_eager(node.target)
    if resizes:
        module.recompile()
