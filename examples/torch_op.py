"""A custom ``torch.library`` op, compiled with the rule in ``rules.py``."""

import rules  # noqa: F401  (importing it registers the rules)
import torch

import torchlin


@torch.library.custom_op("mylib::snake", mutates_args=())
def snake(x: torch.Tensor, alpha: float) -> torch.Tensor:
    return x + torch.sin(alpha * x) ** 2 / alpha


@snake.register_fake
def _(x: torch.Tensor, alpha: float) -> torch.Tensor:
    return torch.empty_like(x)


class Net(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return snake(x, 0.5)


x = torch.randn(4, 8)
compiled = torchlin.compile(Net(), (x,))
torch.testing.assert_close(compiled(x), Net()(x))
print("mylib.snake matches eager PyTorch")
