"""The element types of buffers, under MLIR's names."""

from __future__ import annotations

#: Kernels with vectors hold these as their bits, and only move and convert them.
HALVES = ("f16", "bf16")
#: Kernels with vectors hold these as their bits too, and compute on their parts.
COMPLEX = ("complex<f32>", "complex<f64>")
COMPLEX_PARTS = ("complex.re", "complex.im")
BYTES = {
    "i1": 1, "i8": 1, "i16": 2, "i32": 4, "i64": 8, "f16": 2, "bf16": 2, "f32": 4, "f64": 8,
    "complex<f32>": 8, "complex<f64>": 16,
}  # fmt: skip
LINE_BYTES = 64
#: These trap on 0, which is what an unused lane holds.
DIVISIONS = {"arith.divui", "arith.remui", "arith.divsi", "arith.remsi", "arith.floordivsi"}


def identity(combiner: str, element: str) -> float | None:
    """Gives the neutral element of an op that kernels can reduce with; None for any other op."""
    if element in (*HALVES, *COMPLEX):
        return None
    if element == "i1":
        return {"arith.ori": 0, "arith.xori": 0, "arith.andi": 1}.get(combiner)
    half = 0 if element[0] == "f" else 1 << (int(element[1:]) - 1)
    return {
        "arith.addf": 0.0, "arith.maximumf": -float("inf"), "arith.minimumf": float("inf"),
        "arith.addi": 0, "arith.maxsi": -half, "arith.minsi": half - 1, "arith.maxui": 0,
        "arith.mulf": 1.0, "arith.muli": 1, "arith.ori": 0, "arith.xori": 0,
    }.get(combiner)  # fmt: skip


def part_of(element: str) -> str:
    """Gives the type of a complex number's parts. Any other type stays as it is."""
    return element.removeprefix("complex<").removesuffix(">")


def per_line(element: str) -> int:
    """Counts the elements in a cache line."""
    return LINE_BYTES // BYTES[element]
