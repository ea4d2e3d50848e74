"""Passes on composites. MLIR's own take any call to have effects, and so leave these alone."""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.composites import KEEP, calls_in, composites_of, enclosing_module, inline_call


def _erase_unused(module: ir.Operation) -> None:
    while symbols := composites_of(module):
        used = {call.attributes["callee"].value for call in calls_in(module, symbols)}
        for name in symbols.keys() - used:
            symbols[name].erase()
        if symbols.keys() <= used:
            return


def _modules(root: ir.Operation) -> list[ir.Operation]:
    """Lists the modules that hold the composites which ``root`` may call."""
    module = enclosing_module(root)
    if module is None:
        return []
    ops = emit.operations(module.regions[0].blocks[0]) if module == root else []
    return [module, *(m for op in ops if op.name == "builtin.module" for m in _modules(op))]


def _own_calls(root: ir.Operation, module: ir.Operation) -> list[ir.Operation]:
    calls = calls_in(module if root.name == "builtin.module" else root, composites_of(module))
    return [call for call in calls if enclosing_module(call) == module]


def _merge_functions(root: ir.Operation, module: ir.Operation) -> None:
    """Points all calls of equal functions at the first. A callee stands before its callers."""
    callers: dict[str, list[ir.Operation]] = {}
    for call in _own_calls(root, module):
        callers.setdefault(call.attributes["callee"].value, []).append(call)
    first: dict[str, str] = {}
    for name, function in composites_of(module).items():
        text = function.get_asm(use_local_scope=True, assume_verified=True)
        twin = first.setdefault(text.partition("(")[2], name)
        for call in callers.get(name, ()):
            call.attributes["callee"] = ir.FlatSymbolRefAttr.get(twin)


def simplify_composites(root: ir.Operation) -> bool:
    """Merges equal functions and equal calls, and erases unused ones. True if a call has gone."""
    changed = False
    for module in _modules(root):
        _merge_functions(root, module)
        first: dict[tuple[object, ...], ir.Operation] = {}
        calls = _own_calls(root, module)
        for call in calls:
            twin = first.setdefault((call.block, call.attributes["callee"], *call.operands), call)
            for old, new in zip(call.results, twin.results, strict=True) if twin != call else ():
                old.replace_all_uses_with(new)
        for call in reversed(calls):
            if all(next(iter(result.uses), None) is None for result in call.results):
                call.erase()
                changed = True
        _erase_unused(module)
    return changed


def separate_composites(root: ir.Operation) -> None:
    """Gives each call its own function. IREE fails on one that it keeps, and that two call."""
    for module in _modules(root):
        functions = composites_of(module)
        called = set()
        pending = _own_calls(root, module) if functions else []
        for call in pending:
            name = call.attributes["callee"].value
            if name in called:
                symbols = ir.SymbolTable(module)
                copy = functions[name].clone(ir.InsertionPoint.after(functions[name])).operation
                call.attributes["callee"] = ir.FlatSymbolRefAttr.get(symbols.insert(copy).value)
                functions[copy.attributes["sym_name"].value] = copy
                pending += calls_in(copy, functions)
            called.add(name)


def inline_composites(root: ir.Operation, users_too: bool = False) -> bool:
    """Puts each composite's body in the place of its calls. True if there was one."""
    changed = False
    for module in _modules(root):
        symbols = composites_of(module)
        for _ in symbols:  # Each round takes one level of nesting.
            calls = [(x, symbols[x.attributes["callee"].value]) for x in _own_calls(root, module)]
            calls = [pair for pair in calls if users_too or KEEP not in pair[1].attributes]
            if not calls:
                break
            for call, function in calls:
                inline_call(call, function)
            changed = True
        _erase_unused(module)
    return changed
