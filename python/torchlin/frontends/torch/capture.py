"""Exports a module, and makes up for what one trace of one call leaves out.

If the call changes Python state, a second export shows whether later calls do the same as the
first. If it treats a size of 0 or 1 apart, an export at that size shows what it does there.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import warnings
from collections.abc import Collection, Iterator
from typing import Any

import sympy
import torch

from torchlin.errors import ModelError
from torchlin.frontends.torch import private, small_sizes
from torchlin.frontends.torch.dataflow import Dataflow
from torchlin.frontends.torch.effects import Watch
from torchlin.frontends.torch.sizes import Variant, small_values, user_inputs
from torchlin.frontends.torch.small_sizes import Corner, at, expression_of
from torchlin.interface.signature import listed

#: Each corner costs an export. Calls at further ones are refused.
_MOST_CORNERS = 16
_ADVICE = "keep it in a buffer of a fixed shape, or pass it in and out"


class _Trace:
    """An export whose program holds for every call, and not just for the first."""

    def __init__(self, model: Any, examples: Any, shapes: Any) -> None:
        self._model, self._examples, self._shapes = model, examples, shapes
        watch = Watch(observer=self._note)
        with small_sizes.recorded_comparisons() as self.comparisons:
            self.program = self._export(watch)
        self.comparisons += small_sizes.comparisons_in_ops(self.program)
        self.changed = watch.changed
        if self.changed and not self._is_repeated(Watch(written=self._flow.written), calls=3):
            raise ModelError(
                f"it keeps state in {listed(self.changed)}, which a compiled model cannot follow "
                f"from call to call: {_ADVICE}"
            )

    def _note(self, function: Any, args: Any, kwargs: Any) -> None:
        self.comparisons += small_sizes.comparisons_in_call(function, args, kwargs)

    def _export(self, watch: Watch) -> Any:
        with watch.on(self._model):
            return torch.export.export(self._model, *self._examples, dynamic_shapes=self._shapes)

    @functools.cached_property
    def _flow(self) -> Dataflow:
        return Dataflow(self.program)

    def _is_repeated(self, watch: Watch, calls: int) -> bool:
        try:
            with _quietly():
                later = Dataflow(self._export(watch))
        except Exception:
            return False
        return (later.digest, later.draws) == (self._flow.digest, calls * self._flow.draws)

    def ignores(self, paths: Collection[str]) -> bool:
        """Whether it does the same whatever another kind of call has left at ``paths``."""
        others = set(paths) - set(self.changed)
        return not others or self._is_repeated(Watch(hidden=others), calls=1)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """For an export that the user did not ask for, and that may well fail."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


