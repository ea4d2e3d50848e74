"""What a library holds, as its host must know it, and the refusal of what it cannot hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from torch_mlir import ir

from torchlin.compiler.reflection import signatures_of
from torchlin.compiler.weights import notes_of
from torchlin.errors import CompileError
from torchlin.interface import torch_calls
from torchlin.interface.signature import Signature, listed
from torchlin.interface.state import State, model_signature, session_signature, states_of, without
from torchlin.system.archives import NO_WEIGHTS, Notes
from torchlin.system.targets import Target
from torchlin_conversion.builders.random import counters
from torchlin_conversion.report import printable
from torchlin_ir import abi
from torchlin_ir.dtypes import stored_as
from torchlin_ir.modules import archived_sizes, is_scheduled
from torchlin_ir.names import GENERAL_FUNCTION, WEIGHT_NOTES
from torchlin_schedule.emitting.manifest import globals_of, layout_of, manifest_of, packing_of
from torchlin_schedule.schedule import Schedule

#: The symbol of the block with the weights, and then the first values of buffers.
BLOCK = "_binary_block_start"


def _refusal(what: str) -> CompileError:
    return CompileError(f"{printable(f'a library cannot hold {what}')}: compile it to a .vmfb file")


def checked_signature(module: ir.Module) -> Signature:
    """Gives the signature of a module's one function, if a library can call that."""
    if is_scheduled(module.operation):
        raise _refusal("a module that is scheduled already")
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


def _entries(module: ir.Module) -> dict[str, int]:
    """Gives the bytes of each entry of the module's archive, if it has one."""
    has_archive = WEIGHT_NOTES in module.operation.attributes
    return archived_sizes(module) or ({NO_WEIGHTS: 1} if has_archive else {})


@dataclass(frozen=True)
class Code:
    """What a library holds for one CPU."""

    target: Target
    #: It ends each symbol of that code.
    suffix: str
    #: The program and the manifest of the model's function, its general version and its packing.
    entries: list[tuple[str, abi.Manifest]]
    packing: abi.Packing | None

    @staticmethod
    def of(target: Target, suffix: str, schedule: Schedule, programs: Sequence[str]) -> Code:
        functions = schedule.functions
        ranks = {GENERAL_FUNCTION: 1, abi.PACK_FUNCTION: 2}
        order = sorted(range(len(functions)), key=lambda n: ranks.get(functions[n].name, 0))
        entries = [(programs[n], manifest_of(functions[n], n)) for n in order]
        return Code(target, suffix, entries, packing_of(functions, schedule.weights))


@dataclass
class Contents:
    #: With all ports of the compiled function. If a state has room to spare, the lengths of those
    #: states are its last input and its last output.
    signature: Signature
    layout: abi.FrameLayout
    #: From the least CPU to the best.
    codes: list[Code]
    has_general: bool
    #: The first value of each global, and the names of those that count random draws.
    globals: dict[str, int]
    counters: list[str]
    states: list[State]
    #: The bytes of each entry of the archive, and what that must record. Empty if there is none.
    archived: dict[str, int]
    notes: Notes
    #: Of the weights that the library holds itself.
    block_bytes: int
    #: For the input of each buffer that does not start as zeros: its place in the block, its bytes.
    buffers: dict[int, tuple[int, bytes]] = field(default_factory=dict)

    @staticmethod
    def of(
        module: ir.Module, signature: Signature, schedule: Schedule, codes: list[Code]
    ) -> Contents:
        functions, symbols = schedule.functions, ir.SymbolTable(module.operation)
        contents = Contents(
            signature,
            layout_of(functions[0]),
            codes,
            any(function.name == GENERAL_FUNCTION for function in functions),
            {name: _first_word(symbols[name].operation) for name in globals_of(functions)},
            counters(module.operation),
            states_of(signature),
            _entries(module),
            notes_of(module),
            schedule.weights.size,
        )
        buffers = [state for state in contents.states if state.sizes is None]
        end = contents.block_bytes
        first_values = torch_calls.first_state(model_signature(signature))
        for state, array in zip(buffers, first_values, strict=True):
            if any(data := array.tobytes()):
                contents.buffers[state.input] = end, data
                end += len(data)
        for manifest in contents.manifests:
            for n in {*manifest.in_place} - {None, *contents.held}:
                raise _refusal(f"a function that writes into its input number {n}")
        return contents

    @property
    def manifests(self) -> list[abi.Manifest]:
        return [manifest for code in self.codes for _, manifest in code.entries]

    @property
    def is_parallel(self) -> bool:
        return any(manifest.is_parallel for manifest in self.manifests)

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
        count = len(model_signature(self.signature).inputs)
        return without(range(count), [state.input for state in self.states])

    @property
    def outputs(self) -> list[int]:
        """The numbers of the outputs that the caller gets."""
        count = len(model_signature(self.signature).outputs)
        return without(range(count), [state.output for state in self.states])
