"""``torchlin.InferenceSession`` beside ONNX Runtime's, on the same models and calls."""

import os
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import torchlin
from support.with_onnx import assert_same
from torchlin.errors import InputError, LoweringError, ModelError, RunError, UsageError

CPU = "CPUExecutionProvider"
X = np.float32([[-1, 0, 2], [3, -4, 5]])
FEEDS = {"x": X, "k": np.array(4)}
PLAIN = """g (float[batch,3] x, float[3] w, int64 k) => (float[batch,3] y, int64 m)
    <float[3] w = {1, 2, 3}> { y = Add(x, w)  m = Neg(k) }"""


def proto(text, ir_version=10):
    header = f'<ir_version: {ir_version}, opset_import: ["" : 21, "ai.onnx.ml" : 3]>'
    return onnx.parser.parse_model(header + text)


def ports(session):
    lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(x.name, x.type, x.shape) for x in each] for each in lists]


class Pair:
    """Our session and ONNX Runtime's, which describe the model alike."""

    def __init__(self, model):
        source = proto(model).SerializeToString() if isinstance(model, str) else model
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        kinds = torchlin.InferenceSession, onnxruntime.InferenceSession
        self.ours, self.theirs = (kind(source, options, providers=[CPU]) for kind in kinds)
        assert ports(self.ours) == ports(self.theirs)

    def check(self, feeds, names=None):
        results = self.ours.run(names, feeds)
        assert type(results) is list
        assert_same(results, self.theirs.run(names, feeds))
        return results


@pytest.fixture(scope="module")
def plain():
    return Pair(PLAIN)


@pytest.mark.parametrize("names", [None, [], ["m"], ["m", "y"], ("y",)])
def test_outputs_come_in_the_order_of_their_names(plain, names):
    plain.check(FEEDS, names)


@pytest.mark.parametrize(
    "change",
    [
        {"x": [[1, 2, 3]]},
        {"x": [X[0], X[1]]},
        {"x": X[::-1, ::-1]},
        {"x": X[:0]},
        {"x": onnxruntime.OrtValue.ortvalue_from_numpy(X)},
        {"w": None, "unknown": None},
        {"k": np.array([1, 2])},
    ],
    ids=["list", "rows", "strided", "empty", "OrtValue", "None", "vector for a scalar"],
)
def test_inputs_take_the_forms_that_onnx_runtime_takes(plain, change):
    plain.check(FEEDS | change)


def test_an_initializer_is_overridden_for_one_call(plain):
    for feeds in FEEDS | {"w": X[0]}, FEEDS, {"w": X[1]} | FEEDS:
        plain.check(feeds)


def test_an_old_file_has_no_initializer_to_override():
    pair = Pair(proto(PLAIN, ir_version=3).SerializeToString())
    with pytest.raises(InputError, match="no input 'w'"):
        pair.ours.run(None, FEEDS | {"w": X[0]})


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (None, FEEDS | {"x": X.astype(np.float64)}, r"'x' must be float32\[batch,3\]"),
        (None, FEEDS | {"x": X[:, :2]}, r"'x' must be float32\[batch,3\]"),
        (None, FEEDS | {"x": X[0]}, r"'x' must be float32\[batch,3\]"),
        (None, FEEDS | {"x": [[1, 2, 3], [4]]}, "'x' is no array of float32"),
        (None, FEEDS | {"z": X}, "no input 'z'"),
        (None, FEEDS | {"x": None}, "missing 'x'"),
        (None, [X], "must map names to values"),
        (["x"], FEEDS, "no output 'x'"),
        ("y", FEEDS, "a list of names"),
    ],
)
def test_a_call_that_onnx_runtime_refuses_is_refused(plain, names, feeds, message):
    with pytest.raises(Exception):  # noqa: B017  Its errors have no common base.
        plain.theirs.run(names, feeds)
    with pytest.raises(InputError, match=message):
        plain.ours.run(names, feeds)


def test_a_missing_input_is_a_value_error(plain):
    for session in plain.ours, plain.theirs:
        with pytest.raises(ValueError, match="'k'"):
            session.run(None, {"x": X, "w": X[0]})


