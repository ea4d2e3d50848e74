"""Users' kernels for composites, and their configs for GEMMs."""

import numpy as np
import pytest
import torch

import torchlin
from support.with_torch import Function, assert_same
from torchlin import builders as b
from torchlin import tiles as t
from torchlin.errors import KernelError
from torchlin_ir.extensions import temporary_extensions
from torchlin_schedule.machine import Machine
from torchlin_schedule.schedule import plan_cpu

X = torch.linspace(-2, 2, 12).view(3, 4)
FOUR = t.Lanes(0, 4)
DYNAMIC = (({0: torch.export.Dim("m"), 1: torch.export.Dim("n")},),)


@pytest.fixture(autouse=True)
def forget():
    with temporary_extensions():
        yield


@pytest.fixture
def negated():
    """A model whose one op is the composite "negate"."""

    @torchlin.lowers("aten.neg")
    def rule(x: b.Tensor):
        return b.composite("negate", lambda x: b.elementwise(lambda x: -x, x), x)

    return Function(torch.neg)


def plan_of(model, *args, **options):
    module = torchlin.lower(model, args, guards=False, **options)
    return str(plan_cpu(module.operation, Machine.with_features(["avx2"])))


def test_a_kernel_gets_tensors_sizes_numbers_and_attributes():
    def body(x, rows, scale):
        scaled = b.elementwise(lambda x: x * scale + b.Scalar.of(rows, x.dtype) + 3, x)
        return b.concat([scaled, scaled], 0), b.full([], 7, x.dtype)

    @torchlin.lowers("aten.neg")
    def rule(x: b.Tensor):
        y, seven = b.composite(
            "twice", body, x, x.shape[0], b.Scalar.of(2, x.dtype), offsets=[1, 2]
        )
        return b.elementwise(lambda y, seven: y + seven, b.cut(y, 0, 1, x.shape[0]), seven)

    model = Function(lambda x: x.t().neg())
    portable = torchlin.compile(model, (X,), dynamic_shapes=DYNAMIC, threads=1)

    @torchlin.kernel("twice", tasks=3)
    def twice(k, x, rows, scale, out, seven, *, offsets):
        seven.store(t.Lanes(0, 1), t.full(7, 1))
        for half, row in k.share_grid([2, rows]):
            for lanes in k.vectors(x.shape[1], 4):
                count = k.scratch("f32", 1)
                count.store(t.Lanes(0, 1), t.full(sum(offsets), 1))
                for _ in k.range(rows):
                    count.store(t.Lanes(0, 1), count.load(t.Lanes(0, 1)) + 1)
                y = x[row].load(lanes) * scale.broadcast(lanes.width)
                out[half * rows + row].store(lanes, y + count.broadcast(0, lanes.width))

    assert "by twice" in plan_of(model, X, dynamic_shapes=DYNAMIC)
    compiled = torchlin.compile(model, (X,), dynamic_shapes=DYNAMIC, threads=2)
    x = torch.randn(9, 5)
    assert_same(compiled(x), portable(x))
    assert_same(compiled(x), (x.t() * 2 + 15).roll(-1, 0))


