"""Sequences and optionals, and how they cross a branch, a loop or a function's boundary.

What is known at compile time is plain Python: a sequence is a list of tensors, and an optional is
its value or None. ``Packed`` and ``Maybe`` hold what is known only at run time. A ``Form`` lays any
of these out as a fixed number of tensors.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torchlin_conversion.builders.reshape import flatten
from torchlin_conversion.builders.slicing import concat
from torchlin_conversion.builders.tensor import Tensor, filled, full
from torchlin_ir.dtypes import BOOL, I64, DType
from torchlin_ir.errors import NotConstant, Refusal
from torchlin_ir.scalar import Scalar
from torchlin_ir.size import Size


@dataclass(frozen=True)
class Item:
    """What is static about a tensor."""

    dtype: DType
    shape: tuple[int | None, ...]

    @staticmethod
    def of(x: Tensor) -> Item:
        return Item(x.dtype, tuple(size if isinstance(size, int) else None for size in x.shape))

    @staticmethod
    def common(items: Sequence[Item]) -> Item:
        if any(item.dtype is not items[0].dtype for item in items):
            raise Refusal("the tensors of a sequence differ in element type")
        if any(len(item.shape) != len(items[0].shape) for item in items):
            raise NotConstant(
                "the tensors of a sequence differ in rank, so its length and the positions in it "
                "must be known at compile time"
            )
        columns = zip(*(item.shape for item in items), strict=True)
        return Item(items[0].dtype, tuple(c[0] if len(set(c)) == 1 else None for c in columns))


@dataclass(frozen=True)
class Packed:
    """A sequence of tensors of one rank, whose length is known only at run time."""

    #: The elements of all the tensors, in one vector.
    data: Tensor
    #: For each tensor a row of i64: where it starts in ``data``, then its sizes.
    table: Tensor
    item: Item

    @staticmethod
    def of(tensors: Sequence[Tensor], item: Item) -> Packed:
        rows: list[Size] = []
        start: Size = 0
        for x in tensors:
            rows += [start, *x.shape]
            start += x.numel
        data = concat([full([0], 0, item.dtype), *map(flatten, tensors)], 0)
        return Packed(data, Tensor.of(rows, I64, [len(tensors), 1 + len(item.shape)]), item)


@dataclass(frozen=True)
class Maybe:
    """An optional that may turn out to be empty. ``value`` is then arbitrary."""

    present: Scalar
    value: Any


@dataclass(frozen=True)
class Maps:
    """A sequence of maps with the same keys. It can only be a result of the model."""

    #: A row for each map, and a column for each key.
    values: Tensor
    keys: Sequence[int | str]


@dataclass(frozen=True)
class Form:
    """The layout of a value. ``items`` has one entry, but for a list has one for each tensor."""

    kind: Literal["none", "tensor", "list", "packed"]
    items: tuple[Item, ...] = ()
    optional: bool = False

    @staticmethod
    def of(value: Any) -> Form:
        if value is None:
            return Form("none")
        if isinstance(value, Maybe):
            inner = Form.of(value.value)
            return Form(inner.kind, inner.items, optional=True)
        if isinstance(value, Packed):
            return Form("packed", (value.item,))
        if isinstance(value, Tensor):
            return Form("tensor", (Item.of(value),))
        if isinstance(value, list) and all(isinstance(x, Tensor) for x in value):
            return Form("list", tuple(map(Item.of, value)))
        raise Refusal("only tensors, sequences of tensors and optionals of those are supported")

    def widened(self, value: Any) -> Form:
        """A form that also holds ``value``. The sizes of whole tensors are left to the caller."""
        other = Form.of(value)
        if "none" in (self.kind, other.kind):
            some = other if self.kind == "none" else self
            return Form(some.kind, some.items, optional=some.kind != "none")
        optional = self.optional or other.optional
        if (self.kind == "tensor") != (other.kind == "tensor"):
            raise Refusal("a value is a tensor on one path, and a sequence on another")
        if self.kind == other.kind != "packed" and len(self.items) == len(other.items):
            return Form(self.kind, self.items, optional)
        return Form("packed", (Item.common(self.items + other.items),), optional)

    @property
    def parts(self) -> list[tuple[str, Item]]:
        """A suffix for the name, and the type, of each tensor that ``flatten`` gives."""
        parts = [(".present", Item(BOOL, ()))] if self.optional else []
        if self.kind == "packed":
            table = Item(I64, (None, 1 + len(self.items[0].shape)))
            return [*parts, (".data", Item(self.items[0].dtype, (None,))), (".table", table)]
        return parts + [
            (f".{n}" if self.kind == "list" else "", x) for n, x in enumerate(self.items)
        ]

    def flatten(self, value: Any) -> list[Tensor]:
        if value is None:
            return [full([size or 0 for size in x.shape], 0, x.dtype) for _, x in self.parts]
        present, value = (value.present, value.value) if isinstance(value, Maybe) else (True, value)
        flag = [Tensor(filled((), Scalar.of(present)), (), BOOL)] if self.optional else []
        if self.kind == "packed":
            packed = value if isinstance(value, Packed) else Packed.of(value, self.items[0])
            return [*flag, packed.data, packed.table]
        return flag + (value if self.kind == "list" else [value])

    def restore(self, tensors: Iterator[Tensor]) -> Any:
        """Takes what ``flatten`` gave from the front of ``tensors``."""
        if self.kind == "none":
            return None
        present = next(tensors).item() if self.optional else None
        value: Any
        if self.kind == "packed":
            value = Packed(next(tensors), next(tensors), self.items[0])
        else:
            value = [next(tensors) for _ in self.items] if self.kind == "list" else next(tensors)
        return value if present is None else Maybe(present, value)
