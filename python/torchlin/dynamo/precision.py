"""Reads the precision that PyTorch's settings allow for f32 products on a CPU.

``torch.set_float32_matmul_precision`` writes these settings too. Its own getter raises once a
program has used both ways. Dynamo has no guard on them, so each call of a graph reads them.
"""

from __future__ import annotations

from torchlin.frontends.torch import private

_PRECISIONS = {"none": "highest", "ieee": "highest", "tf32": "high", "bf16": "medium"}
#: Is behind ``torch.backends.mkldnn.matmul.fp32_precision``, and takes a tenth of its time.
_setting = private.precision_of
_STRICTEST_FIRST = ("highest", "high", "medium")


def allowed_precision(has_convolutions: bool) -> str:
    """That of matrix products. Convolutions follow it, unless their own setting is stricter."""
    allowed = _PRECISIONS[_setting("mkldnn", "matmul")]
    if has_convolutions and (own := _setting("mkldnn", "conv")) != "none":
        return min(allowed, _PRECISIONS[own], key=_STRICTEST_FIRST.index)
    return allowed
