"""Models that sort, select, scan and suppress between their layers."""

from __future__ import annotations

import itertools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.models.building import Example, mlp, randn, seeded, tokens
from benchmarks.models.detection import Suppression


def _stages(*widths: int, stride: int = 2) -> nn.Sequential:
    convolutions = (nn.Conv2d(a, b, 3, stride, 1) for a, b in itertools.pairwise(widths))
    return nn.Sequential(*(layer for each in convolutions for layer in (each, nn.ReLU())))


class EdgeConvolutions(nn.Module):
    """DGCNN: each layer finds a point's 20 nearest neighbours, and pools over the edges to them."""

    def __init__(self) -> None:
        super().__init__()
        self.edges = nn.ModuleList([mlp(6, 64), mlp(128, 64), mlp(128, 128)])
        self.points = mlp(256, 512)
        self.head = nn.Linear(1024, 40)

    def forward(self, x: Tensor) -> Tensor:
        features = []
        for layer in self.edges:
            norms = (x * x).sum(1)
            nearest = (2 * x @ x.T - norms[:, None] - norms).topk(20).indices
            centres = x[:, None].expand(-1, 20, -1)
            x = layer(torch.cat([x[nearest] - centres, centres], 2)).amax(1)
            features.append(x)
        x = self.points(torch.cat(features, 1))
        return self.head(torch.cat([x.amax(0), x.mean(0)]))


def dgcnn() -> Example:
    return seeded(EdgeConvolutions, randn(1024, 3))


class _RoiAlign(torch.autograd.Function):
    """Exports as RoiAlign. Its result in PyTorch only gives the tracer a shape."""

    @staticmethod
    def forward(context: Any, features: Tensor, boxes: Tensor, images: Tensor) -> Tensor:
        return features.new_zeros(len(boxes), features.shape[1], 7, 7)

    @staticmethod
    def symbolic(graph: Any, *operands: Any) -> Any:
        sizes = {"output_height_i": 7, "output_width_i": 7, "sampling_ratio_i": 2}
        return graph.op("RoiAlign", *operands, spatial_scale_f=1 / 8, **sizes)


class TwoStages(nn.Module):
    """Faster R-CNN: the best anchors become proposals, and those that survive are classified."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = _stages(3, 32, 64, 128)
        self.proposer = nn.Sequential(_stages(128, 128, stride=1), nn.Conv2d(128, 3 * 5, 1))
        self.head = nn.Sequential(mlp(128 * 7 * 7, 256, 256), nn.Linear(256, 21))
        self.limits = torch.tensor([100]), torch.tensor([0.7])
        centres = 8 * torch.arange(48.0) + 4
        self.register_buffer(
            "anchors", torch.cartesian_prod(centres, centres, 2 ** torch.arange(4.0, 7))
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone(image)
        cells = self.proposer(features)[0].permute(1, 2, 0).reshape(-1, 5)
        scores, best = cells[:, 0].topk(1000)
        anchors, shifts = self.anchors[best], cells[best, 1:] / 4
        centres = anchors[:, :2] + shifts[:, :2] * anchors[:, 2:]
        halves = shifts[:, 2:].exp() * anchors[:, 2:]
        boxes = torch.cat([centres - halves, centres + halves], 1).clamp(0, 384)
        kept = Suppression.apply(boxes[None], scores[None, None], *self.limits)
        boxes = boxes[kept[:, 2]]
        regions = _RoiAlign.apply(features, boxes, kept[:, 0])
        return boxes, self.head(regions.flatten(1)).softmax(1)


def faster_rcnn() -> Example:
    return seeded(TwoStages, randn(1, 3, 384, 384))


class SparseLayer(nn.Module):
    """A mixture of experts, in which each expert picks out its own tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(256)
        self.router = nn.Linear(256, 8)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(256, 512), nn.SiLU(), nn.Linear(512, 256)) for _ in range(8)
        )

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        weights, chosen = self.router(normed).softmax(1).topk(2)
        for number, expert in enumerate(self.experts):
            rows, ranks = torch.where(chosen == number)
            update = expert(normed[rows]) * weights[rows, ranks, None]
            x = x.scatter_add(0, rows[:, None].expand(-1, 256), update)
        return x


