"""Chooses the way in which a function is called."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from torchlin.interface.signature import Signature


def adapter(signature: Signature, run: Callable[..., list[Any]]) -> Callable[..., Any]:
    """Wraps ``run``, which has one value a port and counts them, in the framework's way to call."""
    if signature.interface:
        home = "onnx_calls" if "onnx" in signature.interface else "torch_calls"
        return importlib.import_module(f"torchlin.interface.{home}").adapt(signature, run)
    names = [port.name for port in signature.inputs]

    def call(*args: Any, **kwargs: Any) -> Any:
        results = run(signature.bind(args, kwargs, names) if kwargs else args)
        return results[0] if len(results) == 1 else tuple(results)

    return call