class _Corners:
    """The traces of a module at small sizes, beside its ``general`` one."""

    def __init__(self, model: Any, general: _Trace) -> None:
        self._model, self._general = model, general
        self._inputs = [node.meta["val"] for node in user_inputs(general.program)]
        self._environment = private.shape_environment(general.program.graph_module)
        self._small = small_values(general.program)
        #: Those that differ from the traces around them, with the symbols that each has renamed.
        self._kept: dict[Corner, tuple[_Trace, dict[Any, Any]]] = {frozenset(): (general, {})}

    def variants(self) -> list[Variant]:
        """Those with the most sizes fixed come first, so the first to match is the right one."""
        found: list[Variant] = []
        seen: set[Corner] = set()
        refused: list[Corner] = []
        left = self._around(frozenset(), self._general, {})
        while left:
            left.remove(corner := min(left, key=len))
            if corner in seen or any(each <= corner for each in refused):
                continue
            seen.add(corner)
            try:
                if len(seen) > _MOST_CORNERS:
                    raise ModelError(f"more than {_MOST_CORNERS} such cases are too many")
                with _quietly():
                    trace = _Trace(self._model, *self._examples(corner))
                names = self._names(corner, trace)
                left += self._around(corner, trace, names)
                if not self._is_covered(corner, trace, names):
                    self._require_no_shared_state(trace)
                    self._kept[corner] = trace, names
                    found.append(Variant(self._fixed(corner), trace.program))
            except Exception as error:
                refused.append(corner)
                reason = str(error).strip().partition("\n")[0][:200]
                found.append(Variant(self._fixed(corner), refusal=f"cannot be exported: {reason}"))
        return found[::-1]

    def _fixed(self, corner: Corner) -> dict[str, int]:
        return dict(sorted((str(symbol), size) for symbol, size in corner))

    def _around(self, corner: Corner, trace: _Trace, names: dict[Any, Any]) -> list[Corner]:
        further = small_sizes.corners_of(
            trace.comparisons, _renaming(names, corner), self._small, self._environment
        )
        return [corner | each for each in further]

    def _examples(self, corner: Corner) -> tuple[Any, Any]:
        """The example inputs with the sizes of ``corner``, and the sizes that are still dynamic."""
        leaves, tree = private.tree_flatten(self._general.program.example_inputs)
        shapes = torch.export.ShapesCollection()
        for position, traced in enumerate(self._inputs):
            given = leaves[position]
            if isinstance(traced, torch.Tensor):
                sizes = [at(corner, expression_of(size)) for size in traced.shape]
                numbers = [int(private.size_hint(self._environment, size)) for size in sizes]
                if numbers != list(given.shape):
                    given = given.detach()[tuple(map(slice, numbers))].clone()
                dynamic = [axis for axis, size in enumerate(sizes) if not size.is_number]
                shapes[given] = dict.fromkeys(dynamic, torch.export.Dim.AUTO)
            elif isinstance(traced, torch.SymInt):
                size = at(corner, expression_of(traced))
                given = int(private.size_hint(self._environment, size))
                if not size.is_number:
                    given = private.IntWrapper(given)
                    shapes[given] = torch.export.Dim.AUTO
            leaves[position] = given
        return private.tree_unflatten(leaves, tree), shapes

    def _sizes(self, corner: Corner, trace: _Trace) -> Iterator[tuple[Any, Any]]:
        """Each size of an input of ``trace``, and the same in the general trace's symbols."""
        for node, general in zip(user_inputs(trace.program), self._inputs, strict=True):
            shapes = (getattr(x, "shape", [x]) for x in (node.meta["val"], general))
            for size, other in zip(*shapes, strict=True):
                if isinstance(other, torch.SymInt):
                    yield expression_of(size), at(corner, expression_of(other))

    def _names(self, corner: Corner, trace: _Trace) -> dict[Any, Any]:
        """For each symbol of ``trace``, the same size in the general trace's symbols."""
        return {size: other for size, other in self._sizes(corner, trace) if size.is_Symbol}

    def _is_covered(self, corner: Corner, trace: _Trace, names: dict[Any, Any]) -> bool:
        """Whether each trace that would run at ``corner`` does what ``trace`` does."""
        renamed = _renaming(names, corner)
        if any(renamed(size) != other for size, other in self._sizes(corner, trace)):
            return False
        assumed = {sympy.true, *(at(corner, guard) for guard in _guards(self._general.program))}
        for guard in map(renamed, _guards(trace.program)):
            if guard not in assumed and not private.static_value(self._environment, guard):
                return False
        wider = [other for other in self._kept if other < corner]
        digest = Dataflow(trace.program, renamed).digest
        for other in wider:
            theirs, their_names = self._kept[other]
            is_nearest = not any(other < each for each in wider)
            if (
                is_nearest
                and Dataflow(theirs.program, _renaming(their_names, corner)).digest != digest
            ):
                return False
        return True

    def _require_no_shared_state(self, trace: _Trace) -> None:
        for other, _ in self._kept.values():
            if not (trace.ignores(other.changed) and other.ignores(trace.changed)):
                paths = listed(sorted({*trace.changed} ^ {*other.changed}))
                raise ModelError(f"it shares state with other calls in {paths}: {_ADVICE}")


def _renaming(names: dict[Any, Any], corner: Corner) -> Any:
    return lambda size: at(corner, sympy.sympify(size.xreplace(names)))


def _guards(program: Any) -> list[Any]:
    """What a trace has assumed, beside the equalities that the shapes of its inputs show.

    Two traces may number their symbols differently, so only those of the shapes compare.
    """
    environment = private.shape_environment(program.graph_module)
    guards = environment.guards if environment else []
    return [private.in_final_symbols(environment, guard.expr) for guard in guards]


def captured(model: Any, examples: Any, shapes: Any) -> tuple[Any, list[Variant]]:
    """The program for ``model``, and those for the small sizes at which it does not hold."""
    general = _Trace(model, examples, shapes)
    return general.program, _Corners(model, general).variants() if shapes is not None else []
