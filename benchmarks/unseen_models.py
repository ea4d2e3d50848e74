"""Architectures that were first tried after the kernels were tuned. All have seeded weights."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn

from more_models import Fields, Model, classifier, randn, seeded, tokens


def convnext() -> Model:
    """ConvNeXt-Atto: depthwise windows of 7x7, and layer norms across the channels."""
    from transformers import ConvNextConfig, ConvNextForImageClassification

    config = ConvNextConfig(
        hidden_sizes=[40, 80, 160, 320],
        depths=[2, 2, 6, 2],
        layer_scale_init_value=0.3,
        num_labels=1000,
    )
    return classifier(lambda: ConvNextForImageClassification(config))


def swin() -> Model:
    """Swin-T with two blocks in each stage: attention in shifted windows."""
    from transformers import SwinConfig, SwinForImageClassification

    config = SwinConfig(depths=[2, 2, 2, 2], num_labels=1000)
    return classifier(lambda: SwinForImageClassification(config))


def wav2vec2() -> Model:
    """Two layers on two seconds of sound: strided convolutions, and a grouped one of 128 taps."""
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    config = Wav2Vec2Config(num_hidden_layers=2)
    return seeded(lambda: Fields(Wav2Vec2ForCTC(config), "input_values", "logits"), randn(1, 32000))


def deberta() -> Model:
    """Two layers of DeBERTa-v3-xsmall, whose attention gathers scores by relative position."""
    from transformers import DebertaV2Config, DebertaV2Model

    config = DebertaV2Config(
        vocab_size=8000,
        hidden_size=384,
        intermediate_size=1536,
        num_hidden_layers=2,
        num_attention_heads=6,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        position_biased_input=False,
    )
    inputs = tokens(8000, 1, 128), torch.ones(1, 128, dtype=torch.int64)
    fields = "input_ids attention_mask", "last_hidden_state"
    return seeded(lambda: Fields(DebertaV2Model(config), *fields), *inputs)


def _activated(inputs: int, outputs: int, size: int) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return [nn.BatchNorm2d(inputs), nn.ReLU(), conv]


class _DenseBlock(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Sequential(*_activated(width + 32 * n, 128, 1), *_activated(128, 32, 3))
            for n in range(layers)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for layer in self.layers:
            parts.append(layer(torch.cat(parts, 1)))
        return torch.cat(parts, 1)


def densenet() -> Model:
    """The first two blocks of DenseNet-121: each layer reads all earlier ones, concatenated."""

    def build() -> nn.Module:
        stem = nn.Conv2d(3, 64, 7, 2, 3), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        middle = _DenseBlock(64, 6), *_activated(256, 128, 1), nn.AvgPool2d(2), _DenseBlock(128, 12)
        head = nn.BatchNorm2d(512), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
        return nn.Sequential(*stem, *middle, *head, nn.Linear(512, 1000))

    return seeded(build, randn(1, 3, 224, 224))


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


def graphsage() -> Model:
    return seeded(GraphNet, randn(2708, 128), tokens(2708, 2, 10556))


MODELS: dict[str, Callable[[], Model]] = {
    build.__name__: build for build in (convnext, swin, wav2vec2, deberta, densenet, graphsage)
}
