"""Keeps each kernel within the 32 buffers that IREE's runtime can bind to it.

IREE compiles a kernel with more, and then cannot load the module. So an op with many operands is
split, and a chain of elementwise ops is cut where IREE could fuse it to such a kernel.
"""

from __future__ import annotations

from collections.abc import Iterable

from torch_mlir import ir

from torchlin_conversion.builders.structured import blank
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.iree_faults.look_ups import hidden
from torchlin_conversion.iree_faults.reading import (
    behind_views,
    is_tensor,
    producer,
)
from torchlin_ir import emit
from torchlin_ir.dtypes import stored_as

#: The most tensors that a part of a split op reads.
_MOST = 16
#: The most tensors of fused elementwise ops. A reduction or a product may join them with its own.
_MOST_FUSED = 24


def _used(op: ir.Operation) -> list[ir.Value]:
    return [x for inner in emit.walk(op) for x in inner.operands]


def _looked_into(kernel: ir.Operation) -> set[ir.Value]:
    return {op.operands[0] for op in emit.walk(kernel) if op.name == "tensor.extract"}


def _is_map(kernel: ir.Operation) -> bool:
    """Whether each step gives one element of each result, and reads none."""
    arguments = list(kernel.regions[0].blocks[0].arguments)
    outputs = arguments[len(arguments) - len(kernel.results) :]
    return (
        bool(outputs)
        and list(kernel.attributes["indexing_maps"])[-1].value.is_permutation
        and all(next(iter(x.uses), None) is None for x in outputs)
    )


class _Splitter:
    """Stores values of a body in tensors, until each part of the body needs few tensors."""

    def __init__(self, kernel: ir.Operation) -> None:
        self.kernel, block = kernel, kernel.regions[0].blocks[0]
        *self.ops, self.end = emit.operations(block)
        self.maps = list(kernel.attributes["indexing_maps"])
        #: The values of the body that are elements of a tensor, with that tensor and its map.
        self.stored = {x: (kernel.operands[n], self.maps[n]) for n, x in enumerate(block.arguments)}

    def _needs(self, values: Iterable[ir.Value]) -> tuple[list[ir.Operation], list[ir.Value]]:
        """The ops that compute ``values``, and the stored values and tensors that they read."""
        wanted, ops = dict.fromkeys(values), []
        for op in reversed(self.ops):
            if any(x in wanted and x not in self.stored for x in op.results):
                ops.append(op)
                wanted.update(dict.fromkeys(_used(op)))
        return ops[::-1], [x for x in wanted if x in self.stored or is_tensor(x)]

    def _emit(
        self, values: list[ir.Value], outputs: list[ir.Value], maps: list[ir.Attribute]
    ) -> list[ir.Value]:
        ops, sources = self._needs(values)
        elements = [x for x in sources if x in self.stored]
        inputs = [self.stored[x][0] for x in elements]
        part = emit.op(
            "linalg.generic",
            [*inputs, *outputs],
            [x.type for x in outputs],
            1,
            indexing_maps=ir.ArrayAttr.get([*(self.stored[x][1] for x in elements), *maps]),
            iterator_types=self.kernel.attributes["iterator_types"],
            **emit.segments(len(inputs), len(outputs)),
        )
        with emit.body(part, [x.type for x in (*elements, *values)]) as arguments:
            copies = emit.cloned(ops, dict(zip(elements, arguments, strict=False)))
            emit.op("linalg.yield", [copies.get(x, x) for x in values])
        return list(part.results)

    def _store(self, value: ir.Value) -> None:
        shape = Tensor.wrap(self.kernel.operands[len(self.maps) - 1]).shape
        out = blank(shape, stored_as(str(value.type))).value
        self.stored[value] = self._emit([value], [out], self.maps[-1:])[0], self.maps[-1]

    def run(self) -> None:
        sources: dict[ir.Value, set[ir.Value]] = {}

        def sources_of(x: ir.Value) -> set[ir.Value]:
            return {x} if x in self.stored or is_tensor(x) else sources.get(x, set())

        for op in self.ops:
            used = list(dict.fromkeys(_used(op)))
            for x in sorted(used, key=lambda x: -len(sources_of(x))):
                is_full = len(set().union(*map(sources_of, used))) > _MOST
                if is_full and len(sources_of(x)) > 1 and not isinstance(x.type, ir.IndexType):
                    self._store(x)
            sources.update(dict.fromkeys(op.results, set().union(*map(sources_of, used))))
        count = len(self.kernel.results)
        outputs = list(self.kernel.operands)[-count:]
        results = self._emit(list(self.end.operands), outputs, self.maps[-count:])
        for old, new in zip(self.kernel.results, results, strict=True):
            old.replace_all_uses_with(new)


def _limit_fusion(kernels: list[ir.Operation]) -> None:
    #: For the result of an elementwise op, the buffers of the largest kernel that may end in it.
    behind: dict[ir.Value, set[ir.Value]] = {}
    for kernel in kernels:
        inputs = list(kernel.operands)[: len(kernel.operands) - len(kernel.results)]
        total = _looked_into(kernel) | {x for x in inputs if behind_views(x) not in behind}
        for position, operand in enumerate(inputs):
            more = behind.get(behind_views(operand), set())
            if more and len(total | more) > _MOST_FUSED:
                with ir.InsertionPoint(kernel), kernel.location:
                    kernel.operands[position] = hidden(operand)
                more = {operand}
            total |= more
        if "reduction" not in str(kernel.attributes["iterator_types"]):
            total = {x for x in total if producer(x) != "arith.constant"}  # They share a buffer.
            stored = {x for x in kernel.results if len({use.owner for use in x.uses}) > 1}
            behind.update(dict.fromkeys(kernel.results, total | stored))


def guard_bindings(root: ir.Operation) -> None:
    def kernels() -> list[ir.Operation]:
        return [op for op in emit.walk(root) if op.name == "linalg.generic"]

    for kernel in kernels():
        if len({*kernel.operands, *_looked_into(kernel)}) > _MOST_FUSED and _is_map(kernel):
            with ir.InsertionPoint(kernel), kernel.location:
                _Splitter(kernel).run()
            kernel.erase()
    _limit_fusion(kernels())
