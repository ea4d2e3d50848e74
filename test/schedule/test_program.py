"""What happens between kernels: memory, writes in place, many arguments, threads and signals."""

import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest

import torchlin
from random_graphs.judging import judge_compile
from random_graphs.themes import generate
from support.with_mlir import compile_text
from support.with_onnx import assert_same, check, model, node, reference
from torchlin_schedule.emitting import program

RANDOM = np.random.default_rng(0)


def randn(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def test_a_write_in_place_spares_whatever_still_needs_the_old_tensor():
    """The targets are an input, a constant, a tensor with a later reader, and its own source."""
    compiled = compile_text("""
    func.func @main(%x: tensor<6xf32>, %n: index) -> (tensor<6xf32>, tensor<6xf32>, tensor<6xf32>,
                                                      tensor<6xf32>, tensor<6xf32>) {
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %nine = arith.constant 9.0 : f32
      %table = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]> : tensor<6xf32>
      %twice = arith.addf %x, %x : tensor<6xf32>
      %r:4 = scf.for %i = %zero to %n step %one iter_args(%a = %x, %b = %table, %c = %twice,
          %d = %twice) -> (tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>) {
        %a2 = tensor.insert %nine into %a[%i] : tensor<6xf32>
        %head = tensor.extract_slice %b[0] [5] [1] : tensor<6xf32> to tensor<5xf32>
        %b2 = tensor.insert_slice %head into %b[1] [5] [1] : tensor<5xf32> into tensor<6xf32>
        %fresh = tensor.insert %nine into %twice[%i] : tensor<6xf32>
        %d2 = tensor.insert %nine into %d[%i] : tensor<6xf32>
        %c2 = arith.addf %fresh, %d : tensor<6xf32>
        scf.yield %a2, %b2, %c2, %d2 : tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>
      }
      return %r#0, %r#1, %r#2, %r#3, %twice
          : tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>
    }""")
    x = np.arange(6, dtype=np.float32)
    after_two = [
        [9, 9, 2, 3, 4, 5],
        [1, 1, 1, 2, 3, 4],
        [9, 11, 8, 12, 16, 20],
        [9, 9, 4, 6, 8, 10],
    ]
    for _ in range(2):
        assert_same(compiled(x, 2), [*np.float32(after_two), 2 * x], 0, 0)
        assert_same(compiled(x, 0), [x, x + 1, 2 * x, 2 * x, 2 * x], 0, 0)
    np.testing.assert_array_equal(x, np.arange(6))


def two_layers():
    nodes = [node("MatMul", "x w", "m"), node("Softmax", "m", "s"), node("MatMul", "s v")]
    constants = {"w": randn(8, 512), "v": randn(512, 4)}
    return model(nodes, {"x": randn(1, 8)}, constants, shapes={"x": ["n", 8]})


def test_the_arena_grows_and_is_then_reused(monkeypatch):
    monkeypatch.setenv("TORCHLIN_CACHE", "off")
    monkeypatch.setattr(program, "_FOR_DYNAMIC_SIZES", 0)
    proto = two_layers()
    compiled, x = torchlin.compile(proto, threads=1), randn(12_000, 8)
    for rows in 3, 900, 12_000, 0:
        assert_same(compiled(x[:rows]), reference(proto, [x[:rows]]), atol=1e-4)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for rows in range(11_000, 0, -500):
        compiled(x[:rows])
    pages = 2 * 12_000 * 512 * 4 // resource.getpagesize()
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before < pages / 20


def test_threads_and_concurrent_callers_give_the_same_bits():
    proto, x = two_layers(), randn(700, 8)
    expected, compiled = torchlin.compile(proto, threads=1)(x), torchlin.compile(proto, threads=3)
    with ThreadPoolExecutor(3) as pool:
        for got in pool.map(compiled, [x] * 12):
            np.testing.assert_array_equal(got, expected)


ENDLESS = """<ir_version: 10, opset_import: ["" : 21]>
g (int64 n, float[4] x) => (float[4] y) <bool on = {1}> {
  y = Loop(n, on, x) <body = step (int64 i, bool go, float[4] h) => (bool again, float[4] next) {
    again = Identity(go)  next = Cos(h)
  }>
}"""
CALLER = """
import os, signal, sys, threading, numpy as np, torchlin
model, x = torchlin.load(sys.argv[1], int(sys.argv[2])), np.ones(4, np.float32)
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    model(np.array(2**62), x)
except KeyboardInterrupt:
    print("stopped", model(np.array(0), x)[0])
signal.signal(signal.SIGINT, lambda *_: print("handled"))
threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGINT]).start()
print(round(float(model(np.array(3_000_000), x)[0]), 4))
"""


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_call_unless_its_handler_lets_it_go_on(tmp_path, threads):
    torchlin.compile(onnx.parser.parse_model(ENDLESS)).save(tmp_path / "endless.vmfb")
    done = subprocess.run(
        [sys.executable, "-c", CALLER, tmp_path / "endless.vmfb", str(threads)],
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert sorted(done.stdout.splitlines()) == ["0.7391", "handled", "stopped 1.0"], done.stderr


def test_a_program_that_is_too_long_to_optimize(monkeypatch):
    monkeypatch.setattr(program, "_MOST_ITEMS", 2)
    nodes = [node("MatMul", "x w", "m"), node("TopK", "m k", "top at"), node("Softmax", "top")]
    inputs, constants = {"x": randn(5, 8)}, {"w": randn(8, 40), "k": np.array([7])}
    check(nodes, inputs, constants, outputs="y at", shapes={"x": ["n", 8]})


def test_a_depthwise_convolution_absorbs_a_single_scale():
    nodes = [node("Conv", "x w", "c", group=8), node("Mul", "c half")]
    check(nodes, {"x": randn(1, 8, 5, 5)}, {"w": randn(8, 1, 3, 3), "half": np.float32(0.5)})


def test_a_product_whose_width_is_a_difference_of_sizes():
    nodes = [
        node("Split", "x", "left right", axis=1, num_outputs=2),
        node("Transpose", "right", "turned"),
        node("MatMul", "turned right"),
    ]
    check(nodes, {"x": randn(5, 22)}, shapes={"x": ["n", "m"]})


@pytest.mark.parametrize("seed", [10586, 12109])
def test_graphs_with_sizes_that_may_be_0(seed):
    assert judge_compile(generate(seed)).kind == "ok"
