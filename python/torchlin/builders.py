"""What a rule or a rewrite is written with. ``docs/new-op.md`` describes each name.

Only these names are public, and of ``Tensor``, ``Scalar`` and ``DType`` only what that page lists.
"""

from torchlin_conversion.builders.checks import require
from torchlin_conversion.builders.contraction import matmul
from torchlin_conversion.builders.elementwise import broadcast_to, elementwise, generate
from torchlin_conversion.builders.foreign import Result, call, composite, op
from torchlin_conversion.builders.gather import take
from torchlin_conversion.builders.layers import avg_pool, conv, conv_transpose, max_pool
from torchlin_conversion.builders.reduce import MAX, MIN, PRODUCT, SUM, mean, reduce
from torchlin_conversion.builders.reshape import permute, reshape
from torchlin_conversion.builders.slicing import concat, cut, pad
from torchlin_conversion.builders.tensor import Tensor, full
from torchlin_ir.dtypes import DType
from torchlin_ir.errors import Decline, Refusal
from torchlin_ir.maths.functions import cos, erf, exp, log, power, rsqrt, sin, sqrt, tanh
from torchlin_ir.scalar import Scalar, equal, maximum, minimum, where
from torchlin_ir.size import Size

__all__ = [
    "MAX", "MIN", "PRODUCT", "SUM", "DType", "Decline", "Refusal", "Result", "Scalar", "Size",
    "Tensor", "avg_pool", "broadcast_to", "call", "composite", "concat", "conv", "conv_transpose",
    "cos", "cut", "elementwise", "equal", "erf", "exp", "full", "generate", "log", "matmul",
    "max_pool", "maximum", "mean", "minimum", "op", "pad", "permute", "power", "reduce", "require",
    "reshape", "rsqrt", "sin", "sqrt", "take", "tanh", "where",
]  # fmt: skip
