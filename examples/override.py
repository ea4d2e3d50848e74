"""Replaces a built-in rule: GELU by a cheaper approximation."""

import torchlin
from torchlin import builders as b


@torchlin.lowers("aten.gelu")
def quick_gelu(x: b.Tensor, approximate: str) -> b.Tensor:
    return b.elementwise(lambda x: x / (1 + b.exp(-1.702 * x)), x)
