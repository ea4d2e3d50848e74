"""Matches a pattern against the ops that lead to one op. It changes nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch_mlir import ir

from torchlin_conversion import literals
from torchlin_conversion.builders.tensor import FOLD_LIMIT, Tensor
from torchlin_conversion.mixed import is_torch_op
from torchlin_conversion.names import attributes_of, op_name, opset_of
from torchlin_conversion.operands import defaults_of
from torchlin_conversion.registry import find_rules
from torchlin_conversion.report import PatternError
from torchlin_conversion.rewrites.language import (
    Capture,
    Either,
    Elementwise,
    Items,
    Literal,
    Op,
    Pattern,
)
from torchlin_ir import emit
from torchlin_ir.constants import MissingData

#: What ``constant_of`` gives for a value that is known only at run time.
UNKNOWN: Any = object()
#: Attributes that never need to be named: they permit, or only count operands.
_HARMLESS = ("operandSegmentSizes", "fastmath", "overflowFlags")


@dataclass(frozen=True)
class Broadcast:
    """An input of an elementwise op of ``rank`` axes, whose own axes run along ``axes``."""

    value: ir.Value
    axes: tuple[int, ...]
    rank: int


@dataclass(frozen=True)
class Match:
    #: For each name: a value, a ``Broadcast``, an attribute, a Python constant, or None if absent.
    captures: Mapping[str, Any] = field(default_factory=dict)
    #: The ops that the rewrite replaces, each after those that it reads.
    ops: tuple[ir.Operation, ...] = ()


def producer(subject: Any) -> ir.Operation | None:
    if isinstance(subject, ir.Value) and not isinstance(subject.owner, ir.Block):
        return subject.owner.operation
    return None


def constant_of(subject: Any) -> Any:
    """Reads a constant as a number, a string, None, a ``Tensor`` or a list. Else ``UNKNOWN``."""
    if isinstance(subject, Broadcast):
        return constant_of(subject.value)
    if isinstance(subject, ir.Attribute):
        with suppress(MissingData):
            return literals.attribute_value(subject)
        return UNKNOWN
    if not isinstance(subject, ir.Value):
        return subject
    if (op := producer(subject)) is None:
        return UNKNOWN
    if (elements := literals.elements_of(op)) is not None:
        return constant_of(elements)
    if op.name == "torch.prim.ListConstruct":
        items = list(map(constant_of, op.operands))
        return UNKNOWN if any(item is UNKNOWN for item in items) else items
    if op.name.startswith(("torch.constant.", "arith.constant")):
        return constant_of(op.attributes["value"]) if "value" in op.attributes else None
    if op_name(op) == "onnx.Constant":
        return next(map(constant_of, attributes_of(op).values()), UNKNOWN)
    return UNKNOWN


def _equal(found: Any, wanted: Any) -> bool:
    """A float is rounded as the constant was. A tensor of one element counts as that number."""
    if isinstance(found, Tensor):
        if isinstance(wanted, (int, float)) and found.numel == 1:
            is_float = found.dtype.is_float
            return bool(
                found.array == (np.array(wanted, found.dtype.numpy) if is_float else wanted)
            )
        return False
    if isinstance(found, float) and isinstance(wanted, float):
        with np.errstate(over="ignore"):
            return found in (wanted, float(np.float32(wanted)))
    if isinstance(found, list) and isinstance(wanted, (list, tuple)):
        return len(found) == len(wanted) and all(map(_equal, found, wanted))
    return bool(found == wanted)


def _same(a: Any, b: Any) -> bool:
    """Whether a name may stand for both: they are one value, or equal small constants."""
    if type(a) is type(b) and a == b:
        return True
    x, y = constant_of(a), constant_of(b)
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        is_small = x.array.size <= FOLD_LIMIT and x.dtype is y.dtype
        return is_small and not isinstance(a, Broadcast) and np.array_equal(x.array, y.array)
    return x is not UNKNOWN and _equal(x, y)


def _items(subject: Any) -> Sequence[Any] | None:
    if (op := producer(subject)) is not None and op.name == "torch.prim.ListConstruct":
        return list(op.operands)
    found = constant_of(subject)
    if isinstance(found, Tensor) and found.rank == 1:
        return list(found.array[: FOLD_LIMIT + 1].tolist())
    return found if isinstance(found, (list, tuple)) else None


def _defaults(op: ir.Operation) -> dict[str, Any]:
    """What an absent attribute of an ONNX op means, as far as its own rule's signature says."""
    opset = opset_of(op)
    rules = [] if opset is None else find_rules(op_name(op), opset)[-1:]
    return defaults_of(rules[0].function) if rules else {}


def _is_default(op: ir.Operation, name: str, attribute: ir.Attribute) -> bool:
    if name in ("indexing_maps", "cast"):  # A named op prints these only if they are unusual.
        text = op.get_asm(use_local_scope=True, assume_verified=True, skip_regions=True)
        return f"{name} =" not in text
    found = constant_of(attribute)
    if name in ("strides", "dilations", "pads") and (items := _items(attribute)) is not None:
        return set(items) == {0 if name == "pads" else 1}
    return name in _HARMLESS or (found is not UNKNOWN and _equal(found, _defaults(op).get(name)))