def test_each_result_has_memory_of_its_own():
    pair = Pair(
        "g (float[2,3] x) => (float[2,3] y, float[2,3] z) { y = Identity(x) z = Identity(y) }"
    )
    arrays = [X, *pair.check({"x": X}, ["y", "z", "y"]), *pair.check({"x": X})]
    assert all(x.flags.writeable for x in arrays)
    assert sum(np.shares_memory(a, b) for a in arrays for b in arrays) == len(arrays)


def test_outputs_are_described_where_the_file_does_not():
    Pair("""g (float[a,3] x) => (y, float[b,c] z, float[?,?] v)
        { y = Shape(x)  z = Neg(x)  v = Concat<axis=0>(x, x) }""")


def test_metadata_and_providers(tmp_path):
    model = proto(PLAIN)
    for version in None, 3:
        onnx.save(model, tmp_path / "model.bin", format="protobuf")
        pair = Pair(tmp_path / "model.bin")
        theirs = pair.theirs.get_modelmeta()
        wanted = {name: getattr(theirs, name) for name in dir(theirs) if name[0] != "_"}
        assert vars(pair.ours.get_modelmeta()) == wanted, version
        model.producer_name, model.domain, model.model_version = "maker", "org.example", 3
        model.doc_string, model.graph.doc_string = "of the model", "of the graph"
        onnx.helper.set_model_props(model, {"labels": "a\nb"})
    for name in "get_providers", "get_provider_options", "end_profiling":
        assert getattr(pair.ours, name)() == getattr(pair.theirs, name)()


def test_sequences_and_optionals_compile_once_for_all_lengths(planned_modes):
    pair = Pair("""g (seq(float[n]) x, optional(float[2]) o) => (seq(float[n]) y, bool has)
        { y = Identity(x)  has = OptionalHasElement(o) }""")
    for items in [X[0]], [X[0], X[1, :2], X[1, :0]]:
        pair.check({"x": items})
    assert len(planned_modes) == 1
    pair.check({"x": [X[0]], "o": X[0, :2]})


@pytest.mark.parametrize(
    ("key", "attribute", "entries"),
    [
        ("int64", "int64_vocabulary = [7, 3]", {3: 1.5, 9: 2.0}),
        ("string", 'string_vocabulary = ["b", "a"]', {"a": 1.5, "other": 2.0}),
    ],
)
def test_maps_go_in_and_come_out(key, attribute, entries):
    pair = Pair(f"""g (map({key}, float) x) => (seq(map(int64, float)) y) {{
        row = ai.onnx.ml.DictVectorizer<{attribute}>(x)
        negated = Neg(row)
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [5, 6]>(negated) }}""")
    assert pair.check({"x": entries}) == [[{5: 0, 6: -1.5}]]
    for wrong in {1.5: 1.0}, [entries, entries], X:
        with pytest.raises(InputError, match="must be one dict"):
            pair.ours.run(None, {"x": wrong})


def test_an_input_without_a_rank_compiles_once_for_each(planned_modes):
    pair = Pair("g (float[] x) => (float[] y) { y = Relu(x) }")
    for x in X, X[:1], X.T, X[0]:
        pair.check({"x": x})
    assert len(planned_modes) == 2


