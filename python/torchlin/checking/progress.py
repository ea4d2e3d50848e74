"""Says what is being done, on a terminal only."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torchlin_conversion.report import printable


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Gives a function that replaces the text of a line on standard error."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda text: status.update(Text(printable(text)))
