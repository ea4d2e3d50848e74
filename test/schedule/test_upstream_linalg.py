"""What torch-mlir's own passes write gets the same kernels as our Linalg, and the right values."""

import numpy as np
import onnx.parser
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_mlir import fx

import torchlin
from onnx import numpy_helper
from support.host import HOST
from support.with_onnx import reference
from support.with_torch import Function, assert_same
from torchlin.bench.upstream import lowered_graph, lowered_program
from torchlin.compiler.scheduling import planned
from torchlin.errors import CheckError

RANDOM = np.random.default_rng(0)


def compiled(module, folder):
    """The module compiled from a file, and the kinds of its steps."""
    (path := folder / "upstream.mlir").write_text(str(module))
    kinds = [step.kind for step in planned(module.operation, HOST).steps]
    return torchlin.compile(path, threads=1), kinds


def checked(model, args, folder, dynamic_shapes=None):
    program = torch.export.export(model.eval(), args, dynamic_shapes=dynamic_shapes)
    function, kinds = compiled(lowered_program(program), folder)
    with torch.no_grad():
        assert_same(function(*args), model(*args), rtol=1e-4, atol=1e-5)
    return function, kinds


def test_a_convolution_with_a_batch_norm(tmp_path):
    norm = nn.BatchNorm2d(16)
    nn.init.uniform_(norm.running_var, 0.5, 2)
    model = nn.Sequential(nn.Conv2d(4, 16, 2), norm, nn.ReLU(), nn.AdaptiveAvgPool2d(1))
    _, kinds = checked(model, (torch.randn(2, 4, 9, 9),), tmp_path)
    assert "convolution" in kinds
    assert "general" not in kinds


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 64)
        self.norm = nn.LayerNorm(64)

    def forward(self, ids, mask):
        x = self.norm(self.embed(ids)).view(1, -1, 2, 32).transpose(1, 2)
        return functional.scaled_dot_product_attention(x, x, x, mask)


def test_an_embedding_and_attention_with_a_row_that_is_all_masked(tmp_path):
    ids, mask = torch.randint(10, (1, 32)), torch.rand(32, 32) > 0.3
    mask[5] = False
    function, kinds = checked(Encoder(), (ids, mask), tmp_path)
    assert "attention" in kinds
    assert "general" not in kinds
    with pytest.raises(CheckError, match="index must be smaller"):
        function(ids + 10, mask)


def test_the_ops_of_tm_tensor(tmp_path):
    def every(x, indices, query):
        return (
            x.cumsum(1),
            *x.round().sort(dim=1, descending=True),
            x.scatter_add(0, indices, x[:3]),
            x.index_put((indices[:1, 0],), x[:1] * 2),
            *x.kthvalue(2, 1),
            functional.scaled_dot_product_attention(query, query, query, is_causal=True),
        )

    args = torch.randn(4, 6), torch.randint(4, (3, 6)), torch.randn(2, 3, 5, 8)
    options = {"output_type": "linalg-on-tensors", "decomposition_table": {}}
    module = fx.export_and_import(Function(every), *args, **options)
    for name in "scan", "sort", "scatter", "topk", "attention":
        assert f"tm_tensor.{name}" in str(module)
    assert_same(compiled(module, tmp_path)[0](*args), every(*args), rtol=1e-5, atol=1e-6)


QDQ = """<ir_version: 10, opset_import: ["" : 21]>
g (float[1,8,10,10] x) => (float[1,16] y)
  <float s = {0.03125}, float t = {0.25}, uint8 z = {120}, int8 zw = {0}, int32 zb = {0},
   float sw = {0.0078125}, float sb = {0.000244140625}> {
  xq = QuantizeLinear(x, s, z)    xd = DequantizeLinear(xq, s, z)
  wd = DequantizeLinear(w, sw, zw)    bd = DequantizeLinear(b, sb, zb)
  c = Conv<pads = [1,1,1,1], strides = [2,2]>(xd, wd, bd)    r = Relu(c)
  cq = QuantizeLinear(r, t, z)    cd = DequantizeLinear(cq, t, z)
  p = MaxPool<kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]>(cd)
  pq = QuantizeLinear(p, t, z)    pd = DequantizeLinear(pq, t, z)
  f = Flatten(pd)    vd = DequantizeLinear(v, sw, zw)    m = MatMul(f, vd)
  mq = QuantizeLinear(m, t, z)    y = DequantizeLinear(mq, t, z)
}"""


def test_a_qdq_network_runs_on_integers(tmp_path):
    """Its scales are powers of two, so the sums in floats are exact too."""
    model = onnx.parser.parse_model(QDQ)
    for name, shape, dtype in ("w", (16, 8, 3, 3), "i1"), ("b", 16, "i4"), ("v", (144, 16), "i1"):
        array = RANDOM.integers(-60, 60, shape, dtype)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    function, kinds = compiled(lowered_graph(model), tmp_path)
    assert {"convolution_i8", "matmul_i8"} <= set(kinds)
    x = RANDOM.standard_normal((1, 8, 10, 10), np.float32)
    np.testing.assert_array_equal(function(x), reference(model, [x])[0])
