"""Reads the precision that PyTorch's settings allow for f32 products on a CPU.

``torch.set_float32_matmul_precision`` writes these settings too. Its own getter raises once a
program has used both ways. Dynamo has no guard on them, so each call of a graph reads them.
"""

from __future__ import annotations

import torch

_PRECISIONS = {"none": "highest", "ieee": "highest", "tf32": "high", "bf16": "medium"}
_STRICTEST_FIRST = ("highest", "high", "medium")


def allowed_precision(has_convolutions: bool) -> str:
    """That of matrix products. Convolutions follow it, unless their own setting is stricter."""
    backend = torch.backends.mkldnn
    settings = [backend.matmul.fp32_precision]
    if has_convolutions and backend.conv.fp32_precision != "none":
        settings.append(backend.conv.fp32_precision)
    return min((_PRECISIONS[setting] for setting in settings), key=_STRICTEST_FIRST.index)
