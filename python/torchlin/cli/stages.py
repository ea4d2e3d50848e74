"""``torchlin lower`` and ``compile``: take a model through the stages, and write the files."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch_mlir import ir

from torchlin import library
from torchlin.api import artifact_of, prepared
from torchlin.artifact import Artifact
from torchlin.compiler.build import build
from torchlin.compiler.dump import Dump
from torchlin.compiler.options import Options
from torchlin.compiler.scheduling import Samples
from torchlin.compiler.state import Pairs
from torchlin.compiler.weights import Separated, archive_path, archive_written
from torchlin.errors import UsageError
from torchlin.frontends import import_model
from torchlin.system.files import atomic_write
from torchlin_conversion.report import printable

_NAMES_SHOWN = 5


def archive_beside(output: str | Path, weights: str | None) -> Path | None:
    """Checks the name that ``--weights`` gives."""
    if weights is not None and os.path.realpath(weights) == os.path.realpath(output):
        raise UsageError(f"the module and its weights cannot both go to '{weights}'")
    return archive_path(weights)


@contextmanager
def with_archive(path: Path | None, done: Separated) -> Iterator[None]:
    """Writes the archive, if there is to be one and all goes well, and says so."""
    if path is None:
        yield
        return
    with archive_written(path, done):
        yield
    print(f"wrote {path}", file=sys.stderr)
    if done.needed:
        more = ", ..." if len(done.needed) > _NAMES_SHOWN else ""
        names = printable(", ".join(done.needed[:_NAMES_SHOWN])) + more
        print(f"note: the conversion needs these values, so they stay: {names}", file=sys.stderr)


def compile_to_file(
    model: str,
    examples: Any,
    path: Path,
    options: Options,
    state: Pairs,
    weights: str | None,
    dump: Dump,
) -> None:
    archive = archive_beside(path, weights)
    is_library = bool(library.SUFFIX.search(path.name))

    def separated() -> Separated:
        dump.stage("torch", module := import_model(model, examples))
        return prepared(module, state, options, archived=archive is not None)

    def save(artifact: Artifact) -> None:
        with atomic_write(path) as file:
            file.write(artifact.data.data)

    def write(lowered: Callable[[], ir.Module], samples: Samples = None) -> None:
        if is_library:
            from torchlin.library.build import write_library

            print(f"wrote {write_library(lowered, path, options, dump, samples)}", file=sys.stderr)
        else:
            save(build(lowered, options, dump, samples=samples))

    if archive is not None:
        with with_archive(archive, done := separated()):
            write(lambda: done.module, done.weights)
    elif is_library or dump:
        write(lambda: separated().module)
    else:
        save(artifact_of(model, examples, None, None, options, state))
