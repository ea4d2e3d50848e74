"""``torchlin.rewrites``: patterns over several ops, gathered into passes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from torch_mlir import ir

from torchlin.errors import UsageError
from torchlin.passes.user_passes import USER_PASSES, UserPass, check_pass_name
from torchlin_conversion.rewrites.fused import RULES
from torchlin_conversion.rewrites.greedy import Rewrite, apply_rewrites
from torchlin_ir.extensions import title_of

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _RewritePass:
    def __init__(self, rewrites: list[Rewrite]) -> None:
        self.rewrites = rewrites
        self.__doc__ = inspect.getdoc(rewrites[0].rule.function)

    def __call__(self, module: ir.Operation) -> None:
        apply_rewrites(module, self.rewrites)


def rewrites(name: str, /, *patterns: str) -> Callable[[_Function], _Function]:
    """Adds a function to the pass ``name``, as the replacement for what ``patterns`` match.

    A pattern is written as calls of ops: ``aten.relu(aten.linear(x, weight, bias))``. The function
    gets what each name has captured, as a rule gets its operands, and returns the outermost op's
    results. The functions of a pass are tried in the order of their definitions.
    """
    if not patterns or not all(isinstance(text, str) for text in patterns):
        raise UsageError(
            "rewrites takes the name of a pass and then patterns, as in "
            '@rewrites("fuse", "aten.relu(aten.mm(a, b))")'
        )
    check_pass_name(name)

    def register(function: _Function) -> _Function:
        earlier = [x.function for x in USER_PASSES[name][:1]]
        others = [r for x in earlier if isinstance(x, _RewritePass) for r in x.rewrites]
        title = f"rewrite.{name}.{title_of(function).strip('<>')}"
        taken = {other.rule.name for other in others}
        titles = (f"{title}_{n}" if n else title for n in range(len(taken) + 1))
        new = Rewrite.of(next(x for x in titles if x not in taken), patterns, function)
        RULES.add(new.rule.name, new.rule)
        USER_PASSES.add(name, UserPass(_RewritePass([*others, new]), ("torch", "linalg")))
        return function

    return register
