"""Crash reproducers in MLIR's format: IR, and after it the pipeline that fails on it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from torch_mlir import ir

from torchlin.compiler.ir_output import write_ir
from torchlin.errors import UsageError
from torchlin.passes.steps import Step, pipeline_of
from torchlin.system.files import atomic_write

_FOOTER = """
{-#
  external_resources: {
    mlir_reproducer: {
      pipeline: PIPELINE,
      disable_threading: true,
      verify_each: true
    }
  }
#-}
"""
_RESOURCE = re.compile(
    rb'external_resources: \{\s*mlir_reproducer: \{[^}"]*pipeline: ("(?:[^"\\]|\\.)*")[^}]*\}\s*\}'
)


def without_pipeline(source: bytes) -> tuple[bytes, str]:
    """Splits a reproducer into its IR and its pipeline."""
    if (found := _RESOURCE.search(source)) is None:
        raise UsageError("--run-reproducer needs a file with an mlir_reproducer resource")
    rest = re.sub(rb",\s*\Z", b"", source[: found.start()]) + source[found.end() :]
    return rest, ir.Attribute.parse(found[1].decode(errors="replace"), ir.Context()).value


@contextmanager
def kept_on_failure(path: str, module: ir.Operation, steps: Sequence[Step]) -> Iterator[None]:
    """Writes the file beforehand, since a crash leaves no time for it. Success takes that back."""
    earlier = Path(path).read_bytes() if Path(path).is_file() else None
    pipeline = ir.StringAttr.get(pipeline_of(steps))
    with atomic_write(path) as file:
        write_ir(module, file, bytecode=False, enable_debug_info=True)
        file.write(_FOOTER.replace("PIPELINE", str(pipeline)).encode())
    yield
    if earlier is not None:
        with atomic_write(path) as file:
            file.write(earlier)
    elif Path(path).is_file():
        Path(path).unlink()
