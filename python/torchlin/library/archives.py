"""Reads a parameter archive (``.irpa``) with libc, and holds it to the weights of the library.

The file is a header, and three segments that the header points to: entries, texts and data. An
entry points to its name and its metadata among the texts, and to its data. Each such range is an
offset into its segment and a length, in unaligned words.
"""

from __future__ import annotations

import json
from typing import NamedTuple

from torchlin.library.contents import Contents
from torchlin.library.unit import Report, Text, Unit, on_stack, routine
from torchlin.system.archives import METADATA_MARK, RECOMPILE
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar, minimum, where
from torchlin_schedule.emitting.words import Routine, Words, address_of, read_unsigned
from torchlin_schedule.tiles import llvm

#: Takes a path, words that start as zeros, and a report. Whoever calls it unmaps the memory.
READ_ARCHIVE = "host_read_archive"
#: Those words: the memory with the file's bytes, and then the address of each weight.
MEMORY, MEMORY_BYTES, ADDRESSES = range(3)

#: The magic, and the version 0.0.
_MAGIC = int.from_bytes(b"IRPA", "little")
# The bytes at which the fields of the header start, and then those of an entry.
_NEXT_HEADER, _ENTRY_COUNT, _ENTRIES, _TEXTS, _STORAGE, _HEADER_BYTES = 16, 32, 40, 56, 72, 88
_ENTRY_SIZE, _KIND, _NAME, _METADATA, _DATA, _LEAST_ENTRY = 0, 8, 20, 36, 60, 60
_ERASED, _WITH_DATA = 0, 2
_ENTRY_ALIGNMENT, _DATA_ALIGNMENT, _RANGE_BYTES = 16, 8, 16
#: The row of a weight, and that of a constant in the library, with its key in the metadata's JSON.
_KEY, _KEY_BYTES, _QUOTED, _BYTES, _TYPE, _ROW_WORDS = range(6)
_DIGEST, _CONSTANT_WORDS = range(_QUOTED + 1, _QUOTED + 3)
# Linux's numbers. A pipe must not block its opening.
_O_NONBLOCK, _O_CLOEXEC, _SEEK_END = 0x800, 0x80000, 2
#: The bytes of a path or a foreign name that an error shows.
_SHOWN = 400


class _Range(NamedTuple):
    address: Scalar
    size: Scalar

    def after(self, address: Scalar) -> _Range:
        return _Range(address, self.address + self.size - address)


def _field(address: Scalar) -> Scalar:
    return Scalar(llvm.load(llvm.as_pointer(address.value), llvm.word(), 1), I64)


def _rows(unit: Unit, contents: Contents) -> tuple[Words, Words]:
    def named(name: str, key: str) -> list[int | str]:
        return [unit.text(key), len(key.encode()), unit.text(repr(name))]

    weights, constants = [], []
    for name, size in contents.archived.items():
        weights += [*named(name, name), size, unit.text(contents.notes.types.get(name, ""))]
    for name, digest in contents.notes.kept.items():
        constants += [*named(name, f"{json.dumps(name)}: "), unit.text(json.dumps(digest))]
    return Words(address_of(unit.table(weights))), Words(address_of(unit.table(constants)))


