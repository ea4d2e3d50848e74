"""The tensors of a graph, with what is known about their rounding errors.

Two *shadows* of each tensor carry injected rounding noise through the graph. They give each output
its tolerance, and keep comparisons and casts away from their thresholds.
"""

from __future__ import annotations

import dataclasses

import ml_dtypes
import numpy as np

from onnx import helper

F32, F16, F64, I64, BOOL = map(np.dtype, ("float32", "float16", "float64", "int64", "bool"))
BF16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(n) for n in ("int8", "uint8", "int16", "int32", "int32", "int64", "int64")]
#: Rounding noise: of one op relative to each element, and of a sum relative to the largest.
EXACT, ROUNDS, SUMS = 0.0, 4e-7, 4e-6
#: Enough to move a number of a half type to its neighbour.
_HALF_NOISE = {F16: 1e-3, BF16: 4e-3}


class Reject(Exception):
    """This op does not fit here."""


def require(condition) -> None:
    if not condition:
        raise Reject


def i64(*numbers) -> np.ndarray:
    return np.array(numbers, np.int64)


def kind_of(dtype: np.dtype) -> str:
    return "f" if dtype == BF16 else dtype.kind


def code(dtype: np.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def magnitudes(array: np.ndarray) -> np.ndarray:
    """In float64, and zero for an element that is not finite."""
    wide = np.asarray(array, F64)
    return np.abs(np.where(np.isfinite(wide), wide, 0))


def peak(array: np.ndarray) -> float:
    return float(magnitudes(array).max(initial=0))


def gaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return magnitudes(a.astype(F64) - b.astype(F64))


def rounding_noise(clean: np.ndarray, level: float) -> np.ndarray:
    size = magnitudes(clean)
    step = level * (size + 0.25 if level == ROUNDS else max(peak(clean), 0.25))
    return step + _HALF_NOISE.get(clean.dtype, 0) * (size + 0.1)


def shaken(array: np.ndarray, step: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    signs = np.where(rng.random(array.shape) < 0.5, -1, 1)
    return np.asarray(array.astype(F64) + step * signs).astype(array.dtype)


@dataclasses.dataclass(eq=False)
class Value:
    name: str
    #: For each trial: the reference, then two shadows.
    runs: dict[int, list[np.ndarray]]
    is_constant: bool = False

    @property
    def array(self) -> np.ndarray:
        return self.runs[0][0]

    dtype = property(lambda self: self.array.dtype)
    kind = property(lambda self: kind_of(self.dtype))
    shape = property(lambda self: self.array.shape)
    rank = property(lambda self: self.array.ndim)
    is_float = property(lambda self: self.kind == "f")
    is_finite = property(lambda self: all(np.isfinite(r[0]).all() for r in self.runs.values()))

    def noise(self, trial: int) -> np.ndarray:
        """How far the shadows have moved, for each element."""
        clean, first, second = self.runs[trial]
        return np.maximum(gaps(clean, first), gaps(clean, second))

    def slack(self, trial: int) -> float:
        clean, first, second = self.runs[trial]
        return 0.0 if clean is first is second else float(self.noise(trial).max(initial=0))

    def is_static(self, axis: int) -> bool:
        return len({r[0].shape[axis] for r in self.runs.values()}) == 1
