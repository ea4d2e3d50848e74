"""Calls of the schedule's code, which never go through IREE's virtual machine."""

import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest
import torch

import torchlin
from support.with_mlir import ADD, compile_text
from support.with_onnx import assert_same, model, node
from torchlin.errors import InputError, RunError
from torchlin.runtime import instance, numpy_host
from torchlin_ir import abi


def rows(count, seed):
    return np.random.default_rng(seed).standard_normal((count, 4), np.float32)


def parsed(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + text)


@pytest.fixture(params=["Python", "IREE"])
def host(request, monkeypatch):
    """Either host gives the same values. IREE's serves code of another version of the ABI."""
    if request.param == "IREE":
        monkeypatch.setattr(abi, "VERSION", -1)
    monkeypatch.setattr(instance, "NativeFunction" if request.param == "IREE" else "VmModule", None)


@pytest.fixture
def add(host):
    return compile_text(ADD, threads=2)


def test_each_call_has_results_of_its_own_whatever_sizes_came_before(add):
    counts = [3, 3, 3, 1, 3, 0, 0, 3, 5000, 5000, 3, 2, 2, 5000]
    pairs = [(rows(count, n), rows(2 * count, n + 1)[::-2]) for n, count in enumerate(counts)]
    assert_same([add(*pair) for pair in pairs], [x + y for x, y in pairs], 0, 0)


def off_alignment(x, shift):
    return np.frombuffer(bytes(shift) + x.tobytes(), x.dtype, offset=shift).reshape(x.shape)


def test_an_array_may_be_stored_in_any_way(add):
    ways = [np.copy, np.asfortranarray, lambda x: x[::-1].copy()[::-1], lambda x: x.astype(">f4")]
    ways += [lambda x: off_alignment(x, 4), lambda x: off_alignment(x, 1)]
    ways += [lambda x: pickle.loads(pickle.dumps(x))]
    for count in 3, 5000:
        for n, stored in enumerate(ways):
            assert_same(add(stored(x := rows(count, n)), x), [2 * x], 0, 0)


def test_a_call_without_memory_for_its_result_is_refused(monkeypatch):
    compiled, x = compile_text(ADD), rows(5000, 0)
    monkeypatch.setattr(numpy_host, "_LINE_BYTES", 2**50)
    with pytest.raises(RunError, match=r"out of memory for output 'sum' of float32\[5000,4\]"):
        compiled(x, x)
    assert_same(compiled(x[:3], x[:3]), [2 * x[:3]], 0, 0)


def test_a_result_gives_up_its_memory_only_with_its_last_view():
    compiled, x = compile_text(ADD), rows(5000, 0)
    views = [lambda y: y[1:].T, memoryview, torch.from_numpy, torch.from_dlpack]
    held = [view(compiled(x, x)) for view in views]
    addresses = {compiled(x, -x).ctypes.data for _ in range(9)}
    assert len(addresses) == 1
    for view, y in zip(views, held, strict=True):
        np.testing.assert_array_equal(y, view(x + x))


def test_functions_of_one_module_take_turns(host):
    def text(name, op):
        return (
            f"func.func @{name}(%x: tensor<3x4xf32>) -> tensor<3x4xf32> {{\n"
            f"  %y = linalg.{op} ins(%x, %x : tensor<3x4xf32>, tensor<3x4xf32>)"
            " outs(%x : tensor<3x4xf32>) -> tensor<3x4xf32>\n  return %y : tensor<3x4xf32>\n}\n"
        )

    twice = compile_text(text("main", "add") + text("square", "mul"))
    square = twice.function("square")
    for n in range(8):
        x, is_square = rows(3, n), n // 2 % 2
        assert_same((square if is_square else twice)(x), [x * x if is_square else x + x], 0, 0)


def test_wrong_inputs_are_refused_after_right_ones(add):
    x = rows(3, 0)
    for wrong in x.astype(np.float64), x[:1], x[0], np.ma.masked_less(x, 0):
        assert_same(add(x, x), [2 * x], 0, 0)
        with pytest.raises(InputError):
            add(x, wrong)
    with pytest.raises(RunError, match="x starts too high"):
        add(x + 2000, x)
    assert_same(add(x, x), [2 * x], 0, 0)


def test_concurrent_callers_get_their_own_results(add):
    inputs = [rows(2 + n // 40 % 2 * 9000, n) for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(add, inputs, inputs)), [2 * x for x in inputs], 0, 0)


def test_a_dropped_model_is_freed_without_the_garbage_collector():
    compiled, x = compile_text(ADD, threads=2), rows(9000, 0)
    compiled(x, x)
    data = weakref.ref(compiled._artifact.data)
    del compiled
    assert data() is None


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([node("Neg", "x"), node("ArgMax", "k", "z", axis=1)], lambda x: [-x, [[1]]]),
        ([node("Neg", "x"), node("Identity", "y", "z")], lambda x: [-x, -x]),
        ([node("Identity", "x"), node("Neg", "x", "z")], lambda x: [x, -x]),
        ([node("Relu", "x"), node("NonZero", "y", "z")], lambda x: [x.clip(0), np.nonzero(x > 0)]),
    ],
    ids=["a constant", "one result twice", "an input", "sizes from data"],
)
def test_each_kind_of_result(host, nodes, expected):
    proto = model(nodes, {"x": rows(9, 0)}, {"k": np.float32([[0, 1]])}, outputs="y z")
    compiled = torchlin.compile(proto, threads=1)
    for n in 0, 0, 1, 2, 2, 3:
        results = compiled(x := rows(9, n))
        assert_same(results, list(map(np.array, expected(x))), 0, 0)
        for result in results:
            result.fill(9)


def test_random_numbers_go_on_from_their_seed(host):
    proto, x = model([node("RandomUniformLike", "x")], {"x": rows(1, 0)}), rows(1, 0)
    models = [torchlin.compile(proto, threads=1, seed=seed) for seed in (2**64 - 1, 2**64 - 1, 0)]
    first, again, other = ([each(x).tobytes() for _ in range(5)] for each in models)
    assert first == again and len({*first, *other}) == 10


def test_the_host_in_iree_takes_more_ports_than_a_dispatch_has_bindings(host):
    inputs = {f"x{n}": rows(3, n) for n in range(40)}
    nodes = [node("Sub", f"x{n} x{39 - n}", f"y{n}") for n in range(40)]
    outputs, shapes = " ".join(f"y{n}" for n in range(40)), dict.fromkeys(inputs, ("n", 4))
    compiled = torchlin.compile(model(nodes, inputs, outputs=outputs, shapes=shapes))
    assert_same(compiled(**inputs), [rows(3, n) - rows(3, 39 - n) for n in range(40)], 0, 0)


POSITIONS = """g (float[1,n,4] text) => (float[1,n,4] y)
    <float[1,3,4] table = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}> {
  [add_positions] y = Add(text, table)
}"""


@pytest.mark.parametrize("schedule", [True, False])
def test_an_error_names_the_node_and_the_sizes(schedule):
    compiled = torchlin.compile(parsed(POSITIONS), schedule=schedule)
    with pytest.raises(RunError) as caught:
        compiled(np.zeros((1, 5, 4), np.float32))
    needs = ", needs 5 == 3 or 5 == 1" * schedule
    assert str(caught.value) == (
        f"the model stopped: sizes that must broadcast differ (at add_positions{needs}); "
        "input 'text' is float32[1,5,4]"
    )
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), RunError)