def test_the_cache_knows_a_kernel_by_the_code_that_it_emits(negated, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHLIN_CACHE", str(tmp_path))
    assert_same(torchlin.compile(negated, (X,), threads=1)(X), -X)
    factors = [2.0]

    @torchlin.kernel("negate")
    def scaled(k, x, out):
        for lanes in k.vectors(12, 8):
            t.flat(out).store(lanes, t.exp(t.flat(x).load(lanes)) * factors[0])

    for factors[0] in 2.0, 3.0:
        assert_same(torchlin.compile(negated, (X,), threads=1)(X), X.exp() * factors[0])


def test_an_op_that_is_kept_with_its_body_can_get_a_kernel():
    model = Function(lambda x: torch.tanh(x) + x)
    options = {
        "dynamic_shapes": DYNAMIC,
        "passes": ["torchlin-keep-as-calls{ops=aten.tanh bodies}"],
    }

    @torchlin.kernel("aten.tanh")
    def tanh(k, x, out, **attributes):
        for lanes in k.vectors(t.flat(x).shape[0], k.machine.lanes):
            t.flat(out).store(lanes, t.tanh(t.flat(x).load(lanes)))

    assert "by tanh" in plan_of(model, X, **options)
    assert_same(torchlin.compile(model, (X,), threads=1, **options)(X), model(X))


def test_a_kept_op_without_a_rule_has_the_sizes_that_pytorch_traced():
    @torch.library.custom_op("test_kernels::odd", mutates_args=())
    def odd(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    odd.register_fake(torch.empty_like)
    passes = ["torchlin-keep-as-calls{ops=test_kernels.odd}"]
    model = Function(lambda x: odd(x) + x)
    text = str(torchlin.lower(model, (X,), dynamic_shapes=DYNAMIC, passes=passes, guards=False))
    assert "call @test_kernels_odd" in text and "broadcast" not in text and "extract" not in text


def test_a_kernel_that_declines_leaves_the_composite_to_the_next(negated):
    @torchlin.kernel("negate")
    def picky(k, x, out):
        raise t.Decline("not on Fridays")

    assert "no picky: not on Fridays" in plan_of(negated, X)
    assert_same(torchlin.compile(negated, (X,), threads=1)(X), -X)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda k, x: None, "does not fit negate: too many positional arguments"),
        (lambda k, x, out: x, "must store its results"),
        (lambda k, x, out: out[0].store(FOUR, t.zeros(4) + t.zeros(8)), "invalid IR"),
        (lambda k, x, out: out.store(FOUR, t.zeros(4)), "has 2 axes"),
        (lambda k, x, out: out[0].store(FOUR, t.zeros(4, "f64")), "not 4 lanes of f64"),
        (lambda k, x, out: out[0].store(FOUR, t.zeros(8)), "8 lanes"),
        (lambda k, x, out: x[0].store(FOUR, t.zeros(4)), "writes to an operand"),
        (lambda k, x, out: None, "result 0 is never stored to"),
        (lambda k, x, out: x[3], "operand 0 is accessed outside an axis of size 3"),
        (lambda k, x, out: x[0].load(t.Lanes(1, 4)), "outside an axis of size 4"),
        (lambda k, x, out: x[0, 0], r"test_kernels.py:\d+: .* no axis left"),
        (lambda k, x, out: [range(i) for i in k.range(9)], "loop with k.range"),
        (lambda k, x, out: out[0].store(FOUR, x[0].load(FOUR).apply("math.log")), "C library"),
        (lambda k, x, out: out[0].store(FOUR, [x[i].load(FOUR) for i in k.range(3)][-1]), "k.var"),
    ],
)
def test_a_mistake_in_a_kernel_is_named(negated, function, message):
    torchlin.kernel("negate")(function)
    with pytest.raises(KernelError, match=message):
        torchlin.compile(negated, (X,))


def test_a_config_is_forced_for_the_gemms_that_it_picks():
    model = torch.nn.Sequential(torch.nn.Linear(64, 96), torch.nn.Linear(96, 48)).eval()
    x = torch.randn(40, 64)
    torchlin.gemm_config(lambda gemm: {"mr": 3, "nr": 8} if (gemm.k, gemm.n) == (64, 96) else None)
    first, second = (line for line in plan_of(model, x).splitlines() if "matmul" in line)
    assert " 3x8 " in first and " 3x8 " not in second
    np.testing.assert_allclose(torchlin.compile(model, (x,))(x), model(x).detach(), atol=1e-5)
    torchlin.gemm_config(lambda gemm: {"mr": "3"})
    with pytest.raises(KernelError, match="mr is from 1 to 32, and not '3'"):
        torchlin.compile(model, (x,))
