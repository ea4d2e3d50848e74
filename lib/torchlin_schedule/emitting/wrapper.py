"""IREE's virtual machine as a host: the functions that make a ``.vmfb`` an ordinary module.

Each supplies buffers and workgroups to the compiled code, as ``torchlin_ir.abi`` describes. A
context keeps one frame and one arena from call to call.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

from torch_mlir import ir

from torchlin_ir import abi, emit
from torchlin_ir.dtypes import I64
from torchlin_ir.names import TENSOR_TYPE
from torchlin_ir.scalar import Scalar, maximum, minimum
from torchlin_ir.size import Dim
from torchlin_schedule.emitting import entries, hal
from torchlin_schedule.emitting.manifest import globals_of, layout_of, manifest_of
from torchlin_schedule.emitting.words import Word
from torchlin_schedule.graph.elements import BYTES
from torchlin_schedule.graph.expression import Buffer
from torchlin_schedule.graph.plan import Function, called
from torchlin_schedule.tiles.flow import Flow

_FRAME, _ARENA, _WEIGHTS, _GLOBALS = (
    f"torchlin_{name}" for name in ("frame", "arena", "weights", "globals")
)
#: With an archive: the block of all weights, which is null until the first call has packed it.
_PACKED = "torchlin_packed"
#: IREE's limit for one dispatch.
_MOST_BINDINGS = 32
_LEAST_BYTES = 64


def binding_count(functions: Sequence[Function]) -> int:
    """Gives the number of bindings of ``entries.BIND``: the frame, and as many others as serve."""
    return min(1 + max(layout_of(f).results.stop - abi.ARENA for f in functions), _MOST_BINDINGS)


def _allocate_words(device: hal.Device, count: int) -> ir.Value:
    return device.allocate(emit.index(max(8 * count, _LEAST_BYTES)))


def _store_globals(types: Mapping[str, str], names: Sequence[str]) -> None:
    """Copies globals of the virtual machine to where the compiled code has them."""
    for n, (name, kind) in enumerate(types.items()):
        if name in names:
            stored = hal.load_global(name, kind, "ml_program.global_load")
            hal.write(hal.load_global(_GLOBALS), 8 * n, stored)


def _locate(device: hal.Device, functions: int, others: Sequence[ir.Value]) -> None:
    """Ends the function that exports the addresses."""
    table = _allocate_words(device, abi.TABLE_ENTRIES + functions)
    with device.commands() as commands:
        commands.dispatch(entries.LOCATE, emit.index(1), 0, [table, *(others or [table] * 2)])
    emit.op("func.return", [table, hal.executable(device.target)])


def _export(device: hal.Device, functions: Sequence[Function]) -> None:
    """Hands over the code, the weights and the globals."""
    types = globals_of(functions)
    _store_globals(types, list(types))
    _locate(device, len(functions), [*map(hal.load_global, (_WEIGHTS, _GLOBALS))])


def _reflection(texts: Mapping[str, str], packing: abi.Packing | None) -> dict[str, ir.Attribute]:
    texts = {**texts, **({abi.PACKING_KEY: packing.to_json()} if packing else {})}
    notes = {name: ir.StringAttr.get(text) for name, text in texts.items()}
    return {"iree.reflection": ir.DictAttr.get(notes)} if notes else {}


def _exporter(name: str, **notes: ir.Attribute) -> ir.Operation:
    kind = hal.function_type([], [hal.BUFFER, hal.EXECUTABLE])
    notes |= {"sym_name": ir.StringAttr.get(name), "iree.abi.stub": ir.UnitAttr.get()}
    return emit.op("func.func", [], [], 1, function_type=kind, **notes)


def _initializer() -> ir.Operation:
    return emit.op("util.initializer", regions=1, function_type=hal.function_type([], []))


def emit_globals(
    functions: Sequence[Function], weights: ir.Attribute, length: int, packing: abi.Packing | None
) -> None:
    """Emits what a context holds, and the function that hands it to other hosts."""
    types = globals_of(functions)
    for name in _FRAME, _ARENA, _WEIGHTS, _GLOBALS:
        hal.declare_global(name, hal.BUFFER)
    with emit.body(_initializer(), []):
        device, k = hal.Device(), Flow()
        device.load_executable()
        frame = _allocate_words(device, max(layout_of(f).words for f in functions))
        for n in k.range(abi.PORTS):
            hal.write(frame, hal.index(k.index(8 * n)), k.index(0))
        hal.store_global(_FRAME, frame)
        hal.store_global(_ARENA, _allocate_words(device, 0))
        hal.store_global(_GLOBALS, _allocate_words(device, len(types)))
        device.hold(_WEIGHTS, weights, length)
        emit.op("util.return")
    with emit.body(_exporter(abi.EXPORT_FUNCTION, **_reflection({}, packing)), []):
        _export(hal.Device(), functions)
    if packing is not None:
        hal.declare_global(_PACKED, hal.BUFFER)
        notes = {"sym_name": abi.PACK_FUNCTION, "sym_visibility": "private"}
        names = {key: ir.StringAttr.get(text) for key, text in notes.items()}
        function = emit.op("func.func", [], [], 1, function_type=hal.function_type([], []), **names)
        with emit.body(function, []):
            _Wrapper(functions, len(functions) - 1).pack(packing)
            emit.op("func.return")


def emit_better_exporter(
    functions: Sequence[Function], target: int, packing: abi.Packing | None
) -> None:
    """Emits the function that loads the code for a better target, and hands it to other hosts."""
    manifests = {f.name: manifest_of(f, n).to_json() for n, f in enumerate(called(functions))}
    name = abi.BETTER_EXPORT_FUNCTION.format(target)
    with emit.body(_exporter(name, **_reflection(manifests, packing)), []):
        device = hal.Device(target)
        device.load_executable()
        _export(device, functions)


def emit_loader() -> None:
    """Emits a module that only loads one function's code. Its ``main`` exports the addresses."""
    with emit.body(_initializer(), []):
        hal.Device().load_executable()
        emit.op("util.return")
    with emit.body(_exporter("main", **{TENSOR_TYPE: hal.function_type([], [])}), []):
        _locate(hal.Device(), 1, [])


