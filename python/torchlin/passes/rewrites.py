"""``torchlin.rewrites``: patterns over several ops, gathered into passes."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

from torch_mlir import ir

from torchlin.errors import UsageError
from torchlin.passes.user_passes import USER_PASSES, UserPass, check_pass_name
from torchlin_conversion.rewrites.fused import RULES
from torchlin_conversion.rewrites.greedy import Rewrite, apply_rewrites
from torchlin_ir.extensions import Table, title_of

_Function = TypeVar("_Function", bound=Callable[..., Any])
#: By the name of their pass.
_REWRITES: Table[Rewrite] = Table("rewrite passes")


def _redefines(new: Callable[..., Any], old: Callable[..., Any]) -> bool:
    """Whether ``new`` is a later version of ``old``, as when a notebook's cell is run again."""
    names = {(x.__module__, getattr(x, "__qualname__", id(x))) for x in (new, old)}
    is_named = title_of(new) not in ("_", "<lambda>")
    has_other_code = getattr(new, "__code__", None) is not getattr(old, "__code__", None)
    return is_named and len(names) == 1 and has_other_code


def _rewrites_of(name: str) -> list[Rewrite]:
    """Lists a program's own in the order of their definitions, and then those of plug-ins."""
    found = [*_REWRITES.own.get(name, [])[::-1], *_REWRITES.installed.get(name, [])[::-1]]
    functions = [each.rule.function for each in found]
    return [
        each
        for n, each in enumerate(found)
        if not any(_redefines(later, each.rule.function) for later in functions[n + 1 :])
    ]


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
        title = f"rewrite.{name}.{title_of(function).strip('<>')}"
        titles = (f"{title}_{n}" if n else title for n in itertools.count())
        new = Rewrite.of(next(x for x in titles if x not in RULES), patterns, function)
        RULES.add(new.rule.name, new.rule)
        _REWRITES.add(name, new)

        def run(module: ir.Operation) -> None:
            apply_rewrites(module, _rewrites_of(name))

        run.__doc__ = function.__doc__ or f"rewrites {patterns[0]}"
        USER_PASSES.add(name, UserPass(run, ("torch", "linalg")))
        return function

    return register
