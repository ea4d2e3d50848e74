"""What a library holds, as its host must know it, and the refusal of what it cannot hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from torch_mlir import ir

from torchlin.compiler.reflection import signatures_of
from torchlin.errors import CompileError
from torchlin.interface import torch_calls
from torchlin.interface.signature import Signature, listed
from torchlin.interface.state import State, model_signature, session_signature, states_of, without
from torchlin_conversion.report import printable
from torchlin_ir import abi
from torchlin_ir.dtypes import stored_as
from torchlin_ir.modules import archived_sizes, is_scheduled
from torchlin_ir.names import GENERAL_FUNCTION
from torchlin_schedule.emitting.manifest import globals_of, layout_of, manifest_of
from torchlin_schedule.schedule import Schedule

#: The symbol of the block with the weights, and then the first values of buffers.
BLOCK = "_binary_block_start"


def _refusal(what: str) -> CompileError:
    return CompileError(f"{printable(f'a library cannot hold {what}')}: compile it to a .vmfb file")


def checked_signature(module: ir.Module) -> Signature:
    """Gives the signature of a module's one function, if a library can call that."""
    if is_scheduled(module.operation):
        raise _refusal("a module that is scheduled already")
    if archived_sizes(module):
        raise _refusal("a module whose weights are in an archive")
    signatures = signatures_of(module)
    signatures.pop(GENERAL_FUNCTION, None)
    if len(signatures) > 1:
        raise _refusal(f"several functions ({listed(list(signatures))})")
    (signature,) = signatures.values()
    visible = session_signature(model_signature(signature), states_of(signature))
    for layouts in visible.interface.get("onnx", {}).values():
        for layout in layouts:
            if layout["kind"] != "tensor" or layout["optional"]:
                raise _refusal(f"{layout['name']!r}, which is a sequence, a map or an optional")
    for n in visible.interface.get("torch", {}).get("mutated", ()):
        raise _refusal(f"a model that changes its input {visible.inputs[n].name!r} in place")
    return signature


def _first_word(declared: ir.Operation) -> int:
    """Gives the bits with which a scalar global starts."""
    if "value" not in declared.attributes:
        return 0
    value = declared.attributes["value"]
    if not isinstance(value, ir.FloatAttr):
        return int(value.value)
    bits = np.array(value.value, stored_as(str(value.type)).numpy).tobytes()
    return int.from_bytes(bits, "little", signed=True)


@dataclass(frozen=True)
class Version:
    """The model's function, or its general version. The two have one layout."""

    program: str
    manifest: abi.Manifest


@dataclass
class Contents:
    #: With all ports of the compiled function.
    signature: Signature
    layout: abi.FrameLayout
    versions: list[Version]
    #: The first value of each global.
    globals: list[int]
    #: The lengths of those that have room to spare are one more state, the last.
    states: list[State]
    #: For the input of each buffer that does not start as zeros: its place in the block, its bytes.
    buffers: dict[int, tuple[int, bytes]] = field(default_factory=dict)

    @staticmethod
    def of(
        module: ir.Module, signature: Signature, schedule: Schedule, programs: Sequence[str]
    ) -> Contents:
        functions, symbols = schedule.functions, ir.SymbolTable(module.operation)
        order = sorted(range(len(functions)), key=lambda n: functions[n].name == GENERAL_FUNCTION)
        versions = [Version(programs[n], manifest_of(functions[n], n)) for n in order]
        words = [_first_word(symbols[name].operation) for name in globals_of(functions)]
        states = states_of(signature)
        contents = Contents(signature, layout_of(functions[0]), versions, words, states)
        buffers = [state for state in states if state.sizes is None]
        end = schedule.weights.size
        first_values = torch_calls.first_state(model_signature(signature))
        for state, array in zip(buffers, first_values, strict=True):
            if any(data := array.tobytes()):
                contents.buffers[state.input] = end, data
                end += len(data)
        if contents.growing:
            states.append(State(len(signature.inputs) - 1, len(signature.outputs) - 1))
        for version in versions:
            for n in {*version.manifest.in_place} - {None, *contents.held}:
                raise _refusal(f"a function that writes into its input number {n}")
        return contents

    @property
    def growing(self) -> list[State]:
        """The states that have room to spare, in the order of their lengths."""
        return [state for state in self.states if state.axis is not None]

    @property
    def held(self) -> list[int]:
        """The inputs in whose memory the function works."""
        return [state.input for state in self.states if state.in_place]

    @property
    def inputs(self) -> list[int]:
        """The numbers of the inputs that the caller supplies."""
        return without(range(len(self.signature.inputs)), [x.input for x in self.states])

    @property
    def outputs(self) -> list[int]:
        """The numbers of the outputs that the caller gets."""
        return without(range(len(self.signature.outputs)), [x.output for x in self.states])
