"""``compile`` and ``lower``: a model's way through the stages."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from torch_mlir import ir

from torchlin.artifact import Artifact
from torchlin.compiler import cache, fingerprints, progress
from torchlin.compiler.build import build, compile_module
from torchlin.compiler.options import Options, compile_options
from torchlin.compiler.size_names import for_any_sizes
from torchlin.compiler.state import Pairs, mark_state, pairs_of, record_state
from torchlin.compiler.weights import Separated, archive_path, archive_written, converted
from torchlin.errors import ModelError
from torchlin.frontends import import_model
from torchlin.passes.lowering import checked_passes, lower_module
from torchlin.runtime import CompiledModel
from torchlin.runtime.devices import check_threads
from torchlin.runtime.instance import check_seed
from torchlin.system.archives import Archive
from torchlin_ir import emit, extensions
from torchlin_ir.float_mode import default_float_mode
from torchlin_ir.names import EXTERNAL_DATA


def with_state(module: ir.Module, state: Pairs, options: Options) -> ir.Module:
    """The imported ``module`` in Linalg, as ``build`` takes it."""
    mark_state(module, state, options)
    progress.stage("converting")
    lower_module(module, options.passes, for_schedule=options.schedule is not None)
    record_state(module, state, options)
    return module


@default_float_mode()
@emit.in_bulk()
def prepared(imported: ir.Module, state: Pairs, options: Options, archived: bool) -> Separated:
    """As ``with_state``, for inputs of any sizes, and if ``archived`` without the weights."""

    def convert(module: ir.Module) -> Separated:
        return converted(module, lambda each: with_state(each, state, options), archived)

    return for_any_sizes(imported, convert)


def portable(imported: ir.Module, passes: Sequence[str], guards: bool, archived: bool) -> Separated:
    """Converts ``imported`` for any consumer, and if ``archived`` without the weights."""
    progress.stage("converting")
    return converted(imported, lambda each: lower_module(each, passes, guards), archived)


@default_float_mode()
def lower(
    model: Any,
    args: Any = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    guards: bool = True,
    passes: Sequence[str] = (),
    weights: str | os.PathLike[str] | None = None,
) -> ir.Module:
    """``model`` as portable Linalg, with the public function ``main``, or the file's several.

    ``guards=False`` leaves out the guards against faults in IREE. ``passes`` and ``weights`` are
    ``compile``'s.
    """
    passes = checked_passes(passes)
    path = archive_path(weights)
    imported = import_model(model, args, dynamic_shapes, kwargs)
    done = portable(imported, passes, bool(guards), archived=path is not None)
    if path is None:
        return done.module
    with archive_written(path, done):
        return done.module


@default_float_mode()
@emit.in_bulk()
def artifact_of(
    model: Any,
    args: Any,
    kwargs: Any,
    shapes: Any,
    options: Options,
    state: Pairs = (),
    key: str | None = None,
) -> Artifact:
    """Looks in the cache at the earliest point that has a key; ``build`` looks once more.

    With a ``key``, under which the caller has looked already, the result is stored under that.
    """
    as_it_is = isinstance(args, (tuple, list)) and not args and not kwargs and shapes is None
    stamp = fingerprints.file_stamp(model)
    users_runs = extensions.events.total()
    early_key = fingerprints.file_key(model, (options, state)) if as_it_is and stamp else None
    if early_key is not None and (found := cache.follow(early_key)):
        return found
    progress.stage("importing")
    held = [import_model(model, args, shapes, kwargs, mapped=True)]
    if key is not None:
        early_key = key
    elif early_key is None or EXTERNAL_DATA in held[0].operation.attributes:
        early_key = fingerprints.imported_key(held[0], (options, state))
        if early_key is not None and (found := cache.follow(early_key)):
            return found

    def settled_key() -> str | None:
        now = fingerprints.file_stamp(model)
        if now and stamp and now != stamp and now.inode == stamp.inode:
            raise ModelError(f"'{model}' was written to during the compile: compile it again")
        is_known = extensions.events.total() == users_runs and fingerprints.own_code_is_known()
        return early_key if now == stamp and is_known else None

    def lowered() -> ir.Module:
        return prepared(held.pop(), state, options, archived=False).module

    return build(lowered, options, early_key=settled_key)


def compile(
    model: Any,
    args: Any = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    target: str = "cpu",
    threads: int | None = None,
    schedule: bool = True,
    winograd: bool = True,
    precision: str = "highest",
    quantize: str | None = None,
    seed: int = 0,
    state: Mapping[str, str] | str | None = None,
    passes: Sequence[str] = (),
    weights: str | os.PathLike[str] | None = None,
) -> CompiledModel:
    """Compiles ``model`` to a callable.

    ``model`` is an ``nn.Module``, an ``ExportedProgram``, an ``onnx.ModelProto``, an ``ir.Module``,
    or the path of a ``.onnx``, ``.pt2``, ``.mlir`` or ``.mlirbc`` file. ``args`` and ``kwargs`` are
    example inputs: a module needs them, and in an ONNX model they fix the symbolic sizes. ``seed``
    picks the sequence of its random numbers. ``state`` maps inputs to the outputs that feed them in
    a ``session``; "cache" pairs ``past_key_values.*`` with ``present.*``. ``passes`` names passes
    to run around the conversion: the user's, a plug-in's or MLIR's.

    ``target`` may list several CPUs, with commas: the model takes the best that its CPU runs.
    ``precision`` "high" lets f32 products round as TF32 does, and "medium" as bf16 does.
    ``quantize`` rounds the weights of products to "int8" or "int4".

    ``weights`` names an ``.irpa`` file to write. The weights go there and not into the module, so
    that ``load`` can take others. An earlier file is replaced only if the compile succeeds.
    """
    check_threads(threads)
    check_seed(seed)
    passes = checked_passes(passes)
    options = compile_options(target, schedule, winograd, precision, quantize, passes=passes)
    pairs = pairs_of(state)
    if (path := archive_path(weights)) is None:
        artifact = artifact_of(model, args, kwargs, dynamic_shapes, options, pairs)
        return CompiledModel(artifact, threads, seed)
    progress.stage("importing")
    done = prepared(import_model(model, args, dynamic_shapes, kwargs), pairs, options, True)
    with archive_written(path, done) as draft:
        artifact = build(lambda: done.module, options, samples=done.weights)
        artifact.attach(Archive.read(draft))
        return CompiledModel(artifact, threads, seed)


def compile_lowered(
    module: ir.Module, *, threads: int | None = None, **options: Any
) -> CompiledModel:
    """Compiles portable Linalg, or a scheduled module. It is changed. See ``compile_options``."""
    return CompiledModel(compile_module(module, **options), threads)
