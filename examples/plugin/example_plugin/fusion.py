"""The pass ``fuse-linear-relu``.

Its patterns are the layer as torch.export, torch.compile, torch-mlir's importer and ONNX write it.
"""

import torchlin
from torchlin import builders as b


@torchlin.rewrites(
    "fuse-linear-relu",
    "aten.relu(aten.linear(x, weight, bias))",
    "aten.relu(aten.addmm(bias, x, aten.t(weight), 1, 1))",
    "aten.relu(aten.add.Tensor(aten.mul.Scalar(aten.mm(x, aten.permute(weight, [1, 0])), 1),"
    "                          aten.mul.Scalar(bias, 1), 1))",
    "onnx.Relu(onnx.Gemm(x, weight, bias, transB=1))",
)
def linear_relu(x: b.Tensor, weight: b.Tensor, bias: b.Tensor) -> b.Tensor:
    def body(x, weight, bias):
        return b.elementwise(lambda y, bias: b.maximum(y + bias, 0), b.matmul(x, weight), bias)

    return b.composite("linear_relu", body, x, b.permute(weight, [1, 0]), bias)
