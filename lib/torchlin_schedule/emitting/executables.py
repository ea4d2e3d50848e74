"""Turns the plans of a module into IR: one executable, and a wrapper for each function."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from torchlin_ir import constants, emit
from torchlin_schedule.emitting import entries, hal, heap, threads, wrapper
from torchlin_schedule.emitting.manifest import globals_of, packing_of
from torchlin_schedule.emitting.program import Program
from torchlin_schedule.graph.plan import Function, Overwrite, Step, Weights, called
from torchlin_schedule.graph.template import abstracted
from torchlin_schedule.machine import Machine
from torchlin_schedule.tiles import llvm
from torchlin_schedule.tiles.builder import PARAMETERS, KernelBuilder

#: The number of inputs and the result of each support function that others call.
_SUPPORT = heap.FUNCTIONS | threads.FUNCTIONS
_TO_LLVM = (
    "cse,convert-complex-to-standard,convert-scf-to-cf,"
    "arith-emulate-unsupported-floats{source-types=bf16 target-type=f32},"
    "arith-expand{include-bf16},convert-to-llvm{allow-pattern-rollback=false},"
    "reconcile-unrealized-casts"
)


class Library(Protocol):
    """Takes the code unit by unit, to compile it apart. A name stands for a unit's content."""

    def expect(self, units: int) -> None: ...

    def has(self, name: str) -> bool: ...

    def add(self, name: str, symbols: Sequence[str], module: ir.Operation) -> None: ...

    def add_entries(self, name: str, exports: Mapping[str, int], module: ir.Operation) -> None:
        """The last unit. ``exports`` has the number of bindings of each of its functions."""

    def link(self, entries: str) -> bytes:
        """An executable for IREE's runtime, of all the units that were asked for or added."""


class TargetCode(NamedTuple):
    """The plans of a module's functions for one CPU, and the library that compiles for it."""

    machine: Machine
    functions: Sequence[Function]
    library: Library


def _module(fill: Callable[[], object]) -> ir.Operation:
    module = ir.Operation.create("builtin.module", regions=1, ip=False).operation
    with emit.body(module, []):
        fill()
    return module


def kernel_module(name: str, step: Step, machine: Machine) -> ir.Operation:
    """Emits the kernel of ``step`` as the function ``name`` of a new module."""
    (kernel, tasks), arguments = abstracted((step.kernel, step.tasks), step.template)

    def fill() -> None:
        with llvm.function(name, PARAMETERS, "void", "no_inline") as parameters:
            kernel.task(KernelBuilder(machine, parameters, arguments, tasks))

    return _module(fill)


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def _content(module: ir.Operation) -> str:
    module.write_bytecode(bytecode := io.BytesIO())
    return _digest(bytecode.getvalue())


def _declare_support() -> None:
    for symbol, (inputs, result) in _SUPPORT.items():
        llvm.declare(symbol, ["i64"] * inputs, result)


