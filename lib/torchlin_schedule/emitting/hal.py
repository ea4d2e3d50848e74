"""Ops of IREE's host side.

These bindings do not know IREE's dialects. The ops are made unregistered, and ``iree-compile``
reads them as its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from torch_mlir import ir

from torchlin_ir import emit
from torchlin_schedule.tiles.llvm import constant

BUFFER, VIEW = "!hal.buffer", "!hal.buffer_view"
EXECUTABLE = "!hal.executable"
# IREE's bits for the type of memory, and for the use of a buffer.
_DEVICE_LOCAL, _HOST_VISIBLE = 0x30, 0x02
_PLAIN, _MAPPED, _IMMUTABLE, _UNPOOLED = 0xC03, 0xB000000, 0x80000, 0x10000
_ONE_SHOT_INLINE, _TRANSFER_AND_DISPATCH, _READ = 0x11, 3, 1


def value(name: str, kind: str, *operands: ir.Value, **attributes: ir.Attribute) -> ir.Value:
    return emit.value(name, emit.type_(kind), *operands, **attributes)


def index(word: ir.Value) -> ir.Value:
    return value("arith.index_cast", "index", word)


def word(size: ir.Value) -> ir.Value:
    return value("arith.index_cast", "i64", size)


def function_type(inputs: Sequence[str], results: Sequence[str]) -> ir.Attribute:
    types = ([emit.type_(name) for name in names] for names in (inputs, results))
    return ir.TypeAttr.get(ir.FunctionType.get(*types))


def declare_global(name: str, kind: str) -> None:
    emit.op(
        "util.global",
        sym_name=ir.StringAttr.get(name),
        sym_visibility=ir.StringAttr.get("private"),
        type=ir.TypeAttr.get(emit.type_(kind)),
        is_mutable=ir.UnitAttr.get(),
    )


def load_global(name: str, kind: str = BUFFER, op: str = "util.global.load") -> ir.Value:
    return value(op, kind, **{"global": ir.FlatSymbolRefAttr.get(name)})


def store_global(name: str, stored: ir.Value, op: str = "util.global.store") -> None:
    emit.op(op, [stored], [], 0, **{"global": ir.FlatSymbolRefAttr.get(name)})


def require(condition: ir.Value, message: str) -> None:
    emit.op("cf.assert", [condition], msg=ir.StringAttr.get(message))


def length(buffer: ir.Value) -> ir.Value:
    return value("hal.buffer.length", "index", buffer)


def read(buffer: ir.Value, offset: int, kind: str = "i64") -> ir.Value:
    """A scalar of any type that a call can carry."""
    bits = emit.type_(kind).width
    raw = value("hal.buffer.load", "i64" if bits == 64 else "i32", buffer, emit.index(offset))
    return raw if str(raw.type) == kind else value(_cast(kind, "arith.trunci"), kind, raw)


def write(buffer: ir.Value, offset: int | ir.Value, scalar: ir.Value) -> None:
    wide = "i64" if scalar.type.width == 64 else "i32"
    if str(scalar.type) != wide:
        scalar = value(_cast(str(scalar.type), "arith.extui"), wide, scalar)
    at = emit.index(offset) if isinstance(offset, int) else offset
    emit.op("hal.buffer.store", [scalar, buffer, at])


def _cast(kind: str, of_integers: str) -> str:
    return "arith.bitcast" if kind[0] == "f" else of_integers


def _format(element: str) -> list[ir.Value]:
    kind = ir.TypeAttr.get(emit.type_(element))
    return [value("hal.element_type", "i32", type=kind), value("hal.encoding_type", "i32")]


def view(buffer: ir.Value, size: ir.Value, element: str, shape: Sequence[ir.Value]) -> ir.Value:
    operands = buffer, emit.index(0), size, *_format(element), *shape
    return value("hal.buffer_view.create", VIEW, *operands)


def check_view(given: ir.Value, name: str, element: str, shape: Sequence[ir.Value]) -> None:
    message = ir.StringAttr.get(name)
    emit.op("hal.buffer_view.assert", [given, *_format(element), *shape], message=message)


def _binary(target: int) -> list[str]:
    """Names the machine code for one of a module's targets, which are numbered from 0."""
    return [f"torchlin_code{target or ''}", "elf"]


