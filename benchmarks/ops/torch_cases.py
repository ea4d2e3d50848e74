"""PyTorch's ops and gradients, under the file of ``torchlin_conversion/aten`` with the rule."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
import torch.ao.quantization.fx._decomposed  # Defines the ops of ``quantized_decomposed``.
from torch import Tensor, fft, linalg, special
from torch.nn import functional as nn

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
from benchmarks.ops.torch_modules import TorchCase, gradient, op, through_mlir

_FLOATS = "f32 bf16"
_BIAS = weight(768)
_CHANNELS = uniform(0.5, 2, 64).stored()
_WHOLE = integers(1, 100, *TOKENS.shape)
_SQUARES = integers(-9, 9, Free(256), 256), integers(-9, 9, 256, 256)
_LOGITS = normal(LENGTH, 8000), indices(8000, LENGTH)
_EDGES = normal(2708, 128), indices(2708, Free(10_000)), normal(Free(10_000), 128)
_LONG_HEADS = [normal(1, 8, Free(1024), 64)] * 3
_GRID = uniform(-1, 1, Free(2), 56, 56, 2)
_SYSTEM = positive_definite(Free(256), Free(256))

_attention = nn.scaled_dot_product_attention
_conv = partial(nn.conv2d, padding=1)
_bilinear = partial(nn.interpolate, scale_factor=2.0, mode="bilinear")
_reflect = partial(nn.pad, pad=(3, 3, 3, 3), mode="reflect")
_max_pool = partial(nn.max_pool2d, kernel_size=3, stride=2, padding=1)
_grid_sample = partial(nn.grid_sample, align_corners=False)
_quantized = torch.ops.quantized_decomposed


def _steps(count: int, first: int, step: int, dtype: str) -> Operand:
    """Evenly spaced offsets."""
    return Operand((count,), lambda *_: first + step * np.arange(count), dtype)


def _layer_norm(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return nn.layer_norm(x, [768], scale, bias)


def _group_norm(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return nn.group_norm(x, 8, scale, bias)


def _lstm(x: Tensor, *weights: Tensor) -> Tensor:
    state = x.new_zeros(1, x.shape[1], 256)
    return torch.lstm(x, (state, state), weights, True, 1, 0.0, False, False, False)[0]


def _while_loop(x: Tensor) -> Tensor:
    start = torch.zeros((), dtype=torch.int64), x
    return torch.while_loop(lambda n, _: n < 16, lambda n, h: (n + 1, h + h.tanh()), start)[1]


def _fft_convolution(x: Tensor, taps: Tensor) -> Tensor:
    return fft.irfft(fft.rfft(x, 2048) * fft.rfft(taps, 2048))[..., :1024]


def _rotate(x: Tensor, angles: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.unflatten(-1, (32, 2)))
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles))


def _int4_product(x: Tensor, packed: Tensor, parameters: Tensor) -> Tensor:
    return torch.ops.aten._weight_int4pack_mm_for_cpu(x, packed, 32, parameters)


def _quantize_and_back(x: Tensor) -> Tensor:
    parameters = 0.05, 0, -128, 127, torch.int8
    narrow = _quantized.quantize_per_tensor(x, *parameters)
    return _quantized.dequantize_per_tensor(narrow, *parameters)


CASES: dict[str, list[TorchCase]] = {
    "activations": [
        op("relu", nn.relu, IMAGES, types=_FLOATS),
        op("gelu", nn.gelu, TOKENS, types="f32 bf16 f16"),
        op("silu", nn.silu, TOKENS, types=_FLOATS),
        op("mish", nn.mish, IMAGES),
    ],
    "arithmetic": [
        op("add", torch.add, _WHOLE, _WHOLE, types="f32 bf16 f16 f64 i64"),
        op("pow", torch.pow, POSITIVE, TOKENS),
        op("floor_divide", torch.floor_divide, _WHOLE, _WHOLE, types="i64"),
        op("atan2", torch.atan2, TOKENS, TOKENS),
    ],
    "attention": [
        op("attention", _attention, HEADS, HEADS, HEADS, types=_FLOATS),
        op("causal attention", partial(_attention, is_causal=True), *_LONG_HEADS),
        op("attention of one query", _attention, normal(1, 8, 1, 64), *_LONG_HEADS[1:]),
        gradient("attention", _attention, HEADS, HEADS, HEADS),
    ],
    "bags": [
        op(
            "embedding_bag with offsets",
            nn.embedding_bag,
            *(indices(10_000, Free(10_240)), weight(10_000, 64), _steps(512, 0, 20, "i64")),
        ),
    ],
    "casts": [
        op("to f32", Tensor.float, _WHOLE, types="bf16 f16 u8"),
        op("to bf16", Tensor.bfloat16, TOKENS),
    ],
    "comparison": [
        op("eq", torch.eq, _WHOLE, _WHOLE, types="f32 i64"),
        op("masked_fill", partial(torch.masked_fill, value=-9), SCORES, mask(0.5, LENGTH, LENGTH)),
    ],
    "complex_numbers": [op("rotation by polar", _rotate, HEADS, normal(LENGTH, 32))],
    "control": [op("while_loop of 16 turns", _while_loop, normal(LENGTH, 256))],
    "convolution": [
        op("conv2d 3x3", _conv, IMAGES, weight(64, 64, 3, 3), types="f32 bf16 f64"),
        op("conv2d depthwise", partial(_conv, groups=128), FEATURES, weight(128, 1, 7, 7)),
        op("conv1d", nn.conv1d, normal(1, 80, Free(3000)), weight(384, 80, 3)),
        op(
            "conv_transpose1d",
            partial(nn.conv_transpose1d, stride=8),
            *(normal(1, 256, Free(200)), weight(256, 128, 16)),
        ),
        op("unfold", partial(nn.unfold, kernel_size=3, padding=1), normal(Free(2), 32, 56, 56)),
    ],
    "creation": [
        op("ones_like", torch.ones_like, TOKENS),
        op("arange", lambda x: torch.arange(x.numel()), TOKENS),
    ],
    "factorization": [
        op("cholesky", linalg.cholesky, _SYSTEM, types="f32 f64"),
        op("solve", linalg.solve, _SYSTEM, normal(Free(256), 16)),
        op("inv of small matrices", linalg.inv, positive_definite(Free(1000), 4, 4)),
        op("qr", lambda x: linalg.qr(x).R.abs(), normal(Free(256), 64)),
    ],
    "gather": [
        op("embedding", nn.embedding, indices(8000, BATCH, LENGTH), weight(8000, 768)),
        op("gather", lambda x, at: x.gather(3, at), SCORES, indices(128, *SCORES.shape)),
        op("index", lambda x, i, j: x[i, j], MATRIX, *[indices(512, Free(50_000))] * 2),
    ],
    "gradients": [
        gradient("gelu", nn.gelu, TOKENS, types=_FLOATS),
        gradient("relu", nn.relu, IMAGES),
        gradient("tanh", torch.tanh, TOKENS),
    ],
    "grouped": [
        op(
            "grouped_mm",
            torch._grouped_mm,
            *(normal(ROWS, 256), weight(8, 256, 512), _steps(8, 64, 64, "i32")),
            types="bf16",
        ),
    ],
    "linear": [
        op("linear", nn.linear, TOKENS, weight(768, 768), _BIAS, types=_FLOATS),
        op("linear of a row", nn.linear, normal(1, 768), weight(3072, 768), types="f32 bf16 f16"),
        op("mm", torch.mm, *_SQUARES, types="f32 f64 i32 c64"),
        op("batched matmul", torch.matmul, SCORES, HEADS, types=_FLOATS),
        gradient("linear", nn.linear, TOKENS, weight(768, 768), _BIAS, types=_FLOATS),
    ],
    "loss": [
        op("cross_entropy", nn.cross_entropy, *_LOGITS),
        gradient("cross_entropy", nn.cross_entropy, *_LOGITS),
    ],
    "narrow_weights": [
        op(
            "int4 product",
            _int4_product,
            normal(1, 768),
            integers(0, 256, 3072, 384).typed("u8").stored(),
            uniform(0, 0.01, 24, 3072, 2).stored(),
            types=_FLOATS,
        ),
    ],
    "normalization": [
        op("softmax", partial(torch.softmax, dim=-1), SCORES, types=_FLOATS),
        op("layer_norm", _layer_norm, TOKENS, _BIAS, _BIAS, types=_FLOATS),
        op("rms_norm", lambda x, scale: nn.rms_norm(x, [768], scale), TOKENS, _BIAS, types=_FLOATS),
        op("group_norm", _group_norm, IMAGES, _CHANNELS, _CHANNELS),
        gradient("softmax", partial(torch.softmax, dim=-1), SCORES),
        gradient("layer_norm", _layer_norm, TOKENS, _BIAS, _BIAS),
        gradient("group_norm", _group_norm, IMAGES, _CHANNELS, _CHANNELS),
        gradient(
            "batch_norm",
            lambda x, scale, bias: nn.batch_norm(x, None, None, scale, bias, training=True),
            *(IMAGES, _CHANNELS, _CHANNELS),
        ),
    ],
    "ordering": [
        op("topk 50", partial(torch.topk, k=50), untied(1, Free(128_000))),
        op("topk 2", partial(torch.topk, k=2), untied(Free(4096), 64)),
        op("sort", torch.sort, untied(BATCH, Free(32_000)), types="f32 i64"),
        op("kthvalue", partial(torch.kthvalue, k=100), untied(LENGTH, 1024)),
        op("median of 9", partial(torch.median, dim=1), untied(Free(20_000), 9)),
        op("cumsum of the first axis", partial(torch.cumsum, dim=0), MATRIX),
        op("cumsum of the last axis", partial(torch.cumsum, dim=1), MATRIX),
        op("cumprod", partial(torch.cumprod, dim=1), uniform(0.9, 1, Free(4096), 64)),
        op(
            "searchsorted",
            torch.searchsorted,
            *(_steps(1000, 0, 1, ""), uniform(0, 1000, Free(50_000))),
        ),
    ],
    "polynomials": [
        op(
            "chebyshev_polynomial_t",
            lambda x: special.chebyshev_polynomial_t(x, 5),
            uniform(-1, 1, *MATRIX.shape),
        ),
    ],
    "pooling": [
        op("max_pool2d", _max_pool, IMAGES, types=_FLOATS),
        op("avg_pool2d", partial(nn.avg_pool2d, kernel_size=2), IMAGES),
        op("adaptive_avg_pool2d", partial(nn.adaptive_avg_pool2d, output_size=6), IMAGES),
    ],
    "quantized": [
        op("_int_mm", torch._int_mm, *_SQUARES, types="i8"),
        op(
            "int8 weights",
            torch._weight_int8pack_mm,
            normal(1, 768),
            integers(-127, 128, 3072, 768).typed("i8").stored(),
            uniform(0, 0.001, 3072).stored(),
            types=_FLOATS,
        ),
        op(
            "fake_quantize",
            lambda x: torch.fake_quantize_per_tensor_affine(x, 0.05, 0, -128, 127),
            normal(4, 128, 768),  # PyTorch cannot export it with dynamic sizes.
            check="rounded",
        ),
    ],
    "quantized_decomposed": [
        op("quantize and dequantize", _quantize_and_back, TOKENS, check="rounded"),
    ],
    "random": [
        op("dropout", partial(nn.dropout, p=0.1), TOKENS, check="random"),
        op("randn_like", torch.randn_like, TOKENS, check="random"),
        op(
            "multinomial",
            partial(torch.multinomial, num_samples=1),
            uniform(0, 1, Free(2048), 64),
            check="random",
        ),
    ],
    "rearranging": [
        op("roll", partial(torch.roll, shifts=(3, 3), dims=(1, 2)), normal(Free(2), 56, 56, 96)),
        op("tril", torch.tril, SCORES),
        op("one_hot", partial(nn.one_hot, num_classes=1000), indices(1000, ROWS), types="i64"),
    ],
    "recurrent": [
        op(
            "lstm",
            _lstm,
            normal(64, Free(8), 256),
            *[weight(1024, 256)] * 2,
            *[weight(1024)] * 2,
        ),
    ],
    "reduction": [
        op("sum of the first axis", partial(torch.sum, dim=0), MATRIX, types="f32 bf16 f64"),
        op("var", partial(torch.var, dim=-1), TOKENS),
        op("argmax", partial(torch.argmax, dim=-1), normal(BATCH, 50257)),
        op("logsumexp", partial(torch.logsumexp, dim=-1), TOKENS),
        op("any", partial(torch.any, dim=-1), mask(0.001, *SCORES.shape), types="bool"),
        op("cdist", partial(torch.cdist, p=1.0), normal(ROWS, 64), normal(ROWS, 64)),
    ],
    "resize": [
        op("nearest resizing", partial(nn.interpolate, scale_factor=2.0), FEATURES),
        op("bilinear resizing", _bilinear, FEATURES, types=_FLOATS),
        op(
            "antialiased resizing",
            partial(nn.interpolate, size=224, mode="bicubic", antialias=True),
            normal(1, 3, Free(480), Free(640)),
        ),
    ],
    "sampling": [
        op("grid_sample", _grid_sample, IMAGES, _GRID),
        gradient("grid_sample", _grid_sample, normal(Free(2), 16, 56, 56), _GRID),
    ],
    "scalars": [op("item", lambda x, scale: x * scale.item(), TOKENS, normal())],
    "scatter": [
        op("index_add", lambda x, at, rows: x.index_add(0, at, rows), *_EDGES),
        op(
            "scatter_reduce",
            lambda x, at, rows: x.scatter_reduce(0, at[:, None].expand(-1, 128), rows, "amax"),
            *_EDGES,
        ),
        op(
            "index_put",
            lambda x, at, rows: x.index_put([at], rows),
            *(normal(4096, 128), distinct(4096, ROWS), normal(ROWS, 128)),
        ),
        op("masked_scatter", torch.masked_scatter, MATRIX, mask(0.3, ROWS, 1), MATRIX),
        op("histc", partial(torch.histc, bins=256, min=0, max=256), integers(0, 256, ROWS, 768)),
        op("bincount", torch.bincount, indices(1000, Free(100_000)), types="i64"),
        gradient("embedding", nn.embedding, indices(4000, BATCH, LENGTH), weight(4000, 256)),
    ],
    "selection": [
        op("nonzero", torch.nonzero, mask(0.1, ROWS, 768), types="bool"),
        op("masked_select", torch.masked_select, MATRIX, mask(0.1, ROWS, 768)),
        op("unique", torch.unique, indices(5000, Free(50_000)), types="i64"),
        op("repeat_interleave", torch.repeat_interleave, indices(20, Free(10_000)), types="i64"),
    ],
    "signal": [
        op("rfft", fft.rfft, normal(Free(300), 400)),
        op("fft2", fft.fft2, normal(Free(16), 64, 64), types="c64"),
        op("convolution by rfft", _fft_convolution, normal(Free(64), 1024), normal(Free(64), 1024)),
    ],
    "slicing": [
        op("cat", lambda *parts: torch.cat(parts, -1), TOKENS, TOKENS, types=_FLOATS),
        op("stack", lambda *parts: torch.stack(parts, -1), MATRIX, MATRIX),
        op("flip", partial(torch.flip, dims=[-1]), IMAGES),
        op("reflected padding", _reflect, FEATURES),
        gradient("reflected padding", _reflect, IMAGES),
    ],
    "special": [
        op("lgamma", torch.lgamma, POSITIVE),
        op("digamma", torch.digamma, POSITIVE),
        op("i0", torch.i0, MATRIX),
    ],
    "spectral": [
        op("eigvalsh", linalg.eigvalsh, positive_definite(Free(64), Free(64))),
        op("svdvals of small matrices", linalg.svdvals, normal(Free(1000), 3, 3)),
        op("matrix_exp", linalg.matrix_exp, normal(Free(64), 16, 16, deviation=0.25)),
    ],
    "structure": [op("a list of parts", lambda x: sum(x.chunk(4, -1)), TOKENS)],
    "symbols": [through_mlir("add", torch.add, TOKENS, normal(BATCH, LENGTH, 1))],
    "unary": [
        op("exp", torch.exp, TOKENS, types="f32 bf16 f64"),
        op("log", torch.log, POSITIVE),
        op("rsqrt", torch.rsqrt, POSITIVE),
        op("cos", torch.cos, TOKENS),
        op("erfinv", torch.erfinv, uniform(-0.99, 0.99, *MATRIX.shape)),
    ],
    "views": [
        op("transpose", lambda x: x.mT.contiguous(), _WHOLE, types="f32 bf16 i64"),
        op("pixel_shuffle", partial(nn.pixel_shuffle, upscale_factor=2), IMAGES),
        op("repeat", lambda x: x.repeat(1, 4, 1, 1), normal(BATCH, 3, LENGTH, 64)),
    ],
    "window_gradients": [
        gradient("conv2d 3x3", _conv, IMAGES, weight(64, 64, 3, 3), types=_FLOATS),
        gradient("conv2d strided", partial(_conv, stride=2), IMAGES, weight(128, 64, 3, 3)),
        gradient("conv2d depthwise", partial(_conv, groups=64), IMAGES, weight(64, 1, 3, 3)),
        gradient("max_pool2d", _max_pool, IMAGES),
        gradient("avg_pool3d", partial(nn.avg_pool3d, kernel_size=2), CLIPS),
        gradient("bilinear resizing", _bilinear, normal(Free(2), 64, 28, 28)),
    ],
}
