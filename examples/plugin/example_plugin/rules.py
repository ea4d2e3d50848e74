"""A rule for an op that torchlin does not know."""

import torchlin
from torchlin import builders as b


@torchlin.lowers("example.soft_clip")
def soft_clip(x: b.Tensor, limit: float) -> b.Tensor:
    if limit <= 0:
        raise b.Refusal("the limit must be positive")
    return b.elementwise(lambda x: limit * b.tanh(x / limit), x)
