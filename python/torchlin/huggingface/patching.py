"""Copies a model, and puts compiled methods in the place of those that compute."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from typing import Any

import torch
import transformers

from torchlin.errors import ModelError
from torchlin.huggingface.copies import copy_of, frozen
from torchlin.huggingface.methods import CompiledMethod, Generate
from torchlin.huggingface.programs import Settings

#: The methods that compute. ``get_text_features`` and its like do not go through ``forward``.
_METHODS = re.compile(r"forward|get_\w+_features")


def _entry_points(model: Any) -> Iterator[Any]:
    """Finds the modules that transformers or a user may call: each model, and its encoder."""
    for module in model.modules():
        if isinstance(module, transformers.PreTrainedModel):
            yield module
            if getattr(module.config, "is_encoder_decoder", False):
                yield module.get_encoder()


def patched(model: Any, settings: Settings) -> Any:
    if not isinstance(model, torch.nn.Module) and isinstance(model, transformers.Pipeline):
        pipeline = copy.copy(model)
        pipeline.model = patched(model.model, settings)
        return pipeline
    if not isinstance(model, torch.nn.Module) or not any(True for _ in _entry_points(model)):
        raise ModelError(
            f"a {type(model).__name__} is not a transformers model, and holds none: "
            "use torchlin.compile"
        )
    result = copy_of(model, frozen)
    for module in dict.fromkeys(_entry_points(result)):
        for name in filter(_METHODS.fullmatch, dir(type(module))):
            if name in vars(module):
                raise ModelError(
                    f"{type(module).__name__}.{name} has been replaced, as by torch.compile or "
                    "a device map: optimize the model without that"
                )
            vars(module)[name] = CompiledMethod(module, name, settings)
        if hasattr(type(module), "generate"):
            vars(module).setdefault("generate", Generate(module))
    return result
