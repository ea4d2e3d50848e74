"""Decides which functions of a module are converted, which calls are inlined, and in what order."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Sequence

from torch_mlir import ir

from torchlin_conversion import mixed
from torchlin_conversion.kept_calls import OP, KeptOp
from torchlin_ir import emit
from torchlin_ir.errors import Refusal
from torchlin_ir.modules import is_public

_OWN = ("func.func", "func.call", "func.return")


def _uses_torch(function: ir.Operation, ops: Sequence[ir.Operation]) -> bool:
    return (
        mixed.mentions_torch(function.attributes["function_type"])
        or any(map(mixed.is_torch_op, ops))
        or any(map(mixed.mentions_torch, {x.type for op in ops for x in op.results}))
    )


def holds_torch(op: ir.Operation) -> bool:
    """Whether the regions of ``op`` have anything to convert."""
    inside = emit.walk(op)[1:] if len(op.regions) else []
    return any(mixed.is_torch_op(each) or each.name == "func.call" for each in inside)


def _callee(op: ir.Operation) -> str | None:
    key = {"func.call": "callee", "func.constant": "value"}.get(op.name)
    return None if key is None else op.attributes[key].value


class Functions:
    """The functions among ``ops``, which are the top level of one module.

    A call is inlined if its callee is one block of Torch IR, since types and constants then flow
    through it. Any other call stays, with builtin types.
    """

    def __init__(self, ops: Sequence[ir.Operation]) -> None:
        self._ops = [op for op in ops if op.name != "builtin.module"]
        defined = [op for op in ops if op.name == "func.func" and len(op.regions[0].blocks)]
        self._bodies = {function: emit.walk(function) for function in defined}
        #: Those with Torch ops or types, by name.
        self.torch = {
            function.attributes["sym_name"].value: function
            for function, body in self._bodies.items()
            if _uses_torch(function, body)
        }
        self.inside = [op for function in self.torch.values() for op in self._bodies[function]]
        #: The callee of each call that is inlined.
        self.inlined: dict[ir.Operation, ir.Operation] = {}
        #: The op that each kept call stands for.
        self.kept: dict[ir.Operation, KeptOp] = {}

    def isolate(self, refuse: Callable[[ir.Operation, Refusal], None]) -> None:
        """Leaves Torch types only on Torch ops, on returns and on inlined or kept calls."""

        def attempt(action: Callable[[ir.Operation], None], op: ir.Operation) -> None:
            try:
                action(op)
            except Refusal as refusal:
                refuse(op, refusal)

        kept = {}
        for op in self._ops:
            if op not in self._bodies and _stands_for_op(op):
                kept[op.attributes["sym_name"].value] = KeptOp.of(op)
                op.erase()  # Each call declares it again, with the types that it finds.
            elif op not in self._bodies:
                attempt(_declaration, op)
        simple = {}
        for name, function in self.torch.items():
            attempt(_later_blocks, function)
            body = self._bodies[function]
            others = [op for op in body if not mixed.is_torch_op(op) and op.name not in _OWN]
            for op in others:
                attempt(_foreign, op)
            if len(function.regions[0].blocks) == 1 and not any(map(holds_torch, others)):
                simple[name] = function
        for call in [op for op in self.inside if op.name == "func.call"]:
            if _callee(call) in kept:
                self.kept[call] = kept[_callee(call)]
            elif (callee := simple.get(_callee(call))) is None:
                attempt(mixed.isolate, call)
            else:
                self.inlined[call] = callee

    def in_order(self) -> tuple[list[ir.Operation], list[ir.Operation]]:
        """The functions to convert, and the private ones that inlining leaves unused.

        Callers go first, since they read the Torch form of what they call.
        """
        callers: dict[ir.Operation, list[ir.Operation]] = {f: [] for f in self.torch.values()}
        kept = set()
        for function, body in self._bodies.items() if self.inlined else ():
            for op in body:
                if op in self.inlined:
                    callers[self.inlined[op]].append(function)
                else:
                    kept.add(self.torch.get(_callee(op)))
        try:
            order = list(graphlib.TopologicalSorter(callers).static_order())
        except graphlib.CycleError:  # The limit on nesting refuses the recursion.
            order = sorted(callers, key=lambda function: bool(callers[function]))
        unused = [f for f in order if callers[f] and not is_public(f) and f not in kept]
        self._bodies, self.inside = {}, []  # The conversion erases these ops.
        return [f for f in order if f not in unused], unused


def _stands_for_op(op: ir.Operation) -> bool:
    is_noted = op.name == "func.func" and OP in op.attributes
    return is_noted and mixed.mentions_torch(op.attributes["function_type"])


def _declaration(op: ir.Operation) -> None:
    if any(map(mixed.is_torch_op, emit.walk(op))):
        raise Refusal("Torch ops are converted only inside a func.func")
    mixed.convert_declaration(op)


def _later_blocks(function: ir.Operation) -> None:
    mixed.check_reachable(function.regions[0])
    with function.location:
        for block in list(function.regions[0].blocks)[1:]:
            mixed.isolate_arguments(block)


def _foreign(op: ir.Operation) -> None:
    for region in op.regions:
        mixed.check_reachable(region)
    mixed.isolate(op)
