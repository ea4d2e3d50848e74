"""``state=`` and ``session()``. The reference feeds ONNX Runtime its own outputs."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import onnx
import torchlin
from support.host import HOST
from support.with_onnx import assert_same, model, node
from torchlin.api import with_state
from torchlin.cli.commands import run_command
from torchlin.compiler.options import Options
from torchlin.compiler.scheduling import planned
from torchlin.errors import InputError, RunError, UsageError
from torchlin.frontends import import_model
from torchlin.system.targets import find_target

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.standard_normal(shape, np.float32)


def zeros(*shape):
    return np.zeros(shape, np.float32)


class Reference:
    def __init__(self, proto, pairs, **state):
        self.session = onnxruntime.InferenceSession(proto.SerializeToString())
        self.pairs, self.state = pairs, state

    def __call__(self, *args):
        names = [x.name for x in self.session.get_inputs() if x.name not in self.pairs]
        values = self.session.run(None, dict(zip(names, args, strict=True)) | self.state)
        results = dict(zip([x.name for x in self.session.get_outputs()], values, strict=True))
        self.state = {old: results[new] for old, new in self.pairs.items()}
        return [x for name, x in results.items() if name not in self.pairs.values()]


def plan_of(proto, pairs):
    module = with_state(import_model(proto), tuple(pairs.items()), Options(find_target("cpu")))
    return planned(module.operation, HOST)


def copies_in(proto, pairs):
    """The states that a call makes anew, as opposed to writing into them."""
    (function,) = plan_of(proto, pairs).functions
    return {x.value.name for x in function.outputs} & set(pairs.values())


STREAM = {"past": "all", "h": "next", "window": "slid", "latest": "newest"}


def stream_model():
    """A cache that grows, a hidden state, a sliding window, and a state that is an input."""
    nodes = [
        node("Gather", "table ids", "rows"),
        node("Add", "rows x", "new"),
        node("Concat", "past new", "all", axis=1),
        node("ReduceSum", "all one", "total", keepdims=0),
        node("ReduceSum", "past one", "before", keepdims=0),
        node("Sum", "total before h latest", "mixed"),
        node("Tanh", "mixed", "next"),
        node("Concat", "window new", "wide", axis=1),
        node("Slice", "wide back end one", "slid"),
        node("ReduceSum", "x one", "newest", keepdims=0),
    ]
    nodes += [node("Identity", "next", "y"), node("Identity", "slid", "z")]
    shapes = {"past": ["b", "past", 4], "x": ["b", "n", 4], "h": ["b", 4], "ids": ["b", "n"]}
    shapes |= {"window": ["b", "kept", 4], "latest": ["b", 4]}
    inputs = dict.fromkeys(shapes, zeros()) | {"ids": np.int64(0)}
    constants = {"table": floats(9, 4) / 30, "one": [1], "back": [-3], "end": [2**40]}
    return model(nodes, inputs, constants, outputs="all y next slid z newest", shapes=shapes)


def stream_reference(batch):
    empty, flat = zeros(batch, 0, 4), zeros(batch, 4)
    return Reference(PROTO, STREAM, past=empty, h=flat, window=empty, latest=flat)


PROTO = stream_model()


def tokens(batch, count):
    return floats(batch, count, 4) / 30, RNG.integers(0, 9, (batch, count))


def follow(session, reference, batch, *counts):
    for count in counts:
        given = tokens(batch, count)
        results = session(*given)
        assert_same(results, reference(*given))
        for x in (*results, given[0]):  # They are the caller's.
            x[...] = np.nan


@pytest.fixture(scope="module")
def stream():
    return torchlin.compile(PROTO, state=STREAM, threads=2)


def test_a_session_feeds_the_outputs_back_and_outgrows_its_room(stream):
    session = stream.session()
    assert [x.name for x in session.signature.inputs] == ["x", "ids"]
    assert [x.name for x in session.signature.outputs] == ["y", "z"]
    follow(session, stream_reference(2), 2, 1, 3, 0, 252, 1, 1, 900, *[1] * 12)
    session.reset()
    follow(session, stream_reference(3), 3, 2, 1)


def test_only_what_is_appended_is_written():
    assert copies_in(PROTO, STREAM) == {"next", "slid", "newest"}


def test_the_model_itself_still_takes_and_gives_everything(stream):
    assert [x.name for x in stream.signature.inputs] == [
        "past",
        "x",
        "h",
        "ids",
        "window",
        "latest",
    ]
    x, ids = tokens(2, 300)
    inputs = [floats(2, 600, 4), x, floats(2, 4), ids, floats(2, 1, 4), floats(2, 4)]
    before = inputs[0].copy()
    assert_same(stream(*inputs), Reference(PROTO, {})(*inputs), atol=1e-4)
    np.testing.assert_array_equal(inputs[0], before)
    with pytest.raises(InputError, match=r"'past' must be float32\[b,past,4\]"):
        stream(floats(2, 4), *inputs[1:])


def test_sessions_run_side_by_side(stream):
    steps = [[tokens(batch, 20) for _ in range(30)] for batch in (1, 2, 3)]

    def last(each):
        session = stream.session()
        return [session(*given) for given in each][-1]

    with ThreadPoolExecutor(3) as pool:
        for batch, each, got in zip((1, 2, 3), steps, pool.map(last, steps), strict=True):
            reference = stream_reference(batch)
            assert_same(got, [reference(*given) for given in each][-1], atol=1e-4)


def test_a_call_that_fails_leaves_what_is_appended_to_as_it_was(stream):
    session, reference = stream.session(), stream_reference(2)
    follow(session, reference, 2, 3)
    with pytest.raises(RunError, match="out of range"):
        session(floats(2, 1, 4), np.int64([[1], [9]]))
    with pytest.raises(InputError, match="was 2 in the session's first call: reset"):
        session(*tokens(1, 1))
    with pytest.raises(InputError, match="missing 'ids'"):
        session(floats(2, 1, 4))
    follow(session, reference, 2, 1)


def test_state_survives_save_load_and_pickle(stream, tmp_path):
    stream.save(tmp_path / "stream.vmfb")
    for again in torchlin.load(tmp_path / "stream.vmfb"), pickle.loads(pickle.dumps(stream)):
        follow(again.session(), stream_reference(1), 1, 2, 1)
    session, reference = stream.session(), stream_reference(2)
    follow(session, reference, 2, 5)
    copy, state = pickle.loads(pickle.dumps(session)), reference.state
    follow(session, reference, 2, 1)
    reference.state = state
    follow(copy, reference, 2, 2)
    code = "import sys, torchlin; torchlin.load('stream.vmfb').session(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "torchlin.compiler" not in loaded


@pytest.mark.full
def test_without_the_schedule_the_state_goes_around():
    compiled = torchlin.compile(PROTO, state=STREAM, schedule=False)
    follow(compiled.session(), stream_reference(2), 2, 2, 1, 4)


SCATTERS = {name: f"{name}_new" for name in ("linear", "ring", "points", "elements", "read", "sum")}


def scatter_model():
    nodes = [
        node("TensorScatter", "linear x at", "linear_new", axis=1),
        node("Mul", "at three", "far"),
        node("TensorScatter", "ring x far", "ring_new", axis=1, mode="circular"),
        node("ScatterND", "points where x", "points_new"),
        node("ScatterElements", "elements places x", "elements_new", axis=1),
        node("ScatterND", "read where x", "read_new"),
        node("ScatterND", "sum where x", "sum_new", reduction="add"),
        node("Concat", "read " + " ".join(SCATTERS.values()), "y", axis=0),
    ]
    inputs = dict(zip(("x", "at", "where", "places"), writes(0), strict=True))
    inputs |= dict.fromkeys(SCATTERS, zeros(2, 6, 4))
    outputs = " ".join(["y", *SCATTERS.values()])
    return model(nodes, inputs, {"three": np.int64(3)}, outputs=outputs, opset=24)


def writes(start):
    where = np.int64([[[b, (start + n) % 6 - 6 * n] for n in range(2)] for b in range(2)])
    return floats(2, 2, 4), np.int64([start, 4 - start]), where, RNG.integers(-6, 6, (2, 2, 4))


def test_scatters_write_in_place_unless_the_old_state_is_read():
    proto = scatter_model()
    assert copies_in(proto, SCATTERS) == {"read_new", "sum_new"}
    compiled = torchlin.compile(proto, state=SCATTERS, threads=1)
    session, state = compiled.session(), dict.fromkeys(SCATTERS, zeros(2, 6, 4))
    reference = Reference(proto, SCATTERS, **state)
    for start in 0, 3, 1, 4:
        given = writes(start)
        assert_same(session(*given), reference(*given))
    inputs = [*writes(2), *(floats(2, 6, 4) for _ in SCATTERS)]
    before = [x.copy() for x in inputs]
    assert_same(compiled(*inputs), Reference(proto, {})(*inputs))
    assert_same(inputs, before, 0, 0)

    with pytest.raises(InputError):
        session(*writes(0)[::-1])
    assert_same(session(*given), reference(*given))
    with pytest.raises(RunError, match="does not fit the cache, in a write to the state 'linear'"):
        session(*writes(5))
    assert_same(session(*given), reference(*given))
    session.reset()
    assert_same(session(*given), Reference(proto, SCATTERS, **state)(*given))


def test_group_query_attention_keeps_a_batch_of_caches_in_place():
    pairs = {f"past_key_values.0.{x}": f"present.0.{x}" for x in ("key", "value")}
    names, results = " ".join(pairs), " ".join(["y", *pairs.values()])
    heads = {"domain": "com.microsoft", "num_heads": 4, "kv_num_heads": 2}
    nodes = [node("GroupQueryAttention", f"q k v {names} last total", results, **heads)]
    shapes = {"q": ["b", "n", 64], "k": ["b", "n", 32], "v": ["b", "n", 32], "last": ["b"]}
    shapes |= {"total": [], **dict.fromkeys(pairs, ("b", 2, "past", 16))}
    inputs = dict.fromkeys(shapes, zeros()) | dict.fromkeys(("last", "total"), np.int32(0))
    proto = model(nodes, inputs, outputs=results, shapes=shapes)
    assert not copies_in(proto, pairs)
    session = torchlin.compile(proto, state="cache", threads=2).session()
    reference = Reference(proto, pairs, **dict.fromkeys(pairs, zeros(2, 2, 0, 16)))
    for count, ends in (254, [254, 100]), *((1, [255 + n, 101 + n]) for n in range(4)):
        given = [floats(2, count, size) for size in (64, 32, 32)]
        given += [np.int32(ends) - 1, np.array(ends[0], np.int32)]
        got, (expected,) = session(*given), reference(*given)
        assert_same(got[:, :100], [expected[:, :100]])


@pytest.mark.full
def test_a_function_that_is_left_to_iree_keeps_its_state_too(tmp_path):
    (path := tmp_path / "left.mlir").write_text("""
    func.func @main(%past: tensor<?xf32>, %x: tensor<2xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
      %all = tensor.concat dim(0) %past, %x : (tensor<?xf32>, tensor<2xf32>) -> tensor<?xf32>
      %same = func.call @blocks(%all) : (tensor<?xf32>) -> tensor<?xf32>
      return %all, %same : tensor<?xf32>, tensor<?xf32>
    }
    func.func private @blocks(%x: tensor<?xf32>) -> tensor<?xf32> {
      cf.br ^next
    ^next:
      return %x : tensor<?xf32>
    }""")
    session = torchlin.compile(path, state={"input_0": "output_0"}, threads=1).session()
    for n in range(0, 300, 2):
        everything = session(np.float32([n, n + 1]))
        np.testing.assert_array_equal(everything, np.arange(n + 2))
        everything[...] = np.nan


@pytest.mark.full
def test_a_name_that_the_cache_wrongly_shares_with_an_input():
    nodes = [node("Concat", "past x", "all", axis=0), node("ReduceSum", "all", "y")]
    shapes = {"past": ["n"], "x": ["n"]}
    proto = model(nodes, dict.fromkeys(shapes, zeros()), outputs="y all", shapes=shapes)
    session = torchlin.compile(proto, state={"past": "all"}, threads=1).session()
    assert [session(np.ones(n, np.float32)).item() for n in (2, 2, 300)] == [2, 4, 304]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ("cache", r"needs inputs 'past_key_values\.\*'.*takes 'past', 'x'"),
        ("hidden", "state must be 'cache', or a dict"),
        ({"h": 1}, "state must be 'cache', or a dict"),
        ({"g": "next"}, "state names 'g', but the inputs that are tensors are 'past'"),
        ({"h": "w"}, "state names 'w', but the outputs"),
        ({"h": "all"}, "output 'all'.* cannot feed input 'h'"),
    ],
)
def test_a_wrong_state_is_refused(state, message):
    with pytest.raises(UsageError, match=message):
        torchlin.compile(PROTO, state=state)


@pytest.mark.full
def test_the_command_line(tmp_path, capsys):
    onnx.save(PROTO, source := tmp_path / "stream.onnx")
    options = [word for pair in STREAM.items() for word in ("--state", "=".join(pair))]
    assert run_command(["plan", str(source), *options]) == 0
    assert "insert  past:f32" in capsys.readouterr().out
    saved, weights = str(tmp_path / "stream.vmfb"), str(tmp_path / "stream.irpa")
    assert run_command(["compile", str(source), "-o", saved, "--weights", weights, *options]) == 0
    follow(torchlin.load(saved, weights=weights).session(), stream_reference(1), 1, 2, 1)
    assert run_command(["compile", str(source), "-o", saved, "--state", "h"]) == 2
    assert "--state takes INPUT=OUTPUT" in capsys.readouterr().err
