"""The tensor that rules and builders pass around."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from torch_mlir import ir

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.extents import require_room
from torchlin_conversion.builders.linalg import generic_op
from torchlin_conversion.builders.weights import stored
from torchlin_ir import constants, emit
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import DType, stored_as
from torchlin_ir.errors import Misfit, NotConstant
from torchlin_ir.scalar import Number, Scalar, equal, make_complex, where
from torchlin_ir.size import Dim, Size, dynamic_part, product, static_part, to_index

Shape: TypeAlias = Sequence[Size]

#: Arithmetic on known tensors with at most this many elements happens at compile time.
FOLD_LIMIT = 64


def tensor_type(shape: Shape, dtype: DType) -> ir.Type:
    return ir.RankedTensorType.get(static_part(shape), emit.type_(dtype.storage))


def shape_of(value: ir.Value) -> list[Size]:
    """The sizes of a tensor in the IR, with a new symbol for each dynamic one."""
    return [
        Dim.of(emit.value("tensor.dim", ir.IndexType.get(), value, emit.index(axis)))
        if size == emit.DYNAMIC
        else size
        for axis, size in enumerate(value.type.shape)
    ]


def require_static_sizes(shape: Shape, wanted: Sequence[int]) -> None:
    """Requires that ``shape`` has the sizes that an MLIR type of the shape ``wanted`` states."""
    for axis, (size, static) in enumerate(zip(shape, wanted, strict=True)):
        if static not in (emit.DYNAMIC, size):
            require(equal(size, static), f"axis {axis} of a tensor must have size {static}")


@dataclass(frozen=True)
class Origin:
    """What a tensor knows of how it was made. Each kind is a frozen dataclass."""

    def sized(self, shape: Shape) -> Tensor | None:
        """The tensor with other sizes and an origin to match, or None if the origin is lost."""
        return None


_Kind = TypeVar("_Kind", bound=Origin)


class Tensor:
    """A tensor with its true dtype and symbolic sizes.

    ``known`` holds the elements if they are known at compile time: a NumPy array of numbers, or
    for a small tensor that holds sizes, an object array of ``Scalar``. Such a tensor reaches the
    IR only if something asks for its ``value``.

    ``origin`` is anything else that a later builder may use, such as the integers of a dequantized
    tensor. It is set by ``with_origin`` and read by ``origin_as``.
    """

    def __init__(
        self, value: ir.Value | None, shape: Shape, dtype: DType, known: Array | None = None
    ) -> None:
        self._value = value
        self._attribute: ir.Attribute | None = None
        self.shape: tuple[Size, ...] = tuple(shape)
        self.dtype = dtype
        self.known = known
        self.origin: Origin | None = None

    @staticmethod
    def wrap(value: ir.Value, dtype: DType | None = None) -> Tensor:
        """An IR value as a tensor, with a new symbol for each dynamic size."""
        return Tensor(value, shape_of(value), dtype or stored_as(str(value.type.element_type)))

    @staticmethod
    def constant(array: Any, dtype: DType | None = None) -> Tensor:
        """A known tensor. ``array`` is anything that NumPy accepts, and is not copied."""
        array = np.asarray(array)
        dtype = dtype or DType.of(array.dtype)
        if array.dtype != object:
            array = array.astype(dtype.numpy, copy=False)
        elif all(item.is_constant for item in array.flat):
            array = np.array([x.known for x in array.flat], dtype.numpy).reshape(array.shape)
        return Tensor(None, array.shape, dtype, array)

    @staticmethod
    def of(items: Sequence[Number], dtype: DType, shape: Sequence[int] | None = None) -> Tensor:
        """A small tensor of numbers, sizes or scalars; of rank 1 unless ``shape`` is given."""
        array = np.empty(len(items), object)
        for position, item in enumerate(items):
            array[position] = Scalar.of(item, dtype)
        return Tensor.constant(array if shape is None else array.reshape(shape), dtype)

    def with_origin(self, origin: Origin) -> Tensor:
        """The same elements, as a new tensor that knows ``origin`` in place of what this knew."""
        result = copy.copy(self)
        result.origin = origin
        return result

    def origin_as(self, kind: type[_Kind]) -> _Kind | None:
        """The origin, if it is of ``kind``."""
        return self.origin if isinstance(self.origin, kind) else None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def numel(self) -> Size:
        return product(self.shape)

    @property
    def is_static(self) -> bool:
        return not any(isinstance(size, Dim) for size in self.shape)

    @property
    def is_constant(self) -> bool:
        return self.known is not None and self.known.dtype != object

    @property
    def array(self) -> Array:
        """The elements, or a refusal if they are not constant."""
        if self.known is None or not self.is_constant:
            raise NotConstant("an operand is only known at run time")
        return self.known

    @property
    def splat(self) -> Scalar | None:
        """The value of every element, if it is known to be one value."""
        if self.known is None or not constants.is_splat(self.known):
            return None
        return Scalar.of(self.known.flat[0], self.dtype)

    @property
    def type(self) -> ir.Type:
        return tensor_type(self.shape, self.dtype)

    @property
    def value(self) -> ir.Value:
        if self._value is not None:
            return self._value
        assert self.known is not None
        if self.known.size == 0:
            return empty(self.shape, self.dtype)
        is_plain = self.known.size <= FOLD_LIMIT and not self.dtype.is_complex
        if not is_plain and (splat := self.splat) is not None:
            return filled(self.shape, splat)
        if not self.is_constant:
            return emit.value(
                "tensor.from_elements", self.type, *(x.value for x in self.known.flat)
            )
        if self.dtype.is_complex and self.known.size <= constants.INLINE_LIMIT:
            # The bindings cannot read a dense attribute of complex numbers back.
            real, imag = Tensor.constant(self.known.real), Tensor.constant(self.known.imag)
            return _mapped(make_complex, [real, imag], self.dtype).value
        if self._attribute is None:
            self._attribute = stored(self.known, emit.type_(self.dtype.storage))
        return constants.emit_constant(self._attribute)

    def axis(self, axis: int) -> int:
        """``axis`` counted from the front. A tensor of rank 0 accepts 0 and -1, as in PyTorch."""
        rank = max(self.rank, 1)
        if not -rank <= axis < rank:
            raise Misfit(f"axis {axis} is out of range for a tensor of rank {self.rank}")
        return axis % rank

    def __getitem__(self, index: Size | Scalar | Sequence[Size | Scalar]) -> Scalar:
        """One element. The index must be in range: nothing checks it."""
        given = index if isinstance(index, Sequence) else [index]
        at = [i.size if isinstance(i, Scalar) else i for i in given]
        assert len(at) == self.rank, f"{len(at)} indices into a tensor of rank {self.rank}"
        if (splat := self.splat) is not None:
            return splat
        if self.known is not None and not any(isinstance(i, Dim) for i in at):
            return Scalar.of(self.known[tuple(map(int, at))], self.dtype)
        result = Scalar.of(0, self.dtype)
        if 0 in self.shape:
            return result
        if self.known is not None and not self.is_constant:
            for position, item in np.ndenumerate(self.known):
                here = Scalar.of(True)
                for i, j in zip(at, position, strict=True):
                    here &= equal(i, j)
                result = where(here, item, result)
            return result
        element = emit.value("tensor.extract", result.type, self.value, *map(to_index, at))
        return Scalar(element, self.dtype)

    def items(self) -> list[Scalar]:
        """Every element, in order. For small tensors of static shape, such as a list of sizes."""
        return [self[at] for at in np.ndindex(*map(int, self.shape))]

    def item(self) -> Scalar:
        """The element of a tensor that has just one."""
        if self.is_static and self.numel != 1:
            raise Misfit(f"expected one element, but the tensor is {self}")
        return self[[0] * self.rank]

    def to(self, dtype: DType) -> Tensor:
        """The elements as ``dtype``. Known ones stay known where that is cheap."""
        if dtype is self.dtype:
            return self
        if 0 in self.shape:
            return full(self.shape, 0, dtype)
        if (splat := self.splat) is not None:
            if (one := splat.to(dtype)).known is not None:
                return full(self.shape, one, dtype)
        elif self.is_constant and all(t.is_float and not t.is_narrow for t in (self.dtype, dtype)):
            with np.errstate(all="ignore"):  # A weight stays a constant for the schedule.
                return Tensor.constant(self.array, dtype)
        elif self.known is not None and self.known.size <= FOLD_LIMIT:
            items = [item.to(dtype) for item in self.items()]
            if all(item.known is not None for item in items):
                return Tensor.of(items, dtype, self.known.shape)
        return _mapped(lambda element: element.to(dtype), [self], dtype)

    def sized(self, shape: Shape) -> Tensor:
        """The same tensor, described by other sizes.

        Static ones are checked. The caller must know that dynamic ones are equal.
        """
        if tuple(shape) == self.shape:
            return self
        require_static_sizes(self.shape, static_part(shape))
        if self.origin is not None and (result := self.origin.sized(shape)) is not None:
            return result
        value = self.value
        if static_part(shape) != static_part(self.shape):
            value = emit.value("tensor.cast", tensor_type(shape, self.dtype), value)
        return Tensor(value, shape, self.dtype)

    def __repr__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


def empty(shape: Shape, dtype: DType) -> ir.Value:
    require_room(shape)
    return emit.value("tensor.empty", tensor_type(shape, dtype), *dynamic_part(shape))


def _mapped(element: Callable[..., Scalar], inputs: Sequence[Tensor], dtype: DType) -> Tensor:
    """``element`` of the elements of ``inputs``, which have one shape."""
    shape, axes = inputs[0].shape, range(inputs[0].rank)
    out = Tensor(empty(shape, dtype), shape, dtype)
    accesses = [(x, axes) for x in inputs]
    (value,) = generic_op(len(shape), accesses, [(out, axes)], lambda *given: element(*given[:-1]))
    return Tensor(value, shape, dtype)


def filled(shape: Shape, element: Scalar) -> ir.Value:
    out = empty(shape, element.dtype)
    fill = emit.op("linalg.fill", [element.value, out], [out.type], 1, **emit.segments(1, 1))
    with emit.body(fill, [element.type] * 2) as (argument, _):
        emit.op("linalg.yield", [argument])
    return fill.result


def full(shape: Shape, element: Number, dtype: DType) -> Tensor:
    """A tensor with one value everywhere."""
    if any(isinstance(size, Dim) for size in shape):
        return Tensor(filled(shape, Scalar.of(element, dtype)), shape, dtype)
    sizes = [int(size) for size in shape]
    require_room(sizes)
    one = Tensor.of([element], dtype, ()).known
    assert one is not None
    return Tensor(None, sizes, dtype, np.broadcast_to(one, sizes))
