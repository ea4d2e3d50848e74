"""Decides which constants of an imported model go into an archive.

All goes that training or calibration changes. What shapes the graph, or decides its kernels, stays.
The choice rests on how a constant is read, not on values that fine-tuning changes, so that two
versions of a model agree on it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from torch_mlir import ir

from torchlin_conversion import literals
from torchlin_conversion.builders.quantization.form import is_positive
from torchlin_conversion.builders.tensor import FOLD_LIMIT, Tensor
from torchlin_conversion.names import op_name, opset_of
from torchlin_conversion.operands import parameters_of
from torchlin_conversion.registry import find_rule
from torchlin_conversion.torch_types import tensor_type_of
from torchlin_ir import constants, emit
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import BOOL, F32, I32, I64, U8, DType

#: Ops that hand on the elements of their first operand.
_VIEWS = frozenset(
    f"onnx.{name}" for name in ("Cast", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
)
#: What these ops read is trained, however small. An exporter would have folded the last five.
_LAYERS = frozenset(
    f"onnx.{name}"
    for name in (
        "BatchNormalization", "Conv", "ConvTranspose", "Gemm", "InstanceNormalization", "MatMul",
        "PRelu", "Exp", "Log", "Sigmoid", "Softplus", "Tanh",
    )
)  # fmt: skip
#: A Mul or an Add after one of these applies a weight's scale, or a bias.
_INTEGER_OPS = ("onnx.DynamicQuantizeLinear", "onnx.MatMulInteger", "onnx.ConvInteger")
#: How ``torch.export`` names a tensor that the model's code makes.
_MADE_BY_CODE = "lifted_tensor_"
_LEAST_MASK = 4


def _quantization_operands(op: ir.Operation) -> dict[str, ir.Value]:
    """Gives the operands of an op that takes a zero point, by their names in its rule."""
    rule = find_rule(op_name(op), opset_of(op)) if len(op.operands) > 1 else None
    names = [each.name for each in parameters_of(rule.function)] if rule and rule.built_in else []
    if not any("zero" in name for name in names):
        return {}
    return dict(zip(names, op.operands, strict=False))


def _maker(value: ir.Value) -> ir.Operation | None:
    """Finds the op that gives ``value``, past views and casts."""
    while not isinstance(value.owner, ir.Block):
        op = value.owner.operation
        if op_name(op) not in _VIEWS or not len(op.operands):
            return op
        value = op.operands[0]
    return None


def _literal(name: str, array: Array) -> ir.Value:
    element = DType.of(array.dtype).short
    return emit.value(
        "torch.vtensor.literal",
        emit.type_(f"!torch.vtensor<[],{element}>"),
        value=constants.to_attribute(array, emit.type_(element)),
        **{literals.NAME: ir.StringAttr.get(name)},
    )


def _integers_of(op: ir.Operation) -> DType:
    """Gives the type of the integers that a quantize writes, or a dequantize reads."""
    kinds = (tensor_type_of(x.type) for x in (op.operands[0], *op.results))
    return next((x.dtype for x in kinds if x and x.element and x.dtype.is_integer), I32)


def _fits(numbers: Array, dtype: DType) -> bool:
    return bool(((dtype.lowest <= numbers) & (numbers <= dtype.highest)).all())


def lift_scales(function: ir.Operation) -> None:
    """Turns the numbers that are scales and zero points of PyTorch's ops into named tensors.

    A dequantize shares those of the quantize before it.
    """
    counts: Counter[str] = Counter()
    lifted: dict[tuple[ir.Value, float, int], list[ir.Value]] = {}
    for op in emit.walk(function):
        if "_per_tensor" not in (name := op_name(op)) or not _quantization_operands(op):
            continue
        x, scale, zero, *rest = op.operands
        step = emit.made_by(scale, "torch.constant.float")
        point = emit.made_by(zero, "torch.constant.int")
        if step is None or point is None:
            continue
        numbers = step.attributes["value"].value, point.attributes["value"].value
        with op.location, ir.InsertionPoint(op):
            if (pair := lifted.get((x, *numbers))) is None:
                kind = name.split(".")[1]
                stem = f"{kind}_{counts[kind]}"
                counts[kind] += 1
                points = np.array(numbers[1])
                if _fits(points, dtype := _integers_of(op)):
                    points = points.astype(dtype.numpy)
                steps = np.array(numbers[0], F32.numpy)
                pair = [_literal(f"{stem}.scale", steps), _literal(f"{stem}.zero_point", points)]
            types = [result.type for result in op.results]
            full_name = ir.StringAttr.get(f"torch.{name}")
            new = emit.op("torch.operator", [x, *pair, *rest], types, name=full_name)
        for old, result in zip(op.results, new.results, strict=True):
            old.replace_all_uses_with(result)
        op.erase()
        if "dequantize" not in name:
            lifted[new.results[0], *numbers] = pair


def _is_causal_mask(array: Array) -> bool:
    if array.ndim < 2 or min(array.shape[-2:]) < _LEAST_MASK:
        return False
    first = array[(0,) * (array.ndim - 2)]
    seen = first[0, 0]
    hidden = first[0, 1]
    if seen == hidden or not (first[0, 1:] == hidden).all():
        return False
    return bool((array == np.where(np.tri(*first.shape, dtype=np.bool_), seen, hidden)).all())


def _is_centred(zero: Tensor) -> bool:
    points = zero.array.astype(np.float32)
    return not points.any() or (zero.dtype is U8 and bool((points == 128).all()))


class Roles:
    """What the ops of a module do with its constants."""

    def __init__(self, ops: Sequence[ir.Operation]) -> None:
        found = ((op, literals.elements_of(op)) for op in ops)
        #: The elements of each constant.
        self.tensors: dict[ir.Operation, Tensor] = {
            op: literals.attribute_value(elements) for op, elements in found if elements is not None
        }
        #: For each value that is computed from constants alone, those constants.
        self._roots: dict[ir.Value, frozenset[ir.Operation]] = {}
        self._read_by: dict[str, set[ir.Operation]] = defaultdict(set)
        self._trained: set[ir.Operation | None] = set()
        self._staying: set[ir.Operation | None] = set()
        self._weight_zeros: set[ir.Operation] = set()
        self._activation_zeros: set[ir.Operation] = set()
        for op in ops:
            self._note(op)
        self._staying.update(self._symmetric_zeros())

    def _note(self, op: ir.Operation) -> None:
        name = op_name(op)
        known = [self._roots[x] for x in op.operands if x in self._roots]
        self._read_by[name].update(*known)
        if len(known) == len(op.operands) and not len(op.regions):
            roots = frozenset().union(*known) or frozenset([op])
            self._roots.update(dict.fromkeys(op.results, roots))
        if not known:
            return
        makers = [_maker(x) for x in op.operands]
        is_scaling = name in ("onnx.Mul", "onnx.Add") and any(
            x is not None and op_name(x) in _INTEGER_OPS for x in makers
        )
        if name.startswith("onnx.Gather"):  # Known indices need no check, and may be a slice.
            self._staying.update(makers[1:])
        operands = _quantization_operands(op)
        if operands or is_scaling or name in _LAYERS:
            self._trained.update(makers)
        for role, value in operands.items():
            if (constant := _maker(value)) in self.tensors:
                self._note_parameter(op, constant, role, operands)

    def _note_parameter(
        self, op: ir.Operation, constant: ir.Operation, role: str, operands: Mapping[str, ir.Value]
    ) -> None:
        owner, _, kind = role.rpartition("_")
        data = operands.get(owner or "x", operands.get(f"{owner}s"))
        is_of_weight = data is not None and data in self._roots
        tensor = self.tensors[constant]
        if role == "g_idx":  # The order of the terms of a product.
            self._staying.add(constant)
        elif (
            kind == "zero"
            and tensor.dtype in (I32, I64)
            and not _fits(tensor.array, _integers_of(op))
        ):
            self._staying.add(constant)  # PyTorch allows that, but kernels must know of it.
        elif kind == "zero":
            (self._weight_zeros if is_of_weight else self._activation_zeros).add(constant)
        elif (
            kind == "scale"
            and not is_of_weight
            and not is_positive(Tensor.constant(tensor.array, F32))
        ):
            self._staying.add(constant)

    def _symmetric_zeros(self) -> list[ir.Operation]:
        """Finds the zero points of symmetric weights, which spare a product its correction.

        One number may be at the centre by chance. It counts only if all of its type are.
        """
        zeros = {op: self.tensors[op] for op in self._weight_zeros - self._activation_zeros}
        centred = {op for op, zero in zeros.items() if _is_centred(zero)}
        asymmetric = {zero.dtype for op, zero in zeros.items() if op not in centred}
        return [op for op in centred if zeros[op].numel != 1 or zeros[op].dtype not in asymmetric]

    def feeding(self, readers: Collection[str]) -> set[ir.Operation]:
        """Finds the constants from which alone an operand of an op in ``readers`` is computed."""
        return set().union(*(self._read_by[name] for name in readers))

    def is_weight(self, op: ir.Operation, name: str) -> bool:
        """Tells whether a constant belongs in the archive. ``name`` is the user's, or empty."""
        tensor = self.tensors[op]
        size = tensor.array.size
        if not size or tensor.dtype is BOOL or op in self._staying or _is_causal_mask(tensor.array):
            return False
        is_zero_point = op in self._weight_zeros or op in self._activation_zeros
        if is_zero_point or (op in self._trained and tensor.dtype is not I64):
            return True
        is_state = op.name == "torch.vtensor.literal" and name and _MADE_BY_CODE not in name
        if is_state and (not tensor.rank or tensor.dtype is not I64):
            return True
        if not tensor.rank or (tensor.dtype in (I32, I64) and size <= FOLD_LIMIT):
            return False
        if name or op.name == "torch.operator":
            return bool(name) or size > 1
        elements = literals.elements_of(op)
        return not (isinstance(elements, ir.DenseElementsAttr) and elements.is_splat)
