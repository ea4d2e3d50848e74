"""A detector, with and without its post-processing."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.models.building import Example, randn, seeded

_SIDE = 320
_STRIDES = (8, 16, 32)
#: The boxes that pass the score's threshold, of 2,100.
_CANDIDATES = 100
_OVERLAP = 0.45


def _conv(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class _C2f(nn.Module):
    def __init__(self, inputs: int, outputs: int, shortcut: bool = False) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = _conv(inputs, outputs), _conv(3 * half, outputs)
        self.body = nn.Sequential(_conv(half, half, 3), _conv(half, half, 3))
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        a, b = self.first(x).chunk(2, 1)
        c = b + self.body(b) if self.shortcut else self.body(b)
        return self.last(torch.cat([a, b, c], 1))


class _SPPF(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = _conv(width, width // 2), _conv(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


class Yolo(nn.Module):
    """The shape of YOLOv8n, with one bottleneck in each C2f and one branch in each head."""

    def __init__(self, classes: int = 80) -> None:
        super().__init__()

        def stage(width: int) -> nn.Sequential:
            return nn.Sequential(_conv(width, 2 * width, 3, 2), _C2f(2 * width, 2 * width, True))

        self.p3 = nn.Sequential(_conv(3, 16, 3, 2), stage(16), stage(32))
        self.p4, self.p5 = stage(64), nn.Sequential(stage(128), _SPPF(256))
        self.up4, self.up3 = _C2f(384, 128), _C2f(192, 64)
        self.shrink3, self.down4 = _conv(64, 64, 3, 2), _C2f(192, 128)
        self.shrink4, self.down5 = _conv(128, 128, 3, 2), _C2f(384, 256)
        self.heads = nn.ModuleList(
            nn.Sequential(_conv(width, 80, 3), nn.Conv2d(80, 64 + classes, 1))
            for width in (64, 128, 256)
        )
        self.register_buffer("bins", torch.arange(16.0).view(1, 16, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        p3 = self.p3(x)
        p4 = self.p4(p3)
        p5 = self.p5(p4)
        p4 = self.up4(torch.cat([functional.interpolate(p5, scale_factor=2.0), p4], 1))
        p3 = self.up3(torch.cat([functional.interpolate(p4, scale_factor=2.0), p3], 1))
        p4 = self.down4(torch.cat([self.shrink3(p3), p4], 1))
        p5 = self.down5(torch.cat([self.shrink4(p4), p5], 1))
        levels = zip(self.heads, (p3, p4, p5), strict=True)
        cells = torch.cat([head(level).flatten(2) for head, level in levels], 2)
        sides = cells[:, :64].reshape(1, 4, 16, -1).transpose(1, 2).softmax(1)
        boxes = functional.conv2d(sides, self.bins).view(1, 4, -1)
        return torch.cat([boxes, cells[:, 64:].sigmoid()], 1)


class Suppression(torch.autograd.Function):
    """Exports as NonMaxSuppression. Its result in PyTorch only gives the tracer a shape."""

    @staticmethod
    def forward(context: Any, boxes: Tensor, scores: Tensor, *limits: Tensor) -> Tensor:
        return torch.zeros(2, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph: Any, *operands: Any) -> Any:
        return graph.op("NonMaxSuppression", *operands)


class Detections(nn.Module):
    """Decodes a detector's boxes, and gives those that survive suppression within each class."""

    def __init__(self, detector: nn.Module, threshold: Tensor) -> None:
        super().__init__()
        self.detector = detector
        self.limits = torch.tensor([_CANDIDATES]), torch.tensor([_OVERLAP]), threshold.reshape(1)
        axes = [(torch.arange(_SIDE // stride) + 0.5) for stride in _STRIDES]
        cells = [torch.cartesian_prod(axis, axis) for axis in axes]
        strides = [torch.full_like(x[:, :1], s) for x, s in zip(cells, _STRIDES, strict=True)]
        self.register_buffer("centres", torch.cat(cells))
        self.register_buffer("strides", torch.cat(strides))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cells = self.detector(image)[0].T
        corners = self.centres - cells[:, :2], self.centres + cells[:, 2:4]
        boxes = torch.cat(corners, 1) * self.strides
        scores, classes = cells[:, 4:].max(1)
        apart = boxes + 4.0 * _SIDE * classes[:, None]  # No two classes overlap.
        kept = Suppression.apply(apart[None], scores[None, None], *self.limits)[:, 2]
        return boxes[kept], scores[kept], classes[kept]


def yolo() -> Example:
    return seeded(Yolo, randn(1, 3, _SIDE, _SIDE))


@torch.no_grad()
def yolo_detections() -> Example:
    """Seeded weights score every box alike, so the threshold comes from the example's scores."""
    detector, inputs = yolo()
    best = detector(*inputs)[0, 4:].amax(0).topk(_CANDIDATES + 1).values
    return Detections(detector, best[-2:].mean()).eval(), inputs