def test_a_rank_may_depend_on_a_value_of_a_model_with_external_data(tmp_path):
    model = proto("""g (float[n,3] x, bool c) => (float[] y) {
        s = Add(x, w)
        y = If<then_branch = a () => (float[] p) { p = ReduceSum<keepdims=0>(s) },
               else_branch = b () => (float[] q) { q = Neg(s) }>(c) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(X[0], "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    pair = Pair(tmp_path / "m.onnx")
    for flag in True, False, True:
        pair.check({"x": X, "c": np.array(flag)})
    (tmp_path / "m.onnx").unlink()
    pair.check({"x": X + 1, "c": np.array(False)})
    with pytest.raises(ModelError, match="has changed or is gone"):
        pair.ours.run(None, {"x": X[:1], "c": np.array(False)})


def test_threads_may_share_a_session(plain):
    def call(n):
        return plain.ours.run(["y"], FEEDS | {"x": np.repeat(X, n, 0), "w": X[0] * n})[0]

    with ThreadPoolExecutor(4) as pool:
        for n, y in enumerate(pool.map(call, range(40))):
            assert_same([y], [np.repeat(X, n, 0) + X[0] * n])


def test_run_async_reports_results_and_errors(plain):
    calls = queue.Queue()
    plain.ours.run_async(["m"], FEEDS, lambda *given: calls.put(given), "mine")
    assert calls.get(timeout=60) == ([-4], "mine", "")
    plain.ours.run_async(["nothing"], FEEDS, lambda *given: calls.put(given), None)
    assert "no output 'nothing'" in calls.get(timeout=60)[2]


def test_options_reach_the_compiler(write_model, planned_modes):
    for asked, threads in (0, None), (1, 1):
        options = SimpleNamespace(intra_op_num_threads=asked)
        session = torchlin.InferenceSession(write_model(), options, precision="high")
        assert session._variants.declared._threads == threads
        assert session.get_session_options() is options
    assert planned_modes == [("high", None)]


def test_what_cannot_be_honoured_is_refused(plain, write_model, tmp_path):
    path = write_model()
    for name, value in ("enable_profiling", True), ("optimized_model_filepath", "fast.onnx"):
        setattr(options := onnxruntime.SessionOptions(), name, value)
        with pytest.raises(UsageError, match=name):
            torchlin.InferenceSession(path, options)
    for keywords, message in [
        ({"providers": ["CUDAExecutionProvider"]}, "has only the CPU"),
        ({"providers": CPU}, "must be a list"),
        ({"sess_options": [CPU]}, "must be a SessionOptions"),
        ({"read_config_from_model": 1}, "read_config_from_model"),
    ]:
        with pytest.raises(UsageError, match=message):
            torchlin.InferenceSession(path, **keywords)
    with pytest.warns(UserWarning, match="'CUDAExecutionProvider' is not available"):
        plain.ours.set_providers([("CUDAExecutionProvider", {"device_id": 0}), CPU])
    with pytest.raises(UsageError, match="call run"):
        plain.ours.io_binding()
    stop = onnxruntime.RunOptions()
    stop.terminate = True
    with pytest.raises(RunError, match="terminate"):
        plain.ours.run(None, FEEDS, stop)
    (tmp_path / "m.ort").write_bytes(b"ORTM")
    for source, message in [
        (b"abc", "the data is not an ONNX model"),
        (tmp_path / "none.onnx", "none.onnx"),
        (tmp_path / "m.ort", "own format"),
        (3, "a path or bytes"),
        (proto("g (string[2] x) => (y) { y = Identity(x) }").SerializeToString(), "STRING"),
        (proto("g (map(int64, float) x) => (y) { y = Identity(x) }").SerializeToString(), "a map"),
    ]:
        with pytest.raises(ModelError, match=message):
            torchlin.InferenceSession(source)
    with pytest.raises(LoweringError, match="NoSuchOp"):
        torchlin.InferenceSession(
            proto("g (float x) => (y) { y = NoSuchOp(x) }").SerializeToString()
        )


def test_a_second_process_starts_from_the_cache_and_without_onnx_runtime(write_model, tmp_path):
    script = """if True:
        import sys, numpy, torchlin, torchlin.api
        from pathlib import Path
        if sys.argv[2] == "second":
            torchlin.api.build = None
        for source in sys.argv[1], Path(sys.argv[1]).read_bytes():
            print(torchlin.InferenceSession(source).run(None, {"x": [[1, 2, 3, 4]]})[0][0, 0])
        assert "onnxruntime" not in sys.modules
    """
    environment = os.environ | {"TORCHLIN_CACHE": str(tmp_path / "cache")}
    path = write_model()
    for turn in "first", "second":
        said = subprocess.check_output([sys.executable, "-c", script, path, turn], env=environment)
        assert said.split() == [b"10.0", b"10.0"]
