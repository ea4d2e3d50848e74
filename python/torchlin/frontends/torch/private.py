"""All that torchlin takes from PyTorch's private modules, which any release may change.

Each name is looked up when it is first used, so a release that lacks one breaks only what needs it.
"""

from __future__ import annotations

import contextlib
import copy
import ctypes
import functools
import importlib
import operator
from collections.abc import Mapping
from typing import Any
from unittest import mock

import torch

from torchlin.errors import ModelError

TESTED_VERSION = "2.13"
#: The attribute of a module that takes its calls, if it is set.
CALL_OVERRIDE = "_compiled_call_impl"

#: The module of each name, and its path there if that is not the name.
_HOMES = {
    "DispatchKey": "torch._C",
    "HigherOrderOperator": "torch._ops",
    "IntWrapper": "torch.export.dynamic_shapes:_IntWrapper",
    "OpOverload": "torch._ops",
    "OperatorBase": "torch._ops",
    "PythonPrinter": "torch.utils._sympy.printers",
    "TensorProperty": "torch._dynamo.source",
    "TensorPropertySource": "torch._dynamo.source",
    "aot_autograd": "torch._dynamo.backends.common",
    "autograd_settings": "torch._functorch.config:patch",
    "buffer_hooks": "torch.nn.modules.module:_global_buffer_registration_hooks",
    "decomposition_table": "torch._decomp",
    "default_partition": "torch._functorch.partitioners",
    "detect_fake_mode": "torch._guards",
    "enable_python_dispatcher": "torch._dispatch.python",
    "empty_strided": "torch._C._dynamo.guards:_empty_strided_cpu",
    "equality_guard": "torch._dynamo.guards:GuardBuilder.EQUALS_MATCH",
    "install_guard": "torch._dynamo.guards",
    "indexing_as_index_op": "torch._dynamo._trace_wrapped_higher_order_op:TransformGetItemToIndex",
    "is_nested_int": "torch.fx.experimental.symbolic_shapes",
    "load_pt2": "torch.export.pt2_archive._package",
    "make_fx": "torch.fx.experimental.proxy_tensor",
    "no_python_dispatcher": "torch._dispatch.python",
    "precision_of": "torch._C:_get_fp32_precision_getter",
    "remove_effect_tokens": "torch.export._remove_effect_tokens_pass:_remove_effect_tokens",
    "shape_environment": "torch.export.exported_program:_get_shape_env",
    "statically_known_true": "torch.fx.experimental.symbolic_shapes",
    "suggest_memory_format": "torch._prims_common",
    "tracing_context": "torch._guards:TracingContext.get",
    "tree_flatten": "torch.utils._pytree",
    "tree_leaves": "torch.utils._pytree",
    "tree_map": "torch.utils._pytree",
    "tree_structure": "torch.utils._pytree",
    "tree_unflatten": "torch.utils._pytree",
    "vmap_over_scores": "torch.nn.attention.flex_attention:_vmap_for_bhqkv",
    "with_real_tensors": "torch._subclasses.fake_tensor:unset_fake_temporarily",
}


def _lacking(what: str) -> ModelError:
    return ModelError(
        f"PyTorch {torch.__version__} has no {what}, which torchlin needs: "
        f"upgrade torchlin, or install torch {TESTED_VERSION}"
    )


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, path = _HOMES[name].partition(":")
    try:
        globals()[name] = operator.attrgetter(path or name)(importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        raise _lacking(f"{module}.{path or name}") from error
    return globals()[name]


def _field(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError as error:
        raise _lacking(f"{type(owner).__name__}.{name}") from error


def parallel_for() -> Any:
    """From PyTorch's stable C interface. It takes (begin, end, grain, function, context)."""
    function = _field(ctypes.CDLL(torch._C.__file__), "torch_parallel_for")
    function.argtypes, function.restype = [ctypes.c_int64] * 5, ctypes.c_int32
    return function


@functools.cache
def thread_count_setter() -> Any:
    """OpenMP's, which unlike ``torch.set_num_threads`` affects only the calling thread's ops."""
    return _field(ctypes.CDLL(torch._C.__file__), "omp_set_num_threads")


def schema_of(op: Any) -> Any:
    return _field(op, "_schema")


def version_of(tensor: Any) -> int:
    return _field(tensor, "_version")


def may_be_written(example: Any) -> bool:
    """Whether anything has written to the memory of a tensor that Dynamo traced with."""
    return example is None or example.is_inference() or version_of(example) > 0


def storage_identity(tensor: Any) -> int:
    return _field(tensor.untyped_storage(), "_cdata")


def guards_as_text(program: Any) -> list[str]:
    return list(_field(program, "_guards_code"))


def with_weights(program: Any, weights: Mapping[str, Any]) -> Any:
    """A copy of an exported program that has other tensors under some names."""
    result = copy.copy(program)
    for field in "_state_dict", "_constants":
        own = _field(program, field)
        setattr(result, field, {name: weights.get(name, x) for name, x in own.items()})
    return result


def static_value(environment: Any, expression: Any) -> Any:
    """The value that follows from the ranges of the symbols alone, or None."""
    return _field(environment, "_maybe_evaluate_static")(expression)


def in_final_symbols(environment: Any, expression: Any) -> Any:
    """Rewrites ``expression`` by the equalities that the trace has found."""
    return _field(environment, "replace")(expression)


def size_hint(environment: Any, size: Any) -> Any:
    """``size`` for the example inputs."""
    return size.xreplace(_field(environment, "backed_var_to_val"))


def call_of(module: Any) -> Any:
    """The module's ``forward`` with its hooks, whatever ``called_as`` has put before them."""
    return _field(module, "_call_impl")


def called_as(module: Any, function: Any) -> contextlib.AbstractContextManager[Any]:
    """Makes ``function`` take the calls of ``module``, as ``Module.compile`` does."""
    _field(module, CALL_OVERRIDE)
    return mock.patch.dict(vars(module), {CALL_OVERRIDE: function})


def without_buffer_hooks() -> contextlib.AbstractContextManager[Any]:
    """Keeps export from following assignments to buffers, some of which it gets wrong."""
    return mock.patch.dict(__getattr__("buffer_hooks"), clear=True)


def source_of(placeholder: Any) -> Any:
    """Where Dynamo finds an input of its graph."""
    return _field(placeholder, "_dynamo_source")


def _fact(name: str) -> Any:
    """About the graph that AOTAutograd is compiling."""
    return _field(_field(__getattr__("tracing_context")(), "fw_metadata"), name)


def written_positions() -> list[int]:
    """Of that graph: the inputs that it changes. Tokens come first."""
    return [len(_fact("tokens")) + n for n in _fact("mutated_inp_runtime_indices")]


def weight_positions() -> set[int]:
    """Of that graph: the weights among its inputs that it leaves alone. Tokens come first."""
    weights = {len(_fact("tokens")) + n for n in _fact("static_input_indices")}
    return weights.difference(written_positions())


def keep_saved_tensors() -> None:
    """Tells AOTAutograd that the backward graph overwrites nothing, and so may run twice."""
    (_fact("bw_donated_idxs") or []).clear()