class Units:
    """Hands code to a library, unit by unit."""

    def __init__(self, machine: Machine, library: Library) -> None:
        self.machine, self.library = machine, library
        self.kernels: dict[str, str] = {}
        # It prepares its patterns at the first run, which takes longer than a small kernel does.
        self._passes = PassManager.parse(f"builtin.module({_TO_LLVM})")
        self._passes.enable_verifier(False)

    def lowered(self, module: ir.Operation) -> ir.Operation:
        module.verify()
        self._passes.run(module)
        return module

    def _unit(self, name: str, symbols: Sequence[str], fill: Callable[[], object]) -> None:
        if not self.library.has(name):
            self.library.add(name, symbols, self.lowered(_module(fill)))

    def support(self) -> None:
        def fill() -> None:
            heap.define_heap()
            threads.define_threads(self.machine)

        self._unit(f"support_{_digest(self.machine)}", list(_SUPPORT), fill)

    def kernel(self, step: Step) -> None:
        name = self.kernels[step.template.key] = (
            f"{step.kind}_{_digest(step.template.key, self.machine)}"
        )

        if not self.library.has(name):
            self.library.add(name, [name], self.lowered(kernel_module(name, step, self.machine)))

    def program(self, functions: Sequence[Function], number: int, weights: Weights) -> str:
        """Emits the program of one function. Gives its name, which stands for its content."""

        def fill() -> None:
            Program(
                self.machine,
                functions[number],
                list(globals_of(functions)),
                weights.offsets,
                lambda step: self.kernels[step.template.key],
            ).define("program", f"part_{number}")
            _declare_support()
            for symbol in self.kernels.values():
                llvm.declare(symbol, PARAMETERS)

        module = _module(fill)
        unit = f"program_{_content(module)}"
        if not self.library.has(unit):
            ir.SymbolTable.set_symbol_name(ir.SymbolTable(module)["program"], unit)
            self.library.add(unit, [unit], self.lowered(module))
        return unit

    def programs(self, functions: Sequence[Function], weights: Weights, more: int = 0) -> list[str]:
        """Emits all that the functions run, and gives their programs. ``more`` units follow."""
        steps = distinct_steps(functions)
        self.library.expect(1 + len(steps) + len(functions) + more)
        self.support()
        for step in steps:
            self.kernel(step)
        return [self.program(functions, n, weights) for n in range(len(functions))]

    def host(self, symbols: Sequence[str], fill: Callable[[], object]) -> None:
        """Emits a host of the ABI, which may call the support functions."""

        def with_support() -> None:
            _declare_support()
            fill()

        module = _module(with_support)
        if not self.library.has(unit := f"host_{_content(module)}"):
            self.library.add(unit, symbols, self.lowered(module))

    def entries(self, programs: Sequence[str], bindings: int) -> str:
        """Emits the ways into ``programs``. Gives the name of their unit."""
        exports = entries.exports(len(programs), bindings)

        def fill() -> None:
            _declare_support()
            entries.define_entries(programs)

        unit = f"entries_{_digest(programs, exports)}"
        if not self.library.has(unit):
            self.library.add_entries(unit, exports, self.lowered(_module(fill)))
        return unit


def distinct_steps(functions: Sequence[Function]) -> list[Step]:
    """One step for each kernel."""
    items = (x.copy if isinstance(x, Overwrite) else x for f in functions for x in f.body.walk())
    return list({x.template.key: x for x in items if isinstance(x, Step)}.values())


def _block(size: int, pieces: Iterable[constants.Array] = ()) -> ir.Attribute:
    data, end = np.zeros(max(size, constants.INLINE_LIMIT + 1), np.uint8), 0
    for piece in pieces:
        data[end : (end := end + piece.size)] = piece
    return constants.to_attribute(data, emit.type_("i8"), "packed")


def _linked(
    machine: Machine,
    functions: Sequence[Function],
    weights: Weights,
    library: Library,
    number: int = 0,
) -> Callable[[], None]:
    """Hands all code to ``library``. Gives a function that waits for it, and emits the result."""
    code = Units(machine, library)
    programs = code.programs(functions, weights, more=1)
    unit = code.entries(programs, wrapper.binding_count(functions))
    architecture = "arm_64" if machine.is_arm else "x86_64"
    return lambda: hal.define_executable(library.link(unit), architecture, number)


def code_module(
    machine: Machine, function: Function, weights: Weights, library: Library
) -> ir.Module:
    """Makes a module of nothing but code, for a host that holds the weights and globals itself."""
    with emit.stage(context := emit.new_context()):
        context.allow_unregistered_dialects = True
        define_executable = _linked(machine, [function], weights, library)
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            define_executable()
            wrapper.emit_loader()
    return module


def emit_module(
    module: ir.Operation, codes: Sequence[TargetCode], weights: Weights, stand_in: int
) -> None:
    """Replaces the functions of ``module`` that have a plan.

    IREE's virtual machine calls the first of ``codes``. The others are only exported.
    """
    definitions = [
        _linked(x.machine, x.functions, weights, x.library, n) for n, x in enumerate(codes)
    ]
    functions = codes[0].functions
    data = _block(stand_in) if stand_in else _block(weights.size, weights.pieces())
    symbols = ir.SymbolTable(module)
    packing = packing_of(functions, weights)
    old = [symbols[function.name].operation for function in called(functions)]
    with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
        for define_executable in definitions:
            define_executable()
        wrapper.emit_globals(functions, data, max(weights.size, data.type.shape[0]), packing)
        for number, code in enumerate(codes[1:], 1):
            assert list(globals_of(code.functions)) == list(globals_of(functions))
            wrapper.emit_better_exporter(
                code.functions, number, packing_of(code.functions, weights)
            )
    for number, function in enumerate(old):
        wrapper.emit_wrapper(function, functions, number, packing)
