"""Models that mostly gather and scatter: a recommender, and a network on a graph."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from benchmarks.models.building import Example, mlp, randn, seeded, tokens


class Dlrm(nn.Module):
    """Eight tables of summed embeddings, their pairwise products, and two perceptrons.

    With ``bags`` the tables are ``nn.EmbeddingBag``, which ONNX exporters write as a ``Loop``.
    """

    def __init__(self, bags: bool, tables: int = 8) -> None:
        super().__init__()
        self.bags = bags
        self.tables = nn.ModuleList(
            nn.EmbeddingBag(10000, 64, mode="sum") if bags else nn.Embedding(10000, 64)
            for _ in range(tables)
        )
        for table in self.tables:
            nn.init.normal_(table.weight, std=0.05)
        self.register_buffer("pairs", torch.tril_indices(tables + 1, tables + 1, -1))
        self.bottom = mlp(13, 512, 256, 64)
        self.top = nn.Sequential(mlp(64 + self.pairs.shape[1], 512, 256), nn.Linear(256, 1))

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        x = self.bottom(dense)
        found = [table(ids[n]) for n, table in enumerate(self.tables)]
        features = torch.stack([x, *(rows if self.bags else rows.sum(1) for rows in found)], 1)
        products = (features @ features.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([x, products], 1)).sigmoid()


def dlrm() -> Example:
    return seeded(lambda: Dlrm(bags=True), randn(128, 13), tokens(10000, 8, 128, 20))


def dlrm_gather() -> Example:
    return seeded(lambda: Dlrm(bags=False), randn(128, 13), tokens(10000, 8, 128, 20))


class GraphNet(nn.Module):
    """Three layers of GraphSAGE: each node takes the mean over the edges that lead to it."""

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.ModuleList(nn.Linear(128, 128) for _ in range(3))
        self.others = nn.ModuleList(nn.Linear(128, 128) for _ in range(3))

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        source, target = edges[0], edges[1]
        degree = x.new_zeros(x.shape[0]).scatter_add(0, target, x.new_ones(target.shape[0]))
        for own, others in zip(self.own, self.others, strict=True):
            sums = torch.zeros_like(x).scatter_add(0, target[:, None].expand(-1, 128), x[source])
            x = torch.relu(own(x) + others(sums / degree.clamp(min=1)[:, None]))
        return x


def graphsage() -> Example:
    return seeded(GraphNet, randn(2708, 128), tokens(2708, 2, 10556))
