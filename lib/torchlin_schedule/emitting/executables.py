"""Wraps kernels as IREE executables, and dispatches them.

These bindings do not know IREE's dialects. The ops are made unregistered, and ``iree-compile``
reads them as its own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir._mlir_libs._mlirDialectsIRDL import load_dialects

from torchlin_ir import constants, emit
from torchlin_ir.constants import Array
from torchlin_ir.size import Atom, Dim, Size, dynamic_part, static_part, to_index
from torchlin_schedule.emitting import vector
from torchlin_schedule.emitting.kernel import Kernel
from torchlin_schedule.graph.expression import Buffer, Load
from torchlin_schedule.graph.layout import Shape, View
from torchlin_schedule.machine import Machine

_HAND_WRITTEN = b"translation_info<pipeline = #iree_codegen.no_pipeline>"


def _declare_scratch_space() -> None:
    """MLIR takes no unregistered attribute as a memory space, so this one is declared in IRDL."""
    if ir.Context.current.is_dialect_loaded("iree_codegen"):
        return
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        dialect = emit.op("irdl.dialect", regions=1, sym_name=ir.StringAttr.get("iree_codegen"))
    with emit.body(dialect, []):
        space = emit.op("irdl.attribute", regions=1, sym_name=ir.StringAttr.get("workgroup_local"))
        space.regions[0].blocks.append()
    load_dialects(module)


@dataclass(frozen=True)
class Dispatch:
    """One run of a kernel."""

    kind: str
    location: ir.Location
    #: The arithmetic that the model asks for, whether or not the kernel needs all of it.
    flops: Size
    #: If the program is timed: a tensor with each task's first and last clock reading.
    clock: ir.Value | None


@dataclass(frozen=True)
class PackedMatrix:
    """[depth, column] weights that ``buffer`` holds unscaled, in panels of ``columns``."""

    weights: Array
    buffer: Buffer
    width: int
    columns: int


class Program:
    """The kernels of one module."""

    def __init__(self, module: ir.Operation, machine: Machine, winograd: bool, timed: bool) -> None:
        self.machine = machine
        self.winograd = winograd
        self.dispatches: list[Dispatch] = []
        #: Copies in another layout that the current block has, by source buffer, view and layout.
        self.copies: dict[tuple[Buffer, View, View], Load] = {}
        self.matrices: list[PackedMatrix] = []
        self._module = module
        self._timed = timed
        self._names: dict[str, str] = {}
        self._taken = {
            op.attributes["sym_name"].value
            for op in emit.operations(module.regions[0].blocks[0])
            if "sym_name" in op.attributes
        }

    def run(
        self, kind: str, tasks: Size, out: Buffer, body: Callable[[Kernel], None], flops: Size = 0
    ) -> None:
        """Dispatches ``body`` for each of ``tasks`` tasks, which between them fill ``out``."""
        results = [out, Buffer("i64", 2 * tasks)] if self._timed else [out]
        with ir.Location.unknown():
            name, arguments = self._define(kind, tasks, results, body)
        operands: list[ir.Value] = []
        sizes: list[Size] = []
        for argument in arguments:
            if isinstance(argument, Atom):
                operands.append(argument.args[0])
            else:
                operands.append(self._tensor(argument))
                sizes += argument.dynamic
        written = dynamic_part(buffer.size for buffer in results)
        op = emit.op(
            "flow.dispatch",
            [to_index(tasks), *operands, *map(to_index, sizes), *written],
            [
                ir.RankedTensorType.get(static_part([b.size]), emit.type_(b.element))
                for b in results
            ],
            entry_points=ir.ArrayAttr.get([ir.SymbolRefAttr.get([name, name])]),
            **emit.segments(1, len(operands), len(sizes), len(written)),
        )
        out.value, out.job = op.results[0], None
        out.dynamic = (out.size,) if isinstance(out.size, Dim) else ()
        clock = op.results[1] if self._timed else None
        self.dispatches.append(Dispatch(kind, op.location, flops, clock))

    def _tensor(self, buffer: Buffer) -> ir.Value:
        if buffer.value is None:
            assert buffer.array is not None
            elements = constants.to_attribute(buffer.array, emit.type_(buffer.element), "packed")
            buffer.value = constants.emit_constant(elements)
        return buffer.value

    def _define(
        self, kind: str, tasks: Size, results: list[Buffer], body: Callable[[Kernel], None]
    ) -> tuple[str, list[Buffer | Atom]]:
        """Builds the executable, unless there is one just like it. Gives its name and inputs."""
        _declare_scratch_space()
        module = ir.Operation.create("builtin.module", regions=1, ip=False)
        with emit.body(module, []):
            function = emit.op("func.func", regions=1, sym_name=ir.StringAttr.get(kind))
        with emit.body(function, []):
            kernel = Kernel(function.regions[0].blocks[0], self.machine, tasks)
            self._read_clock(kernel, results, 0)
            body(kernel)
            self._read_clock(kernel, results, 1)
            emit.op("func.return")
        for result in results:  # A dispatch passes its results last.
            position, old = kernel.arguments.index(result), list(kernel.block.arguments)
            new = kernel.block.add_argument(old[position].type, ir.Location.unknown())
            old[position].replace_all_uses_with(new)
            kernel.block.erase_argument(position)
            del kernel.arguments[position]
        types = [argument.type for argument in kernel.block.arguments]
        function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, []))
        function.attributes["translation_info"] = ir.OpaqueAttr.get(
            "iree_codegen", _HAND_WRITTEN, ir.NoneType.get()
        )
        text = module.get_asm(print_generic_op_form=True)
        if text not in self._names:
            number = len(self._names)
            while (name := f"{kind}_{number}") in self._taken:
                number += 1
            self._taken.add(name)
            self._names[text] = name
            function.attributes["sym_name"] = ir.StringAttr.get(name)
            self._wrap(name, module)
        return self._names[text], kernel.arguments

    def _read_clock(self, kernel: Kernel, results: list[Buffer], slot: int) -> None:
        if self._timed:
            now = vector.intrinsic(self.machine.clock, emit.type_("i64"))
            kernel.memory(results[1]).store(2 * kernel.task + slot, vector.broadcast(now, 1))

    def _wrap(self, name: str, module: ir.Operation) -> None:
        symbol = ir.StringAttr.get(name)
        with ir.InsertionPoint.at_block_begin(self._module.regions[0].blocks[0]):
            private = ir.StringAttr.get("private")
            executable = emit.op(
                "stream.executable", regions=1, sym_name=symbol, sym_visibility=private
            )
        with emit.body(executable, []):
            entry = ir.FlatSymbolRefAttr.get(name)
            export = emit.op(
                "stream.executable.export", regions=1, sym_name=symbol, function_ref=entry
            )
            with emit.body(export, [ir.IndexType.get()]) as (tasks,):
                emit.op("stream.return", [tasks, emit.index(1), emit.index(1)])
            ir.InsertionPoint.current.insert(module)
            emit.op("stream.executable.end")

    def as_tensor(self, buffer: Buffer, kind: ir.Type, shape: Shape) -> ir.Value:
        """``buffer``, which is in row-major order, as a tensor of type ``kind``."""
        pairs = zip(kind.shape, shape, strict=True)
        sizes = [to_index(size) for static, size in pairs if static == emit.DYNAMIC]
        return emit.value(
            "flow.tensor.reshape",
            kind,
            self._tensor(buffer),
            *map(to_index, buffer.dynamic),
            *sizes,
            **emit.segments(1, len(buffer.dynamic), len(sizes)),
        )
