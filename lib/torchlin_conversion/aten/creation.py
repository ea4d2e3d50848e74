"""New tensors. The declared result carries the dtype, and ``empty`` gives zeros."""

from typing import Any

import numpy as np

from torchlin_conversion.builders.checks import require, require_sizes
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.ranges import eye, progression, range_length, spaced
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_conversion.operands import Site, Sizes
from torchlin_conversion.registry import lowers
from torchlin_ir.dtypes import F64, I64, DType
from torchlin_ir.maths.functions import power
from torchlin_ir.scalar import Number, Scalar
from torchlin_ir.size import Size


@lowers("aten.zeros", "aten.empty.memory_format", value=0)
@lowers("aten.empty_strided", "aten.empty_permuted", value=0)
@lowers("aten.ones", value=1)
def uniform(shape: Sizes, site: Site, *_options: Any, value: Number) -> Tensor:
    return full(shape, value, site.dtype)


@lowers("aten.zeros_like", "aten.empty_like", "aten.zero", value=0)
@lowers("aten.ones_like", value=1)
def uniform_like(x: Tensor, site: Site, *_options: Any, value: Number) -> Tensor:
    return full(x.shape, value, site.dtype)


@lowers("aten.new_zeros", "aten.new_empty", "aten.new_empty_strided", value=0)
@lowers("aten.new_ones", value=1)
def new_uniform(_x: Tensor, shape: Sizes, site: Site, *_options: Any, value: Number) -> Tensor:
    return uniform(shape, site, value=value)


@lowers("aten.full")
def filled(shape: Sizes, value: Number, site: Site, *_options: Any) -> Tensor:
    return uniform(shape, site, value=value)


@lowers("aten.full_like")
def filled_like(x: Tensor, value: Number, site: Site, *_options: Any) -> Tensor:
    return full(x.shape, value, site.dtype)


@lowers("aten.new_full")
def new_filled(_x: Tensor, shape: Sizes, value: Number, site: Site, *_options: Any) -> Tensor:
    return uniform(shape, site, value=value)


@lowers("aten.scalar_tensor", "prim.NumToTensor.Scalar")
@lowers("aten.tensor.int", "aten.tensor.float", "aten.tensor.bool")
def from_number(value: Number, site: Site, *_options: Any) -> Tensor:
    return full([], value, site.dtype)


@lowers("aten.arange.start_step")
def arange(start: Scalar, end: Scalar, step: Scalar, site: Site, *_options: Any) -> Tensor:
    whole = site.dtype.is_integer or not (start.dtype.is_float or step.dtype.is_float)
    length = range_length(start, end, step)
    return progression(length, start, step, site.dtype, I64 if whole else F64)


@lowers("aten.arange.start")
def arange_from(start: Scalar, end: Scalar, site: Site, *_options: Any) -> Tensor:
    return arange(start, end, Scalar.of(1), site)


@lowers("aten.arange")
def arange_to(end: Scalar, site: Site, *_options: Any) -> Tensor:
    return arange_from(Scalar.of(0), end, site)


@lowers("prims.iota")
def iota(length: Size, start: Number, step: Number, site: Site, *_options: Any) -> Tensor:
    return progression(require_sizes([length])[0], start, step, site.dtype, I64)


@lowers("aten.eye.m")
def rectangular_eye(rows: Size, columns: Size, site: Site, *_options: Any) -> Tensor:
    return eye(rows, columns, site.dtype)


@lowers("aten.eye")
def square_eye(size: Size, site: Site, *_options: Any) -> Tensor:
    return rectangular_eye(size, size, site)


def _spaced(start: Scalar, end: Scalar, steps: Size, dtype: DType) -> Tensor:
    wide = F64 if dtype.is_integer else dtype.accumulator
    return spaced(require_sizes([steps])[0], start.to(dtype).to(wide), end.to(dtype).to(wide))


@lowers("aten.linspace", "aten.linspace.Tensor_Tensor")
@lowers("aten.linspace.Tensor_Scalar", "aten.linspace.Scalar_Tensor")
def linspace(start: Scalar, end: Scalar, steps: Size, site: Site, *_options: Any) -> Tensor:
    return _spaced(start, end, steps, site.dtype).to(site.dtype)


@lowers("aten.logspace", "aten.logspace.Tensor_Tensor")
@lowers("aten.logspace.Tensor_Scalar", "aten.logspace.Scalar_Tensor")
def logspace(
    start: Scalar, end: Scalar, steps: Size, base: Scalar, site: Site, *_options: Any
) -> Tensor:
    exponents = _spaced(start, end, steps, site.dtype)
    return elementwise(lambda y: power(base.to(y.dtype), y), exponents, dtype=site.dtype)


@lowers("aten.tensor")
def from_list(data: list[Any], site: Site, *_options: Any) -> Tensor:
    nested = np.array(data, object)
    require(not any(isinstance(x, list) for x in nested.flat), "the lists differ in length")
    return Tensor.of(list(nested.flat), site.dtype, nested.shape)
