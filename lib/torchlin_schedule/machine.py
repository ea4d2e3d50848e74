"""What the schedule needs to know about a CPU."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

#: The features on which the choice of instructions depends.
_INSTRUCTIONS = {
    *("sse4.1", "sse4a", "avx2", "avxvnni", "avx512bw", "avx512vnni", "avx512bf16"),
    *("neon", "dotprod", "i8mm", "bf16"),
}


@dataclass(frozen=True)
class Machine:
    #: f32 elements in a vector register.
    lanes: int
    registers: int
    #: Under LLVM's names.
    features: tuple[str, ...] = ()
    #: The bytes of L2 that a core of this kind usually has.
    cache: int = 512 * 1024
    #: If several CPUs share one copy of the weights: the best of them, which may be this one.
    leader: Machine | None = None

    @property
    def packer(self) -> Machine:
        """Gives the CPU for whose tiles the weights are packed."""
        return self if self.leader is None else replace(self.leader, leader=self.leader)

    @property
    def follows(self) -> bool:
        """Tells whether it reads weights that are packed for another CPU."""
        return self.packer != self

    def has(self, feature: str) -> bool:
        return feature in self.features

    @property
    def is_arm(self) -> bool:
        return self.has("neon")

    def width_of(self, element: str) -> int:
        """Counts the lanes of a type such as ``f64`` in a vector register."""
        return 32 * self.lanes // int(element[1:])

    @property
    def rounds(self) -> bool:
        """Tells whether an instruction rounds a float to a whole number."""
        return self.is_arm or self.has("sse4.1") or self.has("avx2")

    @property
    def has_fma(self) -> bool:
        return self.is_arm or self.has("avx2") or self.lanes == 16

    @property
    def scratch(self) -> int:
        """Counts the bytes that a task may keep for itself, so that they stay in L2."""
        return self.cache * 7 // 16

    @staticmethod
    def with_features(features: Iterable[str]) -> Machine:
        """Describes a CPU by LLVM's names for its features: ``avx2``, ``avx512f``, ``neon``..."""
        has = set(features)
        if "dotprod" in has:
            has.add("neon")
        kept = tuple(sorted(has & _INSTRUCTIONS))
        if {"avx512f", "avx512bw"} <= has:
            return Machine(16, 32, kept, 1024 * 1024)
        if "avx2" in has:
            return Machine(8, 16, kept)
        return Machine(4, 32 if "neon" in has else 16, kept)
