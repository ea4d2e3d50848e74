"""Users' patterns over several ops, and the builders that only users need."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch_mlir import ir

import torchlin
from support import with_onnx
from support.plain import check_plain
from support.with_onnx import node
from support.with_torch import Function, assert_same
from torchlin import builders as b
from torchlin.errors import CompileError, LoweringError, PatternError, UsageError
from torchlin_ir.extensions import temporary_extensions

X = torch.linspace(-2, 2, 12).view(3, 4)
BATCH = ({0: torch.export.Dim("batch", min=2)},)
LINEAR_RELU = "aten.relu(aten.linear(x, weight, bias))"


@pytest.fixture(autouse=True)
def forget():
    with temporary_extensions():
        yield


def lowered(fn, *args, passes=("mine",), dynamic=None, guards=True):
    shapes = dynamic and (dynamic,)
    module = Function(fn)
    return str(
        torchlin.lower(module, args or (X,), dynamic_shapes=shapes, passes=passes, guards=guards)
    )


def linear_relu(x, weight, bias):
    y = b.matmul(x, b.permute(weight, [1, 0]))
    return b.elementwise(lambda y, bias: b.maximum(y + bias, 0), y, bias)


@pytest.mark.parametrize("route", ["schedule", "no schedule", "plain"])
def test_a_fusion_becomes_a_composite_that_keeps_dynamic_sizes(route):
    @torchlin.rewrites("mine", LINEAR_RELU)
    def fuse(x: b.Tensor, weight: b.Tensor, bias: b.Tensor):
        return b.composite("linear_relu", linear_relu, x, weight, bias)

    x, weight, bias = (torch.randint(-3, 4, shape).float() for shape in [(7, 4), (4, 4), (4,)])

    def fn(x):
        return F.linear(F.linear(x, weight, bias).relu(), weight, bias).relu() + x

    text = lowered(fn, dynamic=BATCH)
    assert text.count("call @linear_relu") == 2 and "broadcast" not in text
    options = {"dynamic_shapes": (BATCH,), "passes": ["mine"]}
    if route == "plain":
        check_plain(torchlin.lower(Function(fn), (X,), **options), [x.numpy()], [fn(x).numpy()])
    else:
        options["schedule"] = route == "schedule"
        assert_same(torchlin.compile(Function(fn), (X,), threads=1, **options)(x), fn(x))


def test_rewrites_are_tried_in_order_and_one_that_declines_leaves_nothing():
    @torchlin.rewrites("mine", "aten.relu(aten.neg(x))")
    def first(x: b.Tensor):
        b.require(x.shape[0] > 100, "left over")
        b.call("left_over", x, result=x)
        raise b.Decline("not today")

    @torchlin.rewrites("mine", "aten.relu(aten.neg(aten.exp(x)))")
    def second(x: b.Tensor):
        return b.call("second", x, result=x)

    text = lowered(lambda x: (x.exp().neg().relu(), x.sin().neg().relu()), dynamic=BATCH)
    assert "call @second(%arg0)" in text and "math.exp" not in text
    assert "left over" not in text and "call @left_over" not in text
    assert text.count("arith.maximumf") == 1


@pytest.mark.parametrize(
    ("pattern", "fn", "matches"),
    [
        ("aten.relu(aten.neg(x))", lambda x: ((y := -x).relu(), y), False),
        ("aten.relu(x := aten.neg(_))", lambda x: ((y := -x).relu(), y), True),
        ("aten.mul.Tensor(x, aten.sigmoid(x))", lambda x: x * x.sigmoid(), True),
        ("aten.mul.Tensor(x, aten.sigmoid(x))", lambda x: x.cos() * x.sigmoid(), False),
        ("aten.leaky_relu(x, 0.1)", lambda x: F.leaky_relu(x, 0.1), True),
        ("aten.leaky_relu(x, 0.1)", lambda x: F.leaky_relu(x, 0.2), False),
        ("aten.gelu(x, 'tanh')", lambda x: F.gelu(x), False),
        ("aten.flip(x, [-1])", lambda x: x.flip(-1), True),
        ("aten.neg(aten.sin(x) | aten.cos(x))", lambda x: -x.cos(), True),
        ("aten.neg(aten.sort(x, *_)[0])", lambda x: -x.sort().values, True),
        ("aten.neg(aten.sort(x, *_)[1])", lambda x: -x.sort().values, False),
        ("aten.amax(aten.stack([x, _], 0), *_)", lambda x: torch.stack([x, -x]).amax(0), True),
        ("elementwise(math.absf(arith.negf(x)))", lambda x: x.neg().abs(), False),
        ("elementwise(math.absf(elementwise(arith.negf(x))))", lambda x: x.neg().abs(), True),
    ],
)  # fmt: skip
def test_what_a_pattern_matches(pattern, fn, matches):
    torchlin.rewrites("mine", pattern)(lambda x: b.op("accel.mine", x, result=x))
    assert ("accel.mine" in lowered(fn, guards=False)) == matches


@pytest.mark.parametrize(
    ("attributes", "fused"), [({}, 1), ({"alpha": 1.0}, 1), ({"alpha": 2.0}, 0)]
)
def test_an_onnx_attribute_that_the_pattern_lacks_prevents_the_match(attributes, fused):
    @torchlin.rewrites("mine", "onnx.Relu(onnx.Gemm(x, weight, bias, transB=1))")
    def fuse(x: b.Tensor, weight: b.Tensor, bias: b.Tensor):
        return b.composite("linear_relu", linear_relu, x, weight, bias)

    x, w, c = X.numpy(), np.eye(4, dtype="f"), np.ones(4, "f")
    nodes = [node("Gemm", "x w c", "g", transB=1, **attributes), node("Relu", "g", "r")]
    nodes += [node("Gemm", "r w", "h", transB=1), node("Relu", "h")]  # Without a bias, it declines.
    proto = with_onnx.model(nodes, {"x": x}, {"w": w, "c": c}, shapes={"x": ["n", 4]})
    assert str(torchlin.lower(proto, passes=["mine"])).count("call @linear_relu") == fused
    got = torchlin.compile(proto, passes=["mine"], threads=1)(x)
    with_onnx.assert_same(got, with_onnx.reference(proto, [x]))


@pytest.mark.parametrize("opset", [11, 13])
def test_an_absent_attribute_has_the_default_of_its_opset(opset):
    torchlin.rewrites("mine", "onnx.Softmax(x, axis=-1)")(lambda x: b.call("last", x, result=x))
    proto = with_onnx.model([node("Softmax", "x")], {"x": np.ones((2, 3, 4), "f")}, opset=opset)
    assert ("call @last" in str(torchlin.lower(proto, passes=["mine"]))) == (opset == 13)


def test_a_dynamic_op_without_a_rule_can_be_fused_away():
    @torch.library.custom_op("test_rewrites::odd", mutates_args=())
    def odd(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    odd.register_fake(torch.empty_like)
    torchlin.rewrites("mine", "aten.neg(test_rewrites.odd(x))")(lambda x: b.elementwise(abs, x))
    assert "math.absf" in lowered(lambda x: -odd(x), dynamic=BATCH)


def test_onnx_attributes_are_captured_for_a_convolution():
    pattern = "onnx.Relu(onnx.Conv(x, w, bias, strides=steps, pads=pads, group=n, kernel_shape=_))"

    @torchlin.rewrites("mine", pattern)
    def fuse(x, w, bias, steps: list[int] | None, pads: list[int] | None, n: int):
        return b.elementwise(abs, b.conv(x, w, bias, steps, pads, groups=n))

    x, w = (
        np.random.default_rng(0).normal(size=s).astype("f") for s in [(1, 2, 6, 6), (4, 2, 3, 3)]
    )
    conv = node("Conv", "x w", "c", pads=[1, 0, 2, 1])
    relu, wanted = (
        with_onnx.model([conv, node(op, "c")], {"x": x}, {"w": w}) for op in ("Relu", "Abs")
    )
    got = torchlin.compile(relu, passes=["mine"], threads=1)(x)
    with_onnx.assert_same(got, with_onnx.reference(wanted, [x]))


def test_convolution_and_pooling_builders_agree_with_pytorch():
    cases = [
        (b.conv, F.conv2d, lambda w: (w, None, 2, 1, 1, 1)),
        (b.conv_transpose, F.conv_transpose2d, lambda w: (w, None, 2, 1, 1)),
        (b.max_pool, F.max_pool2d, lambda w: (3, 2, 1, 1, True)),
        (b.max_pool, F.max_pool2d, lambda w: ([2, 3],)),
        (b.avg_pool, F.avg_pool2d, lambda w: (3, 2, 1, False, False)),
    ]

    @torchlin.lowers("aten.atan2")
    def all_of_them(x, w):
        return b.concat([b.reshape(y := f(x, *given(w)), [y.numel]) for f, _, given in cases], 0)

    text = """func.func @main(%x: !torch.vtensor<[1,3,8,8],f32>, %w: !torch.vtensor<[3,3,3,3],f32>)
        -> !torch.vtensor<[?],f32> {
      %y = torch.operator "torch.aten.atan2"(%x, %w)
        : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[3,3,3,3],f32>) -> !torch.vtensor<[?],f32>
      return %y : !torch.vtensor<[?],f32> }"""
    x, w = torch.randn(1, 3, 8, 8), torch.randn(3, 3, 3, 3)
    expected = torch.cat([f(x, *given(w)).flatten() for _, f, given in cases])
    module = ir.Module.parse(text, torchlin.lower(Function(abs), (X,)).context)
    assert_same(torchlin.compile(module, threads=1)(x, w), expected, atol=1e-4, rtol=1e-4)
    assert "torch.operator" in str(module)  # It was copied.


def test_after_the_conversion_a_pattern_matches_linalg_and_the_ops_in_its_bodies():
    product = "linalg.matmul(x, w, linalg.fill(0, _))"

    @torchlin.rewrites("mine", f"elementwise(arith.addf({product}, bias))")
    def subtract(x: b.Tensor, w: b.Tensor, bias: b.Tensor):
        return b.elementwise(lambda y, bias: y - bias, b.matmul(x, w), bias)

    @torchlin.rewrites("mine", "arith.divf(x, scale)")
    def multiply(x: b.Scalar, scale: b.Scalar):
        return x * scale

    torchlin.rewrites("mine", "math.sin(x)")(lambda x: b.cos(x))
    args = X, torch.randn(4, 5), torch.randn(3, 1)
    model = Function(lambda x, w, c: (x @ w + c).sin() / 3)
    got = torchlin.compile(model, args, passes=["mine"], threads=1)(*args)
    assert_same(got, (X @ args[1] - args[2]).cos() * 3)


def test_a_rewrite_may_work_with_mlirs_own_values():
    @torchlin.rewrites("mine", "aten.neg(aten.leaky_relu(x, slope))")
    def raw(x: ir.Value, slope: float, root: ir.Operation):
        assert slope == 0.5
        return ir.Operation.create("torch.aten.exp", [root.result.type], [x]).result

    model = Function(lambda x: -F.leaky_relu(x, 0.5))
    assert_same(torchlin.compile(model, (X,), passes=["mine"], threads=1)(X), X.exp())


def test_a_rule_that_declines_leaves_the_op_to_the_next():
    @torchlin.lowers("aten.relu")
    def only_matrices(x: b.Tensor):
        if x.rank != 2:
            raise b.Decline("not a matrix")
        return b.full(x.shape, 7, x.dtype)

    got = torchlin.compile(Function(lambda x: (x.relu(), x[0].relu())), (X,), threads=1)(X)
    assert_same(got, (torch.full_like(X, 7), X[0].relu()))


def test_a_rewrite_that_is_defined_again_replaces_the_old_one():
    for name in "old", "new":
        cell = f"def fuse(x): return b.call({name!r}, x, result=x)"
        exec(cell, space := {"b": b, "__name__": "notebook"})
        torchlin.rewrites("mine", "aten.neg(x)")(space["fuse"])
    assert "call @new" in lowered(torch.neg)


def test_torch_compile_runs_passes():
    torchlin.rewrites("mine", "aten.neg(aten.sin(x))")(lambda x: b.elementwise(b.cos, x))
    compiled = torch.compile(lambda x: -x.sin(), backend="torchlin", options={"passes": ["mine"]})
    assert_same(compiled(X), X.cos())


def test_each_pass_runs_on_its_own_side_of_the_conversion():
    seen = []
    for name, stage in ("early", "torch"), ("late", "linalg"):

        @torchlin.register_pass(name, stage=stage)
        def note(module, tag: int = 0, name=name):
            seen.append((name, tag, "torch.aten" in str(module)))

    lowered(torch.neg, passes=["late", "early{tag=3}", "canonicalize"])
    lowered(torch.neg, passes=["late", "convert-torch-to-linalg", "early"])
    assert seen == [("early", 3, True), ("late", 0, False), ("late", 0, True), ("early", 0, False)]


@pytest.mark.parametrize(
    ("pattern", "function", "kind", "message"),
    [
        ("aten.neg(x", lambda x: x, PatternError, "cannot read the pattern"),
        ("neg(x)", lambda x: x, PatternError, "an op has a dialect"),
        ("x", lambda x: x, PatternError, "must be an op"),
        ("aten.neg(x + 1)", lambda x: x, PatternError, "'x \\+ 1' is not an op"),
        ("aten.neg(y)", lambda x: x, PatternError, "captures y, but <lambda> has no such"),
        ("aten.neg(_)", lambda x: x, PatternError, "takes x, which the pattern"),
        ("aten.negg(x)", lambda x: x, PatternError, "no op 'aten.negg': did you mean aten.neg"),
        ("aten.neg(x, 1)", lambda x: x, PatternError, "has 1 operands, but the pattern gives it 2"),
        ("aten.neg(x)", lambda x: None, LoweringError, "returns None"),
        ("aten.neg(x)", lambda x: np.ones(3), LoweringError, "returns ndarray"),
        ("aten.neg(x)", lambda x: b.permute(x, [1, 0]), LoweringError, "but the op's result is"),
        ("aten.neg(x)", lambda x: b.op("arith.nope", x, result=x), LoweringError, "has no op"),
        ("aten.neg(x)", lambda x: b.op("arith.addf", x, result=x), LoweringError, "2 operands"),
        ("aten.neg(x)", lambda x: b.call("f", x, result=3), LoweringError, "result must be"),
        ("aten.neg(x)", lambda x: b.call("f", x, result=x, w=x), LoweringError, "attribute w"),
        ("aten.neg(x)", lambda x: b.composite("f", x), LoweringError, "must be a function"),
        ("aten.neg(x)", lambda x: b.call("f", x, result=x), CompileError, "'f', which has no body"),
        ("aten.neg(x)", lambda x: b.op("my.f", x, result=x), CompileError, "has lowered my.f"),
        ("arith.negf(x)", lambda x: -x, PatternError, "never end"),
        ("arith.negf(x)", lambda x: 1 / 0, ZeroDivisionError, "division"),
        ("elementwise(arith.negf(x))", lambda x: b.mean(x, [0]), LoweringError, "declared as"),
    ],
)  # fmt: skip
def test_a_mistake_is_named(pattern, function, kind, message):
    with pytest.raises(kind, match=message):
        torchlin.rewrites("mine", pattern)(function)
        torchlin.compile(Function(torch.neg), (X,), passes=["mine"])


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        (["mien"], "no option or pass 'mien': did you mean 'mine'"),
        ([abs], "a list of names"),
        (["mine{fast}"], "has no option 'fast'"),
        (["torchlin-schedule-cpu"], "only for torchlin-opt"),
    ],
)
def test_wrong_passes_are_refused_before_the_model_is_read(passes, message):
    torchlin.register_pass("mine")(lambda module: None)
    with pytest.raises(UsageError, match=message):
        torchlin.compile("missing.onnx", passes=passes)
