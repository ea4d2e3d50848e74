"""Every op that takes a size or an index as data gets extreme ones, under caps on memory and time.

It must give an error or an answer. Where PyTorch or ONNX Runtime answers too, the two must agree.
"""

import itertools

import numpy as np
import pytest
from torch.utils._pytree import tree_leaves

import torchlin
from sizes import aten_ops, onnx_ops
from sizes.capped import Died, outcomes
from sizes.coverage import rules_with_integers
from sizes.programs import is_data

EXTREMES = [-1, 0, 2**31, 2**61 + 1, -(2**63), 2**63 - 1]
#: Their products wrap around to 0, to a small number or to a negative one.
FACTORS = [2**31, 2**32, 2**47, 2**48, 2**62]
PROGRAMS = [*aten_ops.PROGRAMS, *onnx_ops.PROGRAMS]
#: These run in the quick suite.
QUICK = {"onnx.ConstantOfShape", "onnx.Range", "aten.constant_pad_nd", "aten.as_strided"}
#: Rules that ``rules_with_integers`` finds and that have no program, each with its reason.
EXEMPT = {
    "ai.onnx.ml.TreeEnsembleRegressor": "its ids are attributes",
    "onnx.RandomNormal": "its shape is an attribute",
    "onnx.RandomUniform": "its shape is an attribute",
    "onnx.QLinearConv": "its int32 operand is a bias",
    "aten._assert_tensor_metadata": "it only compares sizes",
    "aten.eq.int_list": "it only compares sizes",
    "torchao.dequantize_affine": "it only compares its blocks with sizes",
    "prim.Loop": "it only compares its count of steps",
    "com.microsoft.DynamicQuantizeLSTM": "it hands its lengths to the rule for onnx.GRU",
    "com.microsoft.QAttention": "it hands its mask to the code of com.microsoft.Attention",
    "onnx.rotary_embedding": "it hands its positions to the rule for RotaryEmbedding",
    "transformers.grouped_mm_fallback": "it hands its offsets to the rule for aten._grouped_mm",
    "transformers.grouped_mm_fallback_backward": "it hands them to the code of that rule",
    "torchvision.deform_conv2d": "it hands its offsets to the builder of onnx.DeformConv",
    "torchvision.roi_align": "it hands its boxes to the builder of onnx.RoiAlign",
    "torchvision.roi_pool": "it hands its boxes to the builder of onnx.MaxRoiPool",
}
_POISON, _MARGIN, _MOST_PLACES = 1e30, 1024, 12


def _changed(inputs, changes):
    arrays = [np.array(x) for x in inputs]
    for (which, position), value in changes:
        kind = arrays[which].dtype
        limits = np.iinfo(kind if kind.kind == "i" else np.int64)
        arrays[which].flat[position] = min(max(value, limits.min), limits.max)
    return arrays


def trials(inputs):
    """Each extreme in each place and in all, pairs that cancel or multiply, and random mixtures."""
    random = np.random.default_rng(0)
    places = [(n, k) for n, x in enumerate(inputs) if is_data(x) for k in range(x.size)]
    if len(places) > _MOST_PLACES:
        places = [places[k] for k in np.linspace(0, len(places) - 1, _MOST_PLACES, dtype=int)]
    changes = [[(place, value)] for place in places for value in EXTREMES]
    changes += [[(place, value) for place in places] for value in EXTREMES]
    for a, b in itertools.combinations(places, 2):
        changes += [[(a, value), (b, sign * value)] for value in EXTREMES for sign in (1, -1)]
        changes += [[(a, value), (b, value)] for value in FACTORS]
    for _ in range(40):
        chosen = [place for place in places if random.random() < 0.5]
        changes.append([(place, int(random.choice(EXTREMES + FACTORS))) for place in chosen])
    return [_changed(inputs, each) for each in [[], *dict.fromkeys(map(tuple, changes))]]


def _amid_poison(x):
    """A copy of ``x`` whose neighbours in memory show in a result that has read them."""
    if x.dtype.kind != "f":
        return x
    memory = np.full(x.size + 2 * _MARGIN, _POISON, x.dtype)
    start = _MARGIN - memory.ctypes.data % 64 // x.itemsize
    memory[start : start + x.size] = x.flat
    return memory[start : start + x.size].reshape(x.shape)


def _fault(got, wanted):
    if isinstance(got, Died):
        return got.how
    if not isinstance(wanted, list):
        is_poisoned = any(
            x.dtype.kind == "f" and (abs(x[np.isfinite(x)]) > _POISON**0.8).any() for x in got
        )
        return "it has read other memory" if is_poisoned else None
    for a, b in zip(got, wanted, strict=True):
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return f"it gives {a.dtype}{a.shape}, not {b.dtype}{b.shape}"
        if not np.allclose(a, b, rtol=1e-3, atol=1e-3, equal_nan=True):
            return f"it gives {a.flat[:8]}, not {b.flat[:8]}"
    return None


def _cases():
    for program, schedule in itertools.product(PROGRAMS, [True, False]):
        marks = () if schedule and program.name in QUICK else pytest.mark.full
        name = f"{program.name}-{'schedule' if schedule else 'plain'}"
        yield pytest.param(program, schedule, marks=marks, id=name)


@pytest.mark.parametrize(("program", "schedule"), list(_cases()))
def test_an_answer_or_an_error(program, schedule, tmp_path):
    model = program.compile(tmp_path, threads=1, schedule=schedule)

    def ours(inputs):
        try:
            return [np.array(x) for x in tree_leaves(model(*map(_amid_poison, inputs)))]
        except torchlin.TorchlinError as error:
            return str(error)

    def theirs(inputs):
        try:
            return program.oracle(*inputs) if program.oracle else program.reference(inputs)
        except Exception:
            return None

    tried = trials(program.inputs)
    results = list(outcomes(ours, tried))
    assert isinstance(results[0], list), results[0]
    answered = [(x, got) for x, got in zip(tried, results, strict=True) if not isinstance(got, str)]
    references = outcomes(theirs, [x for x, _ in answered])
    faults = []
    for (inputs, got), wanted in zip(answered, references, strict=True):
        if fault := _fault(got, wanted):
            data = [
                x.tolist() for x, old in zip(inputs, program.inputs, strict=True) if is_data(old)
            ]
            faults.append(f"{data}: {fault}")
    assert not faults, "\n".join(faults)


def test_no_op_is_left_out():
    tested = {rule.function for program in PROGRAMS for rule in program.rules if rule}
    missing = {min(names) for rule, names in rules_with_integers().items() if rule not in tested}
    assert missing == set(EXEMPT)
