"""Keeps PyTorch from decomposing an ``interpolate``, which it does before any back end sees the op.

Its decompositions gather each corner of each cell, and their gradients scatter them. They also
change the meaning: eager's kernels ignore the scale of an axis that keeps its size or doubles.
"""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import interpolate

from torchlin.frontends.torch import private

aten = torch.ops.aten

_RESIZES = re.compile(r"interpolate|_?upsample.*")

_FILTERS = {
    "linear": aten.upsample_linear1d.default,
    "bilinear": aten.upsample_bilinear2d.default,
    "trilinear": aten.upsample_trilinear3d.default,
    "bicubic": aten.upsample_bicubic2d.default,
}
_PARAMETERS = inspect.signature(interpolate)


def _gradient_like(is_bilinear: bool, grad: Any, _: Any, input_size: Any, *rest: Any) -> Any:
    layout = private.suggest_memory_format(grad) if is_bilinear else torch.contiguous_format
    return torch.empty(input_size, dtype=grad.dtype, device=grad.device, memory_format=layout)


@functools.cache
def _trace_gradients_at_any_size() -> None:
    """PyTorch finds the shapes of these backward ops only from static sizes."""
    for mode, op in _FILTERS.items():
        backward = getattr(aten, f"{op.overloadpacket.__name__}_backward").default
        if private.DispatchKey.Meta not in backward.py_kernels:
            shaped = functools.partial(_gradient_like, mode == "bilinear")
            backward.py_impl(private.DispatchKey.Meta)(shaped)


def _as_one_op(*args: Any, **kwargs: Any) -> Any:
    """Is ``interpolate``. For a plain filter, PyTorch's own result gives only the sizes."""
    given = _PARAMETERS.bind(*args, **kwargs).arguments
    x, op = given["input"], _FILTERS.get(given.get("mode", ""))
    if op is None or given.get("antialias") or not x.is_floating_point():
        return _as_in_eager(interpolate)(*args, **kwargs)
    _trace_gradients_at_any_size()
    sizes = interpolate(*args, **kwargs).shape[2:]
    scales = None if given.get("recompute_scale_factor") else given.get("scale_factor")
    each = scales if isinstance(scales, (list, tuple)) else [scales] * len(sizes)
    factors = [scale if scale is None else float(scale) for scale in each]
    with private.no_python_dispatcher():
        return op(x, sizes, bool(given.get("align_corners")), *factors)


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
        node.target = _as_one_op if node.target is interpolate else _as_in_eager(node.target)
    if resizes:
        module.recompile()
