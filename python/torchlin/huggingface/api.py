"""``optimize``: a transformers model whose own methods run compiled code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchlin.compiler.options import compile_options
from torchlin.errors import ModelError
from torchlin.passes.lowering import checked_passes
from torchlin.runtime.devices import check_threads
from torchlin.runtime.instance import check_seed


def optimize(
    model: Any,
    *,
    target: str = "cpu",
    threads: int | None = None,
    schedule: bool = True,
    winograd: bool = True,
    precision: str = "highest",
    quantize: str | None = None,
    seed: int = 0,
    passes: Sequence[str] = (),
) -> Any:
    """Gives a copy of ``model`` whose ``encode``, ``predict``, ``generate`` and calls are compiled.

    ``model`` is a model or a pipeline of transformers, or a module that holds such a model, as
    those of sentence-transformers do. It stays as it is, and shares its weights with the copy.
    The options are those of ``compile``.

    Each kind of call is compiled when it first occurs, unless the compile cache has it.
    """
    check_threads(threads)
    check_seed(seed)
    passes = checked_passes(passes)
    chosen = compile_options(target, schedule, winograd, precision, quantize, passes=passes)
    try:
        from torchlin.huggingface.patching import patched
        from torchlin.huggingface.programs import Settings
    except ImportError as error:
        raise ModelError(
            f"optimize needs torch and transformers: install 'torchlin[transformers]' ({error})"
        ) from error
    return patched(model, Settings(chosen, threads, seed))
