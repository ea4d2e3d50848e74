"""One step of an optimizer. The inputs are the weights, their gradients, and their states."""

from collections.abc import Callable

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reshape import reshape
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.registry import lowers
from torchlin_ir.errors import Refusal
from torchlin_ir.maths.functions import power, sqrt
from torchlin_ir.scalar import Scalar, where


def _step(
    update: Callable[..., tuple[Scalar, ...]],
    rate: Tensor,
    count: Tensor,
    tensors: tuple[Tensor, ...],
    states: int,
) -> tuple[Tensor, ...]:
    """``update`` takes the rate, the count, a weight, its gradient and its states."""
    weights, rest = divmod(len(tensors), 2 + states)
    if rest:
        raise Refusal(f"each weight needs a gradient and {states} states")

    def result(number: int, group: tuple[Tensor, ...]) -> Tensor:
        def element(r: Scalar, t: Scalar, x: Scalar, *others: Scalar) -> Scalar:
            return update(r.to(x.dtype), t.to(x.dtype), x, *others)[number]

        return elementwise(element, reshape(rate, []), reshape(count, []), *group)

    return tuple(result(n, tensors[w::weights]) for n in range(1 + states) for w in range(weights))


@lowers("ai.onnx.preview.training.Adagrad")
def adagrad(
    rate: Tensor,
    count: Tensor,
    *tensors: Tensor,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> tuple[Tensor, ...]:
    def update(r: Scalar, t: Scalar, x: Scalar, g: Scalar, h: Scalar) -> tuple[Scalar, ...]:
        g = norm_coefficient * x + g
        h = h + g * g
        return x - r / (1 + t * decay_factor) * g / (sqrt(h) + epsilon), h

    return _step(update, rate, count, tensors, 1)


@lowers("ai.onnx.preview.training.Momentum")
def momentum(
    rate: Tensor,
    count: Tensor,
    *tensors: Tensor,
    alpha: float,
    beta: float,
    mode: str,
    norm_coefficient: float,
) -> tuple[Tensor, ...]:
    if mode not in ("standard", "nesterov"):
        raise Refusal(f"the mode {mode!r} is not known")

    def update(r: Scalar, t: Scalar, x: Scalar, g: Scalar, v: Scalar) -> tuple[Scalar, ...]:
        g = norm_coefficient * x + g
        v = alpha * v + where(t > 0, g * beta, g)
        return x - r * (g + alpha * v if mode == "nesterov" else v), v

    return _step(update, rate, count, tensors, 1)


@lowers("ai.onnx.preview.training.Adam")
def adam(
    rate: Tensor,
    count: Tensor,
    *tensors: Tensor,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> tuple[Tensor, ...]:
    def update(r: Scalar, t: Scalar, x: Scalar, g: Scalar, *state: Scalar) -> tuple[Scalar, ...]:
        g = norm_coefficient * x + g
        v, h = alpha * state[0] + (1 - alpha) * g, beta * state[1] + (1 - beta) * g * g
        unbiased = r * sqrt(1 - power(t.like(beta), t)) / (1 - power(t.like(alpha), t))
        x = x - where(t > 0, unbiased, r) * v / (sqrt(h) + epsilon)
        return (1 - norm_coefficient_post) * x, v, h

    return _step(update, rate, count, tensors, 2)
