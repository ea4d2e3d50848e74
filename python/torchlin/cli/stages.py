"""``torchlin lower`` and ``compile``: take a model through the stages, and write the files."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch_mlir import ir

from torchlin import library
from torchlin.api import artifact_of, with_state
from torchlin.artifact import Artifact
from torchlin.compiler.build import build
from torchlin.compiler.dump import NO_DUMP, Dump
from torchlin.compiler.options import Options
from torchlin.compiler.size_names import for_any_sizes
from torchlin.compiler.state import Pairs, mark_state, record_state
from torchlin.compiler.weights import Separated, lower_without_weights
from torchlin.errors import UsageError
from torchlin.frontends import import_model
from torchlin.passes.lowering import lower_module
from torchlin.system.archives import write_archive
from torchlin.system.files import atomic_write, check_writable
from torchlin_conversion.report import printable

_NAMES_SHOWN = 5


@contextmanager
def lowered(
    imported: Callable[[], ir.Module],
    passes: Sequence[str],
    guards: bool,
    weights: str | None,
    dump: Dump = NO_DUMP,
    any_sizes: bool = False,
) -> Iterator[list[ir.Module]]:
    """Gives the module in Linalg, in a list from which it can be taken.

    ``weights`` is written if all goes well. For ``any_sizes``, see ``compiler.size_names``.
    """

    lower = functools.partial(lower_module, passes=passes, guards=guards)

    def convert(module: ir.Module) -> Separated:
        if weights is not None:
            return lower_without_weights(module, lower)
        lower(module)
        return Separated(module, {}, [])

    if weights is not None:
        if Path(weights).suffix != ".irpa":
            raise UsageError(f"--weights takes a name that ends in .irpa, not '{weights}'")
        check_writable(Path(weights))
    held = [imported()]
    dump.stage("torch", held[0])
    done = for_any_sizes(held.pop(), convert) if any_sizes else convert(held.pop())
    if weights is None:
        held.append(done.module)
        del done
        yield held
        return
    with atomic_write(weights) as file:
        write_archive(file, done.weights)
        file.flush()
        yield [done.module]
    print(f"wrote {weights}", file=sys.stderr)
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
    def save(artifact: Artifact) -> None:
        with atomic_write(path) as file:
            file.write(artifact.data.data)

    def imported() -> ir.Module:
        mark_state(module := import_model(model, examples), state, options)
        return module

    def prepared() -> ir.Module:
        dump.stage("torch", module := import_model(model, examples))
        return for_any_sizes(module, lambda each: with_state(each, state, options))

    if library.SUFFIX.search(path.name):
        from torchlin.library.build import write_library

        if weights is not None:
            raise UsageError("a library holds its weights: --weights is for a .vmfb file")
        print(f"wrote {write_library(prepared, path, options, dump)}", file=sys.stderr)
        return
    if weights is not None and options.schedule and options.schedule.quantize:
        raise UsageError(
            "--quantize rounds the weights as it compiles, but --weights leaves them out"
        )
    if weights is not None and options.target.better:
        raise UsageError("a file for several targets holds its weights: leave out --weights")
    if weights is None and not dump:
        save(artifact_of(model, examples, None, None, options, state))
        return
    with lowered(imported, options.passes, False, weights, dump, any_sizes=True) as held:
        record_state(held[0], state, options)
        save(build(held.pop, options, dump))
