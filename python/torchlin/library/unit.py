"""What the library's host is written with: libc's functions, constant data, and errors' texts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from torch_mlir import ir

from torchlin.system.memory import WORTH_HUGE_PAGES
from torchlin_ir import emit
from torchlin_ir.dtypes import I32, I64
from torchlin_ir.scalar import Scalar, where
from torchlin_schedule.emitting.words import (
    Routine,
    Word,
    Words,
    address_of,
    function,
    give,
    read_unsigned,
)
from torchlin_schedule.tiles import llvm

#: The size of ``torchlin_error``.
ERROR_BYTES = 1024
#: Those of Linux, and the same on x86-64 and on Arm: room for a mutex, in words.
MUTEX_WORDS = 8
_ALIGNMENT = 64
# Linux's numbers.
_READ_WRITE, _PRIVATE_ANONYMOUS, _MAP_FAILED, _MADV_HUGEPAGE = 3, 0x22, -1, 14
_PRINT = "!llvm.func<i32 (i64, i64, i64, ...)>"


class Text(NamedTuple):
    """The address of a string of C, and the most bytes of it to read."""

    address: Scalar
    most: Word = -1


Part = str | Scalar | Text


def on_stack(words: int) -> Words:
    """Reserves words until the function returns. It belongs outside of any loop."""
    return Words(Scalar(llvm.as_address(llvm.stack(8 * max(words, 1))), I64))


class Unit:
    """The module that is being filled. It declares each import and each constant once."""

    def __init__(self) -> None:
        self._top = ir.InsertionPoint.current
        self._imports: set[str] = set()
        self._constants: dict[bytes | tuple[int | str, ...], str] = {}
        llvm.declare("snprintf", ["i64", "i64", "i64", "..."], "i32")

    def declared(self, name: str, inputs: int = 0) -> str:
        """Declares a function, or data, that lies outside this module."""
        if name not in self._imports:
            self._imports.add(name)
            with self._top:
                llvm.declare(name, ["i64"] * inputs, "i64")
        return name

    def symbol(self, name: str, inputs: int = 0) -> Scalar:
        """Gives the address of what lies outside this module."""
        return address_of(self.declared(name, inputs))

    def libc(self, name: str, *words: Word) -> Scalar:
        """Calls a function of libc that gives a word."""
        operands = [Scalar.of(x, I64).value for x in words]
        return Scalar(llvm.call(self.declared(name, len(words)), llvm.word(), *operands), I64)

    def libc_int(self, name: str, *words: Word) -> Scalar:
        """Calls a function of libc that gives an ``int``."""
        return self.libc(name, *words).to(I32).to(I64)

    def succeeds(self, name: str, *words: Word) -> Scalar:
        """Calls a function of libc whose ``int`` is 0 if all is well."""
        return self.libc_int(name, *words) == 0

    def formatted(self, parts: Sequence[Part]) -> list[Word]:
        """Gives the arguments with which ``printf`` joins words, numbers and strings of C."""
        form, words = "", list[Word]()
        for part in parts:
            if isinstance(part, str):
                form += part.replace("%", "%%")
            elif isinstance(part, Text):
                form += "%.*s"
                words += [part.most, part.address]
            else:
                form += "%lld"
                words.append(part)
        return [self.string(form), *words]

    def snprintf(self, *words: Word) -> None:
        call = llvm.call("snprintf", emit.type_("i32"), *(Scalar.of(x, I64).value for x in words))
        call.owner.attributes["var_callee_type"] = ir.TypeAttr.get(emit.type_(_PRINT))

    def lines(self, k: Routine, path: Scalar, buffer: Scalar, size: int) -> Iterator[Scalar]:
        """Loops over the lines of a file, if it can be read."""
        file = self.libc("fopen", path, self.string("re"))
        with k.when(file != 0):
            for _ in k.while_(lambda: self.libc("fgets", buffer, size, file) != 0):
                yield buffer
            self.libc("fclose", file)

    def map(self, k: Routine, size: Word) -> Scalar:
        """Maps zeros, and gives their address, or else 0."""
        memory = self.libc("mmap", 0, size, _READ_WRITE, _PRIVATE_ANONYMOUS, -1, 0)
        with k.when((memory != _MAP_FAILED) & (size >= WORTH_HUGE_PAGES)):
            self.libc("madvise", memory, size, _MADV_HUGEPAGE)
        return where(memory != _MAP_FAILED, memory, 0)

    def unmap(self, k: Routine, memory: Scalar, size: Word) -> None:
        with k.when(memory != 0):
            self.libc("munmap", memory, size)

    @contextmanager
    def locked(self, mutex: Words) -> Iterator[None]:
        self.libc("pthread_mutex_lock", mutex.address)
        yield
        self.libc("pthread_mutex_unlock", mutex.address)

    def _global(
        self, key: bytes | tuple[int | str, ...], kind: str, **value: ir.Attribute
    ) -> ir.Operation:
        name = self._constants[key] = f"constant_{len(self._constants)}"
        with self._top:
            return emit.op(
                "llvm.mlir.global",
                regions=1,
                sym_name=ir.StringAttr.get(name),
                global_type=ir.TypeAttr.get(emit.type_(kind)),
                linkage=ir.Attribute.parse("#llvm.linkage<internal>"),
                constant=ir.UnitAttr.get(),
                **value,
            )

    def text(self, text: str) -> str:
        """Stores a string of C, and gives its symbol."""
        data = text.encode(errors="replace") + b"\0"
        if data not in self._constants:
            self._global(data, f"!llvm.array<{len(data)} x i8>", value=ir.StringAttr.get(data))
        return self._constants[data]

    def string(self, text: str) -> Scalar:
        """Gives the address of a string of C."""
        return address_of(self.text(text))

    def table(self, words: Sequence[int | str]) -> str:
        """Stores numbers and the addresses of symbols, and gives the symbol of that array."""
        if (key := tuple(words) or (0,)) not in self._constants:
            kind = f"!llvm.array<{len(key)} x i64>"
            with emit.body(self._global(key, kind), []):
                array = emit.value("llvm.mlir.undef", emit.type_(kind))
                for n, word in enumerate(key):
                    if isinstance(word, str):
                        item = address_of(word).value
                    else:
                        item = emit.value(
                            "llvm.mlir.constant", llvm.word(), value=emit.integer(word)
                        )
                    place = emit.i64s([n])
                    array = emit.value("llvm.insertvalue", array.type, array, item, position=place)
                emit.op("llvm.return", [array])
        return self._constants[key]


class Report:
    """A ``torchlin_error``. A function of the host has failed once its text is not empty."""

    def __init__(self, unit: Unit, k: Routine, address: Scalar) -> None:
        self._unit, self._k, self.address = unit, k, address

    @property
    def is_clear(self) -> Scalar:
        return read_unsigned(self.address, "i8") == 0

    def going(self, condition: Scalar | bool = True) -> AbstractContextManager[None]:
        """Runs the body if nothing has failed, and ``condition`` holds."""
        return self._k.when(self.is_clear & condition)

    def append(self, form: Word, *words: Word) -> None:
        """Adds to the text as ``printf`` would, for as far as there is room."""
        used = self._unit.libc("strlen", self.address)
        self._unit.snprintf(self.address + used, ERROR_BYTES - used, form, *words)

    def say(self, *parts: Part) -> None:
        self.append(*self._unit.formatted(parts))

    def require(self, condition: Scalar, *parts: Part) -> None:
        """Fails with this text unless ``condition`` holds. The first failure stays."""
        with self.going(~condition):
            self.say(*parts)

    def allocate(self, pointer: Words, size: Word, *what: str | Text) -> None:
        """Stores the address of new memory, which starts on a cache line, in ``pointer[0]``."""
        with self.going():
            has_it = self._unit.succeeds("posix_memalign", pointer.address, _ALIGNMENT, size)
            self.require(has_it, "out of memory for ", *what)

    def zeros(self, pointer: Words, words: Word, what: str) -> Words:
        """Allocates zeros. Their address is 0 if anything has failed."""
        pointer[0] = 0
        self.allocate(pointer, 8 * words, what)
        with self.going():
            self._unit.libc("memset", pointer[0], 0, 8 * words)
        return Words(pointer[0])


def exported(name: str) -> str:
    """Gives the symbol of a function of the header, which the linker renames."""
    return f"torchlin_library_{name}"


@contextmanager
def routine(unit: Unit, name: str, inputs: int) -> Iterator[tuple[Routine, Report]]:
    """Defines a function that takes so many words, and then its caller's report."""
    with function(name, inputs + 1) as k:
        yield k, Report(unit, k, k.arguments.pop())


@contextmanager
def fallible(unit: Unit, name: str, inputs: int) -> Iterator[tuple[Routine, Report]]:
    """Defines a function of the header that takes a ``torchlin_error *`` last, and gives 0 or 1.

    The report is its own, since threads may share the caller's.
    """
    with function(exported(name), inputs + 1, "i64") as k:
        given, own = k.arguments.pop(), on_stack(ERROR_BYTES // 8)
        own[0] = 0
        report = Report(unit, k, own.address)
        yield k, report
        with k.when(given != 0):
            unit.libc("strcpy", given, report.address)
        give((~report.is_clear).to(I64))