def _declaration(function: ir.Operation) -> str:
    """Describes a function of tensors as IREE does."""
    kind = function.attributes["function_type"].value

    def listed(stem: str, key: str, types: Sequence[ir.Type]) -> str:
        notes = function.attributes[key] if key in function.attributes else [()] * len(types)
        ports = enumerate(zip(types, notes, strict=True))
        return ", ".join(f"%{stem}{n}: {t}{f' {a}' if len(a) else ''}" for n, (t, a) in ports)

    inputs = listed("input", "arg_attrs", kind.inputs)
    outputs = listed("output", "res_attrs", kind.results)
    return f"sync func @{function.attributes['sym_name'].value}({inputs}) -> ({outputs})"


class _Wrapper:
    """Emits one call. IREE mixes up buffers that a loop carries, so the host's loop is unrolled."""

    def __init__(self, functions: Sequence[Function], number: int) -> None:
        self.function = functions[number]
        self.layout = layout_of(self.function)
        self.manifest = manifest_of(self.function, number)
        self.globals = globals_of(functions)
        self.room = binding_count(functions) - 1
        self.device = hal.Device()
        self.frame = hal.load_global(_FRAME)
        self.weights = hal.load_global(_WEIGHTS)
        #: The buffers that the next dispatch binds, by the words for their addresses.
        self.unbound: dict[int, ir.Value] = {}
        self.results: dict[int, ir.Value] = {}

    def read(self, word: int) -> Scalar:
        return Scalar(hal.read(self.frame, 8 * word), I64)

    def write(self, word: int, value: Word) -> None:
        hal.write(self.frame, 8 * word, Scalar.of(value).value)

    def take(self, number: int, given: ir.Value) -> None:
        port, word = self.function.inputs[number], self.layout.inputs[number]
        if port.shape is None:
            is_index = isinstance(given.type, ir.IndexType)
            hal.write(self.frame, 8 * word, hal.word(given) if is_index else given)
            return
        shape = []
        for axis, size in enumerate(port.shape):
            if isinstance(size, Dim):
                at = ir.IntegerAttr.get(ir.IndexType.get(), axis)
                shape.append(found := hal.value("hal.buffer_view.dim", "index", given, index=at))
                self.write(self.layout.input_sizes[number] + axis, Scalar(hal.word(found), I64))
            else:
                shape.append(emit.index(size))
        assert isinstance(port.value, Buffer)
        hal.check_view(given, f"input{number}", port.value.element, shape)
        self.unbound[word] = hal.value("hal.buffer_view.buffer", hal.BUFFER, given)

    def supply(self, number: int) -> None:
        """Allocates a result, of the sizes that are static or that the code has asked for."""
        port, descriptor = self.function.outputs[number], self.layout.descriptors[number]
        assert isinstance(port.value, Buffer) and port.shape is not None
        shape = [
            self.read(word) if isinstance(size, Dim) else Scalar.of(size)
            for word, size in enumerate(port.shape, descriptor + abi.SIZES)
        ]
        if self._is_static(number):
            size = Scalar.of(BYTES[port.value.element] * math.prod(map(int, port.shape)))
        else:
            size = self.read(descriptor + abi.BYTES)
        # The pool reuses exact sizes only, and would keep a buffer for each that it has seen.
        length = hal.index(maximum(size, _LEAST_BYTES).value)
        buffer = self.device.allocate(length, pooled=size.is_constant)
        sizes = [hal.index(each.value) for each in shape]
        self.results[number] = hal.view(buffer, hal.index(size.value), port.value.element, sizes)
        self.unbound[self.layout.results[number]] = buffer
        self.write(descriptor + abi.WANTED, 0)

    def _is_static(self, number: int) -> bool:
        return not any(isinstance(size, Dim) for size in self.function.outputs[number].shape or ())

    def _bind(self, commands: hal.Commands) -> None:
        words = enumerate(sorted(self.unbound))
        for _, neighbours in itertools.groupby(words, lambda pair: pair[1] - pair[0]):
            run = [word for _, word in neighbours]
            for start in range(0, len(run), self.room):
                some = [self.unbound[word] for word in run[start : start + self.room]]
                constant = run[start] << entries.COUNT_BITS | len(some)
                padding = [self.frame] * (self.room - len(some))
                commands.dispatch(
                    entries.BIND, emit.index(1), constant, [self.frame, *some, *padding]
                )
        commands.barrier()
        self.unbound = {}

    def enter(self, threads: Word = 1, binds: bool = True) -> None:
        self.write(abi.THREADS, threads)
        self.write(abi.ARRIVED, 0)
        self.write(abi.FINISHED, 0)
        with self.device.commands() as commands:
            if binds:
                self._bind(commands)
            name = entries.dispatch_name(self.manifest.entry)
            commands.dispatch(name, hal.index(Scalar.of(threads).value), 0, [self.frame])

    def _attempt(self) -> Scalar:
        """Runs the program. Gives whether it must run again, in a larger arena."""
        for word, name in (abi.ARENA, _ARENA), (abi.GLOBALS, _GLOBALS):
            self.unbound[word] = hal.load_global(name)
        self.unbound[abi.WEIGHTS] = self.weights
        self.write(abi.ARENA_BYTES, Scalar(hal.word(hal.length(self.unbound[abi.ARENA])), I64))
        threads = minimum(maximum(Scalar(self.device.workers(), I64), 1), abi.MOST_THREADS)
        self.enter(threads if self.manifest.is_parallel else 1)
        is_short = self.read(abi.STATUS) == abi.WANTS_MEMORY
        with Flow().when(is_short):
            hal.store_global(_ARENA, _allocate_words(self.device, 0))  # Frees the old one first.
            larger = self.device.allocate(hal.index(self.read(abi.ARENA_WANTED).value))
            hal.store_global(_ARENA, larger)
        return is_short

    def _report_checks(self) -> None:
        failed = self.read(abi.STATUS) - abi.FIRST_CHECK
        ends = {message: n + 1 for n, (message, _, _) in enumerate(self.manifest.checks)}
        with Flow().when(failed >= 0):
            for message, end in ends.items():
                hal.require((failed >= end).value, message)

    def pack(self, packing: abi.Packing) -> None:
        """Makes the block of all weights."""
        own = self.weights
        self.weights = self.device.allocate(emit.index(max(packing.size, _LEAST_BYTES)))
        if packing.given:
            with self.device.commands() as commands:
                commands.copy(own, emit.index(0), self.weights, emit.index(packing.given))
        given = self.device.parameters(packing.names, packing.lengths) if packing.names else []
        self.unbound = dict(zip(self.layout.inputs, given, strict=True))
        self.call([], [])
        hal.store_global(_PACKED, self.weights)

    def use_packed_weights(self) -> None:
        null = hal.value("util.null", hal.BUFFER)
        with Flow().when(hal.value("util.cmp.eq", "i1", hal.load_global(_PACKED), null)):
            emit.op("func.call", callee=ir.FlatSymbolRefAttr.get(abi.PACK_FUNCTION))
        self.weights = hal.load_global(_PACKED)

    def call(self, arguments: Sequence[ir.Value], types: Sequence[ir.Type]) -> list[ir.Value]:
        outputs, early, late = self.function.outputs, list[int](), list[int]()
        self.write(abi.STATUS, abi.DONE)
        for number, argument in enumerate(arguments):
            self.take(number, argument)
        for number, (port, source) in enumerate(zip(outputs, self.manifest.in_place, strict=True)):
            if source is not None:
                self.results[number] = arguments[source]
            elif port.shape is not None:
                (early if port.is_early else late).append(number)
                if not self._is_static(number):
                    self.write(self.layout.descriptors[number] + abi.WANTED, abi.UNSUPPLIED)
        _store_globals(self.globals, list(self.function.state))
        if not all(map(self._is_static, early)):
            self.enter(binds=False)
        for number in early:
            self.supply(number)
        for _ in Flow().while_(self._attempt):
            pass
        self._report_checks()
        for number in late:
            self.supply(number)
        if late:
            self.enter()
        for n, (name, kind) in enumerate(self.globals.items()):
            if name in self.function.state:
                stored = hal.read(hal.load_global(_GLOBALS), 8 * n, kind)
                hal.store_global(name, stored, "ml_program.global_store")
        return [self.results.get(n) or self._number(n, kind) for n, kind in enumerate(types)]

    def _number(self, number: int, kind: ir.Type) -> ir.Value:
        is_index = isinstance(kind, ir.IndexType)
        scalar = hal.read(
            self.frame, 8 * self.layout.results[number], "i64" if is_index else str(kind)
        )
        return hal.index(scalar) if is_index else scalar


def emit_wrapper(
    old: ir.Operation, functions: Sequence[Function], number: int, packing: abi.Packing | None
) -> None:
    """Replaces the function ``old`` by a call of the code of ``functions[number]``."""
    kind, view = old.attributes["function_type"].value, emit.type_(hal.VIEW)
    inputs, outputs = (
        [view if isinstance(each, ir.RankedTensorType) else each for each in types]
        for types in (kind.inputs, kind.results)
    )
    attributes = {name: old.attributes[name] for name in old.attributes}
    notes = {note.name: note.attr for note in attributes.get("iree.reflection", ())}
    notes["iree.abi.declaration"] = notes[abi.DECLARATION_KEY] = ir.StringAttr.get(
        _declaration(old)
    )
    notes[abi.MANIFEST_KEY] = ir.StringAttr.get(manifest_of(functions[number], number).to_json())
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
        host = _Wrapper(functions, number)
        if packing is not None:
            host.use_packed_weights()
        emit.op("func.return", host.call(arguments, outputs))
