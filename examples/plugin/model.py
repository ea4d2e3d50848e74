"""Compiles a model with the installed plug-in, which it never imports, and checks the result."""

import torch

import torchlin


@torch.library.custom_op("example::soft_clip", mutates_args=())
def soft_clip(x: torch.Tensor, limit: float) -> torch.Tensor:
    return limit * torch.tanh(x / limit)


soft_clip.register_fake(lambda x, limit: torch.empty_like(x))


class Net(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = torch.nn.Linear(40, 70)
        self.head = torch.nn.Linear(70, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return soft_clip(self.head(self.hidden(x).relu()), 0.5)


if __name__ == "__main__":
    model = Net().eval()
    program = torch.export.export(
        model, (torch.randn(4, 40),), dynamic_shapes=({0: torch.export.Dim("batch")},)
    )
    assert "call @linear_relu" in str(torchlin.lower(program, passes=["fuse-linear-relu"]))
    compiled = torchlin.compile(program, passes=["fuse-linear-relu"])
    for batch in 1, 13, 100:
        x = torch.randn(batch, 40)
        torch.testing.assert_close(compiled(x), model(x))
    print("the compiled model matches PyTorch")
