"""Reports on the passes as they run: their IR, times and statistics, and reproducers."""

from __future__ import annotations

import argparse
import io
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from torch_mlir import ir

from torchlin.compiler.ir_output import write_ir
from torchlin.errors import OutputError
from torchlin.opt.reproducers import kept_on_failure
from torchlin.passes.steps import Step, check_known
from torchlin.system.files import atomic_write
from torchlin_conversion.report import printable
from torchlin_ir import emit
from torchlin_ir.errors import TorchlinError
from torchlin_ir.extensions import events


def print_ir(module: ir.Operation, output: BinaryIO, options: argparse.Namespace) -> None:
    write_ir(
        module,
        output,
        bytecode=False,
        use_local_scope=options.mlir_print_local_scope,
        enable_debug_info=options.mlir_print_debuginfo,
        print_generic_op_form=options.mlir_print_op_generic,
        large_elements_limit=options.mlir_elide_elementsattrs_if_larger,
        large_resource_limit=options.mlir_elide_resource_strings_if_larger,
    )
    output.write(b"\n")


def _bytecode(module: ir.Operation) -> bytes:
    write_ir(module, file := io.BytesIO(), bytecode=True)
    return file.getvalue()


class Watcher:
    def __init__(self, options: argparse.Namespace, steps: Sequence[Step]) -> None:
        self.options = options
        self.seconds = dict.fromkeys((step.name for step in steps), 0.0)
        self.before, self.after = (
            set(options.mlir_print_ir_before),
            set(options.mlir_print_ir_after),
        )
        for name in sorted((self.before | self.after) - set(self.seconds)):
            check_known(name)
        if options.mlir_print_ir_before_all:
            self.before.update(self.seconds)
        chosen = self.before or self.after or options.mlir_print_ir_after_failure
        implied = options.mlir_print_ir_tree_dir or options.mlir_print_ir_after_change
        if options.mlir_print_ir_after_all or (implied and not chosen):
            self.after.update(self.seconds)
        self.files: Counter[Path] = Counter()
        self.statistics: dict[Step, Counter[str]] = {step: Counter() for step in steps}

    def run_all(self, steps: Sequence[Step], module: ir.Operation) -> None:
        path = self.options.mlir_pass_pipeline_crash_reproducer
        is_local = self.options.mlir_pass_pipeline_local_reproducer
        for group in [[step] for step in steps] if is_local else [steps]:
            with kept_on_failure(path, module, group) if path else nullcontext():
                for step in group:
                    with self._counted(step, module):
                        self._run(step, module)

    @contextmanager
    def _counted(self, step: Step, module: ir.Operation) -> Iterator[None]:
        if not self.options.mlir_pass_statistics:
            yield
            return
        counts = self.statistics[step]
        counts["ops before"] += len(emit.walk(module))
        earlier = events.copy()
        yield
        counts["ops after"] += len(emit.walk(module))
        counts.update(events - earlier)
        del counts[f"the pass {step.name}: runs"]

    def _run(self, step: Step, module: ir.Operation) -> None:
        if step.name in self.before:
            self._dump(step, f"Before {step.name}", module)
        on_failure = self.options.mlir_print_ir_after_failure
        # A conversion that fails leaves the IR unusable. MLIR's own would have rolled it back.
        given = module.clone(ip=False).operation if on_failure else module
        compare = self.options.mlir_print_ir_after_change and step.name in self.after
        earlier = _bytecode(module) if compare else None
        start = time.perf_counter()
        try:
            step.run(module)
        except (ir.MLIRError, TorchlinError) as error:
            if on_failure:
                left = module if isinstance(error, ir.MLIRError) else given
                self._dump(step, f"After {step.name} Failed", left)
            raise
        self.seconds[step.name] += time.perf_counter() - start
        if step.name in self.after and not (compare and earlier == _bytecode(module)):
            self._dump(step, f"After {step.name}", module)

    def _dump(self, step: Step, title: str, module: ir.Operation) -> None:
        text = io.BytesIO()
        text.write(f"// -----// IR Dump {title} //----- //\n".encode())
        print_ir(module, text, self.options)
        if self.options.mlir_print_ir_tree_dir is None:
            print(text.getvalue().decode(errors="replace"), file=sys.stderr)
            return
        named = "sym_name" in module.attributes
        name = module.attributes["sym_name"].value if named else "no-symbol-name"
        folder = Path(
            self.options.mlir_print_ir_tree_dir, f"builtin_module_{name}".replace("/", "_")
        )
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OutputError(f"cannot make the folder '{folder}': {error.strerror}") from None
        with atomic_write(folder / f"{self.files[folder]}_{step.name}.mlir") as file:
            file.write(text.getvalue())
        self.files[folder] += 1

    def print_statistics(self) -> None:
        lines = ["... Pass statistics report ..."]
        for step, counts in self.statistics.items():
            lines += [step.name, *(f"  (S) {n:6} {printable(what)}" for what, n in counts.items())]
        print("\n".join(lines), file=sys.stderr)

    def print_timing(self) -> None:
        total = sum(self.seconds.values())
        lines = ["... Execution time report ...", f"  Total Execution Time: {total:.4f} seconds"]
        lines.append("  ----Wall Time----  ----Name----")
        for name, seconds in self.seconds.items():
            lines.append(f"  {seconds:8.4f} ({seconds / (total or 1):6.1%})  {name}")
        print("\n".join(lines), file=sys.stderr)
