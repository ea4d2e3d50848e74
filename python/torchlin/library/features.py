"""Asks the CPU, from the library's own code, whether it has the instructions of a target."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence

from torch_mlir import ir

from torchlin.errors import UsageError
from torchlin.library.unit import Unit
from torchlin.system.host import NEED_REGISTERS
from torchlin.system.targets import Target
from torchlin_ir import emit
from torchlin_ir.dtypes import I64
from torchlin_ir.scalar import Scalar, where
from torchlin_schedule.emitting.words import Routine
from torchlin_schedule.tiles import llvm

_EAX, _EBX, _ECX, _EDX = range(4)
_EXTENDED = 0x80000000
#: For a leaf, a subleaf and a register of ``cpuid``: the bit of each feature, under LLVM's name.
_X86 = {
    (1, 0, _ECX): {
        "sse3": 0, "ssse3": 9, "fma": 12, "sse4.1": 19, "sse4.2": 20, "movbe": 22, "popcnt": 23,
        "avx": 28, "f16c": 29,
    },
    (1, 0, _EDX): {"sse2": 26},
    (7, 0, _EBX): {
        "bmi": 3, "avx2": 5, "bmi2": 8, "avx512f": 16, "avx512dq": 17, "avx512ifma": 21,
        "avx512cd": 28, "avx512bw": 30, "avx512vl": 31,
    },
    (7, 0, _ECX): {
        "avx512vbmi": 1, "avx512vbmi2": 6, "gfni": 8, "avx512vnni": 11, "avx512bitalg": 12,
        "avx512vpopcntdq": 14,
    },
    (7, 0, _EDX): {"avx512vp2intersect": 8, "avx512fp16": 23},
    (7, 1, _EAX): {"avxvnni": 4, "avx512bf16": 5, "avxifma": 23},
    (7, 1, _EDX): {
        "avxvnniint8": 4, "avxneconvert": 5, "avxvnniint16": 10, "avx10.1": 19, "egpr": 21,
        "ndd": 21,
    },
    (0x24, 0, _EBX): {"avx10.2": 1},  # A bit of the version, which 2 and 3 have.
    (_EXTENDED + 1, 0, _ECX): {"lzcnt": 5, "sse4a": 6, "xop": 11, "fma4": 16, "tbm": 21},
}  # fmt: skip
#: Of leaf 1's ECX: the system has turned ``xgetbv`` on.
_OSXSAVE = 1 << 27
#: The bits of XCR0 that say that the system saves each set of registers.
_SAVED = {"AVX": 0x06, "AVX512F": 0xE6, "APX": 1 << 19}
_USERS = NEED_REGISTERS | {"APX": re.compile("egpr|ndd")}
#: For Linux's AT_HWCAP and AT_HWCAP2: the bit of each feature.
_ARM = {
    16: {"lse": 8, "fullfp16": 10, "rcpc": 15, "dotprod": 20, "sve": 22, "fp16fml": 23},
    26: {"sve2": 1, "i8mm": 13, "bf16": 14, "sme": 23, "sme2": 37},
}


def check_detectable(target: Target) -> None:
    tables = _ARM.values() if target.architecture == "aarch64" else _X86.values()
    if unknown := [x for x in target.required_features if not any(x in each for each in tables)]:
        raise UsageError(
            f"a library cannot ask a CPU whether it has {', '.join(unknown)}: "
            f"choose an older target than {target.name}"
        )


def _instruction(name: str, outputs: Sequence[str], **inputs: int) -> list[Scalar]:
    """Runs an instruction of x86 on fixed registers."""
    constraints = [*(f"={{{x}}}" for x in outputs), *(f"{{{x}}}" for x in inputs)]
    results = emit.value(
        "llvm.inline_asm",
        emit.type_(f"!llvm.struct<({', '.join(['i64'] * len(outputs))})>"),
        *map(llvm.constant, inputs.values()),
        asm_string=ir.StringAttr.get(name),
        constraints=ir.StringAttr.get(",".join(constraints)),
        has_side_effects=ir.UnitAttr.get(),
    )
    return [
        Scalar(emit.value("llvm.extractvalue", llvm.word(), results, position=emit.i64s([n])), I64)
        for n in range(len(outputs))
    ]


def _on_x86(k: Routine, wanted: Sequence[str]) -> Iterator[tuple[str, Scalar]]:
    @functools.cache
    def cpuid(leaf: int, subleaf: int) -> list[Scalar]:
        return _instruction("cpuid", ["ax", "bx", "cx", "dx"], ax=leaf, cx=subleaf)

    saved = k.var(Scalar.of(0))
    with k.when(cpuid(1, 0)[_ECX] & _OSXSAVE != 0):
        saved.value = _instruction("xgetbv", ["ax", "dx"], cx=0)[0]
    for (leaf, subleaf, register), bits in _X86.items():
        for name in filter(bits.__contains__, wanted):
            has_leaf = cpuid(leaf & _EXTENDED, 0)[_EAX] >= leaf
            has = where(has_leaf, cpuid(leaf, subleaf)[register], 0) >> bits[name] & 1 != 0
            for registers, users in _USERS.items():
                if users.fullmatch(name):
                    has &= saved.value & _SAVED[registers] == _SAVED[registers]
            yield name, has


def _on_arm(unit: Unit, wanted: Sequence[str]) -> Iterator[tuple[str, Scalar]]:
    for entry, bits in _ARM.items():
        for name in filter(bits.__contains__, wanted):
            yield name, unit.libc("getauxval", entry) >> bits[name] & 1 != 0


def ask_cpu(unit: Unit, k: Routine, targets: Sequence[Target]) -> dict[str, Scalar]:
    """Gives for each feature that any of ``targets`` requires whether the CPU has it."""
    wanted = [name for target in targets for name in target.required_features]
    is_arm = targets[0].architecture == "aarch64"
    return dict(_on_arm(unit, wanted) if is_arm else _on_x86(k, wanted))
