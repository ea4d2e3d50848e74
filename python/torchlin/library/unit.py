"""What the library's host is written with: libc's functions, constant data, and errors' texts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from torch_mlir import ir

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
_PRINT = "!llvm.func<i32 (i64, i64, i64, ...)>"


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

    def _declare(self, name: str, inputs: int) -> None:
        if name not in self._imports:
            self._imports.add(name)
            with self._top:
                llvm.declare(name, ["i64"] * inputs, "i64")

    def symbol(self, name: str, inputs: int = 0) -> Scalar:
        """Gives the address of a function, or of data, that lies outside this module."""
        self._declare(name, inputs)
        return address_of(name)

    def libc(self, name: str, *words: Word) -> Scalar:
        """Calls a function of libc. It gives a word, of which an ``int`` is the lower half."""
        self._declare(name, len(words))
        return Scalar(llvm.call(name, llvm.word(), *(Scalar.of(x, I64).value for x in words)), I64)

    def succeeds(self, name: str, *words: Word) -> Scalar:
        """Calls a function of libc whose ``int`` is 0 if all is well."""
        return self.libc(name, *words).to(I32) == 0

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


class Text(NamedTuple):
    """The address of a string of C."""

    address: Scalar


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

    def append(self, form: Scalar, *words: Scalar) -> None:
        """Adds to the text as ``printf`` would, for as far as there is room."""
        used = self._unit.libc("strlen", self.address)
        operands = [x.value for x in (self.address + used, ERROR_BYTES - used, form, *words)]
        call = llvm.call("snprintf", emit.type_("i32"), *operands).owner
        call.attributes["var_callee_type"] = ir.TypeAttr.get(emit.type_(_PRINT))

    def say(self, *parts: str | Scalar | Text) -> None:
        """Adds words, numbers and strings of C to the text."""
        form = "".join(
            x.replace("%", "%%") if isinstance(x, str) else "%s" if isinstance(x, Text) else "%lld"
            for x in parts
        )
        words = (x.address if isinstance(x, Text) else x for x in parts if not isinstance(x, str))
        self.append(address_of(self._unit.text(form)), *words)

    def require(self, condition: Scalar, *parts: str | Scalar | Text) -> None:
        """Fails with this text unless ``condition`` holds. The first failure stays."""
        with self.going(~condition):
            self.say(*parts)

    def allocate(self, pointer: Words, size: Word, *what: str | Text) -> None:
        """Stores the address of new memory, which starts on a cache line, in ``pointer[0]``."""
        with self.going():
            has_it = self._unit.succeeds("posix_memalign", pointer.address, _ALIGNMENT, size)
            self.require(has_it, "out of memory for ", *what)

    def zeros(self, pointer: Words, words: int, what: str) -> Words:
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
    """Defines a function of the header that takes a ``torchlin_error *`` last, and gives 0 or 1."""
    with function(exported(name), inputs + 1, "i64") as k:
        given = k.arguments.pop()
        report = Report(unit, k, where(given != 0, given, on_stack(ERROR_BYTES // 8).address))
        llvm.store(llvm.as_pointer(report.address.value), llvm.constant(0, "i8"), 1)
        yield k, report
        give((~report.is_clear).to(I64))
