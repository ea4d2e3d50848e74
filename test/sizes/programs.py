"""Programs of one op, whose integer operands arrive as data.

An integer array is a tensor of data, a NumPy integer is an ``int`` that is read from a tensor, and
a Python number is a constant. Floats are data too if they are marked as ``Coordinates``.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx.parser
import onnxruntime
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import torchlin
from torchlin_conversion.registry import find_rule
from torchlin_conversion.torch_types import ATEN_DTYPES
from torchlin_ir.dtypes import DType

_ARRAYS = (np.ndarray, np.generic)


class Coordinates(np.ndarray):
    """Floats that become sizes or indices."""


def is_data(array):
    return isinstance(array, Coordinates) or array.dtype in (np.int32, np.int64)


def _tensor_type(array, sizes):
    return f"!torch.vtensor<[{','.join(map(str, sizes))}],{DType.of(array.dtype)}>"


class _TorchIR:
    def __init__(self):
        self.arguments, self.lines = [], []
        self.names = (f"%v{n}" for n in itertools.count())

    def define(self, text, kind):
        self.lines.append(f"{(name := next(self.names))} = {text}")
        return name, kind

    def operand(self, value):
        if isinstance(value, _ARRAYS):
            name, kind = next(self.names), _tensor_type(value, value.shape)
            self.arguments.append(f"{name}: {kind}")
            if isinstance(value, np.ndarray):
                return name, kind
            return self.define(f"torch.aten.Int.Tensor {name} : {kind} -> !torch.int", "!torch.int")
        if isinstance(value, list):
            return self.op("prim.ListConstruct", value, ["!torch.list<any>"])[0]
        if isinstance(value, torch.dtype):
            codes = {dtype.name: code for code, dtype in reversed(ATEN_DTYPES.items())}
            value = codes[str(value).removeprefix("torch.")]
        kind = "none" if value is None else type(value).__name__
        formats = {"none": "", "str": '"{}"', "float": "{:e}"}
        literal = formats.get(kind, "{}").format(value).lower()
        return self.define(f"torch.constant.{kind} {literal}", f"!torch.{kind}")

    def op(self, name, values, kinds):
        operands = [x if isinstance(x, tuple) else self.operand(x) for x in values]
        names, types = (", ".join(x[n] for x in operands) for n in (0, 1))
        results = [next(self.names) for _ in kinds]
        self.lines.append(
            f'{", ".join(results)} = torch.operator "torch.{name}"({names})'
            f" : ({types}) -> ({', '.join(kinds)})"
        )
        return list(zip(results, kinds, strict=True))

    def function(self, results):
        names, types = (", ".join(x[n] for x in results) for n in (0, 1))
        head = f"func.func @main({', '.join(self.arguments)}) -> ({types})"
        return "\n".join([f"{head} {{", *self.lines, f"return {names} : {types}", "}"])


@dataclass
class Aten:
    name: str
    args: list
    #: How many of the op's results the program gives.
    kept: int = 1
    #: Gives the answer in the framework's stead, or None if there is no one right answer.
    oracle: Callable | None = None

    @property
    def inputs(self):
        return [np.asanyarray(x) for x in tree_leaves(self.args) if isinstance(x, _ARRAYS)]

    @property
    def rules(self):
        return [find_rule(self.name)]

    @functools.cached_property
    def _op(self):
        op = functools.reduce(getattr, self.name.split("."), torch.ops)
        return op if self.name.count(".") == 2 else op.default

    def _eager(self, inputs):
        given = iter(inputs)

        def replaced(old):
            new = np.array(next(given))
            return torch.from_numpy(new) if isinstance(old, np.ndarray) else int(new)

        args = tree_map_only(_ARRAYS, replaced, self.args)
        pairs = list(zip(self._op._schema.arguments, args, strict=False))
        return self._op(
            *(x for a, x in pairs if not a.kwarg_only),
            **{a.name: x for a, x in pairs if a.kwarg_only},
        )

    def reference(self, inputs):
        return [x.numpy() for x in tree_leaves(self._eager(inputs))[: self.kept] if x is not None]

    def compile(self, folder, **options):
        rest = self._op._schema.arguments[len(self.args) :]
        args, example = [*self.args, *(a.default_value for a in rest)], self._eager(self.inputs)
        kinds = [_tensor_type(x.numpy(), "?" * x.ndim) for x in tree_leaves(example)]
        text = _TorchIR()
        if isinstance(example, list):
            parts = text.op(self.name, args, ["!torch.list<vtensor>"])
            names = [next(text.names) for _ in kinds]
            text.lines.append(
                f"{', '.join(names)} = torch.prim.ListUnpack {parts[0][0]}"
                f" : {parts[0][1]} -> {', '.join(kinds)}"
            )
            results = list(zip(names, kinds, strict=True))
        else:
            results = text.op(self.name, args, kinds)
        (path := folder / "op.mlir").write_text(text.function(results[: self.kept]))
        return torchlin.compile(path, **options)


@dataclass
class Onnx:
    """``text`` has nodes in ONNX's syntax, the last of which gives ``y``."""

    text: str
    named: dict
    opset: int = 21
    #: Gives the answer in the framework's stead, or None if there is no one right answer.
    oracle: Callable | None = None

    @functools.cached_property
    def proto(self):
        imports = f'"" : {self.opset}, "com.microsoft" : 1, "ai.onnx.ml" : 1'
        text = f"<ir_version: 10, opset_import: [{imports}]> g () => (y) {{ {self.text} }}"
        proto = onnx.parser.parse_model(text)
        for name, x in self.named.items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
            proto.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, x.shape))
        return proto

    @property
    def name(self):
        return "+".join(f"{n.domain or 'onnx'}.{n.op_type}" for n in self.proto.graph.node)

    @property
    def inputs(self):
        return [np.asanyarray(x) for x in self.named.values()]

    @property
    def rules(self):
        return [find_rule(name, self.opset) for name in self.name.split("+")]

    @functools.cached_property
    def _session(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        return onnxruntime.InferenceSession(self.proto.SerializeToString(), options)

    def reference(self, inputs):
        return self._session.run(None, dict(zip(self.named, map(np.array, inputs), strict=True)))

    def compile(self, _folder, **options):
        return torchlin.compile(self.proto, **options)
