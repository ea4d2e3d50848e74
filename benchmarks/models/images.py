"""Image classifiers: convolutional ones, and vision transformers."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor, nn

from benchmarks.models.building import Example, Fields, OneOutput, randn, seeded, seeded_for_relu

_IMAGE_SHAPE = (3, 224, 224)


def _classifier(build: Callable[[], nn.Module]) -> Example:
    return seeded(lambda: Fields(build(), "pixel_values", "logits"), randn(1, *_IMAGE_SHAPE))


def resnet50(batch: int = 1) -> Example:
    from transformers import ResNetForImageClassification

    model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    return OneOutput(model, "logits").eval(), (randn(batch, *_IMAGE_SHAPE),)


def mobilenet_v2() -> Example:
    from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

    config = MobileNetV2Config(num_labels=1000, classifier_dropout_prob=0.0)
    module = OneOutput(MobileNetV2ForImageClassification(config), "logits")
    batches = (randn(4, *_IMAGE_SHAPE, seed=seed) for seed in (2, 3))
    return seeded_for_relu(module, batches), (randn(1, *_IMAGE_SHAPE),)


def mobilenet_v2_torch_padding() -> Example:
    """With padding in the convolutions, where a quantizer leaves no float op between them."""
    from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

    config = MobileNetV2Config(num_labels=1000, tf_padding=False)
    return _classifier(lambda: MobileNetV2ForImageClassification(config))


def efficientnet() -> Example:
    from transformers import EfficientNetConfig, EfficientNetForImageClassification

    config = EfficientNetConfig(
        width_coefficient=1.0,
        depth_coefficient=1.0,
        image_size=224,
        hidden_dim=1280,
        num_labels=1000,
    )

    def build() -> nn.Module:
        model = EfficientNetForImageClassification(config)
        # Its own pooler has a window of 1280 on a map of 7x7, which OpenVINO refuses.
        model.efficientnet.pooler = nn.AdaptiveAvgPool2d(1)
        return model

    return _classifier(build)


def convnext() -> Example:
    """ConvNeXt-Atto: depthwise windows of 7x7, and layer norms across the channels."""
    from transformers import ConvNextConfig, ConvNextForImageClassification

    config = ConvNextConfig(
        hidden_sizes=[40, 80, 160, 320],
        depths=[2, 2, 6, 2],
        layer_scale_init_value=0.3,
        num_labels=1000,
    )
    return _classifier(lambda: ConvNextForImageClassification(config))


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


def densenet() -> Example:
    """The first two blocks of DenseNet-121: each layer reads all earlier ones, concatenated."""

    def build() -> nn.Module:
        stem = nn.Conv2d(3, 64, 7, 2, 3), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        middle = _DenseBlock(64, 6), *_activated(256, 128, 1), nn.AvgPool2d(2), _DenseBlock(128, 12)
        head = nn.BatchNorm2d(512), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
        return nn.Sequential(*stem, *middle, *head, nn.Linear(512, 1000))

    return seeded(build, randn(1, 3, 224, 224))


def vit() -> Example:
    from transformers import ViTForImageClassification

    model = ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return OneOutput(model, "logits").eval(), (randn(1, *_IMAGE_SHAPE),)


def swin() -> Example:
    """Swin-T with two blocks in each stage: attention in shifted windows."""
    from transformers import SwinConfig, SwinForImageClassification

    config = SwinConfig(depths=[2, 2, 2, 2], num_labels=1000)
    return _classifier(lambda: SwinForImageClassification(config))
