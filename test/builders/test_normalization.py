"""Softmax, the normalizations and their gradients, and losses over class labels."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import torchlin
from support import with_onnx
from support.with_onnx import node
from support.with_torch import assert_same, check

ATEN = torch.ops.aten
FULL = pytest.mark.full


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("dtype", "dynamic"),
    [
        (torch.float32, [{0: Dim.DYNAMIC, 2: Dim.DYNAMIC}, None, None]),
        pytest.param(torch.float16, None, marks=FULL),
        pytest.param(torch.float64, None, marks=FULL),
    ],
)
def test_normalizations(dtype, dynamic):
    def fn(x, w, b):
        rows = x.transpose(1, 2)
        return (
            torch.native_layer_norm(rows, [6], w, b, 1e-3),
            F.layer_norm(rows, [6], bias=b),
            F.rms_norm(rows, [6], w),
            F.group_norm(x, 3, w, b),
            F.instance_norm(x, weight=w),
            F.batch_norm(x, b, w.abs(), w, b),
            F.batch_norm(x, None, None, w, training=True),
            x.softmax(1, dtype=torch.float64),
        )

    args = (t.to(dtype) for t in (torch.randn(2, 6, 5) * 3, torch.randn(6), torch.randn(6)))
    tolerance = {"rtol": 4e-3, "atol": 4e-3} if dtype is torch.float16 else {}
    check(fn, *args, dynamic=dynamic, **tolerance)


@FULL
def test_batch_norm_in_training_updates_its_statistics():
    module, x = torch.nn.BatchNorm1d(3, momentum=0.3), torch.randn(4, 3, 5) + 2
    reference = copy.deepcopy(module)
    compiled = torchlin.compile(module, (x,), threads=1)
    with torch.no_grad():
        assert_same(compiled(x), reference(x))

    def fn(x, mean, var):
        return ATEN._native_batch_norm_legit_functional(x, None, None, mean, var, True, 0.3, 1e-5)

    check(fn, x, torch.randn(3), torch.rand(3))


def test_gradients_of_normalizations():
    def fn(slope, x, w):
        _, mean, rstd = torch.native_layer_norm(x, [4], w, w, 1e-5)
        layer = ATEN.native_layer_norm_backward(slope, x, [4], mean, rstd, w, w, [True] * 3)
        only = ATEN.native_layer_norm_backward(
            slope, x, [4], mean, rstd, None, None, [True, False, False]
        )
        _, mean, rstd = torch.native_group_norm(x, w, w, 3, 4, 4, 2, 1e-5)
        group = ATEN.native_group_norm_backward(slope, x, mean, rstd, w, 3, 4, 4, 2, [True] * 3)
        return layer, only[0], group

    check(fn, torch.randn(3, 4, 4), torch.randn(3, 4, 4), torch.randn(4))


def test_losses_ignore_labels_and_check_the_rest():
    def fn(x, labels, w):
        flat, first = x[:, :, 0, 0], labels[:, 0, 0]
        slope = ATEN.nll_loss_backward(w[0], flat, first, w, 1, -100, w[1])
        losses = [F.nll_loss(x, labels, w, reduction=how) for how in ("none", "mean", "sum")]
        alone = [
            ATEN.nll_loss_backward(w[:1], flat[1], label, w, how, -100, w[1])
            for how, label in enumerate([labels[1].flatten(), labels[2].flatten(), first[1]])
        ]
        return losses, F.cross_entropy(flat, first), F.nll_loss(flat[1], first[1], w), slope, alone

    x, labels, w = torch.randn(3, 4, 2, 2), torch.randint(0, 4, (3, 2, 2)), torch.rand(4)
    labels[0, 0, 0], x[0, :, 0, 0] = -100, -torch.inf
    compiled = check(fn, x, labels, w)
    with pytest.raises(torchlin.TorchlinError, match="out of range"):
        compiled(x, torch.full_like(labels, 4), w)


@pytest.mark.parametrize("opset", [11, pytest.param(21, marks=FULL)])
def test_onnx_normalizations(opset):
    rng = np.random.default_rng(0)
    nodes = [
        node("Softmax", "x", "a", axis=1),
        node("LogSoftmax", "x", "b"),
        node("Hardmax", "x", "c", axis=-2),
        node("InstanceNormalization", "x w w", "d"),
        node("BatchNormalization", "x w w w w", "e", epsilon=0.1),
        node("LpNormalization", "x", "f", axis=1, p=1),
        node("LRN", "x", "g", size=3, alpha=0.5),
        node("MeanVarianceNormalization", "x", "h"),
    ]
    inputs = {"x": rng.standard_normal((2, 4, 3, 5), np.float32), "w": rng.random(4, np.float32)}
    shapes = {"x": ["n", 4, "h", 5]}
    with_onnx.check(nodes, inputs, outputs="a b c d e f g h", shapes=shapes, opset=opset)


def test_onnx_loss_with_dynamic_sizes():
    nodes = [node("SoftmaxCrossEntropyLoss", "x labels", "y logs")]
    inputs = {"x": torch.randn(3, 4, 2).numpy(), "labels": torch.randint(0, 4, (3, 2)).numpy()}
    shapes = {"x": ["n", "c", 2], "labels": ["n", 2]}
    with_onnx.check(nodes, inputs, outputs="y logs", shapes=shapes)
