"""Says where in the user's model an op comes from."""

from __future__ import annotations

from pathlib import PurePath

from torch_mlir import ir

from torchlin_ir.names import UNKNOWN_PLACE


def place(location: ir.Location) -> str:
    """A Python file and line, or the name of an ONNX node."""
    if isinstance(location, ir.CallSiteLoc):
        return place(location.callee)
    if isinstance(location, ir.FusedLoc) and location.locations:
        return place(location.locations[0])
    if isinstance(location, ir.FileLineColLoc):
        return f"{PurePath(location.filename).name}:{location.start_line}"
    if isinstance(location, ir.NameLoc):
        inner = location.child_loc
        name = str(location.name_str)
        return name if isinstance(inner, ir.UnknownLoc) else f"{place(inner)} ({name})"
    return UNKNOWN_PLACE
