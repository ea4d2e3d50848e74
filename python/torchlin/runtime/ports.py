"""Checks a caller's values against the ports of a model, and converts them in both directions."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from iree._runtime.libs import _runtime as rt
from numpy.typing import NDArray

from torchlin.errors import InputError, RunError
from torchlin.interface.signature import Port, tensor_text
from torchlin.interface.tensors import alias_of
from torchlin_ir.dtypes import DType

Array = NDArray[Any]
#: Each named size of a call, and the input that set it.
Sizes = dict[str, tuple[int, str]]

_ELEMENT_TYPES = {
    "i1": "BOOL_8", "i8": "INT_8", "i16": "INT_16", "i32": "INT_32", "i64": "INT_64",
    "f16": "FLOAT_16", "bf16": "BFLOAT_16", "f32": "FLOAT_32", "f64": "FLOAT_64",
    "complex<f32>": "COMPLEX_64", "complex<f64>": "COMPLEX_128",
}  # fmt: skip
#: For each kind of element type, the NumPy kinds of the Python numbers that it takes.
_TAKES = {"bool": "b", "int": "biu", "uint": "biu", "float": "biuf", "complex": "biufc"}


class SizeNameError(InputError):
    """Two sizes that have the same name differ."""


class Held:
    """An input that the model may write to and give back. It is not checked, and never copied."""

    def __init__(self, array: Array, memory: Array) -> None:
        self.array = array
        self.shape = array.shape
        self.address = memory.ctypes.data
        #: The bytes of ``array``: aligned, and at least one.
        self.memory = memory
        #: As IREE knows it, from its first call on.
        self.reference: Any = None


def is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_foreign(dtype: DType) -> bool:
    return dtype.is_narrow or dtype.name == "bfloat16"


@functools.cache
def carrier_of(name: str) -> np.dtype[Any]:
    """Gives the NumPy type in which elements cross libraries: integers, if NumPy lacks theirs."""
    dtype = DType.named(name)
    return np.dtype(f"i{max(dtype.bits // 8, 1)}" if _is_foreign(dtype) else name)


class Converter:
    """One port, with all that a call needs worked out beforehand."""

    def __init__(self, port: Port) -> None:
        self.port = port
        self.dtype = DType.named(port.dtype)
        self.is_number = port.shape is None
        self.element_type = int(getattr(rt.HalElementType, _ELEMENT_TYPES[self.dtype.storage]))
        self.is_static = all(isinstance(size, int) for size in port.shape or ())
        self.is_foreign = _is_foreign(self.dtype)
        self.carrier = carrier_of(port.dtype)
        #: The type of the NumPy arrays that need no conversion, if any.
        self.plain_dtype = None if self.is_foreign else self.carrier
        self._shape = tuple(port.shape or ())
        self._torch_dtype = f"torch.{port.dtype}"

    def _refuse(self, got: str) -> InputError:
        expected = tensor_text(self.port.dtype, self.port.shape)
        return InputError(f"input {self.port.name!r} must be {expected}, but is {got}")

    def _in_carrier(self, given: Any) -> Array:
        if type(given) is np.ndarray and not self.is_foreign and given.dtype == self.carrier:
            return given
        return self._from_torch(given) if is_torch(given) else self._from_other(given)

    def to_array(self, given: Any) -> Array:
        """Converts ``given`` to the carrier type, and checks its static sizes."""
        array = self._in_carrier(given)
        self.check_shape(array.shape)
        return array

    def to_dense(self, given: Any) -> Array:
        """Converts ``given`` to a contiguous, aligned array of the carrier type, of any shape."""
        array = self._in_carrier(given)
        flags = array.flags
        return array if flags.c_contiguous and flags.aligned else array.copy()

    def is_dense_tensor(self, given: Any) -> bool:
        """Tells whether ``given`` is a Torch tensor whose own memory machine code can read."""
        torch = sys.modules.get("torch")
        if torch is None or type(given) is not torch.Tensor or given.layout is not torch.strided:
            return False
        if given.dtype is not getattr(torch, self.port.dtype, None) or self.is_number:
            return False
        is_plain = (
            given.is_cpu and given.is_contiguous() and not (given.is_neg() or given.is_conj())
        )
        try:
            address = given.data_ptr() if is_plain and not given.is_nested else 0
        except RuntimeError:  # It has no storage, as under vmap.
            return False
        return address > 0 and not address % self.carrier.itemsize

    def check_shape(self, shape: tuple[int, ...], sizes: Sizes | None = None) -> None:
        """Checks the rank, the static sizes and then the named ones, which ``sizes`` gathers."""
        if shape == self._shape:
            return
        axes = list(zip(self._shape, shape, strict=False))
        if len(shape) != len(self._shape) or any(type(a) is int and a != b for a, b in axes):
            raise self._refuse(tensor_text(self.port.dtype, shape))
        for name, size in axes:
            if sizes is not None and name and isinstance(name, str):
                first, owner = sizes.setdefault(name, (size, self.port.name))
                if first != size:
                    why = f"{name!r} is {first} in input {owner!r}"
                    error = self._refuse(f"{tensor_text(self.port.dtype, shape)}, while {why}")
                    raise SizeNameError(str(error))

    def _from_torch(self, tensor: Any) -> Array:
        if str(tensor.dtype) != self._torch_dtype:
            raise self._refuse(tensor_text(str(tensor.dtype).removeprefix("torch."), tensor.shape))
        try:
            if not self.is_foreign:
                return alias_of(tensor).numpy(force=True)
            carrier = getattr(sys.modules["torch"], self.carrier.name)
            return alias_of(tensor.detach().resolve_neg().view(carrier)).numpy(force=True)
        except (TypeError, RuntimeError, BufferError):
            kind = f"{type(tensor).__name__} with layout {tensor.layout} on {tensor.device}"
            raise self._refuse(f"a {kind}, whose elements cannot be read") from None

    def _from_other(self, given: Any) -> Array:
        if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
            raise self._refuse("an array with masked elements")
        try:
            array = np.asarray(given)
        except (TypeError, ValueError):
            array = np.array(None)
        typed = hasattr(given, "__array__")
        if typed and array.dtype.name == self.port.dtype:
            array = array.astype(array.dtype.newbyteorder("="), copy=False)
        elif self.is_foreign and array.dtype.name == f"void{8 * self.carrier.itemsize}":
            pass  # A .npy file can hold such a type only as raw bytes.
        elif typed and not self.is_number:
            raise self._refuse(tensor_text(array.dtype.name, array.shape))
        elif array.dtype.kind in _TAKES[self.dtype.kind] or not (array.size or typed):
            if self.dtype.is_integer and array.size:
                for extreme in int(array.min()), int(array.max()):
                    if not self.dtype.lowest <= extreme <= self.dtype.highest:
                        raise self._refuse(f"out of that type's range with {extreme}")
            array = array.astype(self.dtype.numpy)
        else:
            of = f" of {array.dtype.name}" if array.ndim else ""
            raise self._refuse("None" if given is None else f"a {type(given).__name__}{of}")
        return array.view(self.carrier)

    def from_array(self, array: Array, as_torch: bool) -> Any:
        if not as_torch:
            return array.view(self.dtype.numpy) if self.is_foreign else array
        import torch

        tensor = torch.from_numpy(array)
        if not self.is_foreign:
            return tensor
        if not hasattr(torch, self.port.dtype):
            raise RunError(f"PyTorch has no type for output {self.port}: pass NumPy arrays")
        return tensor.view(getattr(torch, self.port.dtype))

    def to_number(self, array: Array) -> int | float:
        """Gives a number as IREE's virtual machine holds it: its integers are signed."""
        if self.dtype.is_float:
            return float(array.view(self.dtype.numpy))
        return int(bool(array) if array.dtype == bool else array.view(f"i{array.itemsize}"))

    def from_number(self, number: int | float) -> bool | int | float:
        if self.dtype.is_float:
            return number
        if self.dtype.kind == "bool":
            return bool(int(number) & 1)
        return int(np.array(number, np.int64).astype(self.carrier))


def shared_results(results: Sequence[Any], borrowed: Sequence[Array]) -> set[int]:
    """Finds the positions of the results that share memory with an input or with one another."""
    spans = sorted(
        (array.ctypes.data, array.nbytes, position)
        for position, array in enumerate([*results, *borrowed])
        if type(array) is np.ndarray and array.size
    )
    shared: set[int] = set()
    end = owner = 0
    for start, size, position in spans:
        if start < end:
            shared |= {position, owner}
        if start + size > end:
            end, owner = start + size, position
    return {position for position in shared if position < len(results)}
