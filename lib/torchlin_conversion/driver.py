"""Runs the rules as patterns of MLIR's dialect conversion. Only this file knows its quirks.

The bindings offer no materialization hooks, and the types in ONNX files cannot be trusted. So the
converted form of each Torch value (a ``Tensor``, a number, a list) is kept here, beside the IR.
A pattern reads its operands from that table, and writes its results to it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from torch_mlir import ir, rewrite
from torch_mlir.passmanager import PassManager

from torchlin_conversion import literals, partial
from torchlin_conversion.assertions import prune_assertions
from torchlin_conversion.aten.quantized_tensors import call_on_quantized, takes_quantized
from torchlin_conversion.boundary import Boundary, builtin_type, unwrap, wrap
from torchlin_conversion.builders.consumer import converting
from torchlin_conversion.builders.elementwise import strict_sizes
from torchlin_conversion.builders.extents import admit, limited_extents
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.builders.weights import Store, Weight, storing
from torchlin_conversion.composites import simplify_composites
from torchlin_conversion.functions import Functions, holds_torch
from torchlin_conversion.iree_faults import APPLIED, guard_for_iree
from torchlin_conversion.kept_calls import OPSET, KeptOp
from torchlin_conversion.limits import MAX_NESTING, MAX_OPS, FoldBudget, max_conversions
from torchlin_conversion.mixed import is_torch_op
from torchlin_conversion.names import attributes_of, is_counted, op_name, opset_of
from torchlin_conversion.onnx.half_precision import call_in_float32, is_half_arithmetic
from torchlin_conversion.operands import Graph, Site, call_rewrite, call_rule
from torchlin_conversion.origins import Origins
from torchlin_conversion.registry import Rule, find_rule, find_rules
from torchlin_conversion.report import LoweringError, Refused, RuleError, printable
from torchlin_conversion.results import checked_results
from torchlin_conversion.rewrites import fused
from torchlin_conversion.torch_types import is_torch_type, tensor_type_of
from torchlin_conversion.user_rules import attempt
from torchlin_ir import emit
from torchlin_ir.constants import MissingData
from torchlin_ir.errors import Decline, Misfit, NotConstant, Refusal, TorchlinError
from torchlin_ir.extensions import events, is_from_users_code
from torchlin_ir.locations import place
from torchlin_ir.modules import is_scheduled

#: What invalid operands or attributes may cause in a rule that does not check for them.
_RULE_FAULTS = (
    ArithmeticError, AssertionError, AttributeError, LookupError, MemoryError, RuntimeError,
    StopIteration, TypeError, ValueError, ir.MLIRError,
)  # fmt: skip


class _Unavailable(Exception):
    """An operand comes from an op that has already been refused."""


class _BodyMisfit(Misfit):
    """Ops of a body do not fit their operands. They are refused, unless the body may never run."""

    def __init__(self, causes: dict[ir.Operation, Refused]) -> None:
        first = next(iter(causes.values()))
        super().__init__(f"{printable(first.place[:300])}: {first.message}")
        self.causes = causes


def _past_limit(op: ir.Operation, reason: str) -> LoweringError:
    return LoweringError([Refused(place(op.location), op_name(op), "", reason)], 1)


def _no_pattern(name: str, opset: int | None) -> Decline:
    known = find_rule(name) is not None
    return Decline(f"no pattern for this op{f' at opset {opset}' if known else ''}")


@dataclass
class _Conversion:
    """What the functions of one module share."""

    store: Store
    #: Whether an op without a rule stays, and is not refused.
    is_partial: bool
    #: The callee of each call that is inlined, and the op that each kept call stands for.
    inlined: dict[ir.Operation, ir.Operation] = field(default_factory=dict)
    kept: dict[ir.Operation, KeptOp] = field(default_factory=dict)
    refused: dict[ir.Operation, Refused] = field(default_factory=dict)
    attributes: dict[ir.Attribute, Any] = field(default_factory=dict)
    counted: int = 0

    def refuse(self, op: ir.Operation, refusal: Refusal) -> None:
        self.refused[op] = Refused(
            place(op.location), op_name(op), "", refusal.reason, refusal.hint
        )


class _FunctionConverter:
    def __init__(self, function: ir.Operation, shared: _Conversion, conversions: int) -> None:
        self.function = function
        self.from_onnx = "torch.onnx_meta.opset_version" in function.attributes
        self.boundary = Boundary(function, self.from_onnx)
        #: The converted form of each Torch value, and what stands for a builtin one, if anything.
        self.values: dict[ir.Value, Any] = {}
        #: The weights that a constant, or a list, was made from.
        self.sources: dict[ir.Value, list[Weight]] = {}
        self.shared = shared
        self.refused = shared.refused
        self.seen: set[ir.Operation] = set()
        self.folding = FoldBudget()
        self.conversions_left = conversions
        #: For each body that is being converted, its ops that do not fit their operands.
        self.misfits: list[dict[ir.Operation, Refused]] = []
        self.has_left_ops = False
        #: The ops in the regions of Torch ops, which the rules of those ops convert.
        self.nested: set[ir.Operation] = set()

    @functools.cached_property
    def origins(self) -> Origins:
        return Origins(self.boundary.block, self.boundary.old_arguments)

    def _is_ours(self, op: ir.Operation) -> bool:
        if op.name == "func.call":
            return op in self.shared.inlined or op in self.shared.kept
        return is_torch_op(op) or op.name == "func.return"

    def run(self) -> None:
        with self.function.location, limited_extents(self.boundary.block):
            self._convert_ops()
        if not self.refused:
            self.boundary.finish(has_torch_ops=self.has_left_ops)

    def _convert_ops(self) -> None:
        names: set[str] = set()
        for op in emit.walk(self.function):
            if self._is_ours(op) and op not in self.nested:
                names.add(op.name)
                self.nested.update(emit.walk(op)[1:] if len(op.regions) else ())
        with ir.InsertionPoint.at_block_begin(self.boundary.block), self.function.location:
            for position, old in enumerate(self.boundary.old_arguments):
                try:
                    argument = self.boundary.add_argument(position)
                    if is_torch_type(old.type):
                        self.values[old] = argument
                except Refusal as refusal:
                    where = place(old.location)
                    self.refused[self.function] = Refused(where, "input", "", refusal.reason)
        # The bindings only borrow callbacks, so each is held in a variable until the end.
        keep_type, pattern = (lambda kind: kind), self._pattern
        types = rewrite.TypeConverter()
        types.add_conversion(keep_type)
        patterns = rewrite.RewritePatternSet()
        for name in names:
            patterns.add_conversion(name, pattern, types)
        config = rewrite.ConversionConfig()
        config.build_materializations = False
        config.folding_mode = rewrite.DialectConversionFoldingMode.NEVER
        strict = "torch.assume_strict_symbolic_shapes" in self.function.attributes
        with strict_sizes(strict):
            rewrite.apply_partial_conversion(
                self.function, rewrite.ConversionTarget(), patterns.freeze(), config
            )

    def _pattern(self, view: Any, _adaptor: Any, _types: Any, rewriter: Any) -> bool:
        """Returns True for failure, as the bindings expect."""
        op = view.operation
        if op in self.nested or not self._is_ours(op):
            return True
        with rewriter.ip:
            self._convert(op)
            if self.refused:
                return True
            if any(not is_torch_type(result.type) for result in op.results):
                with op.location:
                    rewriter.replace_op(op, [self._replacement(result) for result in op.results])
            else:
                rewriter.erase_op(op)
        return False

    def _replacement(self, old: ir.Value) -> ir.Value:
        """The users of a Torch value read the table, and so any value of its type will do."""
        if is_torch_type(old.type):
            return emit.value("builtin.unrealized_conversion_cast", old.type)
        return self.values[old]

    def _bind(self, olds: Iterable[ir.Value], news: Iterable[Any]) -> None:
        for old, new in zip(olds, news, strict=False):
            self.values[old] = new if is_torch_type(old.type) else unwrap(new, old.type)

    def _convert(self, op: ir.Operation) -> None:
        name = self.shared.kept[op].name if op in self.shared.kept else op_name(op)
        if is_counted(name):
            self.seen.add(op)
        self.conversions_left -= 1
        if self.conversions_left < 0:
            raise _past_limit(op, "calls and nested loops repeat their bodies too often")
        sources = [weight for x in op.operands for weight in self.sources.get(x, ())]
        self.shared.store.sources = sources
        with op.location:
            try:
                results = self._lower(op, name)
                self._bind(op.results, results)
            except (Refusal, _Unavailable) as error:
                if isinstance(error, Refusal):
                    self._refuse(op, name, error)
                self._refuse_unknown_inside(op)
                for result in op.results:
                    self.values.pop(result, None)
                if not any(self.misfits):
                    self._stand_in(op)
                return
        for old, new in zip(op.results, results, strict=False):
            if isinstance(new, list) or (isinstance(new, Tensor) and new.known is not None):
                self.sources[old] = sources or literals.weight_of(op, new)

    def _given(self, op: ir.Operation) -> list[Any]:
        try:
            return [
                self.values[x] if is_torch_type(x.type) else self.values.get(x, x)
                for x in op.operands
            ]
        except KeyError:
            raise _Unavailable from None

    def _operands(self, op: ir.Operation) -> list[Any]:
        return [self._read(x) if isinstance(x, ir.Value) else x for x in self._given(op)]

    def _read(self, builtin: ir.Value) -> Any:
        """A builtin value as a rule sees it. A constant stays one."""
        maker = builtin.owner.operation if isinstance(builtin, ir.OpResult) else None
        if maker is not None and maker.name == "arith.constant":
            with suppress(MissingData):
                value = self._attribute(maker.attributes["value"])
                if isinstance(value, Tensor) or str(builtin.type) in ("i1", "i64", "f64"):
                    return value
        if isinstance(value := wrap(builtin), Tensor):
            admit(value.shape)
        return value

    def _copy(self, op: ir.Operation) -> list[ir.Value]:
        """An op of another dialect, in a body that is being inlined."""
        if holds_torch(op):
            raise Refusal("it holds Torch ops or calls, and is itself inside a Torch op")
        used = (x for inner in emit.walk(op) for x in inner.operands)
        copies = emit.cloned([op], {x: self.values.get(x, x) for x in used})
        return [copies[result] for result in op.results]

    def _lower(self, op: ir.Operation, name: str) -> Sequence[Any]:
        if name == "func.return":
            if self.refused:
                raise _Unavailable
            if any(isinstance(x, partial.Left) for x in self._given(op)):
                raise Refusal("a result of an op that stays needs a declared rank and element type")
            self.boundary.emit_return(self._given(op))
            return []
        if op in self.shared.inlined:
            if self.shared.inlined[op] == self.function:
                raise Refusal("calls and bodies are recursive")
            body = self.shared.inlined[op].regions[0]
            for argument, x in zip(body.blocks[0].arguments, op.operands, strict=False):
                self.sources[argument] = self.sources.get(x, [])
            return self._graph(body)(*self._given(op))
        if op in self.shared.kept:
            return self._kept(op, self.shared.kept[op])
        if not is_torch_op(op):
            return self._copy(op)
        try:
            if self.has_left_ops and any(isinstance(x, partial.Left) for x in self._given(op)):
                raise Decline("it reads a value that has no builtin type")
            return self._by_rewrite(op, name) if fused.is_fused(op) else self._by_rule(op, name)
        except Decline:
            if not self.shared.is_partial:
                raise
            self.has_left_ops = True
            events[f"{name}: stays"] += 1
            return partial.leave(op, self.values)
        except MissingData:
            if (elements := literals.elements_of(op)) is None:
                raise
            return [literals.placeholder(op, elements)]

    def _site(self, op: ir.Operation, name: str, opset: int | None) -> Site:
        declared = [tensor_type_of(result.type) for result in op.results]
        return Site(name, op, opset, declared, [self._graph(region) for region in op.regions])

    def _by_rule(self, op: ir.Operation, name: str) -> Sequence[Any]:
        site = self._site(op, name, opset_of(op))
        return self._by_first_rule(site, lambda: self._operands(op), attributes_of(op))

    def _by_first_rule(
        self, site: Site, operands: Callable[[], list[Any]], attributes: Mapping[str, ir.Attribute]
    ) -> Sequence[Any]:
        """Tries the rules of an op in turn, until one does not decline."""
        if not (rules := find_rules(site.name, site.opset)):
            raise _no_pattern(site.name, site.opset)
        values = {key: self._attribute(attribute) for key, attribute in attributes.items()}
        for rule in rules[:-1]:
            with suppress(Decline):
                return self._apply(rule, site, operands(), values)
        return self._apply(rules[-1], site, operands(), values)

    def _by_rewrite(self, op: ir.Operation, name: str) -> Sequence[Any]:
        site = self._site(op, name, opset_of(fused.root_of(op)))
        if not (rules := fused.RULES[name]):
            raise Refusal("its rewrite is not loaded", "load the plug-in or file that made this op")
        captures = {key: self._attribute(x) for key, x in attributes_of(op).items()}
        names = (each.value for each in op.attributes[fused.CAPTURES])
        captures.update(zip(names, self._operands(op), strict=True))
        try:
            run = functools.partial(call_rewrite, rules[0], site, captures)
            return checked_results(site, attempt(rules[0], op, run, self._operand_types(op)))
        except Decline:
            return site.graph(0)()

    def _kept(self, call: ir.Operation, kept: KeptOp) -> Sequence[Any]:
        opset = call.attributes[OPSET].value if OPSET in call.attributes else None
        site = self._site(call, kept.name, opset)

        def lower(operands: list[Any]) -> Sequence[Any]:
            return self._by_first_rule(site, lambda: operands, kept.attributes)

        return kept.convert(call, self._operands(call), lower)

    def _attribute(self, attribute: ir.Attribute) -> Any:
        """Ops that hold the same weights get the same ``Tensor``, and so those are stored once."""
        if attribute not in self.shared.attributes:
            self.shared.attributes[attribute] = literals.attribute_value(attribute)
        value = self.shared.attributes[attribute]
        return list(value) if isinstance(value, list) else value

    def _apply(
        self, rule: Rule, site: Site, operands: list[Any], attributes: dict[str, Any]
    ) -> list[Any]:
        op = site.op
        operands = self.folding.admit(operands)
        call = call_in_float32 if is_half_arithmetic(rule, operands) else call_rule
        if site.opset is None and takes_quantized(op):
            call = call_on_quantized
        run = functools.partial(call, rule, site, operands, attributes)
        if rule.built_in:
            results = self._built_in(site, run)
        else:
            results = attempt(rule, op, run, self._operand_types(op))
        self.folding.account(operands, results)
        return checked_results(site, results)

    def _built_in(self, site: Site, run: Callable[[], Any]) -> list[Any]:
        try:
            returned = run()
        except _RULE_FAULTS as error:
            if isinstance(error, TorchlinError) or is_from_users_code(error):
                raise
            where = f"{place(site.op.location)}: {site.name} on {self._operand_types(site.op)}"
            raise RuleError.at(where, error) from error
        return list(returned) if isinstance(returned, tuple) else [returned]

    def _graph(self, region: ir.Region) -> Graph:
        def inline(*arguments: Any) -> list[Any]:
            if len(region.blocks) != 1:
                raise Refusal("its body must be one block")
            block = region.blocks[0]
            if len(arguments) != len(block.arguments):
                raise Refusal(f"its body takes {len(block.arguments)} inputs, not {len(arguments)}")
            self._bind(block.arguments, arguments)
            *ops, terminator = emit.operations(block)
            if len(self.misfits) > MAX_NESTING:
                reason = f"calls and bodies are recursive, or nest more than {MAX_NESTING} deep"
                raise _past_limit(region.owner.operation, reason)
            self.misfits.append({})
            try:
                for op in ops:
                    self._convert(op)
            finally:
                misfits = self.misfits.pop()
            if misfits:
                raise _BodyMisfit(misfits)
            return self._given(terminator)

        return inline

    def _operand_types(self, op: ir.Operation) -> str:
        declared = [(x, tensor_type_of(x.type)) for x in op.operands]
        given = [(self.values.get(x), kind) for x, kind in declared if kind is not None]
        shown = [str(x if isinstance(x, Tensor) else kind) for x, kind in given]
        return ", ".join(shown if len(shown) <= 12 else [*shown[:10], "..."])

    def _refuse(self, op: ir.Operation, name: str, refusal: Refusal) -> None:
        found = self.misfits[-1] if self.misfits and isinstance(refusal, Misfit) else self.refused
        if isinstance(refusal, _BodyMisfit):
            found.update(refusal.causes)
            return
        inputs = self.origins.of(op) if isinstance(refusal, NotConstant) else ()
        found[op] = Refused(
            place(op.location), name, self._operand_types(op), refusal.reason, refusal.hint, inputs
        )

    def _refuse_unknown_inside(self, outer: ir.Operation) -> None:
        """A body that could not be converted still shows which rules are missing."""
        for op in emit.walk(outer)[1:] if len(outer.regions) else ():
            name, opset = op_name(op), opset_of(op)
            if name.startswith(("aten.", "onnx.")) and find_rule(name, opset) is None:
                self.seen.add(op)
                self._refuse(op, name, _no_pattern(name, opset))

    def _stand_in(self, op: ir.Operation) -> None:
        """Gives the results of a refused op their declared types, so that later ops are checked."""
        for result in op.results:
            try:
                kind = builtin_type(result.type) if tensor_type_of(result.type) else None
            except Refusal:
                continue
            # A small tensor might have been a constant, and its users would be refused wrongly.
            if kind is not None and kind.rank > 1:
                value = emit.value("builtin.unrealized_conversion_cast", kind)
                self.values[result] = wrap(value, result.type)


def _convert_module(root: ir.Operation, shared: _Conversion) -> list[ir.Operation]:
    """Gives the modules that it went through, inner ones first."""
    is_module = root.name == "builtin.module"
    ops = emit.operations(root.regions[0].blocks[0]) if is_module else [root]
    inner = [m for op in ops if op.name == "builtin.module" for m in _convert_module(op, shared)]
    functions = Functions(ops)
    size = len(functions.inside)
    if size > MAX_OPS and sum(is_counted(op_name(op)) for op in functions.inside) > MAX_OPS:
        raise _past_limit(root, f"it has more than {MAX_OPS:,} operations, which is the limit")
    earlier = len(shared.refused)
    functions.isolate(shared.refuse)
    needed, unused = functions.in_order()
    shared.inlined = functions.inlined
    shared.kept = functions.kept
    for function in needed if len(shared.refused) == earlier else ():
        converter = _FunctionConverter(function, shared, max_conversions(size))
        converter.run()
        shared.counted += len(converter.seen)
    for function in () if shared.refused else unused:
        function.erase()
    for name in list(root.attributes):
        if name.startswith("torch.") or (name == APPLIED and needed):
            del root.attributes[name]
    return [*inner, root] if not inner or len(ops) > sum(op in inner for op in ops) else inner


def convert_to_linalg(
    root: ir.Operation,
    emit_diagnostics: bool = False,
    guards: bool = True,
    for_schedule: bool = False,
    is_partial: bool = False,
) -> None:
    """Converts a module and those inside it, or one function, in place.

    Raises ``LoweringError`` with every op that cannot be lowered, and then leaves the IR unusable.
    With ``emit_diagnostics``, each is also reported as an MLIR error at its location.
    With ``guards``, ``guard_for_iree`` follows. With ``for_schedule``, a few ops take the form
    that suits the CPU schedule best.
    With ``is_partial``, an op that has no rule stays, between ``torch_c`` casts.
    """
    if is_scheduled(root) and not any(map(is_torch_op, emit.walk(root))):
        return
    with emit.stage(root.context), storing() as store, converting(for_schedule):
        shared = _Conversion(store, is_partial)
        modules = _convert_module(root, shared)
        if refused := shared.refused:
            for op, item in refused.items() if emit_diagnostics else ():
                op.location.emit_error(item.message)
            raise LoweringError(list(refused.values()), max(shared.counted, len(refused)))
        _clean_up(root)
    for module in modules if guards else ():
        guard_for_iree(module)


def _clean_up(root: ir.Operation) -> None:
    try:
        root.verify()
        passes = PassManager.parse(f"{root.name}(cse,canonicalize,cse)")
        passes.enable_verifier(False)
        passes.run(root)
        if prune_assertions(root):
            passes.run(root)
        while simplify_composites(root):
            passes.run(root)
    except ir.MLIRError as error:
        first = next(iter(error.error_diagnostics), None)
        if first is None:
            raise
        raise RuleError.at(place(first.location), ValueError(first.message)) from error
