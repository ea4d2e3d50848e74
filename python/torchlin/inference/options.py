"""Reads ONNX Runtime's options by their attributes, and refuses those that cannot be honoured.

The others choose how ONNX Runtime optimizes, allocates and logs, and have no meaning here.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from torchlin.errors import RunError, UsageError

CPU = "CPUExecutionProvider"
#: ONNX Runtime's CPU build lists this one as available. It runs no op of an ordinary model.
_IDLE_PROVIDER = "AzureExecutionProvider"
_REFUSED = {
    "enable_profiling": "use 'torchlin bench --profile'",
    "optimized_model_filepath": "compiled models are cached, and 'torchlin compile' saves one",
}
_OWN_KEYWORDS = ("precision", "quantize")
_IDLE_KEYWORDS = ("disabled_optimizers", "enable_fallback")


def compile_options(sess_options: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Turns a ``SessionOptions`` or None, and the constructor's keywords, into ``compile``'s."""
    if unknown := sorted(keywords.keys() - {*_OWN_KEYWORDS, *_IDLE_KEYWORDS}):
        raise UsageError(f"InferenceSession does not support the argument {unknown[0]!r}")
    options = {name: keywords[name] for name in _OWN_KEYWORDS if name in keywords}
    if sess_options is None:
        return options
    if not hasattr(sess_options, "intra_op_num_threads"):
        kind = type(sess_options).__name__
        raise UsageError(f"sess_options must be a SessionOptions, not a {kind}")
    for name, instead in _REFUSED.items():
        if getattr(sess_options, name, None):
            raise UsageError(f"the session option {name} is not supported: {instead}")
    threads = sess_options.intra_op_num_threads
    return options | {"threads": threads if threads > 0 else None}


def check_providers(providers: Any, provider_options: Any) -> None:
    """Refuses a list that leaves out the CPU, and warns of those that it passes over."""
    if providers is None:
        return
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise UsageError("providers must be a list of names, or of pairs of a name and options")
    if provider_options is not None and len(provider_options) != len(providers):
        raise UsageError("providers and provider_options must have the same length")
    names = [each[0] if isinstance(each, tuple) and each else each for each in providers]
    if names and CPU not in names:
        raise UsageError(f"InferenceSession has only the {CPU}, but the providers are {names}")
    for name in names[: names.index(CPU)] if names else ():
        if name != _IDLE_PROVIDER:
            warnings.warn(f"the provider {name!r} is not available: using {CPU}", stacklevel=3)


def check_run_options(run_options: Any) -> None:
    if getattr(run_options, "terminate", False):
        raise RunError("the run was not started, since its options have the flag terminate")
