"""Small models of each kind, in versions that differ as training and calibration make them differ.

Each function takes a seed and a folder, and gives a ``Version``.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from onnxruntime import quantization
from torch import nn

import onnx
from onnx import numpy_helper
from support.quantized import full_range, quantized_by_pt2e
from support.with_onnx import model, node, reference

IMAGE = np.random.default_rng(9).normal(size=(1, 8, 10, 10)).astype("f")
ROWS = np.random.default_rng(9).normal(size=(4, 64)).astype("f")


@dataclass
class Version:
    model: Any
    x: Any
    expected: np.ndarray
    #: The error allowed, as a share of the largest result. A step of a byte is about 0.008.
    tolerance: float = 1e-4


def _onnx(proto, x, tolerance=1e-4):
    return Version(proto, x, reference(proto, [x])[0], tolerance)


def _normal(seed, **shapes):
    rng = np.random.default_rng(seed)
    return {name: rng.normal(0, 0.2, shape).astype("f") for name, shape in shapes.items()}


def _cnn(seed):
    nodes = [
        node("Conv", "x w b", "c", pads=[1] * 4),
        node("Relu", "c", "r"),
        node("MaxPool", "r", "p", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "p v a", "d", pads=[1] * 4, group=16),
        node("Add", "d p", "s"),
        node("GlobalAveragePool", "s", "g"),
        node("Flatten", "g", "f"),
        node("Gemm", "f m t", transB=1),
    ]
    weights = _normal(seed, w=(16, 8, 3, 3), b=16, v=(16, 1, 3, 3), a=16, m=(32, 16), t=32)
    return onnx.shape_inference.infer_shapes(model(nodes, {"x": IMAGE}, weights, opset=19))


def onnx_float(seed, _):
    """Has weights in Constant nodes, a learned scalar, and a norm that seed 0 leaves untrained."""
    weights = _normal(seed, w=(8, 16, 2, 2), m=(320, 20), t=(), shift=16, mean=16, gain=16)
    for name in ("shift", "mean", "gain") if seed == 0 else ():
        weights[name][:] = 0
    weights["variance"] = 1 + weights["gain"]
    weights["gain"] += 1
    nodes = [
        node("Constant", "", name, value=numpy_helper.from_array(weights.pop(name)))
        for name in ("shift", "mean", "m")
    ]
    nodes += [
        node("ConvTranspose", "x w", "c", strides=[2, 2]),
        node("BatchNormalization", "c gain shift mean variance", "n"),
        node("Clip", "n low high", "r"),
        node("Reshape", "r sizes", "f"),
        node("MatMul", "f m", "p"),
        node("Exp", "t", "e"),
        node("Mul", "p e"),
    ]
    settings = {"low": np.float32(0), "high": np.float32(6), "sizes": np.array([20, 320])}
    return _onnx(model(nodes, {"x": IMAGE}, weights | settings), IMAGE)


def onnx_recurrent(seed, _):
    x = ROWS.reshape(4, 1, 64)
    weights = _normal(seed, w=(1, 64, 64), r=(1, 64, 16), b=(1, 128), v=(1, 48, 16), s=(1, 48, 16))
    nodes = [
        node("LSTM", "x w r b", "h", hidden_size=16),
        node("Squeeze", "h axes", "q"),
        node("GRU", "q v s", hidden_size=16),
    ]
    return _onnx(model(nodes, {"x": x}, weights | {"axes": np.array([1])}), x)


def onnx_static(seed, folder, form, weight_type="QInt8", **options):
    feeds = iter([{"x": IMAGE * (1 + seed / 2) + seed / 4}])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    quantization.quantize_static(
        _cnn(seed),
        path := folder / "static.onnx",
        Reader(),
        quant_format=getattr(quantization.QuantFormat, form),
        activation_type=quantization.QuantType.QUInt8,
        weight_type=getattr(quantization.QuantType, weight_type),
        **options,
    )
    return _onnx(onnx.load(path), IMAGE, 0.02)


def _perceptron(seed):
    nodes = [node("MatMul", "x w", "p"), node("Add", "p b", "s"), node("MatMul", "s v")]
    return model(nodes, {"x": ROWS}, _normal(seed, w=(64, 48), b=48, v=(48, 32)), opset=19)


def onnx_perceptron(seed, _):
    return _onnx(_perceptron(seed), ROWS)


def onnx_dynamic(seed, folder, weight_type="QInt8"):
    kind = getattr(quantization.QuantType, weight_type)
    proto = onnx.shape_inference.infer_shapes(_perceptron(seed))
    quantization.quantize_dynamic(proto, path := folder / "dynamic.onnx", weight_type=kind)
    return _onnx(onnx.load(path), ROWS, 0.01)


def onnx_trained_in_steps(seed, _):
    """As after quantization-aware training: float weights that the graph quantizes."""
    step = np.float32(0.02 + seed / 100)
    weights = _normal(seed, w=(64, 32)) | {"s": step, "z": np.uint8(120 + seed)}
    weights |= {"ws": step / 4, "wz": np.int8(0)}
    nodes = [
        node("QuantizeLinear", "x s z", "q"),
        node("DequantizeLinear", "q s z", "a"),
        node("QuantizeLinear", "w ws wz", "wq"),
        node("DequantizeLinear", "wq ws wz", "b"),
        node("MatMul", "a b"),
    ]
    return _onnx(model(nodes, {"x": ROWS}, weights), ROWS)


def onnx_n_bits(seed, _, scattered=False):
    rng = np.random.default_rng(seed)
    weights = {"b": full_range(rng, np.uint8, 32, 2, 16), "z": full_range(rng, np.uint8, 32)}
    weights |= _normal(seed, s=64)
    if scattered:
        weights["g"] = (np.arange(64) % 2).astype(np.int32)
    options = {"K": 64, "N": 32, "block_size": 32, "domain": "com.microsoft"}
    nodes = [node("MatMulNBits", "x b s z" + " g" * scattered, **options)]
    zeros = np.stack([weights["z"] & 15, weights["z"] >> 4], -1)
    groups = weights.get("g", np.arange(64) // 32)
    codes = np.stack([weights["b"] & 15, weights["b"] >> 4], -1).reshape(32, 64).astype("f")
    matrix = (codes - zeros[:, groups]) * weights["s"].reshape(32, 2)[:, groups]
    return Version(model(nodes, {"x": ROWS}, weights), ROWS, ROWS @ matrix.T)


def onnx_blocked(seed, _):
    """Four bits, in blocks of which the last is partial."""
    rng = np.random.default_rng(seed)
    four_bits = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    weights = {"q": rng.integers(-8, 8, (64, 32)).astype(four_bits)} | _normal(seed, s=(2, 32))
    nodes = [node("DequantizeLinear", "q s", "w", axis=0, block_size=48), node("MatMul", "x w")]
    return _onnx(model(nodes, {"x": ROWS}, weights), ROWS)


def _torch(module, x, tolerance=1e-4):
    x = torch.from_numpy(x)
    program = module
    if isinstance(module, nn.Module):
        program = torch.export.export(module.eval(), (x,))
    return Version(program, x, program.module()(x).detach().numpy(), tolerance)


class _Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(8, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())
        self.body = nn.Conv2d(16, 16, 3, padding=1, groups=16)
        self.head = nn.Conv2d(16, 16, 1)

    def forward(self, x):
        x = nn.functional.max_pool2d(self.stem(x), 2)
        return self.head((x + self.body(x)).relu()).mean((2, 3))


class _Scaled(_Net):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(16, 2)
        self.logit_scale = nn.Parameter(torch.randn(()))
        self.register_buffer("shift", torch.randint(-99, 99, (16,), dtype=torch.int32))

    def forward(self, x):
        x = super().forward(x)
        return self.attention(x, x, x)[0] * self.logit_scale.exp() + self.shift / 999


def torch_float(seed, _):
    torch.manual_seed(seed)
    net = _Scaled()
    if seed:
        net(torch.from_numpy(IMAGE))  # Trains the norm.
    return _torch(net, IMAGE)


def torch_pt2e(seed, _):
    torch.manual_seed(seed)
    program = quantized_by_pt2e(_Net().eval(), torch.from_numpy(IMAGE * (1 + seed / 2) + seed / 4))
    return _torch(program, IMAGE, 0.02)


def torch_weight_only(seed, _, bits):
    from torchao import quantization as ao

    torch.manual_seed(seed)
    net = nn.Sequential(nn.Linear(64, 32))
    config = ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32))
    ao.quantize_(net, ao.Int8WeightOnlyConfig() if bits == 8 else config)
    return _torch(net, ROWS)


KINDS = {
    "onnx_float": onnx_float,
    "perceptron": onnx_perceptron,
    "onnx_recurrent": onnx_recurrent,
    "qdq": partial(onnx_static, form="QDQ", per_channel=True),
    "qdq_asymmetric": partial(onnx_static, form="QDQ", weight_type="QUInt8"),
    "qoperator": partial(onnx_static, form="QOperator"),
    "dynamic": onnx_dynamic,
    "dynamic_asymmetric": partial(onnx_dynamic, weight_type="QUInt8"),
    "trained_in_steps": onnx_trained_in_steps,
    "n_bits": onnx_n_bits,
    "n_bits_scattered": partial(onnx_n_bits, scattered=True),
    "blocked": onnx_blocked,
    "torch_float": torch_float,
    "pt2e": torch_pt2e,
    "torchao_int8": partial(torch_weight_only, bits=8),
    "torchao_int4": partial(torch_weight_only, bits=4),
}
