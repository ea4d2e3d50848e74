"""The C header of a library, and the names that it declares."""

from __future__ import annotations

import re
import string
from importlib import resources
from pathlib import Path

from torchlin.errors import OutputError, UsageError
from torchlin.interface.signature import Port, tensor_text
from torchlin.library.contents import Contents
from torchlin.library.unit import ERROR_BYTES
from torchlin.system.files import check_writable
from torchlin.system.memory import c_library

_TEMPLATE = resources.files("torchlin.library").joinpath("header.h.in").read_text()
#: The functions of the header, without the library's name.
FUNCTIONS = re.findall(r"\$\{name\}_(\w+)\(", _TEMPLATE)
#: The bytes that can neither end a comment nor join two lines, by a trigraph or otherwise.
_UNSAFE = re.compile(rb"[^\w .,:;+=()<>\[\]#@-]")


def prefix_of(path: Path) -> str:
    """Makes the start of every function's name from the name of the header's file."""
    name = re.sub(r"\W", "_", path.stem, flags=re.ASCII)
    if not name[0].isalpha():
        raise UsageError(f"'{path.stem}' must start with a letter, since it names functions of C")
    is_taken = any(hasattr(c_library(), f"{name}_{function}") for function in FUNCTIONS)
    if is_taken or re.fullmatch(r"torchlin(_library.*)?", name):
        raise UsageError(f"functions named {name}_* exist already: give the library another name")
    return name


def check_replaceable(path: Path) -> None:
    """Refuses to write over a header that is the user's own, since nobody has named this file."""
    check_writable(path)
    mark = _TEMPLATE.partition(":")[0].encode()
    try:
        is_foreign = path.exists() and not (path.is_file() and path.read_bytes().startswith(mark))
    except OSError as cause:
        raise OutputError(f"cannot read '{path}': {cause.strerror}") from None
    if is_foreign:
        raise OutputError(f"cannot write '{path}': it exists, and torchlin has not written it")


def _escaped(text: str) -> str:
    """Spells text as in a string of C, so that it is safe in a comment too."""
    return _UNSAFE.sub(
        lambda found: b"\\%03o" % found[0][0], text.encode(errors="replace")
    ).decode()


def _line(side: str, port: Port) -> str:
    shape = [_escaped(size) if isinstance(size, str) else size for size in port.shape or ()]
    return f' * {side} "{_escaped(port.name)}": {tensor_text(port.dtype, shape)}'


def header_text(prefix: str, contents: Contents) -> str:
    signature = contents.signature
    lines = [_line("input ", signature.inputs[n]) for n in contents.inputs]
    lines += [_line("output", signature.outputs[n]) for n in contents.outputs]
    if contents.states:
        lines.append(" * The model has state, so it is called through a session.")
    if contents.archived:
        lines.append(f" * Its weights lie in an archive, so it is opened by {prefix}_open_weights.")
    fields = {"name": prefix, "ports": "\n".join(lines), "error_bytes": ERROR_BYTES}
    return string.Template(_TEMPLATE).substitute(fields)
