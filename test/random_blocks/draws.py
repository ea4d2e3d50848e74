"""The choices of a seed."""

import random
from typing import NamedTuple

import torch
from torch import nn

ROUTES = ["static"] * 4 + ["dynamic"] * 2 + ["onnx", "dynamo", "train", "train", "fixed", "growing"]
TARGETS = ["cpu", "x86-64-v3"] * 3 + ["x86_64"]


class Flow(NamedTuple):
    """What the blocks of one call share."""

    given: torch.Tensor
    places: torch.Tensor
    past: tuple[torch.Tensor, ...]
    present: list[torch.Tensor]
    #: Intermediates that become further results.
    kept: list[torch.Tensor]


class Draw:
    """Draws a route, a target and the parts of a net, and collects its layers.

    A seed's twin differs from it in the attribute with the number ``twist``, which is no shape.
    """

    def __init__(self, seed, twist=None, precision="highest"):
        self.precision = precision
        self.seed = seed
        self.twist = twist
        self.random = random.Random(seed)
        self.attributes = 0
        self.hides_nan = False
        self.layers = nn.ModuleList()
        #: The shapes of the empty caches.
        self.pasts = []
        self.route = self.one(*ROUTES)
        self.has_state = self.route in ("fixed", "growing")
        self.trains = self.route == "train"
        self.is_dynamo = self.route in ("dynamo", "train")
        self.is_image = not self.has_state and self.maybe(0.3 if self.trains else 0.55)
        is_half = self.maybe(0.1) and self.route not in ("train", "onnx")
        self.dtype = self.one(torch.bfloat16, torch.float16) if is_half else torch.float32
        self.width = self.size(*(16, 24, 32, 32, 96, 256) if self.is_image else (64, 128, 256))
        self.target = "cpu" if self.is_dynamo else self.one(*TARGETS)

    def one(self, *options):
        return self.random.choice(options)

    def maybe(self, chance):
        return self.random.random() < chance

    def size(self, *usual):
        """One of the ``usual`` sizes, or a little beside it."""
        return max(self.one(*usual) + self.one(0, 0, 0, 0, 0, -1, 1, 3, 8), 1)

    def attribute(self, *options):
        """A choice in which a twin may differ."""
        is_twisted = self.attributes == self.twist
        self.attributes += 1
        return options[(self.random.randrange(len(options)) + is_twisted) % len(options)]

    def layer(self, module, **buffers):
        for name, tensor in buffers.items():
            module.register_buffer(name, tensor)
        self.layers.append(module)
        return module
