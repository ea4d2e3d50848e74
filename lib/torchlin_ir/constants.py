"""Moves constant tensors between NumPy and the IR without going through lists or text."""

from __future__ import annotations

import zlib
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir

from torchlin_ir import emit
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Refusal

Array: TypeAlias = NDArray[Any]

#: Arrays with more elements than this are lent to MLIR as resources, not copied into attributes.
INLINE_LIMIT = 256

_BUFFER_TYPES = {"i1", "f16", "f32", "f64"} | {
    f"{sign}i{bits}" for sign in ("", "s", "u") for bits in (8, 16, 32, 64)
}

# The bindings cannot read a resource back. MLIR holds each lent array until its context dies, and
# so an entry here lives exactly as long as the attribute whose address is its key.
_lent: WeakValueDictionary[int, Array] = WeakValueDictionary()


class MissingData(Refusal):
    """A constant was elided from its file."""


def is_splat(array: Array) -> bool:
    """Whether ``array`` is one element, broadcast."""
    steps = zip(array.shape, array.strides, strict=True)
    return array.size > 0 and all(size == 1 or stride == 0 for size, stride in steps)


def to_attribute(
    array: Array, element: ir.Type, name: str = "weight", label: str = ""
) -> ir.Attribute:
    """``array`` as an elements attribute. A large array is shared, so it must not change.

    Its resource is called ``label``, which is the user's name for it, or else starts with ``name``.
    """
    kind = ir.RankedTensorType.get(array.shape, element)
    if is_splat(array):
        array = array[(0,) * array.ndim + (np.newaxis,)]
    flat = np.asarray(array, order="C").reshape(-1)
    if flat.dtype == np.bool_:
        return ir.DenseElementsAttr.get(flat.view(np.uint8) != 0, type=kind)  # Any byte but 0.
    raw = flat.view(np.uint8)
    if flat.size <= INLINE_LIMIT:
        return ir.DenseElementsAttr.get(raw, type=kind)
    # MLIR makes a name unique by trying suffixes in turn, which is quadratic if all have one name.
    name = f"{name}_{zlib.crc32(raw[:: raw.size // 512 | 1].tobytes()):08x}"
    if label and label.isprintable():
        name = label
    attribute = ir.DenseResourceElementsAttr.get_from_buffer(
        raw, name, kind, alignment=min(flat.itemsize, 8)
    )
    _lent[hash(attribute)] = raw
    return attribute


def _is_resource(attribute: ir.Attribute) -> bool:
    if isinstance(attribute, (ir.DenseElementsAttr, ir.IntegerAttr, ir.FloatAttr)):
        return False  # A failed cast would print the whole attribute.
    try:
        ir.DenseResourceElementsAttr(attribute)  # The bindings never downcast to this class.
    except ValueError:
        return False
    return True


def resource_name(attribute: ir.Attribute) -> str:
    """The name of a resource attribute, and "" for any other."""
    if not _is_resource(attribute):
        return ""
    key = str(attribute).removeprefix("dense_resource<").rpartition("> : ")[0]
    if not key.startswith('"'):
        return key
    return ir.Attribute.parse(key, attribute.context).value_bytes.decode(errors="replace")


def is_elements(attribute: ir.Attribute) -> bool:
    """Whether ``to_array`` can read ``attribute``."""
    return isinstance(attribute, ir.DenseElementsAttr) or _is_resource(attribute)


def to_array(attribute: ir.Attribute, dtype: DType) -> Array:
    """The elements of a dense or resource attribute, read as ``dtype``."""
    shape = tuple(attribute.type.shape)
    if 0 in shape:
        return np.zeros(shape, dtype.numpy)
    if _is_resource(attribute):
        raw = _lent.get(hash(attribute))
        return (_resource_bytes(attribute) if raw is None else raw).view(dtype.numpy).reshape(shape)
    if not isinstance(attribute, ir.DenseElementsAttr):
        raise Refusal("only dense constants are supported")
    if emit.name_of(attribute.type.element_type) in _BUFFER_TYPES:
        return np.array(attribute).view(dtype.numpy).reshape(shape)
    flat = _dense_bytes(attribute, dtype).view(dtype.numpy)
    return np.broadcast_to(flat[0], shape) if flat.size == 1 else flat.reshape(shape)


def _resource_bytes(attribute: ir.Attribute) -> Array:
    """The bytes of a resource that came from a file. Only MLIR's printer can reach them."""
    with attribute.context, ir.Location.unknown():
        module = ir.Module.create()
        module.operation.attributes["torchlin.data"] = attribute
        text = module.operation.get_asm(binary=True)
    start = text.rfind(b'"0x')
    if start < 0:
        raise MissingData("the data of a dense_resource constant is missing from the file")
    alignment_digits = 8
    digits = text[start + 3 + alignment_digits : text.index(b'"', start + 1)]
    return np.frombuffer(bytes.fromhex(digits.decode()), np.uint8)


def _dense_bytes(attribute: ir.DenseElementsAttr, dtype: DType) -> Array:
    """The bytes of an attribute whose element type has no buffer protocol."""
    text = str(attribute)
    literal = text[text.index("<") + 1 : text.rindex("> : tensor<")]
    if literal.startswith('"0x'):
        return np.frombuffer(bytes.fromhex(literal[3:-1]), np.uint8)
    part = np.dtype(f"f{dtype.bits // 16}") if dtype.is_complex else dtype.numpy
    words = literal.translate(str.maketrans("[](),", "     ")).split()
    return np.frombuffer(
        b"".join(
            int(word, 16).to_bytes(part.itemsize, "little")
            if word.startswith("0x")
            else np.array(float(word)).astype(part).tobytes()
            for word in words
        ),
        np.uint8,
    )


def emit_constant(attribute: ir.Attribute) -> ir.Value:
    return emit.value("arith.constant", attribute.type, value=attribute)
