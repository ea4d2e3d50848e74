"""What a case of the sweep is made of: operands that are drawn when it runs, and element types."""

from __future__ import annotations

import abc
import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import ml_dtypes
import numpy as np

TYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i64": np.int64,
    "i32": np.int32,
    "i8": np.int8,
    "u8": np.uint8,
    "bool": np.bool_,
    "c64": np.complex64,
}
Shape = tuple[int, ...]
Draw = Callable[[np.random.Generator, Shape], Any]


class Free(int):
    """A size that the dynamic form of a case leaves open. Equal ones share a name."""


@dataclass(frozen=True)
class Operand:
    shape: Shape
    draw: Draw
    #: If empty, the case's element type.
    dtype: str = ""
    #: A constant of the model, and not an input.
    is_weight: bool = False

    def array(self, dtype: str, generator: np.random.Generator) -> np.ndarray:
        values = self.draw(generator, tuple(map(int, self.shape)))
        return np.asarray(values).astype(TYPES[self.dtype or dtype])

    def free_axes(self) -> list[int]:
        axes = [axis for axis, size in enumerate(self.shape) if isinstance(size, Free)]
        return [] if self.is_weight else axes

    def stored(self) -> Operand:
        return dataclasses.replace(self, is_weight=True)

    def typed(self, dtype: str) -> Operand:
        return dataclasses.replace(self, dtype=dtype)


def normal(*shape: int, deviation: float = 1.0) -> Operand:
    return Operand(shape, lambda rng, size: deviation * rng.standard_normal(size, np.float32))


def uniform(low: float, high: float, *shape: int) -> Operand:
    return Operand(shape, lambda rng, size: rng.uniform(low, high, size))


def weight(*shape: int) -> Operand:
    return normal(*shape, deviation=math.prod(shape[1:]) ** -0.5).stored()


def integers(low: int, high: int, *shape: int) -> Operand:
    """Whole numbers, in the case's element type."""
    return Operand(shape, lambda rng, size: rng.integers(low, high, size))


def indices(count: int, *shape: int) -> Operand:
    return integers(0, count, *shape).typed("i64")


def distinct(count: int, *shape: int) -> Operand:
    """Indices below ``count``, no two the same."""
    return Operand(shape, lambda rng, size: rng.choice(count, size, replace=False), "i64")


def untied(*shape: int) -> Operand:
    """Floats that all differ, so that an order has one right answer."""
    return distinct(math.prod(shape), *shape).typed("")


def mask(share: float, *shape: int) -> Operand:
    return Operand(shape, lambda rng, size: rng.random(size) < share, "bool")


def positive_definite(*shape: int) -> Operand:
    """Well-conditioned matrices, with distinct eigenvalues."""

    def draw(rng: np.random.Generator, size: Shape) -> np.ndarray:
        a = rng.standard_normal(size)
        return a @ a.swapaxes(-1, -2) / size[-1] + np.eye(size[-1])

    return Operand(shape, draw)


def boxes(side: float, *shape: int) -> Operand:
    """Two corners each, within a square."""

    def draw(rng: np.random.Generator, size: Shape) -> np.ndarray:
        first, extent = rng.random((2, *size[:-1], 2))
        return side * np.concatenate([0.7 * first, 0.7 * first + 0.05 + 0.2 * extent], -1)

    return Operand((*shape, 4), draw)


#: "close": element by element. "rounded": by the RMS error, for a result that depends on how
#: quantized values or halves are rounded on the way. "random": by the mean and the deviation.
Check = Literal["close", "rounded", "random"]


@dataclass(frozen=True)
class OpCase(abc.ABC):
    title: str
    operands: Sequence[Operand]
    #: The element types to run it in, with spaces between.
    types: str
    check: Check

    def arrays(self, dtype: str) -> list[np.ndarray]:
        generator = np.random.default_rng(0)
        return [operand.array(dtype, generator) for operand in self.operands]

    @abc.abstractmethod
    def source(self, arrays: Sequence[np.ndarray], is_dynamic: bool, folder: Path) -> Any:
        """What ``torchlin.compile`` takes. If that is a file, it goes into ``folder``."""

    @property
    def has_dynamic_form(self) -> bool:
        return any(operand.free_axes() for operand in self.operands)

    def shapes(self) -> str:
        shown = [operand.shape for operand in self.operands if operand.shape][:2]
        return ", ".join("x".join(map(str, shape)) for shape in shown)


BATCH, LENGTH, ROWS = Free(4), Free(128), Free(512)
#: The activations of BERT-base, its attention's heads and scores, and ResNet-50's first stage.
TOKENS = normal(BATCH, LENGTH, 768)
HEADS = normal(BATCH, 12, LENGTH, 64)
SCORES = normal(BATCH, 12, LENGTH, LENGTH)
IMAGES = normal(Free(2), 64, 56, 56)
#: A later stage, whose height and width are open.
FEATURES = normal(1, 128, Free(40), Free(48))
CLIPS = normal(Free(2), 32, 8, 28, 28)
MATRIX = normal(ROWS, 768)
POSITIVE = uniform(0.5, 4, *TOKENS.shape)
