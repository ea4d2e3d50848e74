"""The values of Torch IR among other dialects, and of what torch-mlir's passes leave in a file."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import onnx
import torchlin
from support.with_onnx import model, node, reference
from torchlin.errors import TorchlinError

PROGRAMS = Path(sys.executable).parent
X = np.array([1, -2, 3], np.float32)
MIXED = """!t = !torch.vtensor<[?],f32>
module { module @inner {
ml_program.global private @w(dense<[2.0, 3.0, 4.0]> : tensor<3xf32>) : tensor<3xf32>
func.func @weighted(%x: tensor<?xf32>) -> tensor<?xf32> {
  %g = ml_program.global_load_const @w : tensor<3xf32>
  %w = torch_c.from_builtin_tensor %g : tensor<3xf32> -> !torch.vtensor<[3],f32>
  %t = torch_c.from_builtin_tensor %x : tensor<?xf32> -> !t
  %y = torch.aten.mul.Tensor %t, %w : !t, !torch.vtensor<[3],f32> -> !t
  %zero = arith.constant 0 : i64
  %axis = torch_c.from_i64 %zero
  %axes = torch.prim.ListConstruct %axis : (!torch.int) -> !torch.list<int>
  %z = torch.aten.flip %y, %axes : !t, !torch.list<int> -> !t
  %r = torch_c.to_builtin_tensor %z : !t -> tensor<?xf32>
  return %r : tensor<?xf32>
}
func.func @branches(%x: !t, %c: i1) -> !t {
  cf.cond_br %c, ^a, ^b(%x : !t)
^a:
  %y = func.call @negated(%x) : (!t) -> !t
  return %y : !t
^b(%r: !t):
  %z = torch.aten.abs %r : !t -> !t
  return %z : !t
}
func.func @negated(%x: !t) -> !t {
  %y = func.call @builtin_inside(%x) : (!t) -> !t
  return %y : !t
}
func.func private @builtin_inside(%x: !t) -> !t {
  %b = torch_c.to_builtin_tensor %x : !t -> tensor<?xf32>
  %n = arith.negf %b : tensor<?xf32>
  %y = torch_c.from_builtin_tensor %n : tensor<?xf32> -> !t
  return %y : !t
}
func.func @squared(%x: !t, %n: index) -> !t {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %r = scf.for %i = %zero to %n step %one iter_args(%a = %x) -> !t {
    %y = torch.aten.mul.Tensor %a, %a : !t, !t -> !t
    scf.yield %y : !t
  }
  return %r : !t
}
func.func @calls(%x: !t, %c: !torch.bool) -> !t {
  %r = torch.prim.If %c -> (!t) {
    %two = arith.constant 2 : index
    %y = func.call @squared(%x, %two) : (!t, index) -> !t
    torch.prim.If.yield %y : !t
  } else {
    %y = func.call @negated(%x) : (!t) -> !t
    torch.prim.If.yield %y : !t
  }
  return %r : !t
}
} }
"""


def test_torch_ops_among_other_dialects(tmp_path):
    (tmp_path / "mixed.mlir").write_text(MIXED)
    function = torchlin.compile(tmp_path / "mixed.mlir", threads=1).function
    for name, more, expected in [
        ("weighted", [], (X * np.array([2, 3, 4], "f"))[::-1]),
        ("branches", [True], -X),
        ("branches", [False], abs(X)),
        ("negated", [], -X),
        ("squared", [3], X**8),
        ("calls", [True], X**4),
        ("calls", [False], -X),
    ]:
        np.testing.assert_array_equal(function(name)(X, *more), expected, name, strict=True)


def test_functions_share_a_weight(tmp_path):
    weight = np.random.default_rng(0).normal(size=(32, 32)).astype("f")
    function = """func.func @NAME(%x: !t) -> !t {
      %none = torch.constant.none
      %w = torch.vtensor.literal(dense_resource<fc.weight> : tensor<32x32xf32>) : !t
      %y = torch.aten.linear %x, %w, %none : !t, !t, !torch.none -> !t
      return %y : !t
    }"""
    blob = f'fc.weight: "0x04000000{weight.tobytes().hex()}"'
    lines = ["!t = !torch.vtensor<[32,32],f32>", *(function.replace("NAME", n) for n in "ab")]
    lines.append(f"{{-# dialect_resources: {{ builtin: {{ {blob} }} }} #-}}")
    (tmp_path / "two.mlir").write_text("\n".join(lines))
    text = str(torchlin.lower(tmp_path / "two.mlir"))
    assert (text.count("dense_resource<fc.weight"), text.count('"0x')) == (2, 1)


@pytest.mark.parametrize("schedule", [True, False])
def test_what_is_missing_from_a_file_cannot_be_compiled(schedule, tmp_path):
    start = "!t = !torch.vtensor<[3],f32>\nfunc.func private @kernel() -> !t\n"
    for op, message in [
        ("torch.vtensor.literal(dense_resource<__elided__> : tensor<3xf32>) : !t", "left out"),
        ("func.call @kernel() : () -> !t", "'kernel', which has no body"),
    ]:
        main = f"func.func @main() -> !t {{\n%y = {op}\nreturn %y : !t\n}}"
        (tmp_path / "in.mlir").write_text(start + main)
        with pytest.raises(TorchlinError, match=message):
            torchlin.compile(tmp_path / "in.mlir", schedule=schedule)


def test_what_upstreams_onnx_conversion_leaves(tmp_path):
    x = np.random.default_rng(0).normal(size=(1, 2, 8, 9)).astype("f")
    window = {"kernel_shape": [2, 3], "strides": [2, 1]}
    nodes = [
        node("AveragePool", "x", "a", dilations=[1, 2], **window),
        node("AveragePool", "a", "b", pads=[0, 1, 1, 2], **window),
        node("Resize", "b _ _ sizes", "c", mode="nearest"),
        node("Resize", "c _ scales", mode="linear", coordinate_transformation_mode="asymmetric"),
    ]
    nodes[2].input[1:3] = "", ""
    nodes[3].input[1] = ""
    proto = model(
        nodes, {"x": x}, {"sizes": np.array([1, 2, 5, 11]), "scales": np.array([1, 1, 2, 1.5], "f")}
    )
    onnx.save(onnx.shape_inference.infer_shapes(proto), tmp_path / "m.onnx")
    for command in [
        [PROGRAMS / "torch-mlir-import-onnx", "m.onnx", "-o", "onnx.mlir"],
        [PROGRAMS / "torch-mlir-opt", "onnx.mlir", "--convert-torch-onnx-to-torch", "-o", "t.mlir"],
    ]:
        subprocess.run(command, cwd=tmp_path, check=True)
    assert "torch.aten.avg_pool2d" in (tmp_path / "t.mlir").read_text()
    got = torchlin.compile(tmp_path / "t.mlir", threads=1)(x)
    np.testing.assert_allclose(got, reference(proto, [x])[0], 1e-5, 1e-6, strict=True)
