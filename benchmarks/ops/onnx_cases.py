"""ONNX's ops, under the file of ``torchlin_conversion/onnx`` with the rule."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy import float32, int8, uint8
from torch import Tensor

from benchmarks.ops.cases import (
    BATCH,
    CLIPS,
    FEATURES,
    HEADS,
    IMAGES,
    LENGTH,
    MATRIX,
    POSITIVE,
    ROWS,
    SCORES,
    TOKENS,
    Free,
    Operand,
    boxes,
    distinct,
    indices,
    integers,
    mask,
    normal,
    positive_definite,
    uniform,
    untied,
    weight,
)
from benchmarks.ops.onnx_graphs import OnnxCase, node, op
from onnx import TensorProto, numpy_helper, parser

_MS, _ML = "com.microsoft.", "ai.onnx.ml."
_FLOATS = "f32 f16"
_BIAS = weight(768)
_WHOLE = integers(1, 100, *TOKENS.shape)
_BYTES = integers(0, 256, *TOKENS.shape).typed("u8")
_BYTE_IMAGES = integers(0, 256, *IMAGES.shape).typed("u8")
_TABLE = normal(Free(1000), 64)
_SEQUENCE = normal(Free(64), 1, 256)
_TOKEN_AND_PROMPT = (1, "of a token"), (LENGTH, "")
_PADS = [1, 1, 1, 1]
#: The scale and zero point of unsigned activations, and of signed weights.
_ACTIVATION = float32(0.05), uint8(128)
_WEIGHT = float32(0.001), int8(0)

_LOOP_BODY = """body (int64 i, bool go, float[?, 256] h) => (bool on, float[?, 256] next) {
    on = Identity(go)  squashed = Tanh(h)  next = Add(h, squashed)
}"""
_SCAN_BODY = """body (float[768] sum, float[768] x) => (float[768] next, float[768] y) {
    next = Add(sum, x)  y = Tanh(next)
}"""


def _narrow(*shape: int) -> Operand:
    """Signed weights of seven bits, on which ONNX Runtime's sums do not saturate on any CPU."""
    return integers(-64, 64, *shape).typed("i8").stored()


def _forest(trees: int, depth: int, features: int) -> dict[str, Any]:
    """The attributes of a regressor of complete trees."""
    rng = np.random.default_rng(0)
    tree, place = np.indices((trees, 2 ** (depth + 1) - 1)).reshape(2, -1)
    is_leaf = place >= 2**depth - 1
    lists = {
        "nodes_treeids": tree,
        "nodes_nodeids": place,
        "nodes_featureids": rng.integers(features, size=place.size),
        "nodes_values": rng.standard_normal(place.size),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * place + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * place + 2),
        "target_treeids": tree[is_leaf],
        "target_nodeids": place[is_leaf],
        "target_ids": np.zeros(is_leaf.sum(), int),
        "target_weights": rng.standard_normal(is_leaf.sum()),
    }
    return {"n_targets": 1} | {name: values.tolist for name, values in lists.items()}


def _numbers(count: int) -> list[float]:
    return np.random.default_rng(count).standard_normal(count).tolist()