class _Reader:
    def __init__(self, unit: Unit, k: Routine, report: Report, contents: Contents) -> None:
        self.unit, self.k, self.report = unit, k, report
        self.path, self.words = k.arguments[0], Words(k.arguments[1])
        self.label = "'", Text(self.path, _SHOWN), "'"
        self.count = len(contents.archived)
        self.constant_count = len(contents.notes.kept)
        self.rows, self.constants = _rows(unit, contents)
        #: The number of the weight that was found last.
        self.latest = k.var(Scalar.of(0))
        self.unused_name, self.unused_bytes = k.vars([Scalar.of(0)] * 2)

    def _require_read(self, result: Scalar) -> None:
        with self.report.going(result < 0):
            number = read_unsigned(self.unit.libc("__errno_location"), "i32")
            reason = Text(self.unit.libc("strerror", number))
            self.report.say("cannot read ", *self.label, ": ", reason)

    def _require_whole(self, condition: Scalar) -> None:
        self.report.require(condition, *self.label, " is not a whole parameter archive (.irpa)")

    def _read_all(self, file: Scalar) -> None:
        """Copies the file. A mapping would crash the process, if someone wrote over the file."""
        unit, k, report = self.unit, self.k, self.report
        self._require_read(size := unit.libc("lseek", file, 0, _SEEK_END))
        self._require_whole(size >= _HEADER_BYTES)
        with report.going():
            self.words[MEMORY] = unit.map(k, size)
            self.words[MEMORY_BYTES] = size
            report.require(self.words[MEMORY] != 0, "out of memory for ", *self.label)
        done = k.var(Scalar.of(0))
        for _ in k.while_(lambda: report.is_clear & (done.value < size)):
            place = self.words[MEMORY] + done.value
            got = unit.libc("pread", file, place, size - done.value, done.value)
            self._require_read(got)
            self._require_whole(got > 0)
            done.value += got

    def load(self, start: Words) -> None:
        file = self.unit.libc_int("open", self.path, _O_NONBLOCK | _O_CLOEXEC)
        self._require_read(file)
        with self.report.going():
            start[0] = 0
            self._require_read(self.unit.libc("pread", file, start.address, 8, 0))
            foreign = " is not a parameter archive (.irpa)"
            self.report.require(start[0] == _MAGIC, *self.label, foreign)
            with self.report.going():
                self._read_all(file)
            self.unit.libc("close", file)

    def _range(self, field: Scalar, within: _Range) -> _Range:
        """Reads a range. Nothing may use it if the report has failed."""
        offset, size = _field(field), _field(field + 8)
        is_inside = (offset >= 0) & (offset <= within.size) & (size <= within.size - offset)
        self._require_whole((size == 0) | ((size > 0) & is_inside))
        return _Range(within.address + where(size == 0, 0, offset), size)

    def _starts_with(self, text: _Range, start: Scalar, size: Scalar | None = None) -> Scalar:
        size = self.unit.libc("strlen", start) if size is None else size
        common = minimum(text.size, size)
        return (text.size >= size) & self.unit.succeeds("memcmp", text.address, start, common)

    def _find(self, name: _Range) -> Scalar:
        """Gives whether a weight has this name, and makes it the latest. It is mostly the next."""
        left, is_found = self.k.var(Scalar.of(self.count)), self.k.var(Scalar.of(False))
        for _ in self.k.while_(lambda: ~is_found.value & (left.value > 0)):
            self.latest.value = (self.latest.value + 1) % self.count
            row = self.rows.at(self.latest.value * _ROW_WORDS)
            is_as_long = name.size == row[_KEY_BYTES]
            is_found.value = is_as_long & self._starts_with(name, row[_KEY], row[_KEY_BYTES])
            left.value -= 1
        return is_found.value

    def _check_metadata(self, row: Words, given: _Range) -> None:
        """Compares the type, and the digests that both sides have, if torchlin has written it."""
        unit, k, report = self.unit, self.k, self.report
        with report.going(self._starts_with(given, unit.string(METADATA_MARK.decode()))):
            note = given.after(given.address + len(METADATA_MARK))
            wanted = Text(row[_QUOTED]), " is not ", Text(row[_TYPE])
            report.require(self._starts_with(note, row[_TYPE]), *wanted, " in ", *self.label)
            has_digests = unit.libc("memchr", given.address, ord("\n"), given.size) != 0
            for n in k.count(0, where(has_digests, self.constant_count, 0)):
                constant = self.constants.at(n * _CONSTANT_WORDS)
                key = unit.libc("memmem", *given, constant[_KEY], constant[_KEY_BYTES])
                with k.when(key != 0):
                    digest = given.after(key + constant[_KEY_BYTES])
                    is_same = self._starts_with(digest, constant[_DIGEST])
                    origin = " comes from a model that differs in ", Text(constant[_QUOTED])
                    reason = f", which is compiled into the library: {RECOMPILE}"
                    report.require(is_same, *self.label, *origin, reason)

    def _take(self, entry: _Range, metadata: _Range, storage: _Range) -> None:
        """Holds an entry to the latest weight."""
        report, row = self.report, self.rows.at(self.latest.value * _ROW_WORDS)
        place, name = self.words.at(ADDRESSES + self.latest.value), Text(row[_QUOTED])
        report.require(place[0] == 0, *self.label, " has the weight ", name, " twice")
        has_data = read_unsigned(entry.address + _KIND, "i32") == _WITH_DATA
        report.require(has_data, *self.label, " does not hold the values of ", name)
        self._require_whole(entry.size >= _DATA + _RANGE_BYTES)
        with report.going():
            data = self._range(entry.address + _DATA, storage)
            self._require_whole(data.address % _DATA_ALIGNMENT == 0)
            sizes = name, " has ", data.size, " bytes in ", *self.label, ", not ", row[_BYTES]
            report.require(data.size == row[_BYTES], *sizes)
            self._check_metadata(row, metadata)
            place[0] = data.address

    def _visit(self, entry: _Range, texts: _Range, storage: _Range) -> None:
        name, metadata = (self._range(entry.address + x, texts) for x in (_NAME, _METADATA))
        with self.report.going(read_unsigned(entry.address + _KIND, "i32") != _ERASED):
            with self.k.when(self._find(name)):
                self._take(entry, metadata, storage)
            with self.k.otherwise():
                self.unused_name.value = name.address
                self.unused_bytes.value = minimum(name.size, _SHOWN)

    def visit_entries(self) -> None:
        k, report = self.k, self.report
        file = _Range(self.words[MEMORY], self.words[MEMORY_BYTES])
        entries, texts, storage = (
            self._range(file.address + field, file) for field in (_ENTRIES, _TEXTS, _STORAGE)
        )
        chained = " is a chain of archives, which a library does not read"
        report.require(_field(file.address + _NEXT_HEADER) == 0, *self.label, chained)
        left, offset = k.var(_field(file.address + _ENTRY_COUNT)), k.var(Scalar.of(0))
        for _ in k.while_(lambda: report.is_clear & (left.value != 0)):
            address, room = entries.address + offset.value, entries.size - offset.value
            self._require_whole(room >= _LEAST_ENTRY)
            with report.going():
                size = _field(address + _ENTRY_SIZE)
                self._require_whole((size >= _LEAST_ENTRY) & (size <= room))
                with report.going():
                    self._visit(_Range(address, size), texts, storage)
                offset.value += (size + _ENTRY_ALIGNMENT - 1) & -_ENTRY_ALIGNMENT
            left.value -= 1

    def require_all(self) -> None:
        """Requires each weight, and no other."""
        for n in self.k.count(0, self.count):
            name = Text(self.rows.at(n * _ROW_WORDS)[_QUOTED])
            is_there = self.words[ADDRESSES + n] != 0
            self.report.require(is_there, *self.label, " lacks the weight ", name)
        name = Text(self.unused_name.value, self.unused_bytes.value)
        unused = " has weights that the library does not read, such as '", name, "': "
        self.report.require(name.address == 0, *self.label, *unused, RECOMPILE)


def define_archives(unit: Unit, contents: Contents) -> None:
    with routine(unit, READ_ARCHIVE, 2) as (k, report):
        reader = _Reader(unit, k, report, contents)
        reader.load(on_stack(1))
        with report.going():
            reader.visit_entries()
        reader.require_all()
