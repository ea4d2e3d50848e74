"""Packs weights when a model loads, with the module's own code."""

from __future__ import annotations

import ctypes

import numpy as np

from torchlin.errors import CheckError, RunError
from torchlin.interface.signature import Port, Signature
from torchlin.runtime.native import LoadedCode, NativeFunction
from torchlin.runtime.numpy_host import NumpyHost
from torchlin.system.archives import RECOMPILE, UNSUITED, Archive
from torchlin.system.memory import Bytes, anonymous
from torchlin_ir import abi


def _weights(archive: Archive, packing: abi.Packing) -> list[Bytes]:
    entries = dict(archive.index.items())
    found = []
    for name, length in zip(packing.names, packing.lengths, strict=True):
        if (entry := entries.get(name)) is None or entry.length != length:
            raise RunError(f"{archive.label} lacks the weight {name!r} of {length} bytes")
        if entry.is_splat:
            found.append(np.resize(np.frombuffer(entry.splat_pattern, np.uint8), length))
        else:
            found.append(np.frombuffer(entry.file_view, np.uint8))
    return found


def packed(code: LoadedCode, packing: abi.Packing, archive: Archive | None, threads: int) -> Bytes:
    """Makes the block of all weights, as ``abi.Packing`` describes."""
    weights = [] if archive is None else _weights(archive, packing)
    try:
        block = anonymous(packing.size)
    except MemoryError:
        raise RunError(f"out of memory for {packing.size:,} bytes of packed weights") from None
    ctypes.memmove(block.ctypes.data, code.weights, packing.given)
    code.use_weights(block)
    ports = [Port(name, "uint8", [x.size]) for name, x in zip(packing.names, weights, strict=True)]
    host = NumpyHost(code, threads if packing.manifest.is_parallel else 1, [])
    try:
        pack = NativeFunction(code, packing.manifest, Signature(ports, [], {}), host)
        pack(weights, [x.shape for x in weights])
    except CheckError as error:
        reason = str(error).removeprefix("the model stopped: ")
        raise RunError(f"{UNSUITED}: {reason}. {RECOMPILE.capitalize()}") from None
    return block