def _inputs(op: ir.Operation) -> dict[ir.Value, Any] | None:
    """What each argument of the body of ``op`` stands for, if ``op`` is elementwise."""
    if op.name != "linalg.generic" or len(op.results) != 1:
        return None
    maps = [each.value for each in op.attributes["indexing_maps"]]
    rank = maps[-1].n_dims
    if maps[-1] != ir.AffineMap.get_identity(rank):
        return None
    block = op.regions[0].blocks[0]
    inputs = {}
    for argument, x, access in zip(block.arguments, op.operands, maps, strict=True):
        axes = tuple(e.position if isinstance(e, ir.AffineDimExpr) else -1 for e in access.results)
        moving = [axis for axis in axes if axis >= 0]
        is_fixed = all(
            axis >= 0 or size == 1
            for axis, size in zip(axes, getattr(x.type, "shape", ()), strict=True)
        )
        if is_fixed and moving == sorted(set(moving)):
            is_plain = axes == tuple(range(rank)) or not isinstance(x.type, ir.ShapedType)
            inputs[argument] = x if is_plain else Broadcast(x, axes, rank)
    return inputs


class Matcher:
    """Each method yields the ways in which ``match`` can go on."""

    def __init__(self) -> None:
        #: Why ops of the right names did not match, where a user might wonder.
        self.misses: set[str] = set()
        #: The inputs that the arguments of elementwise ops stand for, and those ops' bodies.
        self._inputs: dict[ir.Value, Any] = {}
        self._bodies: set[ir.Block] = set()

    def root(self, pattern: Op | Elementwise, op: ir.Operation, match: Match) -> Iterator[Match]:
        ways = (
            self._op(pattern, op, match)
            if isinstance(pattern, Op)
            else self._elementwise(pattern, op, match)
        )
        for way in ways:
            is_kept = op in way.ops or op.block in self._bodies
            yield way if is_kept else replace(way, ops=(*way.ops, op))

    def _any(self, pattern: Pattern, subject: Any, match: Match) -> Iterator[Match]:
        if isinstance(subject, ir.Value):
            subject = self._inputs.get(subject, subject)
        if isinstance(pattern, Either):
            for option in pattern.options:
                yield from self._any(option, subject, match)
        elif isinstance(pattern, Capture):
            yield from self._capture(pattern, subject, match)
        elif isinstance(pattern, Literal):
            if (found := constant_of(subject)) is not UNKNOWN and _equal(found, pattern.value):
                yield match
        elif isinstance(pattern, Items):
            if (items := _items(subject)) is not None and len(items) == len(pattern.items):
                op = producer(subject)
                for way in self._all(list(zip(pattern.items, items, strict=True)), match):
                    is_list = op is not None and len(op.operands) and op not in way.ops
                    yield replace(way, ops=(*way.ops, op)) if is_list else way
        elif isinstance(pattern, (Op, Elementwise)):
            op = producer(subject)
            if op is not None and ir.OpResult(subject).result_number == pattern.result:
                yield from self.root(pattern, op, match)
        else:
            yield match

    def _all(self, pairs: Sequence[tuple[Pattern, Any]], match: Match) -> Iterator[Match]:
        if not pairs:
            yield match
            return
        for way in self._any(*pairs[0], match):
            yield from self._all(pairs[1:], way)

    def _capture(self, pattern: Capture, subject: Any, match: Match) -> Iterator[Match]:
        """The ops behind a captured value are not replaced."""
        if isinstance(subject, ir.Value) and constant_of(subject) is UNKNOWN:
            op = producer(subject)
            if (subject.owner if op is None else op.block) in self._bodies:
                return  # It exists only inside an elementwise op.
        for way in self._any(pattern.pattern, subject, match):
            if _same(way.captures.get(pattern.name, subject), subject):
                yield Match({**way.captures, pattern.name: subject}, match.ops)

    def _op(self, pattern: Op, op: ir.Operation, match: Match) -> Iterator[Match]:
        if (name := op_name(op)) != pattern.name:
            if name.startswith(f"{pattern.name}."):
                self.misses.add(f"the op is {name}, and not {pattern.name}")
            return
        if is_torch_op(op) and len(op.regions):
            self.misses.add(f"{name} has a body")
            return
        operands: list[Any] = list(op.operands)
        count = len(pattern.operands)
        is_short = count < len(operands) and not pattern.more_operands
        if op.name.startswith("torch.aten.") and (is_short or count > len(operands)):
            raise PatternError(
                f"{name} has {len(operands)} operands, but the pattern gives it {count}"
                + (": end it with *_ if the others do not matter" if is_short else "")
            )
        if is_short and any(constant_of(x) is not None for x in operands[count:]):
            self.misses.add(f"{name} has {len(operands)} operands, and the pattern has {count}")
            return
        attributes = attributes_of(op)
        for key in () if pattern.more_attributes else attributes.keys() - pattern.attributes.keys():
            if not _is_default(op, key, attributes[key]):
                self.misses.add(f"{name} has the attribute {key}, which the pattern lacks")
                return
        pairs = list(zip(pattern.operands, operands + [None] * count, strict=False))
        for key, wanted in pattern.attributes.items():
            pairs.append((wanted, attributes[key] if key in attributes else _defaults(op).get(key)))
        yield from self._all(pairs, match)

    def _elementwise(self, pattern: Elementwise, op: ir.Operation, match: Match) -> Iterator[Match]:
        if (inputs := _inputs(op)) is not None:
            block = op.regions[0].blocks[0]
            self._inputs |= inputs
            self._bodies.add(block)
            yield from self._any(pattern.body, emit.operations(block)[-1].operands[0], match)
