"""Compiles a program's kernels to object files, and links them, for ``iree-compile`` to embed.

IREE's generic passes would walk each finished kernel dozens of times. Here they meet only its code
generator: in batches, on all cores, while the next kernels are being emitted. Each kernel is cached
under its content, so that it serves any model that has the same layer.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from torch_mlir import ir

from torchlin.compiler import cache, fingerprints, iree, progress
from torchlin.compiler.dump import Dump
from torchlin.system.host import usable_cores
from torchlin.system.targets import Target
from torchlin_ir import emit

#: Characters of IR. A batch costs a fixed tenth of a second, and this much takes about a second.
_BATCH = 1_200_000


@dataclass
class _Batch:
    units: list[str] = field(default_factory=list)
    #: The functions that other batches may call.
    symbols: list[str] = field(default_factory=list)
    #: The text of each function, declared or defined.
    functions: dict[str, str] = field(default_factory=dict)
    #: If the last unit has the entry points: the number of bindings of each.
    exports: Mapping[str, int] = field(default_factory=dict)
    #: Whether it has a program that is too long to optimize.
    is_hasty: bool = False


def _export(number: int, name: str, bindings: int) -> str:
    each = ", ".join(["#hal.pipeline.binding<storage_buffer>"] * bindings)
    layout = f"#hal.pipeline.layout<constants = 1, bindings = [{each}]>"
    return f"hal.executable.export public @{name} ordinal({number}) layout({layout})"


def _kept(symbols: Sequence[str]) -> Iterator[str]:
    table = f"!llvm.array<{len(symbols)} x ptr>"
    yield f'llvm.mlir.global appending @llvm.used() {{section = "llvm.metadata"}} : {table} {{'
    yield f"%t0 = llvm.mlir.undef : {table}"
    for n, symbol in enumerate(symbols):
        yield f"%f{n} = llvm.mlir.addressof @{symbol}_body : !llvm.ptr"
        yield f"%t{n + 1} = llvm.insertvalue %f{n}, %t{n}[{n}] : {table}"
    yield f"llvm.return %t{len(symbols)} : {table} }}"


def _source(name: str, target: Target, batch: _Batch) -> str:
    """Writes a batch as an executable for a static library.

    IREE hides every function in one, and drops those that nothing uses. So ``llvm.used`` keeps
    them, and the assembler gives each a second name, which is weak since objects may overlap.
    """
    settings = {
        "cpu": f'"{target.cpu}"',
        "cpu_features": f'"{target.feature_flags}"',
        "target_triple": f'"{target.architecture}-unknown-unknown-eabi-elf"',
        "static_library_output": f'"{name}.o"',
        "link_static": "true",
        "link_embedded": "false",
        "debug_symbols": "false",
    }
    symbols, aliases = batch.symbols, {symbol: f"{symbol}_body" for symbol in batch.symbols}
    aliases |= {batch.units[-1]: f"{name}_library_query"} if batch.exports else {}
    names = [f".hidden {name}_library_query"]
    names += [f".weak {new}; .hidden {new}; .set {new}, {old}" for new, old in aliases.items()]
    configuration = ", ".join(f"{key} = {value}" for key, value in settings.items())
    assembly = ", ".join(f'"{line}"' for line in names)
    return "\n".join(
        [
            f"hal.executable @{name} {{",
            f'hal.executable.variant @code target(<"llvm-cpu", "static", {{{configuration}}}>) {{',
            *(_export(n, *each) for n, each in enumerate(batch.exports.items())),
            f"builtin.module attributes {{llvm.module_asm = [{assembly}]}} {{",
            *(_kept(symbols) if symbols else ()),
            *batch.functions.values(),
            "}}}",
        ]
    )


class Objects:
    """A library for the schedule."""

    def __init__(self, target: Target, folder: Path, pool: ThreadPoolExecutor, dump: Dump) -> None:
        self._target, self._folder, self._pool, self._dump = target, folder, pool, dump
        #: By the hash of their bytes.
        self._files: dict[str, bytes] = {}
        self._jobs: list[Future[None]] = []
        self._kernels = progress.Count("kernels")
        self._is_cached = fingerprints.own_code_is_known() and not dump
        self._batch = _Batch()

    def _key(self, unit: str) -> str:
        return fingerprints.unit_key(unit, self._target)

    def expect(self, units: int) -> None:
        self._kernels.start(units)

    def has(self, name: str) -> bool:
        found = cache.linked(self._key(name)) if self._is_cached else None
        data = None if found is None else self._files.get(found) or cache.find_object(found)
        if found is None or data is None:
            return False
        self._files[found] = data
        self._kernels.add(1)
        return True

    def _take(self, name: str, symbols: Sequence[str], module: ir.Operation) -> None:
        for function in emit.operations(module.regions[0].blocks[0]):
            symbol = function.attributes["sym_name"].value
            if symbol in symbols:
                function.attributes["sym_name"] = ir.StringAttr.get(symbol := f"{symbol}_body")
            # IREE's MLIR is not of the same day as ours, and the two share only the generic form.
            text = function.get_asm(binary=True, print_generic_op_form=True, use_local_scope=True)
            self._batch.functions[symbol] = text.decode()
        self._batch.units.append(name)
        self._batch.symbols += symbols

    def add(self, name: str, symbols: Sequence[str], module: ir.Operation) -> None:
        functions = emit.operations(module.regions[0].blocks[0])
        if any("optimize_none" in function.attributes for function in functions):
            self._start_batch()
            self._batch.is_hasty = True
        self._take(name, symbols, module)
        if not self._batch.is_hasty and sum(map(len, self._batch.functions.values())) >= _BATCH:
            self._start_batch()

    def add_entries(self, name: str, exports: Mapping[str, int], module: ir.Operation) -> None:
        self._take(name, [], module)
        self._batch.exports = exports

    def _start_batch(self) -> None:
        batch, self._batch = self._batch, _Batch()
        if not batch.units:
            return
        # A name from the content keeps the objects of two batches from sharing a symbol.
        name = f"batch_{hashlib.sha256(repr(batch.units).encode()).hexdigest()[:24]}"
        (self._folder / f"{name}.mlir").write_text(text := _source(name, self._target, batch))
        self._dump.kernels(len(self._jobs), text)
        self._jobs.append(self._pool.submit(self._compile, name, batch.units, batch.is_hasty))

    def _compile(self, batch: str, units: Sequence[str], is_hasty: bool) -> None:
        iree.generate_code(self._folder / f"{batch}.mlir", is_hasty, self._dump)
        data = (self._folder / f"{batch}.o").read_bytes()
        self._files[key := hashlib.sha256(data).hexdigest()] = data
        if self._is_cached:
            cache.store_object(key, data, map(self._key, units))
        self._kernels.add(len(units))

    def finished(self) -> list[Path]:
        """Waits for all units, and gives their object files."""
        self._start_batch()
        for job in self._jobs:
            job.result()
        for key, data in self._files.items():
            (self._folder / f"{key}.o").write_bytes(data)
        return [self._folder / f"{key}.o" for key in sorted(self._files)]

    def link(self, entries: str) -> bytes:
        files = [file.name for file in self.finished()]
        iree.link(product := self._folder / "program.so", files, entries, self._dump)
        return product.read_bytes()


@contextmanager
def objects_for(target: Target, dump: Dump) -> Iterator[Objects]:
    with iree.workspace() as folder:
        pool = ThreadPoolExecutor(usable_cores())
        try:
            yield Objects(target, folder, pool, dump)
        finally:
            pool.shutdown(cancel_futures=True)
