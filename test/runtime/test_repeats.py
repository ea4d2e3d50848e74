"""Calls with the same shapes, which skip IREE's virtual machine."""

import multiprocessing
import pickle
import signal
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import torchlin
from support.with_mlir import ADD, compile_text
from support.with_onnx import assert_same, model, node
from torchlin.errors import InputError, RunError
from torchlin.runtime import devices, interrupts, repeats

CALLS = 2 * repeats._PATIENCE


def rows(count, seed):
    return np.random.default_rng(seed).standard_normal((count, 4), np.float32)


@pytest.fixture
def through_iree(monkeypatch):
    """A list with an item for each call that IREE gets. Every call counts as short."""
    calls, invoke = [], interrupts.Context.invoke
    monkeypatch.setattr(repeats, "_SHORT_SECONDS", 1e9)
    monkeypatch.setattr(interrupts.Context, "invoke", lambda *x: calls.append(invoke(*x)))
    return calls


@pytest.fixture
def add(through_iree):
    """It has a recording for three rows."""
    compiled = compile_text(ADD)
    for n in range(CALLS):
        compiled(rows(3, n), rows(3, n))
    through_iree.clear()
    return compiled


def test_each_call_has_results_of_its_own(add, through_iree):
    pairs = [(rows(3, n), rows(6, n + 1)[::-2]) for n in range(CALLS)]
    assert_same([add(*pair) for pair in pairs], [x + y for x, y in pairs], 0, 0)
    assert not through_iree


def test_an_unpickled_array_is_repeated_too(add, through_iree):
    x = pickle.loads(pickle.dumps(rows(3, 0)))
    assert_same(add(x, x), [2 * x], 0, 0)
    assert not through_iree


def test_other_shapes_come_between_and_then_take_over(add, through_iree):
    for count in [1, 3, 0, 3, 5000, 3, *[2] * CALLS, 3, *[0] * CALLS, *[5000] * CALLS]:
        x, y = rows(count, len(through_iree)), rows(count, 0)
        assert_same(add(x, y), [x + y], 0, 0)
    through_iree.clear()
    assert_same(add(y, y), [2 * y], 0, 0)
    assert not through_iree


@pytest.fixture
def long_calls(through_iree, monkeypatch):
    monkeypatch.setattr(repeats, "_SHORT_SECONDS", 0)
    return through_iree


def off_alignment(x, shift):
    return np.frombuffer(bytes(shift) + x.tobytes(), x.dtype, offset=shift).reshape(x.shape)


@pytest.mark.parametrize(
    "stored",
    [
        np.copy,
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: off_alignment(x, 4),
        lambda x: off_alignment(x, 1),
        lambda x: x.astype(">f4"),
        lambda x: pytest.importorskip("torch").from_numpy(x),
    ],
    ids=["plain", "columns", "backward", "read-only", "odd address", "big-endian", "torch"],
)
def test_large_arrays_are_read_where_they_lie(long_calls, stored):
    nodes = [node("Neg", "x"), node("ReduceMax", "x", "top"), node("Add", "x k", "z")]
    proto = model(nodes, {"x": rows(5000, 0), "k": rows(1, 0)}, outputs="y top z")
    compiled, pairs = torchlin.compile(proto, threads=1), []
    for n in range(6):
        if n == 2:
            long_calls.clear()
        x, k = rows(5000, n), rows(1, n)
        pairs.append((compiled(stored(x), k), [-x, x.max(keepdims=True), x + k]))
    for results, expected in pairs:
        assert_same([np.asarray(y) for y in results], expected, 0, 0)
    assert not long_calls


def test_a_long_call_needs_no_second_arena(long_calls):
    compiled = torchlin.compile(model([node("Neg", "x")], {"x": rows(5000, 0)}), threads=1)
    long_calls.clear()
    for n in range(6):
        assert_same(compiled(x := rows(5000, n)), [-x], 0, 0)
    assert len(long_calls) == 2
    assert len(compiled._engine.open().idle) == 1


def test_a_call_without_memory_for_its_result_goes_through_iree(long_calls, monkeypatch):
    compiled, x, empty = compile_text(ADD), rows(5000, 0), devices.CpuDevice.empty
    monkeypatch.setattr(devices.CpuDevice, "empty", lambda self, _, *x: empty(self, (2**50,), *x))
    for _ in range(4):
        assert_same(compiled(x, x), [2 * x], 0, 0)