def _loaded(target: int) -> str:
    """Names the global that holds that code once it is loaded."""
    return f"torchlin_executable{target or ''}"


def define_executable(elf: bytes, architecture: str, target: int) -> None:
    outer, inner = map(ir.StringAttr.get, _binary(target))
    data = ir.DenseElementsAttr.get(
        np.frombuffer(elf, np.uint8), type=ir.VectorType.get([len(elf)], emit.type_("i8"))
    )
    private = ir.StringAttr.get("private")
    with emit.body(
        emit.op("hal.executable", regions=1, sym_name=outer, sym_visibility=private), []
    ):
        form = ir.StringAttr.get(f"embedded-elf-{architecture}")
        kind = ir.StringAttr.get("application/x-elf")
        emit.op("hal.executable.binary", sym_name=inner, format=form, data=data, mime_type=kind)
        emit.op("hal.executable_end")
    declare_global(_loaded(target), EXECUTABLE)


def executable(target: int) -> ir.Value:
    """Gives the machine code, once it has been loaded."""
    return load_global(_loaded(target), EXECUTABLE)


class Device:
    """The CPU, with the code for one target."""

    def __init__(self, target: int = 0) -> None:
        self.target = target
        self.value = value("hal.devices.get", "!hal.device", emit.index(0))
        self._allocator = value("hal.device.allocator", "!hal.allocator", self.value)
        self._any_queue = constant(-1)

    def load_executable(self) -> None:
        binary = ir.SymbolRefAttr.get(_binary(self.target))
        operands = self.value, self._any_queue
        store_global(
            _loaded(self.target),
            value("hal.executable.create", EXECUTABLE, *operands, executable_target=binary),
        )

    def workers(self) -> ir.Value:
        return emit.op(
            "hal.device.query",
            [self.value],
            [emit.type_("i1"), emit.type_("i64")],
            category=ir.StringAttr.get("hal.dispatch"),
            key=ir.StringAttr.get("concurrency"),
            default_value=emit.integer(1),
        ).results[1]

    def _kind(self, memory: int, usage: int) -> list[ir.Value]:
        return [self._allocator, self._any_queue, constant(memory, "i32"), constant(usage, "i32")]

    def allocate(self, size: ir.Value, pooled: bool = False) -> ir.Value:
        """Unless it is ``pooled``, its memory goes back to the system when it dies."""
        usage = _PLAIN | _MAPPED | (0 if pooled else _UNPOOLED)
        kind = self._kind(_DEVICE_LOCAL | _HOST_VISIBLE, usage)
        return value("hal.allocator.allocate", BUFFER, *kind, size)

    def hold(self, name: str, elements: ir.Attribute, count: int) -> None:
        """Sets a global to a buffer with these bytes of the module.

        They are copied only if the loader has not aligned them, as ``iree-run-module`` may not.
        """
        alignment = ir.IntegerAttr.get(ir.IndexType.get(), 64)
        data = value("util.buffer.constant", "!util.buffer", value=elements, alignment=alignment)
        start, size = emit.index(0), emit.index(count)
        is_aligned, buffer = emit.op(
            "hal.allocator.import",
            [*self._kind(_DEVICE_LOCAL, _PLAIN | _IMMUTABLE), data, start, size],
            [emit.type_("i1"), emit.type_(BUFFER)],
        ).results
        choice = emit.op("scf.if", [is_aligned], [buffer.type], regions=2)
        with emit.body(choice, []):
            emit.op("scf.yield", [buffer])
        with emit.body(choice, [], 1):
            operands = self.value, self._any_queue, data, start, size, constant(0, "i32")
            access = emit.integer(_READ, 32)
            file = value("hal.ex.file.from_memory", "!hal.file", *operands, access=access)
            copy = self.allocate(size)
            self._queue("hal.device.queue.read", file, constant(0), copy, start, size)
            emit.op("scf.yield", [copy])
        store_global(name, choice.results[0])

    def parameters(self, names: Sequence[str], lengths: Sequence[int]) -> list[ir.Value]:
        """Loads weights from the archives that the context was given."""
        keys = [
            value("util.buffer.constant", "!util.buffer", value=ir.StringAttr.get(name))
            for name in names
        ]
        count = len(keys)
        kind = constant(_DEVICE_LOCAL, "i32"), constant(_PLAIN | _IMMUTABLE, "i32")
        with self._waiting() as head:
            operands = *head, *keys, *[constant(0)] * count, *kind, *map(emit.index, lengths)
            segments = emit.segments(1, 1, 1, 1, 0, count, count, 1, 1, count)
            loaded = emit.op(
                "io_parameters.load", operands, [emit.type_(BUFFER)] * count, **segments
            )
        return list(loaded.results)

    @contextmanager
    def _waiting(self) -> Iterator[list[ir.Value]]:
        """Gives the first operands of an op that queues work, and then waits for that work."""
        flags, now = emit.integer(0), value("util.null", "!hal.fence")
        done = value("hal.fence.create", "!hal.fence", self.value, flags=flags)
        yield [self.value, self._any_queue, now, done]
        status = value("hal.fence.await", "i32", constant(-1, "i32"), done, flags=flags)
        emit.op("util.status.check_ok", [status], message=ir.StringAttr.get("the device failed"))

    def _queue(self, op: str, *operands: ir.Value) -> None:
        with self._waiting() as head:
            emit.op(op, [*head, *operands], flags=emit.integer(0))

    @contextmanager
    def commands(self) -> Iterator[Commands]:
        """Runs what is recorded inside, and waits for it."""
        recording = value(
            "hal.command_buffer.create",
            "!hal.command_buffer",
            self.value,
            self._any_queue,
            modes=emit.integer(_ONE_SHOT_INLINE, 32),
            command_categories=emit.integer(_TRANSFER_AND_DISPATCH, 32),
        )
        yield Commands(recording, self.target)
        emit.op("hal.command_buffer.finalize", [recording])
        self._queue("hal.device.queue.execute", recording)


