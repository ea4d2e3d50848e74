"""The function that IREE's virtual machine runs: it hands the arguments to the program.

A context keeps one arena from call to call. A program that finds it too small stops and says what
it needs, and runs again in a larger one. That is harmless: results are new buffers, globals are
written back last, and an input that is written in place gets the same writes again.
"""

from __future__ import annotations

from collections.abc import Sequence

from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.dtypes import I64
from torchlin_ir.names import (
    ARENA_FUNCTION,
    BRIEF,
    CONTROL_FUNCTION,
    INTERRUPTED,
    REPEATABLE,
    TENSOR_TYPE,
)
from torchlin_ir.scalar import Scalar, maximum, minimum
from torchlin_ir.size import Atom, Dim, Size, bounds
from torchlin_schedule.emitting import control_block as c
from torchlin_schedule.emitting import hal, words
from torchlin_schedule.emitting.program import messages_of
from torchlin_schedule.graph.elements import BYTES
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.plan import Function, Loop, Port
from torchlin_schedule.tiles.indices import Indices

_CONTROL, _ARENA, _WEIGHTS = (f"torchlin_{name}" for name in ("block", "arena", "weights"))
#: Memory that is never touched costs nothing, so the arena starts, and grows, generously.
_FOR_DYNAMIC_SIZES = 256 << 20
_MOST_SLACK = 2 << 30
_BRIEF_FLOPS = 10**10
#: Bytes of temporaries. Whole huge pages would be a multiple of fewer.
_WORTH_HUGE_PAGES = 3 << 20


def _workers(device: hal.Device) -> Scalar:
    return minimum(maximum(Scalar(device.workers(), I64), 1), c.MOST_WORKERS)


def binding_count(function: Function) -> int:
    return min(c.OWN_BINDINGS + len(function.outside), c.MOST_BINDINGS)


def is_brief(function: Function) -> bool:
    """Whether no call can take more than a moment, so that none needs to be interrupted."""
    steps, items = function.steps, function.body.walk()
    if function.has_dynamic_memory or any(isinstance(item, Loop) for item in items):
        return False
    is_known = all(isinstance(x.tasks, int) and x.kind != "general" for x in steps)
    return is_known and bounds(sum(step.flops for step in steps))[1] < _BRIEF_FLOPS


def is_repeatable(function: Function) -> bool:
    """Whether the wrapper does nothing for a call but hand over buffers, a new one for each result.

    A loop is ruled out too: its length may depend on data, and a repeated call cannot be stopped.
    """
    ports = [*function.inputs, *function.outputs]
    return (
        not function.state
        and all(port.shape is not None for port in ports)
        and all(port.is_early for port in function.outputs)
        and len(function.outside) == len(ports)
        and not any(isinstance(item, Loop) for item in function.body.walk())
    )


