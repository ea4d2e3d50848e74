"""What users add to the compiler: the tables that hold it, and a record of when it has run."""

from __future__ import annotations

import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from torchlin_ir.errors import TorchlinError

_T = TypeVar("_T")
_MARK = "_from_users_code"
_OURS = ("torchlin", "torchlin_conversion", "torchlin_ir", "torchlin_schedule")
_LIBRARIES = ("click", "contextlib", "importlib", "runpy", "torch_mlir", "typer")

#: How often each user's function has run, and what came of it. The counts only grow.
events: Counter[str] = Counter()
_tables: dict[str, Table[Any]] = {}
_in_plugin: ContextVar[bool] = ContextVar("in_plugin", default=False)


class Table(Generic[_T]):
    """Entries by name. A program's own come before those of plug-ins, and then the latest first."""

    def __init__(self, kind: str) -> None:
        self.own: dict[str, list[_T]] = {}
        self.installed: dict[str, list[_T]] = {}
        _tables[kind] = self

    def add(self, name: str, entry: _T) -> None:
        entries = self.installed if _in_plugin.get() else self.own
        entries[name] = [entry, *entries.get(name, ())]

    def __getitem__(self, name: str) -> list[_T]:
        return [*self.own.get(name, ()), *self.installed.get(name, ())]

    def __contains__(self, name: str) -> bool:
        return name in self.own or name in self.installed

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({*self.own, *self.installed}))


DIALECTS: Table[Any] = Table("dialects")


def register_dialect(dialect: _T) -> _T:
    """Has every context load a subclass of ``torch_mlir.dialects.ext.Dialect``."""
    if not isinstance(name := getattr(dialect, "DIALECT_NAMESPACE", None), str):
        raise TorchlinError("register_dialect takes a subclass of torch_mlir.dialects.ext.Dialect")
    DIALECTS.add(name, dialect)
    return dialect


def registered() -> list[tuple[str, str, list[int]]]:
    """Lists all that decides whether a user's function gets to run: its name, and its opset."""
    return [
        (kind, name, [getattr(entry, "since", 0) for entry in table[name]])
        for kind, table in sorted(_tables.items())
        for name in table
    ]


@contextmanager
def as_plugin() -> Iterator[None]:
    """Takes what is registered inside to be a plug-in's."""
    token = _in_plugin.set(True)
    try:
        yield
    finally:
        _in_plugin.reset(token)


@contextmanager
def temporary_extensions() -> Iterator[None]:
    """Forgets, on leaving, what the program has registered inside."""
    saved = {kind: dict(table.own) for kind, table in _tables.items()}
    try:
        yield
    finally:
        for kind, table in _tables.items():
            table.own = saved.get(kind, {})


def title_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


@contextmanager
def users_code(what: str, doing: str = "") -> Iterator[None]:
    """Counts a run of the user's function ``what``, and marks an exception as being from there."""
    events[f"{what}: runs"] += 1
    try:
        yield
    except Exception as error:
        if not isinstance(error, TorchlinError) and not is_from_users_code(error):
            setattr(error, _MARK, True)
            error.add_note(f"while {doing}" if doing else f"in {what}")
        raise


def is_from_users_code(error: BaseException) -> bool:
    return hasattr(error, _MARK)


def _users_frames(error: BaseException) -> traceback.StackSummary:
    """Leaves out of a traceback our own frames, and those of our callers."""
    frames = list(traceback.walk_tb(error.__traceback__))
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames]
    first = next((n for n, package in enumerate(packages) if package in _OURS), 0)
    shown = (frames[n] for n in range(first, len(frames)) if packages[n] not in _OURS + _LIBRARIES)
    return traceback.StackSummary.extract(shown)


def users_line(error: BaseException) -> str:
    """Names the last line of the user's code that ``error`` has passed, if there is one."""
    return "".join(f"{frame.filename}:{frame.lineno}" for frame in _users_frames(error)[-1:])


def users_traceback(error: BaseException) -> str:
    """Formats ``error`` with the user's frames alone."""
    lines = _users_frames(error).format()
    lines = ["Traceback (most recent call last):\n", *lines] if lines else []
    return "".join([*lines, *traceback.format_exception_only(error)]).rstrip()
