"""Applies users' rewrites with MLIR's greedy rewriter."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torch_mlir import ir, rewrite

from torchlin_conversion.boundary import unwrap, wrap
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.mixed import is_torch_op
from torchlin_conversion.names import is_known, no_such_op, op_name
from torchlin_conversion.operands import Site, call_rewrite, parameters_of
from torchlin_conversion.registry import Rule
from torchlin_conversion.report import LoweringError, PatternError, Refused
from torchlin_conversion.rewrites import fused
from torchlin_conversion.rewrites.language import (
    Elementwise,
    Op,
    captures_of,
    parse,
)
from torchlin_conversion.rewrites.matching import UNKNOWN, Broadcast, Match, Matcher, constant_of
from torchlin_conversion.torch_types import is_torch_type
from torchlin_conversion.user_rules import attempt
from torchlin_ir import emit
from torchlin_ir.composites import KEEP
from torchlin_ir.dtypes import stored_as
from torchlin_ir.errors import Decline, Refusal
from torchlin_ir.extensions import events, title_of
from torchlin_ir.locations import place
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Dim, Size, to_index

#: Ops that cost nothing to repeat, and so may have users outside a match.
_SHARED = ("linalg.fill", "tensor.empty", "arith.constant", "torch.prim.ListConstruct")
#: They only describe their first operand, and go with it.
_NOTES = ("bind_symbolic_shape", "aten._assert_tensor_metadata")
#: The dialects in which an op that nothing knows must be a misspelling. Users add to others.
_CLOSED = ("aten", "onnx", "prim", "prims")
#: Rounds over the module, after which the rewrites are taken to undo or to feed each other.
_MOST_ROUNDS = 16
_RAW = (ir.Value, ir.Value | None)


@dataclass(frozen=True)
class Rewrite:
    rule: Rule
    patterns: Sequence[Op | Elementwise]

    @staticmethod
    def of(name: str, texts: Sequence[str], function: Callable[..., Any]) -> Rewrite:
        """Reads the patterns, and holds each to the parameters of ``function``."""
        parameters = [p for p in parameters_of(function) if p.annotation is not ir.Operation]
        title = title_of(function)
        if any(p.kind is inspect.Parameter.VAR_POSITIONAL for p in parameters):
            raise PatternError(f"{title} gets what is captured by name, and cannot take *args")
        patterns = []
        for text in texts:
            for pattern in parse(text):
                captured = captures_of(pattern)
                if extra := sorted(captured - {p.name for p in parameters}):
                    raise PatternError(
                        f"the pattern {text!r} captures {extra[0]}, but {title} has no such "
                        "parameter: write _ for what does not matter"
                    )
                if missing := [p.name for p in parameters if p.required and p.name not in captured]:
                    raise PatternError(
                        f"{title} takes {missing[0]}, which the pattern {text!r} does not capture"
                    )
                patterns.append(pattern)
        return Rewrite(Rule(name, function, 1, {}), patterns)

    @functools.cached_property
    def is_raw(self) -> bool:
        """Whether its function works with MLIR's own values."""
        kinds = (parameter.annotation for parameter in parameters_of(self.rule.function))
        return any(kind in (*_RAW, ir.Operation) for kind in kinds)


def _ancestors(op: ir.Operation) -> Iterator[ir.Operation]:
    while (op := op.parent) is not None:
        yield op


def _users(op: ir.Operation) -> list[ir.Operation]:
    return [use.owner.operation for result in op.results for use in result.uses]


def _is_note(user: ir.Operation, op: ir.Operation) -> bool:
    return op_name(user) in _NOTES and user.operands[0] in list(op.results)


def _used_elsewhere(match: Match, around: Sequence[ir.Operation]) -> ir.Operation | None:
    """Finds a matched op whose result would still have to be computed."""
    inside = {*match.ops, *around, *(x for op in match.ops for x in emit.walk(op))}
    for op in match.ops[:-1]:
        if op.name not in _SHARED and any(
            x not in inside and not _is_note(x, op) for x in _users(op)
        ):
            return op
    return None


def _read(subject: Any, is_raw: bool) -> Any:
    """A capture, as a rule would get it."""
    if isinstance(subject, Broadcast) and not is_raw:
        x = _read(subject.value, False)
        shape: list[Size] = [1] * subject.rank
        for axis, size in zip(subject.axes, x.shape, strict=True):
            if axis >= 0:
                shape[axis] = size
        first = min((axis for axis in subject.axes if axis >= 0), default=subject.rank)
        return reshape(x, shape[first:])
    subject = subject.value if isinstance(subject, Broadcast) else subject
    if is_raw and isinstance(subject, ir.Value):
        return subject
    if (known := constant_of(subject)) is not UNKNOWN:
        kind = subject.type if isinstance(subject, ir.Value) else None
        is_element = isinstance(kind, (ir.IntegerType, ir.FloatType))
        return Scalar.of(known, stored_as(str(kind))) if is_element else known
    if not isinstance(subject, ir.Value) or is_torch_type(subject.type):
        return subject
    is_index = isinstance(subject.type, ir.IndexType)
    return Dim.of(subject, -float("inf"), float("inf")) if is_index else wrap(subject)