class Commands:
    def __init__(self, recording: ir.Value, target: int) -> None:
        self._target = target
        self._recording = recording

    def dispatch(
        self, export: str, workgroups: ir.Value, number: int, buffers: Sequence[ir.Value]
    ) -> None:
        code, one = executable(self._target), emit.index(1)
        path = ir.SymbolRefAttr.get([*_binary(self._target), export])
        entry = value("hal.executable.lookup.function", "i64", code, entry_point=path)
        head = self._recording, code, entry, workgroups, one, one, constant(number, "i32")
        emit.op(
            "hal.command_buffer.dispatch",
            [*head, *buffers, *[emit.index(0)] * len(buffers), *map(length, buffers)],
            flags=emit.integer(0),
            **emit.segments(*[1] * len(head), *[len(buffers)] * 3),
        )

    def barrier(self) -> None:
        emit.op(
            "hal.command_buffer.execution_barrier",
            [self._recording],
            flags=emit.integer(0),
            source_stage_mask=emit.integer(28, 32),
            target_stage_mask=emit.integer(13, 32),
        )

    def copy(self, source: ir.Value, offset: ir.Value, target: ir.Value, size: ir.Value) -> None:
        operands = self._recording, source, offset, target, emit.index(0), size
        emit.op("hal.command_buffer.copy_buffer", operands, flags=emit.integer(0))
