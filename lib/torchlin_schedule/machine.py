"""What the schedule needs to know about a CPU."""

from __future__ import annotations

import platform
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

IntegerDot = Literal["vnni", "pmaddubsw", "portable"]


@dataclass(frozen=True)
class Machine:
    #: f32 elements in a vector register.
    lanes: int
    registers: int
    #: The instruction that multiplies 8-bit integers.
    integer_dot: IntegerDot = "portable"
    #: The bytes of second-level cache that a core of this kind usually has.
    cache: int = 512 * 1024
    #: The LLVM intrinsic that reads a steady clock.
    clock: str = "llvm.readcyclecounter"

    @property
    def scratch(self) -> int:
        """The bytes of workgroup-local memory that a kernel may use.

        IREE gives each worker as much as its second-level cache holds, which may be half the usual.
        """
        return self.cache * 7 // 16

    @staticmethod
    def with_features(features: Iterable[str]) -> Machine:
        """From LLVM's names for a CPU's features, such as ``avx2``, ``avx512f`` or ``neon``."""
        has = set(features)
        if {"avx512f", "avx512bw"} <= has:
            return Machine(16, 32, "vnni" if "avx512vnni" in has else "pmaddubsw", 1024 * 1024)
        if "avx2" in has:
            return Machine(8, 16, "vnni" if "avxvnni" in has else "pmaddubsw")
        if "neon" in has:
            return Machine(4, 32, clock="llvm.readsteadycounter")
        return Machine(4, 16)

    @staticmethod
    def host() -> Machine:
        return Machine.with_features(host_features())


def host_features() -> frozenset[str]:
    """This CPU's features, as far as the schedule depends on them, under LLVM's names."""
    if platform.machine().lower() in ("aarch64", "arm64"):
        return frozenset({"neon"})
    from numpy._core._multiarray_umath import __cpu_features__ as found

    return frozenset(name.lower().replace("_", "") for name, has in found.items() if has)
