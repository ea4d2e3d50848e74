"""Works around a fault in MLIR's vectorizer that reads the wrong elements.

It takes an index of the form ``i + rest`` to run along with the loop ``i``, and loads a whole
vector from there, without checking that ``rest`` stays the same. ``i - n * (i // n)`` is such an
index. Clamping it changes no valid index, and makes the vectorizer gather.
"""

from __future__ import annotations

from torch_mlir import ir

from torchlin_ir import emit


def _terms(value: ir.Value, varies: dict[ir.Value, set[int]]) -> list[ir.Value]:
    if value in varies and isinstance(value, ir.OpResult) and value.owner.name == "arith.addi":
        return [term for operand in value.owner.operands for term in _terms(operand, varies)]
    return [value]


def _is_mistaken(index: ir.Value, varies: dict[ir.Value, set[int]]) -> bool:
    terms = _terms(index, varies)
    return any(
        sum(not varies[term].isdisjoint(varies.get(other, ())) for other in terms) > 1
        for term in terms
        if term in varies and isinstance(term, ir.OpResult) and term.owner.name == "linalg.index"
    )


def _clamp(extract: ir.Operation, position: int) -> None:
    tensor, index = extract.operands[0], extract.operands[position]
    with ir.InsertionPoint(extract.parent), extract.location:
        size = emit.value("tensor.dim", index.type, tensor, emit.index(position - 1))
        last = emit.value("arith.subi", index.type, size, emit.index(1))
    with ir.InsertionPoint(extract), extract.location:
        below = emit.value("arith.minsi", index.type, index, last)
        extract.operands[position] = emit.value("arith.maxsi", index.type, below, emit.index(0))


def _guard(generic: ir.Operation) -> None:
    block = generic.regions[0].blocks[0]
    ops = emit.operations(block)
    if not any(op.name == "tensor.extract" for op in ops):
        return
    loops = range(len(generic.attributes["iterator_types"]))
    maps = [str(each).partition("->")[2] for each in generic.attributes["indexing_maps"]]
    #: The loops along which each value may change.
    varies = {
        argument: {n for n in loops if f"d{n}" in results}
        for argument, results in zip(block.arguments, maps, strict=True)
    }
    for op in ops:
        used = [x for inner in emit.walk(op) for x in inner.operands]
        along = set().union(*(varies.get(x, ()) for x in used))
        if op.name == "linalg.index":
            along = {op.attributes["dim"].value}
        varies.update(dict.fromkeys(op.results, along))
        for position in range(1, len(used)) if op.name == "tensor.extract" else ():
            if used[0] not in varies and _is_mistaken(used[position], varies):
                _clamp(op, position)


def guard_indices(root: ir.Operation) -> None:
    for op in emit.walk(root):
        if op.name == "linalg.generic":
            _guard(op)
