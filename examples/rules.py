"""Rules for two ops that torchlin does not know. Import this file, or use ``--load-patterns``."""

import torchlin
from torchlin import builders as b


@torchlin.lowers("mylib.snake")
def snake(x: b.Tensor, alpha: float) -> b.Tensor:
    if alpha == 0:
        raise b.Refusal("alpha must not be 0")
    return b.elementwise(lambda x: x + b.power(b.sin(alpha * x), 2) / alpha, x)


@torchlin.lowers("com.example.UnitLength")
def unit_length(x: b.Tensor, axis: int = -1, epsilon: float = 1e-12) -> b.Tensor:
    squares = b.reduce(b.elementwise(lambda x: x * x, x), [axis], b.SUM, keep=True)
    return b.elementwise(lambda x, total: x * b.rsqrt(total + epsilon), x, squares)