def _replacement(new: Any, old: ir.Value) -> ir.Value:
    if isinstance(new, Tensor) and isinstance(old.type, ir.ShapedType):
        if new.type.element_type != old.type.element_type:
            raise Refusal(f"the rewrite gives {new}, but the op's result is {old.type}")
    elif isinstance(new, ir.Value) and new.type != old.type:
        raise Refusal(f"the rewrite gives {new.type}, but the op's result is {old.type}")
    elif isinstance(new, (Dim, int)) and isinstance(old.type, ir.IndexType):
        return to_index(new)
    elif not isinstance(new, ir.Value) and isinstance(old.type, ir.ShapedType):
        raise Refusal(f"the rewrite gives {new!r}, but the op's result is {old.type}")
    return unwrap(new, old.type)


def _run_now(found: Rewrite, root: ir.Operation, match: Match) -> list[ir.Value]:
    """Runs the user's function where the match is."""
    rule = found.rule
    raw = {p.name for p in parameters_of(rule.function) if p.annotation in _RAW}

    def results() -> Any:
        captures = {name: _read(x, name in raw) for name, x in match.captures.items()}
        return call_rewrite(rule, Site(rule.name, root, None, (), ()), captures)

    new = attempt(rule, root, results)
    if len(new) != len(root.results):
        raise Refusal(f"the rewrite gives {len(new)} results, but the op has {len(root.results)}")
    return list(map(_replacement, new, root.results))


class _Driver:
    def __init__(self, rewrites: Sequence[Rewrite]) -> None:
        self.rewrites = rewrites
        #: An exception must not unwind through MLIR's rewriter.
        self.error: BaseException | None = None
        self.misses: set[tuple[str, str, str]] = set()
        self.declined: set[tuple[str, ir.Operation]] = set()

    def pattern(self, view: Any, rewriter: Any) -> bool:
        """Returns True for failure, as the bindings expect."""
        op = view.operation
        try:
            with rewriter.ip, op.location:
                return self.error is not None or not self._rewrite(op, rewriter)
        except Refusal as error:
            refused = Refused(place(op.location), op_name(op), "", error.reason, error.hint)
            self.error = LoweringError([refused], 1)
        except BaseException as error:
            self.error = error
        return True

    def _matches(self, found: Rewrite, op: ir.Operation, around: Sequence[Any]) -> Iterator[Match]:
        matcher = Matcher()
        for pattern in found.patterns:
            for match in matcher.root(pattern, op, Match()):
                if (shared := _used_elsewhere(match, around)) is None:
                    yield match
                else:
                    matcher.misses.add(f"the result of {op_name(shared)} has other users")
        self.misses.update((found.rule.name, str(op.location), why) for why in matcher.misses)

    def _rewrite(self, op: ir.Operation, rewriter: Any) -> bool:
        outer = list(_ancestors(op))
        if any(KEEP in each.attributes for each in outer):
            return False  # The body of a user's composite says what that means.
        around = list(filter(fused.is_fused, outer))
        for found in self.rewrites:
            name = found.rule.name
            if name in map(op_name, around) or (name, op) in self.declined:
                continue
            for match in self._matches(found, op, around):
                if is_torch_op(op) and not found.is_raw:
                    results = list(fused.fuse(name, match.ops, match.captures).results)
                else:
                    try:
                        results = _run_now(found, op, match)
                    except Decline:
                        self.declined.add((name, op))
                        continue
                events[f"{name}: matches"] += 1
                self._replace(match, results, rewriter)
                return True
        return False

    def _replace(self, match: Match, results: list[ir.Value], rewriter: Any) -> None:
        self.declined.clear()  # A new op may take the address of an erased one.
        rewriter.replace_op(match.ops[-1], results)
        for op in reversed(match.ops[:-1]):
            if all(_is_note(user, op) for user in _users(op)):
                for gone in *_users(op), op:
                    rewriter.erase_op(gone)


def _check_names(rewrites: Sequence[Rewrite], module: ir.Operation) -> None:
    context = module.context
    for found in rewrites:
        for part in (part for pattern in found.patterns for part in pattern.walk()):
            if isinstance(part, Op) and not is_known(part.name, context):
                dialect = part.name.partition(".")[0]
                is_closed = dialect in _CLOSED or context.is_dialect_loaded(dialect)
                if is_closed and part.name not in map(op_name, emit.walk(module)):
                    title = title_of(found.rule.function)
                    raise PatternError(f"in the pattern of {title}, {no_such_op(part.name)}")


def apply_rewrites(module: ir.Operation, rewrites: Sequence[Rewrite]) -> None:
    """Rewrites until nothing matches. At each op, the first rewrite that does not decline wins."""
    _check_names(rewrites, module)
    roots = [pattern for found in rewrites for pattern in found.patterns]
    names = {x.name if isinstance(x, Op) else "linalg.generic" for x in roots}
    driver = _Driver(rewrites)
    callback = driver.pattern  # The bindings only borrow it.
    with emit.stage(module.context):
        patterns = rewrite.RewritePatternSet()
        for name in sorted({"torch.operator", *names, *(f"torch.{name}" for name in names)}):
            patterns.add(name, callback)
        config = rewrite.GreedyRewriteConfig()
        config.max_iterations = _MOST_ROUNDS + len(rewrites)
        config.enable_folding = config.enable_constant_cse = False
        config.region_simplification_level = rewrite.GreedySimplifyRegionLevel.DISABLED
        try:
            rewrite.apply_patterns_and_fold_greedily(module, patterns.freeze(), config)
        except RuntimeError:
            titles = ", ".join(title_of(found.rule.function) for found in rewrites)
            endless = PatternError(
                f"the rewrites never end, as they match what they make: {titles}"
            )
            driver.error = driver.error or endless
    if driver.error is not None:
        raise driver.error
    events.update(f"{name}: misses, as {why}" for name, _, why in driver.misses)
