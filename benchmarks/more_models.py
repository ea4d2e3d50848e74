"""More kinds of model, as they are brought for deployment. ``models.py`` writes their files.

``MODELS`` maps a name to a function that builds ``(module, inputs)``. Every module is in eval mode
and inputs are seeded. ``FILES`` holds third-party ONNX files, which are copied as they come, with
their symbolic sizes.
"""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Model = tuple[nn.Module, tuple[Tensor, ...]]


class Fields(nn.Module):
    """Calls a transformers model with positional tensors and returns fields of its output."""

    def __init__(self, model: nn.Module, inputs: str, fields: str, **options: Any) -> None:
        super().__init__()
        self.model = model
        self.inputs = inputs.split()
        self.fields = fields.split()
        self.options = options

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        output = self.model(**dict(zip(self.inputs, tensors, strict=True)), **self.options)
        return tuple(getattr(output, field) for field in self.fields)


def _generator(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def randn(*shape: int, seed: int = 0) -> Tensor:
    return torch.randn(shape, generator=_generator(seed))


def tokens(vocabulary: int, *shape: int, seed: int = 0) -> Tensor:
    return torch.randint(vocabulary, shape, generator=_generator(seed))


def seeded(build: Callable[[], nn.Module], *inputs: Tensor) -> Model:
    """Builds a module with seeded weights, and the batch-norm statistics of ``inputs``.

    Norms' scales and all biases are random too, so that no exporter or compiler can drop them.
    """
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(1)
        module = build().eval()
        for layer in module.modules():
            if isinstance(layer, (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
            elif isinstance(layer, (nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm)):
                nn.init.uniform_(layer.weight, 0.8, 1.2)
            else:
                continue
            if layer.bias is not None:
                nn.init.normal_(layer.bias, std=0.1)
            if isinstance(layer, nn.BatchNorm2d):
                layer.reset_running_stats()
                layer.momentum = None  # A plain average over the batches.
                layer.train()
        if any(layer.training for layer in module.modules()):
            module(*inputs)
    return module.eval(), inputs


def classifier(build: Callable[[], nn.Module], side: int = 224) -> Model:
    return seeded(lambda: Fields(build(), "pixel_values", "logits"), randn(1, 3, side, side))


# From transformers' configurations, with seeded weights


def efficientnet() -> Model:
    """EfficientNet-B0. Its pooler is ``AvgPool2d(1280, ceil_mode=True)`` on a map of 7x7."""
    from transformers import EfficientNetConfig, EfficientNetForImageClassification

    config = EfficientNetConfig(
        width_coefficient=1.0,
        depth_coefficient=1.0,
        image_size=224,
        hidden_dim=1280,
        num_labels=1000,
    )
    return classifier(lambda: EfficientNetForImageClassification(config))


def mobilenet_v2_legacy() -> Model:
    from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

    config = MobileNetV2Config(num_labels=1000, tf_padding=False)
    return classifier(lambda: MobileNetV2ForImageClassification(config))


# Defined here


def _double_conv(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in inputs, outputs:
        layers += [nn.Conv2d(width, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.SiLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """Three levels, with group norm and transposed convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([_double_conv(3, 32), _double_conv(32, 64)])
        self.middle = _double_conv(64, 128)
        self.grow = nn.ModuleList(
            [nn.ConvTranspose2d(128, 64, 2, 2), nn.ConvTranspose2d(64, 32, 4, 2, 1)]
        )
        self.up = nn.ModuleList([_double_conv(128, 64), _double_conv(64, 32)])
        self.head = nn.Conv2d(32, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = self.middle(x)
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([grow(x), skips.pop()], 1))
        return self.head(x)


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


class Tagger(nn.Module):
    """A bidirectional LSTM of two layers."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(5000, 128)
        self.lstm = nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(512, 17)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.lstm(self.embed(ids))[0])


def _mlp(*widths: int) -> nn.Sequential:
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*(layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU())))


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
        self.bottom = _mlp(13, 512, 256, 64)
        self.top = nn.Sequential(_mlp(64 + self.pairs.shape[1], 512, 256), nn.Linear(256, 1))

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        x = self.bottom(dense)
        found = [table(ids[n]) for n, table in enumerate(self.tables)]
        features = torch.stack([x, *(rows if self.bags else rows.sum(1) for rows in found)], 1)
        products = (features @ features.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([x, products], 1)).sigmoid()


def unet() -> Model:
    return seeded(UNet, randn(1, 3, 128, 128))


def yolo() -> Model:
    return seeded(Yolo, randn(1, 3, 320, 320))


def bilstm() -> Model:
    return seeded(Tagger, tokens(5000, 1, 64))


def dlrm() -> Model:
    return seeded(lambda: Dlrm(bags=True), randn(128, 13), tokens(10000, 8, 128, 20))


def dlrm_gather() -> Model:
    return seeded(lambda: Dlrm(bags=False), randn(128, 13), tokens(10000, 8, 128, 20))


MODELS: dict[str, Callable[[], Model]] = {
    build.__name__: build
    for build in (efficientnet, mobilenet_v2_legacy, unet, yolo, bilstm, dlrm, dlrm_gather)
}

#: These go through ``torch.export``, at its default opset. The rest use the legacy exporter.
DYNAMO = {"unet", "dlrm_gather"}

#: Each int8 model, and the float model that it is made from.
QUANTIZED: dict[str, str] = {"mobilenet_v2_int8": "mobilenet_v2_legacy"}


def _phonemes() -> list[np.ndarray]:
    """Says "Hello world, this is a test". Both noise scales are 0, so the result is repeatable."""
    sounds = [20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17, 8, 3, 41, 74, 31, 3, 74, 38]
    sounds += [3, 50, 3, 32, 120, 61, 31, 32, 10]
    ids = np.array([[1, 0, *(n for sound in sounds for n in (sound, 0)), 2]], np.int64)
    return [ids, np.array([ids.shape[1]], np.int64), np.array([0, 1, 0], np.float32)]


#: For each third-party file: its repository, its path there, and its inputs.
FILES: dict[str, tuple[str, str, Callable[[], list[np.ndarray]]]] = {
    "piper": (
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        _phonemes,
    ),
}


def export_onnx(build: Callable[[], Model], path: str | Path) -> list[np.ndarray]:
    """Writes a model as one ONNX file with static shapes, and returns its inputs."""
    (module, inputs), name = build(), build.__name__
    options = {"external_data": False} if name in DYNAMO else {"opset_version": 17}
    with torch.no_grad():
        torch.onnx.export(
            module,
            inputs,
            path,
            input_names=[f"input_{k}" for k in range(len(inputs))],
            dynamo=name in DYNAMO,
            verbose=False,
            **options,
        )
    return [tensor.numpy() for tensor in inputs]


def download_onnx(name: str, path: str | Path) -> list[np.ndarray]:
    """Copies ``FILES[name]`` unchanged, and returns its inputs."""
    from huggingface_hub import hf_hub_download

    repository, file, inputs = FILES[name]
    shutil.copyfile(hf_hub_download(repository, file), path)
    return inputs()
