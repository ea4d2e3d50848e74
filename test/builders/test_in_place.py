"""Unguarded Linalg with loops passes MLIR's default bufferization, and then runs correctly."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_leaves

import torchlin
from onnx import helper
from support import with_onnx
from support.execution_engine import bufferize, compile_with_mlir
from support.with_onnx import node
from support.with_torch import Function


def agrees(lower, cases):
    """``cases`` holds inputs and expected results. ``lower`` gives the module anew."""
    module = lower()
    assert "opaque_zero" not in str(module) and "scf." in str(module)
    bufferize(module)
    call = compile_with_mlir(lower())
    for inputs, expected in cases:
        with_onnx.assert_same(call(inputs, expected), expected)


def torch_agrees(module, examples, shapes=None):
    with torch.no_grad():
        cases = [
            ([x.numpy() for x in given], [y.numpy() for y in tree_leaves(module(*given))])
            for given in examples
        ]
    program = torch.export.export(module, examples[0], dynamic_shapes=shapes)
    agrees(lambda: torchlin.lower(program, guards=False), cases)


def onnx_agrees(proto, examples):
    cases = [(given, with_onnx.reference(proto, given)) for given in examples]
    agrees(lambda: torchlin.lower(proto, guards=False), cases)


def orderings(x, index):
    return (
        x.sort(1),
        x.topk(3),
        x.cumsum(1),
        x.cummax(1),
        x.scatter_add(1, index, x),
        x.index_put((index[0] % 2, index[1]), x[0], accumulate=True),
        (x > 0).nonzero(),
    )


@pytest.mark.parametrize("is_dynamic", [pytest.param(False, marks=pytest.mark.full), True])
def test_sorts_scans_and_scatters(is_dynamic):
    torch.manual_seed(0)
    sizes = [100, 7] if is_dynamic else [100]
    examples = [(torch.randn(2, n), torch.randint(n, (2, n))) for n in sizes]
    shapes = (({1: Dim.DYNAMIC}, {1: Dim.DYNAMIC}),) if is_dynamic else None
    torch_agrees(Function(orderings), examples, shapes)


@pytest.mark.full
def test_factorizations_and_a_layer_of_pytorch():
    torch.manual_seed(0)
    a = torch.randn(4, 4)

    def factors(a):
        square = a @ a.T + torch.eye(4)
        return torch.linalg.solve(square, a), torch.linalg.svdvals(a), torch.linalg.qr(a)

    torch_agrees(Function(factors), [(a,)])
    torch_agrees(nn.LSTM(3, 4, bidirectional=True).eval(), [(torch.randn(70, 2, 3),)])


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_recurrences(kind, gates):
    rng = np.random.default_rng(0)
    weights = {
        k: rng.standard_normal((2, 4 * gates, n), np.float32) / 2 for k, n in (("w", 2), ("r", 4))
    }
    examples = [[rng.standard_normal((*n, 2), np.float32)] for n in ((70, 3), (1, 1))]
    nodes = [node(kind, "x w r", "y h", hidden_size=4, direction="bidirectional")]
    shapes = {"x": ["t", "b", 2]}
    proto = with_onnx.model(nodes, {"x": examples[0][0]}, weights, outputs="y h", shapes=shapes)
    onnx_agrees(proto, examples)


def test_carried_tensors_that_change_places():
    """Two are swapped, one is transposed, and one is replaced by a tensor from outside the loop."""
    nodes = [
        node("Identity", "going", "more"),
        node("Identity", "b", "next_a"),
        node("Identity", "a", "next_b"),
        node("Transpose", "c", "next_c"),
        node("Identity", "x", "next_d"),
        node("Add", "a d", "row"),
    ]
    taken = [
        helper.make_tensor_value_info("step", 7, []),
        helper.make_tensor_value_info("going", 9, []),
    ]
    taken += [helper.make_tensor_value_info(name, 1, [3, 3]) for name in "abcd"]
    names = ["more", "next_a", "next_b", "next_c", "next_d", "row"]
    body = helper.make_graph(
        nodes, "body", taken, list(map(helper.make_empty_tensor_value_info, names))
    )
    x, y = np.random.default_rng(0).standard_normal((2, 3, 3), np.float32)
    loop = [node("Loop", "n yes x y x y", "p q r s rows", body=body)]
    inputs = {"x": x, "y": y, "n": np.array(3)}
    proto = with_onnx.model(loop, inputs, {"yes": True}, outputs="p q r s rows")
    onnx_agrees(proto, [[x, y, np.array(n)] for n in (3, 4)])