def test_long_calls_stay_with_the_workers(long_calls):
    compiled, x = compile_text(ADD, threads=2), rows(3, 0)
    for _ in range(CALLS):
        long_calls.clear()
        assert_same(compiled(x, x), [2 * x], 0, 0)
        assert long_calls


def test_a_signal_stops_a_repeated_call(long_calls):
    compiled, x = compile_text(ADD), rows(5000, 0)
    compiled(x, x), compiled(x, x)
    (context,) = compiled._engine.open().idle
    recording, deadline = context.latest[1], time.monotonic() + 60

    def enter_late(address, enter=recording.enter):
        signal.raise_signal(signal.SIGINT)
        while not context.stop[0] and time.monotonic() < deadline:
            time.sleep(0.001)
        enter(address)

    recording.enter = enter_late
    long_calls.clear()
    earlier = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        assert_same(compiled(x, -3 * x), [x - 3 * x], 0, 0)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert len(long_calls) == 1  # Since the handler has raised nothing, the call started again.


def test_functions_of_one_module_take_turns(long_calls):
    def text(name, op):
        return (
            f"func.func @{name}(%x: tensor<3x4xf32>) -> tensor<3x4xf32> {{\n"
            f"  %y = linalg.{op} ins(%x, %x : tensor<3x4xf32>, tensor<3x4xf32>)"
            " outs(%x : tensor<3x4xf32>) -> tensor<3x4xf32>\n  return %y : tensor<3x4xf32>\n}\n"
        )

    twice = compile_text(text("main", "add") + text("square", "mul"))
    square = twice.function("square")
    for n in range(CALLS):
        x, is_square = rows(3, n), n // 4 % 2
        assert_same((square if is_square else twice)(x), [x * x if is_square else x + x], 0, 0)


def test_inputs_and_checks_are_refused_as_ever(add):
    x = rows(3, 0)
    for wrong in x.astype(np.float64), x[:1], x[0], np.ma.masked_less(x, 0):
        with pytest.raises(InputError):
            add(x, wrong)
    with pytest.raises(RunError, match="x starts too high"):
        add(x + 2000, x)
    for _ in range(CALLS):
        assert_same(add(x, x), [2 * x], 0, 0)


def test_concurrent_callers_get_their_own_results(add):
    inputs = [rows(2 + n // 40 % 2, n) for n in range(400)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(add, inputs, inputs)), [2 * x for x in inputs], 0, 0)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_goes_on_and_a_dropped_model_is_freed(through_iree):
    compiled, x = compile_text(ADD), rows(3, 0)

    def call(compiled):
        for _ in range(CALLS):
            assert_same(compiled(x, x), [2 * x], 0, 0)

    call(compiled)
    child = multiprocessing.get_context("fork").Process(target=call, args=[compiled])
    child.start()
    child.join(60)
    assert child.exitcode == 0
    engine = weakref.ref(compiled._engine)
    del compiled
    assert engine() is None


@pytest.mark.parametrize(
    ("nodes", "expected", "is_repeated"),
    [
        ([node("Neg", "x"), node("ArgMax", "k", "z", axis=1)], lambda x: [-x, [[1]]], True),
        ([node("Neg", "x"), node("Identity", "y", "z")], lambda x: [-x, -x], None),
        ([node("Identity", "x"), node("Neg", "x", "z")], lambda x: [x, -x], None),
        (
            [node("Relu", "x"), node("NonZero", "y", "z")],
            lambda x: [x.clip(0), np.nonzero(x > 0)],
            False,
        ),
    ],
    ids=["a constant", "one result twice", "an input", "sizes from data"],
)
def test_each_kind_of_result(through_iree, nodes, expected, is_repeated):
    proto = model(nodes, {"x": rows(2, 0)}, {"k": np.float32([[0, 1]])}, outputs="y z")
    compiled = torchlin.compile(proto, threads=1)
    for n in range(CALLS):
        results = compiled(x := rows(2, n))
        assert_same(results, list(map(np.array, expected(x))), 0, 0)
        for result in results:
            result.fill(9)
    assert is_repeated in (None, len(through_iree) < CALLS)


def test_random_numbers_go_on(through_iree):
    compiled = torchlin.compile(
        model([node("RandomUniformLike", "x")], {"x": rows(1, 0)}), threads=1
    )
    assert len({compiled(rows(1, 0)).tobytes() for _ in range(CALLS)}) == CALLS