def experts() -> Example:
    return seeded(lambda: nn.Sequential(SparseLayer(), SparseLayer()), randn(256, 256))


class RadianceField(nn.Module):
    """NeRF: a coarse pass along each ray, more samples where that found matter, and a fine pass."""

    def __init__(self) -> None:
        super().__init__()
        self.field = nn.Sequential(mlp(48, 64, 64, 64), nn.Linear(64, 4))
        self.register_buffer("octaves", 2.0 ** torch.arange(-4, 4))
        self.register_buffer("steps", torch.linspace(0.01, 0.99, 32))

    def _render(self, rays: Tensor, depths: Tensor) -> tuple[Tensor, Tensor]:
        points = rays[:, None, :3] + rays[:, None, 3:] * depths[..., None]
        angles = (points[..., None] * self.octaves).flatten(2)
        found = self.field(torch.cat([angles.sin(), angles.cos()], 2))
        gaps = functional.pad(depths[:, 1:] - depths[:, :-1], (0, 1), value=0.1)
        matter = functional.softplus(found[..., 3]) * gaps
        weights = (matter - matter.cumsum(1)).exp() * (1 - (-matter).exp())
        return (weights[..., None] * found[..., :3].sigmoid()).sum(1), weights

    def forward(self, rays: Tensor) -> Tensor:
        coarse = self.steps.expand(rays.shape[0], -1)
        weights = self._render(rays, coarse)[1][:, :-1] + 1e-3
        shares = functional.pad((weights / weights.sum(1, keepdim=True)).cumsum(1), (1, 0))
        above = (shares[:, None] <= self.steps[:, None]).sum(2)
        low, high = shares.gather(1, above - 1), shares.gather(1, above)
        near, far = coarse.gather(1, above - 1), coarse.gather(1, above)
        fine = near + (far - near) * (self.steps - low) / (high - low)
        return self._render(rays, torch.cat([coarse, fine], 1).sort(1).values)[0]


def nerf() -> Example:
    return seeded(RadianceField, randn(512, 6))


class Keypoints(nn.Module):
    """SuperPoint: the strongest local maxima of a heat map, and a descriptor at each."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = _stages(1, 32, 64, 128)
        self.detector = nn.Conv2d(128, 65, 1)
        self.describer = nn.Conv2d(128, 128, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.backbone(image)
        heat = functional.pixel_shuffle(self.detector(features).softmax(1)[:, :64], 8)
        peaks = torch.where(heat == functional.max_pool2d(heat, 9, 1, 4), heat, 0)
        scores, places = peaks.flatten().topk(256)
        points = torch.stack([places % 320 / 160, places // 320 / 120], 1) - 1
        found = functional.grid_sample(
            self.describer(features), points[None, None], align_corners=False
        )
        return scores, functional.normalize(found[0, :, 0].T)


def superpoint() -> Example:
    return seeded(Keypoints, randn(1, 1, 240, 320))


class Pillars(nn.Module):
    """PointPillars: the points of each occupied cell are pooled, and the cells make an image."""

    def __init__(self) -> None:
        super().__init__()
        self.points = mlp(8, 64)
        self.backbone = nn.Sequential(_stages(64, 64, 128), nn.Conv2d(128, 16, 1))

    def forward(self, points: Tensor, cells: Tensor) -> Tensor:
        occupied, pillar, counts = torch.unique(cells, return_inverse=True, return_counts=True)
        zeros = points.new_zeros(occupied.shape[0], 64)
        sums = zeros[:, :4].scatter_add(0, pillar[:, None].expand(-1, 4), points)
        features = self.points(torch.cat([points, points - (sums / counts[:, None])[pillar]], 1))
        pooled = zeros.scatter_add(0, pillar[:, None].expand(-1, 64), features) / counts[:, None]
        canvas = points.new_zeros(128 * 128, 64).index_put((occupied,), pooled)
        return self.backbone(canvas.T.reshape(1, 64, 128, 128))


def pillars() -> Example:
    return seeded(Pillars, randn(20_000, 4), tokens(128 * 128 // 3, 20_000) * 3)
