"""A branch or a loop body that is not valid for its operands fails only if it runs."""

import numpy as np
import onnx.parser
import pytest

import torchlin
from support.with_onnx import assert_same
from torchlin.errors import RunError
from torchlin_conversion.report import LoweringError

X = np.arange(6, dtype=np.float32).reshape(2, 3)
OPSETS = '"" : 21, "com.microsoft" : 1, "ai.onnx.ml" : 3'
YES, NO = np.array(True), np.array(False)


def parsed(text):
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{OPSETS}]> {text}")


def either(then, otherwise="e = Neg(x)", condition="c"):
    return parsed(f"""g (float[2,3] x, bool c) => (float[?,?] y)
        <bool on = {{1}}, int64[1] one = {{1}}, int64[1] five = {{5}}, float[1,1,1,1] w = {{1}}> {{
      y = If({condition}) <then_branch = yes () => (float[?,?] t) {{ {then} }},
                           else_branch = no () => (float[?,?] e) {{ {otherwise} }}>
    }}""")


def test_nested_branches_stop_only_on_the_paths_that_are_not_valid():
    compiled = torchlin.compile(
        parsed("""g (float[2,3] x, bool a, bool b, bool c) => (float[?,?] y) {
          y = If(a) <
            then_branch = outer () => (float[?,?] t) {
              t = If(b) <then_branch = bad () => (float[?,?] p) { [square] p = MatMul(x, x) },
                         else_branch = good () => (float[?,?] q) { q = Neg(x) }>
            },
            else_branch = other () => (float[?,?] e) {
              e = If(c) <then_branch = fine () => (float[?,?] r) { r = Add(x, x) },
                         else_branch = worse () => (float[?,?] s) { s = Softmax<axis = 2>(x) }>
            }>
        }"""),
        threads=1,
    )
    assert_same(compiled(X, YES, NO, NO), [-X])
    assert_same(compiled(X, NO, YES, YES), [X + X])
    with pytest.raises(RunError, match=r"branch that is taken is not valid: square: onnx\.MatMul"):
        compiled(X, YES, YES, YES)
    with pytest.raises(RunError, match="axis 2 is out of range"):
        compiled(X, NO, NO, NO)


@pytest.mark.parametrize(
    "then",
    [
        "t = Reshape(x, five)",
        "t = Squeeze(x, one)",
        "t = Gather(x, five)",
        "t = Conv(x, w)",
        "t = Gemm(w, x)",
        "t = Concat<axis = 0>(x, w)",
        "t = Transpose<perm = [0, 2, 1]>(x)",
        "t, h = RNN<hidden_size = 1>(x, w, w)",
        "t = com.microsoft.FusedMatMul<transBatchA = 1>(x, x)",
        "t = com.microsoft.SkipLayerNormalization(x, w, x)",
        "t, m = com.microsoft.EmbedLayerNormalization(five, , x, x, , x, x)",
        "t = com.microsoft.Attention<num_heads = 1>(x, w, x)",
        "t = com.microsoft.MultiHeadAttention<num_heads = 1>(x, x, x)",
        "t = com.microsoft.RotaryEmbedding(x, one, x, x)",
        "t = ai.onnx.ml.Normalizer(w)",
        "t = ai.onnx.ml.LinearRegressor<coefficients = [1.0]>(w)",
        "m = MatMul(x, x)  s = Shape(m)  t = Reshape(x, s)",
        """t = If(on) <then_branch = a () => (float[?,?] p) { p = MatMul(x, x) },
                       else_branch = b () => (float[?,?] q) { q = Neg(x) }>""",
        """t = If(c) <then_branch = a () => (float[?,?] p) { p = MatMul(x, x) },
                      else_branch = b () => (float[?,?] q) { q = Reshape(x, five) }>""",
    ],
)
def test_each_kind_of_misfit_becomes_a_check(then):
    lowered = str(torchlin.lower(either(then)))
    assert "the branch that is taken is not valid" in lowered
    assert "arith.negf" in lowered


@pytest.mark.parametrize(
    ("model", "op"),
    [
        (either("t = MatMul(x, x)", condition="on"), "onnx.MatMul"),
        (either("t = MatMul(x, x)", "e = MatMul(x, x)"), "onnx.MatMul"),
        (either("m = MatMul(x, x)  t = NoSuchOp(m)"), "onnx.NoSuchOp"),
        (
            either("m = MatMul(x, x)  n = LpNormalization<p = 3>(x)  t = Add(m, n)"),
            "onnx.LpNormalization",
        ),
    ],
)
def test_what_must_fail_or_is_not_supported_is_refused(model, op):
    with pytest.raises(LoweringError) as caught:
        torchlin.lower(model)
    assert [item.op for item in caught.value.refused] == [op]


def looping(count):
    return parsed(f"""g (float[2,3] x, int64 n, bool c, float[k,3] z)
        => (float[?,?] y, float[?,?,?] rows, float[?,?] u, float[?,?] scanned)
        <int64 two = {{2}}> {{
      y, rows = Loop({count}, x) <body = step (int64 i, bool go, float[?,?] h)
          => (bool again, float[?,?] m, float[2,3] row) {{
        again = Identity(go)  m = MatMul(h, h)  row = Neg(m)
      }}>
      u, scanned = Scan(x, z) <num_scan_inputs = 1, body = cell (float[?,?] s, float[3] r)
          => (float[?,?] s2, float[3] out) {{ s2 = MatMul(s, s)  out = Neg(r) }}>
    }}""")


def test_a_loop_stops_only_if_it_takes_a_step():
    compiled = torchlin.compile(looping("n, c"), threads=1)
    expected = [X, np.zeros((0, 2, 3), np.float32), X, X[:0]]
    assert_same(compiled(X, np.array(0), YES, X[:0]), expected)
    assert_same(compiled(X, np.array(4), NO, X[:0]), expected)
    for count, scanned in ((1, X[:0]), (0, X)):
        with pytest.raises(RunError, match=r"body of a loop is not valid: .*onnx\.MatMul"):
            compiled(X, np.array(count), YES, scanned)


def test_a_loop_that_must_take_a_step_is_refused():
    with pytest.raises(LoweringError) as caught:
        torchlin.lower(looping('two, ""'))
    assert [item.op for item in caught.value.refused] == ["onnx.MatMul"]