def emit_globals(functions: Sequence[Function], weights: ir.Attribute, length: int) -> None:
    for name in _CONTROL, _ARENA, _WEIGHTS:
        hal.declare_global(name, hal.BUFFER)
    nothing = ir.TypeAttr.get(ir.FunctionType.get([], []))
    with emit.body(emit.op("util.initializer", regions=1, function_type=nothing), []):
        device = hal.Device()
        device.load_executable()
        size = max(c.Ports.of(function).end for function in functions)
        hal.store_global(_CONTROL, control := device.allocate(emit.index(size)))
        with words.each(Scalar.of(c.BINDINGS // 8)) as n:
            hal.write(control, hal.index((n * 8).value), Scalar.of(0).value)
        heap = max(2 * f.memory + _FOR_DYNAMIC_SIZES * f.has_dynamic_memory for f in functions)
        arena = (_workers(device) + 1) * c.SCRATCH_BYTES + min(heap, _MOST_SLACK)
        hal.store_global(_ARENA, device.allocate(hal.index(arena.value)))
        device.hold(_WEIGHTS, weights, length)
        emit.op("util.return")
    if not all(map(is_brief, functions)):
        _export(CONTROL_FUNCTION, _CONTROL)
    elif any(map(is_repeatable, functions)):
        notes = ir.DictAttr.get({BRIEF: ir.StringAttr.get("1")})
        _export(CONTROL_FUNCTION, _CONTROL).attributes["iree.reflection"] = notes
    if any(function.memory >= _WORTH_HUGE_PAGES for function in functions):
        _export(ARENA_FUNCTION, _ARENA)


def _export(name: str, buffer: str) -> ir.Operation:
    kind = ir.TypeAttr.get(ir.FunctionType.get([], [emit.type_(hal.BUFFER)]))
    function = emit.op("func.func", regions=1, sym_name=ir.StringAttr.get(name), function_type=kind)
    with emit.body(function, []):
        emit.op("func.return", [hal.load_global(buffer)])
    return function


def _declaration(function: ir.Operation) -> str:
    """As IREE describes a function of tensors."""
    kind = function.attributes["function_type"].value

    def listed(stem: str, key: str, types: Sequence[ir.Type]) -> str:
        notes = function.attributes[key] if key in function.attributes else [()] * len(types)
        ports = enumerate(zip(types, notes, strict=True))
        return ", ".join(f"%{stem}{n}: {t}{f' {a}' if len(a) else ''}" for n, (t, a) in ports)

    inputs = listed("input", "arg_attrs", kind.inputs)
    outputs = listed("output", "res_attrs", kind.results)
    return f"sync func @{function.attributes['sym_name'].value}({inputs}) -> ({outputs})"


class _Wrapper:
    def __init__(self, function: Function, export: str) -> None:
        self.function, self.export, self.ports = function, export, c.Ports.of(function)
        self.device, self.control = hal.Device(), hal.load_global(_CONTROL)
        self.atoms: dict[Atom, ir.Value] = {}
        self.size = Indices(self.atoms.__getitem__)
        self.buffers: dict[Buffer, ir.Value] = {}
        self.given: dict[Buffer, ir.Value] = {}

    def take(self, number: int, given: ir.Value) -> None:
        port, offsets = self.function.inputs[number], iter(self.ports.inputs[number])
        if port.shape is None:
            hal.write(self.control, next(offsets), _as_word(given))
            return
        for axis, size in enumerate(port.shape):
            if isinstance(size, Dim) and size.atom is not None:
                at = ir.IntegerAttr.get(ir.IndexType.get(), axis)
                found = hal.word(hal.value("hal.buffer_view.dim", "index", given, index=at))
                self.atoms[size.atom] = found
                hal.write(self.control, next(offsets), found)
        assert isinstance(port.value, Buffer)
        shape = [hal.index(self.size(size)) for size in port.shape]
        hal.check_view(given, f"input{number}", port.value.element, shape)
        self.buffers[port.value] = hal.value("hal.buffer_view.buffer", hal.BUFFER, given)
        self.given[port.value] = given

    def _result(self, port: Port, shape: Sequence[Scalar]) -> tuple[ir.Value, ir.Value, ir.Value]:
        """A new buffer, its bytes, and its view."""
        assert isinstance(port.value, Buffer)
        size = Scalar.of(BYTES[port.value.element])
        for each in shape:
            size *= each
        # The pool reuses exact sizes only, and would keep a buffer for each that it has seen.
        buffer = self.device.allocate(hal.index(maximum(size, 64).value), pooled=size.is_constant)
        used, sizes = hal.index(size.value), [hal.index(each.value) for each in shape]
        return buffer, used, hal.view(buffer, used, port.value.element, sizes)

    def _known(self, size: Size) -> Scalar:
        """A size can be negative only for inputs that a check of the program turns down."""
        return (
            maximum(Scalar(self.size(size), I64), 0) if isinstance(size, Dim) else Scalar.of(size)
        )

    def early_result(self, port: Port) -> ir.Value:
        assert isinstance(port.value, Buffer) and port.shape is not None
        if port.value in self.given:
            return self.given[port.value]
        self.buffers[port.value], _, view = self._result(port, list(map(self._known, port.shape)))
        return view

    def _attempt(self) -> ir.Value:
        for name, buffer in self.function.state.items():
            stored = hal.load_global(name, buffer.element, "ml_program.global_load")
            hal.write(self.control, self.ports.state[buffer], stored)
        own = [hal.load_global(_ARENA), hal.load_global(_WEIGHTS)]
        buffers = [*own, *(self.buffers[buffer] for buffer in self.function.outside)]
        room = binding_count(self.function) - 1
        is_shared = any(bounds(step.tasks)[1] > 1 for step in self.function.steps)
        workers = _workers(self.device) if is_shared else Scalar.of(1)
        with self.device.commands() as commands:
            for first in reversed(range(0, len(buffers), room)):
                some = [self.control, *(buffers + [self.control] * room)[first : first + room]]
                count = emit.index(1) if first else hal.index(workers.value)
                commands.dispatch(self.export, count, first, some)
                if first:
                    commands.barrier()
        is_short = Scalar(hal.read(self.control, c.STATUS), I64) == c.OUT_OF_MEMORY
        with words.when(is_short):
            needed = Scalar(hal.read(self.control, c.NEEDED), I64)
            larger = hal.index((needed + minimum(3 * needed, _MOST_SLACK)).value)
            hal.store_global(_ARENA, self.device.allocate(larger))
        return is_short.value

    def run(self) -> None:
        hal.until(self._attempt)
        status = Scalar(hal.read(self.control, c.STATUS), I64)
        with words.when(status != c.RUNNING):
            hal.require((status != c.INTERRUPTED).value, INTERRUPTED)
            for number, message in enumerate(messages_of(self.function), c.FIRST_CHECK):
                hal.require((status != number).value, message)
        for name, buffer in self.function.state.items():
            stored = hal.read(self.control, self.ports.state[buffer], buffer.element)
            hal.store_global(name, stored, "ml_program.global_store")

    def late_results(self, types: Sequence[ir.Type]) -> dict[int, ir.Value]:
        results, copies = {}, []
        for n, port in enumerate(self.function.outputs):
            offsets = self.ports.outputs[n]
            if port.shape is None:
                kind = "i64" if isinstance(types[n], ir.IndexType) else str(types[n])
                scalar = hal.read(self.control, offsets[0], kind)
                results[n] = scalar if scalar.type == types[n] else hal.index(scalar)
            elif not port.is_early:
                start, *found = (Scalar(hal.read(self.control, at), I64) for at in offsets)
                shape = [found.pop(0) if isinstance(x, Dim) else Scalar.of(x) for x in port.shape]
                buffer, size, results[n] = self._result(port, shape)
                copies.append((hal.index(start.value), buffer, size))
        if copies:
            with self.device.commands() as commands:
                for copy in copies:
                    commands.copy(hal.load_global(_ARENA), *copy)
        return results


def _as_word(scalar: ir.Value) -> ir.Value:
    return hal.word(scalar) if isinstance(scalar.type, ir.IndexType) else scalar


def emit_wrapper(old: ir.Operation, function: Function, export: str) -> None:
    """Replaces the function ``old``."""
    kind, view = old.attributes["function_type"].value, emit.type_(hal.VIEW)
    inputs, outputs = (
        [view if isinstance(each, ir.RankedTensorType) else each for each in types]
        for types in (kind.inputs, kind.results)
    )
    attributes = {name: old.attributes[name] for name in old.attributes}
    notes = {note.name: note.attr for note in attributes.get("iree.reflection", ())}
    notes["iree.abi.declaration"] = ir.StringAttr.get(_declaration(old))
    if is_repeatable(function):
        notes[REPEATABLE] = ir.StringAttr.get("1")
    attributes |= {
        TENSOR_TYPE: attributes["function_type"],
        "function_type": ir.TypeAttr.get(ir.FunctionType.get(inputs, outputs)),
        "iree.abi.stub": ir.UnitAttr.get(),
        "iree.reflection": ir.DictAttr.get(notes),
    }
    with ir.InsertionPoint(old):
        new = emit.op("func.func", [], [], 1, **attributes)
    old.erase()
    with emit.body(new, inputs) as arguments:
        wrapper = _Wrapper(function, export)
        for number, argument in enumerate(arguments):
            wrapper.take(number, argument)
        results = {n: wrapper.early_result(x) for n, x in enumerate(function.outputs) if x.is_early}
        wrapper.run()
        results |= wrapper.late_results(outputs)
        emit.op("func.return", [results[n] for n in range(len(outputs))])
