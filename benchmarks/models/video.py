"""A video classifier, of 3-D convolutions."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from benchmarks.models.building import Example, randn, seeded_for_relu

_CLIP_SHAPE = (3, 8, 112, 112)


def _conv_2plus1d(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    """A 3x3x3 convolution factored into space and time, with about as many parameters."""
    middle = (27 * inputs * outputs) // (9 * inputs + 3 * outputs)
    return nn.Sequential(
        nn.Conv3d(inputs, middle, (1, 3, 3), (1, stride, stride), (0, 1, 1), bias=False),
        nn.BatchNorm3d(middle),
        nn.ReLU(),
        nn.Conv3d(middle, outputs, (3, 1, 1), (stride, 1, 1), (1, 0, 0), bias=False),
        nn.BatchNorm3d(outputs),
    )


class _VideoBlock(nn.Module):
    """A residual block of two (2+1)D convolutions."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _conv_2plus1d(inputs, outputs, stride), nn.ReLU(), _conv_2plus1d(outputs, outputs, 1)
        )
        self.shortcut: nn.Module = nn.Identity()
        if stride != 1 or inputs != outputs:
            self.shortcut = nn.Sequential(
                nn.Conv3d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm3d(outputs)
            )

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


class VideoResNet(nn.Sequential):
    """R(2+1)D-18 for clips of 8 frames of 112x112 pixels.

    Tran et al., "A Closer Look at Spatiotemporal Convolutions for Action Recognition", 2018.
    """

    def __init__(self, classes: int = 400) -> None:
        layers: list[nn.Module] = [
            nn.Conv3d(3, 45, (1, 7, 7), (1, 2, 2), (0, 3, 3), bias=False),
            nn.BatchNorm3d(45),
            nn.ReLU(),
            nn.Conv3d(45, 64, (3, 1, 1), 1, (1, 0, 0), bias=False),
            nn.BatchNorm3d(64),
            nn.ReLU(),
        ]
        for inputs, outputs, stride in (64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 2):
            layers += [_VideoBlock(inputs, outputs, stride), _VideoBlock(outputs, outputs, 1)]
        super().__init__(*layers, nn.AvgPool3d((1, 7, 7)), nn.Flatten(), nn.Linear(512, classes))


def video_resnet() -> Example:
    batches = (randn(2, *_CLIP_SHAPE, seed=seed) for seed in (2, 3))
    return seeded_for_relu(VideoResNet(), batches), (randn(1, *_CLIP_SHAPE),)
