"""Reads a named convolution, whose name spells its layouts, as one with channels first."""

from __future__ import annotations

import re
from dataclasses import dataclass

from torch_mlir import ir

from torchlin_conversion.builders.reshape import permute, reshape
from torchlin_conversion.builders.slicing import extract
from torchlin_conversion.builders.tensor import Shape, Tensor, shape_of
from torchlin_conversion.builders.window import Window
from torchlin_ir.size import Size

CONVOLUTION = re.compile(r"linalg\.(depthwise_)?conv_\dd_([a-z]+)_([a-z]+)(?:_q)?")


def window_of(op: ir.Operation, kernel: Shape, before: Shape = (), after: Shape = ()) -> Window:
    ones, zeros = [1] * len(kernel), [0] * len(kernel)
    strides, dilations = (
        list(op.attributes[name]) if name in op.attributes else ones
        for name in ("strides", "dilations")
    )
    return Window(kernel, strides, dilations, before or zeros, after or zeros)


def _arranged(x: Tensor, letters: str, runs: list[str]) -> Tensor:
    """Gives ``x``, whose axes are ``letters``, one axis for each run of letters."""
    sizes = dict(zip(letters, x.shape, strict=True))
    x = permute(x, [letters.index(letter) for letter in "".join(runs) if letter in letters])
    shape: list[Size] = [1] * len(runs)
    for axis, run in enumerate(runs):
        for letter in run:
            shape[axis] *= sizes.get(letter, 1)
    return reshape(x, shape)


@dataclass(frozen=True)
class Layouts:
    """The axes of a convolution's operands: batch n, group g, channel c, filter f, and d, h, w."""

    image: str
    weight: str
    result: str

    @staticmethod
    def of(op: ir.Operation) -> Layouts | None:
        if (found := CONVOLUTION.fullmatch(op.name)) is None:
            return None
        is_depthwise, image, weight = found.groups()
        if not is_depthwise:
            return Layouts(image, weight, image.replace("c", "f"))
        image, weight = image.replace("c", "g"), weight.replace("c", "g").replace("m", "f")
        return Layouts(image, weight, image + "f" * ("f" in weight))

    @property
    def spatial(self) -> list[str]:
        return [letter for letter in self.image if letter in "dhw"]

    def groups(self, weight: Tensor) -> int:
        return int(weight.shape[self.weight.index("g")]) if "g" in self.weight else 1

    def image_of(self, x: Tensor) -> Tensor:
        return _arranged(x, self.image, ["n", "gc", *self.spatial])

    def weight_of(self, weight: Tensor) -> Tensor:
        return _arranged(weight, self.weight, ["gf", "c", *self.spatial])

    def result_of(self, sums: Tensor, like: ir.Value) -> Tensor:
        """Undoes ``image_of``. Linalg may leave out the last windows."""
        sizes = dict(zip(self.result, shape_of(like), strict=True))
        counts = [sizes[letter] for letter in self.spatial]
        sums = extract(sums, [0] * sums.rank, [*sums.shape[:2], *counts])
        letters = [letter for letter in "ngfdhw" if letter in sizes]
        split = reshape(sums, [sums.shape[0], *(sizes[letter] for letter in letters[1:])])
        return permute(split, map(letters.index, self.result))
