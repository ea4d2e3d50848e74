"""Attention, QAttention and MultiHeadAttention of ONNX Runtime, against it."""

import numpy as np
import onnxruntime
import pytest

import torchlin
from onnx import TensorProto
from support.onnx_cases import Cases, Dynamic, Weight
from support.with_onnx import assert_same, model, node, reference
from torchlin_conversion.report import LoweringError

RAW_MASK = np.int32([[0, 0, 1, 1, 1], [1, 1, 1, 0, 1]])


def test_attention_with_the_length_of_each_sequence():
    c = Cases()
    x, lengths = Dynamic(c.floats(2, 6, 32), "b", "n"), Dynamic(np.int32([6, 4]), "b")
    c.add("Attention", x, Weight(c.floats(32, 96) / 6), c.weight(96), lengths, num_heads=2)
    c.check()


def test_multi_head_attention_with_a_past():
    c = Cases()
    new = [Dynamic(c.floats(2, 2, 16), "b", "n") for _ in "qkv"]
    past = [Dynamic(c.floats(2, 2, 3, 8), "b", None, "past") for _ in "kv"]
    masks = Dynamic(RAW_MASK, "b", "all"), Dynamic(c.floats(1, 2, 2, 5), None, None, "n", "all")
    options = {"num_heads": 2, "unidirectional": 1, "outputs": 3}
    c.add("MultiHeadAttention", *new, c.weight(48), *masks, *past, **options)
    c.check()


@pytest.mark.parametrize("has_beams", [True, pytest.param(False, marks=pytest.mark.full)])
def test_multi_head_attention_with_one_buffer_for_past_and_present(has_beams):
    c, pasts = Cases(), {"past_k": "all_k", "past_v": "all_v"}
    inputs = {name: c.floats(4, 1, 16) for name in "qkv"}
    inputs |= {name: c.floats(4, 2, 6, 8) for name in pasts} | {"cached": np.int32([3])}
    inputs |= {"beams": np.int32(c.floats(2, 2, 6) > 0)} if has_beams else {}
    names, outputs = "q k v _ _ _ " + " ".join(list(inputs)[3:]), "y all_k all_v"
    attend = node("MultiHeadAttention", names, outputs, domain="com.microsoft", num_heads=2)
    proto = model([attend], inputs, outputs=outputs)
    compiled = torchlin.compile(proto, threads=1)

    session = onnxruntime.InferenceSession(proto.SerializeToString())
    binding, values = session.io_binding(), {}
    binding.bind_output("y")
    for name, x in inputs.items():
        values[name] = onnxruntime.OrtValue.ortvalue_from_numpy(x.copy())
        binding.bind_ortvalue_input(name, values[name])
    for old, new in pasts.items():
        binding.bind_ortvalue_output(new, values[old])
    session.run_with_iobinding(binding)
    assert_same(compiled(**inputs), binding.copy_outputs_to_cpu())
    with pytest.raises(torchlin.errors.RunError, match="no room left"):
        compiled(**inputs | {"cached": np.int32([6])})


@pytest.mark.full
def test_options_of_attention():
    c = Cases()
    x, w, b = c.floats(2, 5, 8), c.weight(8, 24), c.weight(24)
    c.add("Attention", x, w, b, np.int32([5, 4, 1, 0]), num_heads=2, scale=0.3)
    c.add("Attention", x, w, b, RAW_MASK, num_heads=2, mask_filter_value=-2.0, unidirectional=1)
    cube, bias = np.int32(c.floats(2, 5, 5) > 0) | np.eye(5, dtype=np.int32), c.floats(2, 1, 5, 5)
    c.add("Attention", x, w, b, cube, None, bias, num_heads=2, qkv_hidden_sizes=[6, 6, 12])
    past = c.floats(2, 2, 2, 3, 4)
    c.add("Attention", x[:, :2], w, b, RAW_MASK, past, num_heads=2, unidirectional=1, outputs=2)
    c.check()


@pytest.mark.full
def test_options_of_multi_head_attention():
    c = Cases()
    q, k, v = c.floats(2, 3, 8), c.floats(2, 5, 8), c.floats(2, 5, 12)
    c.add("MultiHeadAttention", q, k, v, c.weight(28), np.int32([5, 2]), num_heads=2, scale=0.7)
    split = c.floats(2, 2, 5, 4), c.floats(2, 2, 5, 4)
    c.add("MultiHeadAttention", q, *split, c.weight(24), num_heads=2)
    c.add("MultiHeadAttention", q[:, :1], k, v, num_heads=2, unidirectional=1)
    options = {"num_heads": 2, "mask_filter_value": -3.0, "outputs": 4}
    c.add("MultiHeadAttention", q, k, k, None, RAW_MASK, **options)
    proto = c.model()
    proto.graph.output[-1].type.tensor_type.elem_type = TensorProto.FLOAT
    c.check(reference(proto, list(c.inputs.values())))


@pytest.mark.full
def test_packed_inputs_equal_separate_ones():
    plain, packed = Cases(), Cases()
    whole = plain.floats(2, 3, 2, 3, 4)
    q, k, v = (whole[:, :, :, n].reshape(2, 3, 8) for n in range(3))
    plain.add("MultiHeadAttention", q, k, v, num_heads=2)
    packed.add("MultiHeadAttention", whole, num_heads=2)
    packed.add("MultiHeadAttention", q, whole[:, :, :, 1:], num_heads=2)
    packed.check(plain.expected() * 2)


def test_quantized_attention():
    c = Cases()
    x = c.rng.integers(0, 128, (2, 5, 16), np.uint8)  # Low enough not to saturate ONNX Runtime.
    w, scales = c.rng.integers(-127, 128, (16, 48), np.int8), np.abs(c.floats(48)) / 300
    given = x, Weight(w), c.weight(48), np.float32(0.02), Weight(scales), np.int32([5, 3])
    c.add("QAttention", *given, np.uint8(60), Weight(np.zeros(48, np.int8)), num_heads=2)
    c.check()


@pytest.mark.parametrize(
    ("mask", "attributes", "reason"),
    [
        (np.int32([1, 1, 1]), {}, "does not fit the batch"),
        (RAW_MASK[:, :4], {}, "sizes of the mask"),
        (None, {"do_rotary": 1}, "do_rotary"),
        (None, {"num_heads": 3}, "must divide"),
    ],
)
def test_refusals(mask, attributes, reason):
    c = Cases()
    given = c.floats(2, 5, 8), c.weight(8, 24), c.weight(24), mask
    c.add("Attention", *given, **{"num_heads": 2, **attributes})
    with pytest.raises(LoweringError, match=reason):
        torchlin.lower(c.model())