def _q4_0_blocks(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    blocks = rng.integers(0, 256, shape, uint8)
    blocks[:, :2] = np.float16([0.01]).view(uint8)
    return blocks


def _dequantize_q4_0(blocks: Tensor) -> Tensor:
    scales = blocks[:, :2].view(torch.float16).float()
    fields = torch.cat([blocks[:, 2:] & 15, blocks[:, 2:] >> 4], 1)
    return fields.float().sub_(8).mul_(scales).view(768, 768)


def _momentum(x: Tensor, gradient: Tensor, velocity: Tensor) -> tuple[Tensor, Tensor]:
    velocity = gradient.add(x, alpha=0.001).add_(velocity, alpha=0.9)
    return x.sub(velocity, alpha=0.1), velocity


def _nbits(rows: Any, note: str) -> OnnxCase:
    packed = integers(0, 256, 3072, 24, 16).typed("u8").stored()
    scales = uniform(0.005, 0.01, 3072 * 24).stored()
    sizes = {"K": 768, "N": 3072, "bits": 4, "block_size": 32, "accuracy_level": 4}
    return op(_MS + "MatMulNBits", rows, packed, scales, note=note, check="rounded", **sizes)


def _logits() -> OnnxCase:
    """A head as Optimum's files have it: for every token, and with no ``accuracy_level``."""
    packed = integers(0, 256, 16384, 18, 16).typed("u8").stored()
    operands = normal(LENGTH, 576), packed, uniform(0.005, 0.01, 16384 * 18).stored()
    return op(_MS + "MatMulNBits", *operands, note="of logits", K=576, N=16384, block_size=32)


def _bnb4(rows: Any, note: str) -> OnnxCase:
    packed = integers(0, 256, 3072 * 384).typed("u8").stored()
    operands = rows, packed, uniform(0.05, 0.1, 3072 * 12).stored()
    return op(_MS + "MatMulBnb4", *operands, note=note, K=768, N=3072, block_size=64, quant_type=1)


def _experts(tokens: int, note: str, is_quantized: bool) -> OnnxCase:
    """Four of 16 experts, of the size of Granite's."""
    operands: list[Any] = [normal(tokens, 1024), normal(tokens, 16)]
    for depth in 1024, 512:
        if is_quantized:
            operands.append(integers(0, 256, 16, 1024, depth // 2).typed("u8").stored())
            operands += [uniform(0.005, 0.01, 16, 1024, depth // 32).stored(), None]
        else:
            operands += [normal(16, 1024, depth, deviation=depth**-0.5).stored(), None]
    options: dict[str, Any] = {"k": 4, "activation_type": "swiglu", "swiglu_fusion": 1}
    if is_quantized:
        return op(_MS + "QMoE", *operands, note=note, block_size=32, **options)
    return op(_MS + "MoE", *operands, note=note, **options)


def _gated_delta(tokens: int, note: str) -> OnnxCase:
    heads = [normal(1, tokens, 2048, deviation=128**-0.5)] * 3
    gates = uniform(-0.5, 0, 1, tokens, 16), uniform(0, 1, 1, tokens, 16)
    operands = *heads, normal(1, 16, 128, 128), *gates
    sizes = {"q_num_heads": 16, "kv_num_heads": 16}
    return op(_MS + "LinearAttention", *operands, note=note, outputs=2, **sizes)


def _causal_conv(tokens: int, note: str) -> OnnxCase:
    operands = normal(1, 6144, tokens), weight(6144, 1, 4), None, normal(1, 6144, 3)
    return op(_MS + "CausalConvWithState", *operands, note=note, outputs=2, activation="silu")


CASES: dict[str, list[OnnxCase]] = {
    "activations": [
        op("Relu", IMAGES, types="f32 f16"),
        op("Sigmoid", TOKENS, types=_FLOATS),
        op("Gelu", TOKENS),
        op("HardSwish", IMAGES),
        op("PRelu", IMAGES, weight(64, 1, 1)),
        op("Softplus", TOKENS),
    ],
    "arithmetic": [
        op("Add", _WHOLE, _WHOLE, types="f32 f16 f64 i32 i64"),
        op("Mul", IMAGES, weight(64, 1, 1), note="by channel"),
        op("Div", _WHOLE, _WHOLE, types="f32 i64"),
        op("Pow", POSITIVE, float32(1.5)),
        op("Mod", _WHOLE, _WHOLE, types="i64"),
    ],
    "attention": [
        op("Attention", HEADS, HEADS, HEADS, opset=23, types=_FLOATS),
        op("Attention", *[normal(1, 8, Free(1024), 64)] * 3, note="causal", opset=23, is_causal=1),
    ],
    "casts": [
        op("Cast", _WHOLE, note="to f32", to=TensorProto.FLOAT, types="f16 i64 u8"),
        op("Cast", TOKENS, note="to f16", to=TensorProto.FLOAT16),
    ],
    "constants": [
        op(
            "Add",
            TOKENS,
            node("Constant", value=numpy_helper.from_array(np.arange(768, dtype=float32))),
            note="of a Constant",
        ),
    ],
    "contrib": [
        op(_MS + "CDist", _TABLE, weight(256, 64), metric="euclidean", types="f32 f64"),
        op(_MS + "Inverse", positive_definite(Free(1000), 4, 4)),
    ],
    "control": [
        op(
            "Loop",
            *(64, True, normal(Free(16), 256)),
            note="of 64 turns",
            body=parser.parse_graph(_LOOP_BODY),
        ),
        op(
            "Scan",
            *(normal(768), MATRIX),
            body=parser.parse_graph(_SCAN_BODY),
            num_scan_inputs=1,
            outputs=2,
        ),
    ],
    "convolution": [
        op("Conv", IMAGES, weight(64, 64, 3, 3), note="3x3", pads=_PADS, types=_FLOATS),
        op("Conv", FEATURES, weight(256, 128, 1, 1), note="1x1"),
        op(
            "Conv",
            normal(1, 3, Free(224), Free(224)),
            weight(64, 3, 7, 7),
            note="7x7",
            strides=[2, 2],
        ),
        op("Conv", FEATURES, weight(128, 1, 3, 3), note="depthwise", group=128, pads=_PADS),
        op("Conv", FEATURES, weight(128, 4, 3, 3), note="grouped", group=32, pads=_PADS),
        op("Conv", normal(1, 128, Free(2000)), weight(128, 128, 7), note="dilated", dilations=[3]),
        op("Conv", CLIPS, weight(32, 32, 3, 3, 3), note="3-D"),
        op("ConvTranspose", FEATURES, weight(128, 64, 4, 4), strides=[2, 2], pads=_PADS),
        op("Col2Im", normal(Free(2), 288, 3136), [56, 56], [3, 3], pads=_PADS),
    ],
    "creation": [
        op("ConstantOfShape", node("Shape", TOKENS)),
        op("Range", 0, node("Size", TOKENS), 1),
    ],
    "experimental": [
        op("ImageScaler", normal(1, 3, Free(416), Free(416)), scale=0.5, bias=_numbers(3), opset=8),
    ],
    "experts": [
        _experts(tokens, note, is_quantized)
        for is_quantized in (False, True)
        for tokens, note in _TOKEN_AND_PROMPT
    ],
    "features": [
        op(_ML + "Scaler", _TABLE, offset=_numbers(64), scale=_numbers(64)),
        op(_ML + "Normalizer", _TABLE, norm="L2"),
        op(_ML + "OneHotEncoder", indices(50, Free(1000), 4), cats_int64s=range(50), types="i64"),
    ],
    "fused_attention": [
        op(_MS + "MultiHeadAttention", TOKENS, TOKENS, TOKENS, num_heads=12),
        op(_MS + "Attention", TOKENS, weight(768, 2304), weight(2304), num_heads=12),
    ],
    "fused_layers": [
        op(_MS + "BiasGelu", TOKENS, _BIAS),
        op(_MS + "FusedMatMul", HEADS, HEADS, transB=1, alpha=0.125),
    ],
    "fused_normalization": [op(_MS + "SkipLayerNormalization", TOKENS, TOKENS, _BIAS, _BIAS)],
    "gather": [
        op("Gather", weight(8000, 768), indices(8000, BATCH, LENGTH), note="of rows"),
        op("Gather", MATRIX, indices(768, Free(384)), note="of columns", axis=1),
        op("GatherElements", SCORES, indices(128, *SCORES.shape), axis=3),
        op("GatherND", normal(128, 128, 64), indices(128, Free(5000), 2)),
    ],
    "grouped_attention": [
        op(
            _MS + "GroupQueryAttention",
            normal(1, Free(256), 1024),
            *[normal(1, Free(256), 256)] * 2,
            *(None, None, np.int32([255]), np.int32(256)),
            num_heads=16,
            kv_num_heads=4,
            outputs=3,
        ),
        op(
            _MS + "RotaryEmbedding",
            *(HEADS, indices(512, BATCH, LENGTH), weight(512, 32), weight(512, 32)),
        ),
    ],
    "linear": [
        op("MatMul", TOKENS, weight(768, 768), note="by weights", types=_FLOATS),
        op(
            "MatMul",
            integers(-9, 9, Free(256), 256),
            integers(-9, 9, 256, 256),
            types="f32 f64 i32",
        ),
        op("MatMul", SCORES, HEADS, note="batched"),
        op("Gemm", normal(1, 2048), weight(1000, 2048), weight(1000), note="of a row", transB=1),
        op("Einsum", HEADS, HEADS, equation="bhqd,bhkd->bhqk"),
        op("Det", positive_definite(Free(1000), 4, 4)),
    ],
    "linear_models": [
        op(_ML + "LinearRegressor", _TABLE, coefficients=_numbers(640), targets=10),
        op(
            _ML + "SVMRegressor",
            _TABLE,
            support_vectors=_numbers(200 * 64),
            coefficients=_numbers(200),
            n_supports=200,
            rho=[0.1],
            kernel_type="RBF",
            kernel_params=[0.01, 0.0, 3.0],
        ),
    ],
    "logic": [
        op("Greater", _WHOLE, _WHOLE, types="f32 i64"),
        op("Where", mask(0.5, LENGTH, LENGTH), SCORES, float32(-1e9)),
        op("And", *[mask(0.5, *SCORES.shape)] * 2, types="bool"),
    ],
    "loss": [op("SoftmaxCrossEntropyLoss", normal(LENGTH, 8000), indices(8000, LENGTH))],
    "narrow_weights": [
        _nbits(normal(1, 768), "of a row"),
        _nbits(normal(LENGTH, 768), ""),
        _logits(),
        _bnb4(normal(1, 768), "of a row"),
        _bnb4(normal(LENGTH, 768), ""),
    ],
    "normalization": [
        op("Softmax", SCORES, types=_FLOATS),
        op("Softmax", IMAGES, note="across channels", axis=1),
        op("LogSoftmax", normal(Free(8), 50257)),
        op("LayerNormalization", TOKENS, _BIAS, _BIAS, types=_FLOATS),
        op("RMSNormalization", TOKENS, _BIAS, opset=23),
        op("BatchNormalization", IMAGES, *[uniform(0.5, 2, 64).stored()] * 4),
        op("InstanceNormalization", FEATURES, weight(128), weight(128)),
        op("LRN", IMAGES, size=5),
    ],
    "ordering": [
        op("TopK", untied(1, Free(150_000)), [5], note="5", outputs=2),
        op("TopK", untied(Free(4096), 64), [2], note="2", outputs=2),
        op("TopK", untied(Free(1024), Free(1024)), [20], note="20", largest=0, outputs=2),
        op("TopK", untied(BATCH, 32_000), [32_000], note="all", outputs=2),
        op("CumSum", integers(0, 9, ROWS, 768), 0, note="of the first axis"),
        op("CumSum", integers(0, 9, ROWS, 768), 1, note="of the last axis", types="f32 i64"),
        op("NonZero", mask(0.1, ROWS, 768), types="bool"),
        op("Compress", normal(Free(100_000), 4), mask(0.1, Free(100_000)), axis=0),
        op("Unique", indices(5000, Free(50_000)), types="i64"),
        op(
            "NonMaxSuppression",
            boxes(640, 1, Free(8400)),
            uniform(0, 1, 1, 8, Free(8400)),
            *([100], float32([0.45]), float32([0.99])),
        ),
    ],
    "packed": [
        op(
            "DequantizePacked",
            Operand((768 * 24, 18), _q4_0_blocks),
            format="gguf:q4_0",
            shape=[768, 768],
            types="u8",
            opset=29,
            in_torch=_dequantize_q4_0,
        ),
    ],
    "pooling": [
        op(
            "MaxPool",
            integers(0, 256, 1, 64, Free(112), Free(112)),
            kernel_shape=[3, 3],
            strides=[2, 2],
            pads=_PADS,
            types="f32 u8",
        ),
        op("AveragePool", IMAGES, kernel_shape=[3, 3], pads=_PADS),
        op("AveragePool", CLIPS, note="3-D", kernel_shape=[2, 2, 2], strides=[2, 2, 2]),
        op("GlobalAveragePool", normal(BATCH, 2048, 7, 7)),
    ],
    "qlinear": [
        op("MatMulInteger", _BYTES, _narrow(768, 768), uint8(128), note="by weights", types="u8"),
        op(
            "MatMulInteger",
            integers(0, 128, *HEADS.shape),
            integers(0, 128, BATCH, 12, 64, LENGTH),
            *(uint8(64), uint8(64)),
            note="of two inputs",
            types="u8",
        ),
        op(
            "QLinearConv",
            *(_BYTE_IMAGES, *_ACTIVATION, _narrow(64, 64, 3, 3), *_WEIGHT, *_ACTIVATION),
            pads=_PADS,
            types="u8",
            check="rounded",
        ),
        op(
            _MS + "QLinearAdd",
            *(_BYTES, *_ACTIVATION, _BYTES, *_ACTIVATION, float32(0.11), uint8(128)),
            types="u8",
            check="rounded",
        ),
        op(_MS + "DynamicQuantizeMatMul", TOKENS, _narrow(768, 768), *_WEIGHT, check="rounded"),
    ],
    "quantization": [
        op("QuantizeLinear", TOKENS, *_ACTIVATION, check="rounded"),
        op("DequantizeLinear", _BYTES, *_ACTIVATION, types="u8"),
        op("DynamicQuantizeLinear", TOKENS, outputs=3, check="rounded"),
    ],
    "random": [
        op("RandomNormalLike", TOKENS, check="random"),
        op("RandomUniformLike", TOKENS, check="random"),
    ],
    "rearranging": [
        op("OneHot", indices(1000, ROWS), 1000, float32([0, 1]), types="i64"),
        op("Trilu", SCORES, upper=0),
    ],
    "recurrent": [
        op("LSTM", _SEQUENCE, weight(1, 1024, 256), weight(1, 1024, 256), hidden_size=256),
        op("GRU", normal(Free(64), 16, 256), *[weight(1, 768, 256)] * 2, hidden_size=256),
    ],
    "recurrent_layers": [
        case(tokens, note)
        for case in (_gated_delta, _causal_conv)
        for tokens, note in _TOKEN_AND_PROMPT
    ],
    "reduction": [
        op("ReduceMean", TOKENS, [2], note="of the last axis", types=_FLOATS),
        op("ReduceSum", _WHOLE, [1], note="of a middle axis", types="f32 f64 i64"),
        op("ReduceSum", POSITIVE, note="of all"),
        op("ReduceMax", IMAGES, [1], note="across channels"),
        op("ReduceL2", normal(Free(100_000), 3), [1], note="of short rows"),
        op("ArgMax", normal(BATCH, 50257), axis=1),
        op("ArgMax", normal(1, 21, Free(128), Free(128)), note="across channels", axis=1),
    ],
    "resize": [
        op("Resize", FEATURES, None, float32([1, 1, 2, 2]), note="nearest"),
        op("Resize", FEATURES, None, float32([1, 1, 2, 2]), note="linear", mode="linear"),
        op(
            "Resize",
            normal(1, 3, Free(128), Free(128)),
            None,
            float32([1, 1, 4, 4]),
            note="cubic",
            mode="cubic",
        ),
        op(
            "Resize",
            *(normal(1, 3, Free(480), Free(640)), None, None, [1, 3, 224, 224]),
            note="antialiased",
            mode="linear",
            antialias=1,
        ),
    ],
    "sampling": [
        op("GridSample", IMAGES, uniform(-1, 1, Free(2), 56, 56, 2)),
        op(
            "RoiAlign",
            *(FEATURES, boxes(40, Free(100)), indices(1, Free(100))),
            output_height=7,
            output_width=7,
            sampling_ratio=2,
        ),
    ],
    "scatter": [
        op("ScatterND", normal(4096, 128), distinct(4096, ROWS, 1), normal(ROWS, 128)),
        op(
            "ScatterElements",
            *(normal(2708, 64), indices(2708, Free(10_000), 64), normal(Free(10_000), 64)),
            reduction="add",
        ),
    ],
    "sequences": [
        op("ConcatFromSequence", node("SplitToSequence", TOKENS, 96, axis=2), axis=0),
    ],
    "signal": [
        op("DFT", normal(Free(100), 512, 1), onesided=1),
        op("STFT", normal(1, Free(16_000), 1), 160, weight(400), 400),
    ],
    "slicing": [
        op("Concat", FEATURES, FEATURES, axis=1, types=_FLOATS),
        op("Split", TOKENS, axis=2, num_outputs=3, outputs=3),
        op("Slice", IMAGES, [0, 0], [56, 56], [2, 3], [2, 2], note="strided"),
        op("Pad", FEATURES, [0, 0, 1, 1] * 2),
        op("Pad", FEATURES, [0, 0, 3, 3] * 2, note="reflected", mode="reflect"),
    ],
    "training": [
        op(
            "ai.onnx.preview.training.Momentum",
            *(float32(0.1), 1, MATRIX, MATRIX, MATRIX),
            alpha=0.9,
            beta=1.0,
            mode="standard",
            norm_coefficient=0.001,
            in_torch=_momentum,
            outputs=2,
        ),
    ],
    "trees": [
        op(_ML + "TreeEnsembleRegressor", _TABLE, **_forest(trees=100, depth=6, features=64))
    ],
    "unary": [
        op("Exp", TOKENS, types="f32 f16 f64"),
        op("Log", POSITIVE),
        op("Sqrt", POSITIVE),
        op("Tanh", TOKENS),
        op("Erf", TOKENS),
        op("Sin", TOKENS, types="f32 f64"),
    ],
    "views": [
        op("Transpose", HEADS, note="of heads", perm=[0, 2, 1, 3]),
        op(
            "Transpose",
            integers(0, 256, *IMAGES.shape),
            note="to channels last",
            perm=[0, 2, 3, 1],
            types="f32 f16 u8",
        ),
        op(
            "Transpose",
            integers(0, 256, 1, Free(480), Free(640), 3),
            note="of a photo",
            perm=[0, 3, 1, 2],
            types="f32 u8",
        ),
        op("Expand", normal(BATCH, 1, 1, LENGTH), [1, 12, 128, 1]),
        op("Tile", normal(LENGTH, 768), [4, 1]),
        op("DepthToSpace", FEATURES, blocksize=2),
    ],
}
