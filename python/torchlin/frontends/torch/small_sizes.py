"""Finds the sizes of 0 and 1 at which a module may do something else than its trace does.

A trace takes each dynamic size to be at least 2, and answers ``if n == 1`` without leaving a guard.
"""

from __future__ import annotations

import contextlib
import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import sympy
import torch

from torchlin.frontends.torch import private
from torchlin.frontends.torch.decompose import calls_in
from torchlin.frontends.torch.nodes import is_users_file
from torchlin.frontends.torch.operands import arguments_of

aten = torch.ops.aten

#: A relation, and the numbers that it compares.
Comparison = tuple[Callable[..., Any], *tuple[Any, ...]]
#: Some symbols, each with a size of 0 or 1.
Corner = frozenset[tuple[Any, int]]

_RELATIONS = {
    "__eq__": [sympy.Eq],
    "__ne__": [sympy.Eq],
    **{f"__{name}__": [getattr(operator, name)] for name in ("lt", "le", "gt", "ge")},
    "__sym_min__": [operator.le, operator.ge],
    "__sym_max__": [operator.le, operator.ge],
}
_TORCH = Path(torch.__file__).parent
#: These files only pass on what their caller asks.
_GO_BETWEENS = {
    *(
        str(_TORCH / name)
        for name in ("__init__.py", "overrides.py", "_export/non_strict_utils.py")
    ),
    str(_TORCH / "fx/experimental/proxy_tensor.py"),
    str(Path(__file__).with_name("effects.py")),
}
#: The parts of PyTorch that are a model's code, or run it. The rest only works out layouts.
_MODEL_CODE = tuple(str(_TORCH / name) for name in ("nn", "functional.py", "_dynamo/utils.py"))


def _is_asked_by_the_model(frame: Any) -> bool:
    while frame.f_code.co_filename in _GO_BETWEENS:
        frame = frame.f_back
    file = frame.f_code.co_filename
    return file.startswith(_MODEL_CODE) or is_users_file(file)


@contextlib.contextmanager
def recorded_comparisons() -> Iterator[list[Comparison]]:
    """Gathers the comparisons of symbolic numbers that a model makes."""
    found: list[Comparison] = []

    def recording(name: str, original: Any) -> Any:
        def compare(a: Any, b: Any) -> Any:
            if _is_asked_by_the_model(sys._getframe(1)):
                found.extend((relation, a, b) for relation in _RELATIONS[name])
            return original(a, b)

        return compare

    with contextlib.ExitStack() as stack:
        for kind, name in itertools.product((torch.SymInt, torch.SymFloat), _RELATIONS):
            stack.enter_context(mock.patch.object(kind, name, recording(name, getattr(kind, name))))
        yield found


def comparisons_in_call(function: Any, args: Any, kwargs: Any) -> Iterator[Comparison]:
    """Those that a predicate on tensors makes in C++, and that leave no op in the graph."""
    name = getattr(function, "__name__", "").partition(".")[0]
    arguments = [*args, *kwargs.values()]
    if name == "is_same_size":
        x, other = arguments
        if x.ndim == other.ndim:
            yield from ((sympy.Eq, *pair) for pair in zip(x.shape, other.shape, strict=True))
    elif name == "is_contiguous":
        x, *formats = arguments
        axes = list(range(x.ndim))
        if {torch.channels_last, torch.channels_last_3d}.isdisjoint(formats):
            yield sympy.Eq, x.numel(), 0
        else:
            axes = axes[:1] + axes[2:] + axes[1:2]
        yield _is_dense, *(n for axis in axes[::-1] for n in (x.size(axis), x.stride(axis)))


def _is_dense(*numbers: Any) -> Any:
    """Whether axes leave no gaps. Each is a size and a stride, and the innermost comes first."""
    expected = 1
    for size, stride in zip(numbers[::2], numbers[1::2], strict=True):
        if size != 1 and _without_floor(stride - expected).expand() != 0:
            return sympy.false
        expected *= size
    return sympy.true


def _without_floor(stride: Any) -> Any:
    """PyTorch writes a size in a stride as ``Max(1, size)``."""
    return stride.replace(
        lambda x: type(x).__name__ == "Max" and x.args[0] == 1, lambda x: x.func(*x.args[1:])
    )


def comparisons_in_ops(program: Any) -> Iterator[Comparison]:
    """Those that decide the shape of a ``squeeze`` or of a slice."""
    for node in calls_in(program):
        packet = getattr(node.target, "overloadpacket", None)
        if packet in (aten.squeeze, aten.squeeze_, aten.squeeze_copy):
            x, *axes = arguments_of(node)
            shape = x.meta["val"].shape
            for axis in private.tree_leaves(axes) if axes and shape else range(len(shape)):
                yield sympy.Eq, shape[axis], 1
        elif packet is aten.slice:
            x, axis, *bounds, _ = arguments_of(node)
            size = x.meta["val"].shape[axis]
            for bound in bounds:
                bound = bound.meta["val"] if isinstance(bound, torch.fx.Node) else bound
                if bound is not None:
                    yield from ((operator.ge, bound, 0), (operator.le, bound, size))
                    yield operator.le, -bound, size


def expression_of(number: Any) -> Any:
    """None if it is not a number."""
    if isinstance(number, (torch.SymInt, torch.SymFloat)):
        return number.node.expr
    return sympy.sympify(number + 0) if isinstance(number, (int, float)) else None


def corners_of(
    comparisons: Iterable[Comparison],
    renamed: Callable[[Any], Any],
    small: Mapping[Any, list[int]],
    environment: Any,
) -> list[Corner]:
    """The least corners at which a comparison that left no guard may come out otherwise.

    ``renamed`` brings a size to the symbols of ``environment``; ``small`` has their sizes below 2.
    """

    def answer(relation: Any, sides: Iterable[Any], corner: Corner) -> Any:
        try:
            return private.static_value(environment, relation(*(at(corner, x) for x in sides)))
        except (ZeroDivisionError, TypeError):
            return None

    found: list[Corner] = []
    distinct = dict.fromkeys((each[0], tuple(map(expression_of, each[1:]))) for each in comparisons)
    for relation, numbers in distinct:
        if any(number is None for number in numbers):
            continue
        sides = [*map(renamed, numbers)]
        symbols = sorted({s for x in sides for s in x.free_symbols if small.get(s)}, key=str)
        if not symbols or (traced := answer(relation, sides, frozenset())) is None:
            continue
        for corner in _every_corner(symbols, small):
            is_new = not any(known <= corner for known in found)
            if is_new and answer(relation, sides, corner) != traced:
                found.append(corner)
    return found


def _every_corner(symbols: list[Any], small: Mapping[Any, list[int]]) -> Iterator[Corner]:
    for count in range(1, len(symbols) + 1):
        for some in itertools.combinations(symbols, count):
            for sizes in itertools.product(*(small[symbol] for symbol in some)):
                yield frozenset(zip(some, sizes, strict=True))


def at(corner: Corner, expression: Any) -> Any:
    return sympy.sympify(expression.xreplace({s: sympy.Integer(n) for s, n in corner}))
