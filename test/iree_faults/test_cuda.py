"""Kernels that IREE fails to make for NVIDIA's chips. These tests need no GPU."""

import onnx.parser
import pytest

import torchlin
from support.guarded import with_and_without
from support.with_mlir import compile_text
from torchlin.system import targets
from torchlin_conversion import iree_faults

TWO_AXES = """
func.func @main(%x: tensor<2000x3x7x7xi8>, %w: tensor<2000x512x3xi8>) -> tensor<512x7x7xi32> {
  %zero = arith.constant 0 : i32
  %empty = tensor.empty() : tensor<512x7x7xi32>
  %start = linalg.fill ins(%zero : i32) outs(%empty : tensor<512x7x7xi32>) -> tensor<512x7x7xi32>
  %y = linalg.contract indexing_maps = [
      affine_map<(f, h, w, c, t) -> (c, t, h, w)>, affine_map<(f, h, w, c, t) -> (c, f, t)>,
      affine_map<(f, h, w, c, t) -> (f, h, w)>]
    ins(%x, %w : tensor<2000x3x7x7xi8>, tensor<2000x512x3xi8>)
    outs(%start : tensor<512x7x7xi32>) -> tensor<512x7x7xi32>
  return %y : tensor<512x7x7xi32>
}"""


@pytest.fixture
def flags(guarded, monkeypatch):
    """Leaves out the flags for CUDA, unless ``guarded``."""
    if not guarded:
        monkeypatch.setattr(targets, "cuda_flags", lambda _: [])
        monkeypatch.setattr(targets, "_find", targets._find.__wrapped__)
        monkeypatch.setenv("TORCHLIN_CACHE", "off")


def check_compiles(text, tmp_path, target="cuda"):
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    torchlin.compile(proto, target=target).save(path := tmp_path / "model.vmfb")
    assert b".visible .entry" in path.read_bytes()


@with_and_without
def test_a_normalization_of_images(flags, tmp_path):
    text = """g (float[1,8,16384] x, float[8] s, float[8] b) => (float[1,8,16384] y) {
      y = InstanceNormalization(x, s, b)
    }"""
    check_compiles(text, tmp_path)


@with_and_without
def test_a_product_with_two_reduced_axes(flags, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHLIN_COMPILE_TIMEOUT", "20")
    compile_text(TWO_AXES, target="cuda").save(path := tmp_path / "model.vmfb")
    assert b".visible .entry" in path.read_bytes()


@with_and_without
@pytest.mark.parametrize("target", ["cuda", "cuda:turing"])
def test_a_product_of_halves(flags, tmp_path, target):
    text = "g (float16[64,64] x, float16[64,64] w) => (float16[64,64] y) { y = MatMul(x, w) }"
    check_compiles(text, tmp_path, target)


@with_and_without
def test_a_sum_of_all_of_a_dynamic_tensor(guarded, tmp_path, monkeypatch):
    if not guarded:
        monkeypatch.setitem(iree_faults._GUARDS, "totals", lambda _: None)
        monkeypatch.setenv("TORCHLIN_CACHE", "off")
    text = """g (float[k,1,n] x) => (int64 y, int64[m] flat)
    <float limit = {5}, int64[1] all = {-1}> {
      small = Less(x, limit)  ones = Cast <to = 7> (small)  flat = Reshape(ones, all)
      y = ReduceSum <keepdims = 0> (flat)
    }"""
    check_compiles(text, tmp_path)
