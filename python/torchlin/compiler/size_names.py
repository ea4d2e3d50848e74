"""Serves an ONNX model whose exporter gave one name to sizes that may differ.

Sizes of one name are compiled as one size, which spares the code every test for a broadcast. So
that inputs may still contradict a name, the module gets a second function that trusts no name. The
two share their weights, and the runtime picks one by the inputs' sizes.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from torch_mlir import ir

from torchlin_conversion.torch_types import tensor_type_of
from torchlin_ir.errors import TorchlinError
from torchlin_ir.modules import copy_of, public_functions
from torchlin_ir.names import GENERAL_FUNCTION

_T = TypeVar("_T")
_SIZES = "torchlin.sizes"


def _repeated_names(main: ir.Operation) -> set[str]:
    """Finds the names that several dynamic sizes of an ONNX model's inputs have."""
    if not all(key in main.attributes for key in ("torch.onnx_meta.opset_version", "arg_attrs")):
        return set()
    counts: Counter[str] = Counter()
    kinds = map(tensor_type_of, main.attributes["function_type"].value.inputs)
    for kind, notes in zip(kinds, main.attributes["arg_attrs"], strict=True):
        if _SIZES in notes and kind is not None and kind.shape is not None:
            axes = zip(notes[_SIZES], kind.shape, strict=False)
            counts.update(name.value for name, size in axes if size is None)
    return {name for name, count in counts.items() if name and count > 1}


def _add_general_function(module: ir.Module, names: set[str]) -> None:
    main = public_functions(module)["main"]
    attributes = main.clone(ir.InsertionPoint(module.body)).attributes
    with module.context:
        inputs = [{note.name: note.attr for note in each} for each in attributes["arg_attrs"]]
        for notes in inputs:
            if _SIZES in notes:
                kept = ["" if name.value in names else name.value for name in notes[_SIZES]]
                notes[_SIZES] = ir.ArrayAttr.get(list(map(ir.StringAttr.get, kept)))
        attributes["arg_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, inputs)))
        attributes["sym_name"] = ir.StringAttr.get(GENERAL_FUNCTION)


def for_any_sizes(imported: ir.Module, convert: Callable[[ir.Module], _T]) -> _T:
    """Converts ``imported``, with a general function if it needs one and that can be lowered."""
    functions = public_functions(imported)
    if list(functions) == ["main"] and (names := _repeated_names(functions["main"])):
        both = copy_of(imported)
        _add_general_function(both, names)
        try:
            return convert(both)
        except TorchlinError:
            pass  # Either the names are needed, or the model's own refusal follows.
    return convert(imported)
