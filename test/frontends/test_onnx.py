"""ONNX files as they come, and as they should not."""

import re
import tracemalloc

import numpy as np
import pytest

import onnx
import torchlin
from onnx import TensorProto, helper, numpy_helper
from support.with_onnx import assert_same, check_model, model, node
from torchlin.errors import InputError, ModelError
from torchlin_conversion import limits
from torchlin_conversion.report import LoweringError, RuleError

X = np.arange(6, dtype=np.float32).reshape(2, 3)
W = np.linspace(-1, 1, 900, dtype=np.float32).reshape(3, 300)


def product(**options):
    return model([node("MatMul", "x w")], {"x": X}, {"w": W}, **options)


def saved_with_data(folder, proto=None):
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    onnx.save(
        proto or product(), path, save_as_external_data=True, location="w.bin", size_threshold=0
    )
    return path


def with_external_entry(path, **entries):
    proto = onnx.load(path, load_external_data=False)
    for entry in proto.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(proto.SerializeToString())
    return path


def function(name, nodes, inputs="a", outputs="b", opset=21, **options):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function(
        "local", name, inputs.split(), outputs.split(), nodes, imports, **options
    )


def call(name, inputs, outputs="y", **attributes):
    return node(name, inputs, outputs, domain="local", **attributes)


def refused(source, pattern, kind=ModelError, args=()):
    with pytest.raises(kind, match=pattern) as caught:
        torchlin.lower(source, args)
    assert len(str(caught.value)) < 600
    assert str(caught.value).replace("\n", "").isprintable()


def test_a_careless_file_compiles():
    """Unsorted and dead nodes, stale types, odd names, listed and sparse weights, a spare input."""
    odd = 'a/b "c"\\é\n\x1b'
    nodes = [
        node("Add", "p s"),
        helper.make_node("MatMul", [odd, "w"], ["p"], name=odd),
        node("NoSuchOp", "p", "dead"),
    ]
    proto = model(nodes, {odd: X, "unused": X, "w": W}, {"w": W}, outputs="y p y w")
    proto.graph.value_info.append(helper.make_tensor_value_info("p", TensorProto.INT8, [7]))
    values, indices = (
        numpy_helper.from_array(X[1], "s"),
        numpy_helper.from_array(np.array([0, 5, 299])),
    )
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [300]))
    dense = np.zeros(300, np.float32)
    dense[[0, 5, 299]] = X[1]
    got = torchlin.compile(proto)(**{odd: X, "unused": X})
    assert_same(got, [X @ W + dense, X @ W, X @ W + dense, W])


def test_a_name_need_not_be_utf8():
    proto = model([node("Neg", "QQQQ")], {"QQQQ": X})
    proto = onnx.ModelProto.FromString(proto.SerializeToString().replace(b"QQQQ", b"Q\xff\xfeQ"))
    assert "xff" in str(torchlin.lower(proto))


def test_local_functions_take_attributes_defaults_and_their_own_opset():
    leaky = node("LeakyRelu", "a", "r")
    leaky.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    inner = function(
        "Leaky", [leaky, node("Clip", "r low", "b")], "a low",
        attribute_protos=[helper.make_attribute("alpha", 0.5)],
    )  # fmt: skip
    twice = [call("Leaky", "a", "t", alpha=0.25), call("Leaky", "t", "b")]
    old = function("Old", [node("Unsqueeze", "a", "b", axes=[0])], opset=11)
    nodes = [call("Twice", "x", "u"), call("Leaky", "x floor", "v"), call("Old", "x", "z")]
    proto = model(nodes, {"x": X}, {"floor": np.float32(-1)}, outputs="u v z")
    proto.functions.extend([inner, function("Twice", twice), old])
    assert_same(torchlin.compile(proto)(-X), [-X / 8, np.maximum(-X / 2, -1), -X[None]])


def test_function_ops_expand_without_value_info():
    nodes = [
        node("Cast", "x", "d", to=TensorProto.DOUBLE),
        node("Shape", "d", "shape"),
        node("Reshape", "d shape", "r"),
        node("GeGLU", "r r", approximate="tanh"),
    ]
    x = X.astype(np.float64)
    gelu = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    proto = model(nodes, {"x": X}, opset=29, shapes={"x": ["n", 3]})
    assert_same(torchlin.compile(proto)(X), [gelu * x])


@pytest.mark.parametrize("opset", range(7, onnx.defs.onnx_opset_version() + 1))
def test_every_opset_needs_no_flag(opset):
    def moved(op, since, **attributes):
        """Takes ``axes`` as an attribute before the opset ``since``."""
        if opset < since:
            return node(op, "x", op, axes=[0], **attributes)
        return node(op, "x axes", op, **attributes)

    nodes = [moved("Unsqueeze", 13), moved("ReduceSum", 13, keepdims=0), moved("ReduceMax", 18)]
    proto = model(
        nodes, {"x": X}, {"axes": [0]}, outputs="Unsqueeze ReduceSum ReduceMax", opset=opset
    )
    results = torchlin.lower(proto).body.operations[0].attributes["function_type"].value.results
    assert [kind.shape for kind in results] == [[1, 2, 3], [3], [1, 3]]


def test_sizes_stay_symbolic_unless_args_fix_them():
    shapes = {"a": ["n", 3], "b": ["n", "?"], "c": ["?", -1]}
    proto = model([node("Sum", "a b c")], dict.fromkeys("abc", X), shapes=shapes)
    compiled = check_model(proto, [X, X[:, :1].copy(), X[:1]])
    with pytest.raises(InputError, match="'n'"):
        compiled(X, np.ones((3, 3), np.float32), X)
    assert_same(compiled(X, X[:1], X), [X + X[:1] + X])
    assert "?" not in str(torchlin.lower(proto, [X, X, X]))
    assert "%arg1: tensor<2x?xf32>" in str(torchlin.lower(proto, {"a": X}))
    refused(
        proto, r"has the shape \[\?, 3\], but its example has the shape \[3, 2\]", args={"a": X.T}
    )
    refused(proto, "no input 'd'", args={"d": X})
    refused(proto, "takes 3 inputs", args=[X])


def test_an_input_of_unknown_rank_needs_an_example():
    proto = model([node("Neg", "x")], {"x": X}, shapes={"x": None})
    refused(proto, "no declared rank")
    assert "tensor<2x3xf32>" in str(torchlin.lower(proto, [X]))


def test_attributes_with_two_underscores_are_notes():
    noted = model([node("LeakyRelu", "x", alpha=0.5, **{"__origin": "tool"})], {"x": X})
    check_model(noted, [X - 3])


@pytest.mark.parametrize("shared", [["w.bin"], ["model.onnx"], ["model.onnx", "w.bin"]])
def test_external_data_in_the_hugging_face_cache(tmp_path, shared):
    path, repository = saved_with_data(tmp_path / "saved"), tmp_path / "hub" / "models--a--b"
    expected, snapshot = str(torchlin.lower(path)), repository / "snapshots" / "0123" / "onnx"
    for folder in snapshot, repository / "blobs":
        folder.mkdir(parents=True)
    for digit, name in enumerate(["model.onnx", "w.bin"]):
        stored = blob = repository / "blobs" / (str(digit) * 40)
        if name in shared:
            stored = tmp_path / "hub" / "blobs" / (str(digit) * 2) / (str(digit) * 64)
            stored.parent.mkdir(parents=True)
            blob.symlink_to(stored)
        stored.write_bytes((path.parent / name).read_bytes())
        (snapshot / name).symlink_to(blob)
    assert str(torchlin.lower(snapshot / "model.onnx")) == expected
    (snapshot / "w.bin").unlink()
    (snapshot / "w.bin").symlink_to(path.parent / "w.bin")
    refused(snapshot / "model.onnx", "outside the model's folder")
    location = f"../../../blobs/{blob.name}"
    refused(with_external_entry(snapshot / "model.onnx", location=location), "outside the model's")


def test_tied_weights_are_stored_once():
    nodes = [node("MatMul", "x w", "a"), node("Neg", "x", "n"), node("MatMul", "n twin", "b")]
    proto = model(nodes, {"x": X}, {"w": W, "twin": W.copy()}, outputs="a b")
    assert len(set(re.findall(r"dense_resource<(\w+)>", str(torchlin.lower(proto))))) == 1


def test_external_data_is_found_from_anywhere(tmp_path):
    path = saved_with_data(tmp_path / "my modèle")
    assert_same(torchlin.compile(path)(X), [X @ W])
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for name in "model.onnx", "w.bin":
        (snapshot / name).symlink_to(path.parent / name)
    assert str(torchlin.lower(snapshot / "model.onnx")) == str(torchlin.lower(path))


def test_weights_past_2_gb_are_mapped_and_not_copied(tmp_path):
    rows, offset = 4096, 2**31 + 4096
    proto = model(
        [node("Gather", "w i")], {"i": np.array([0])}, {"w": np.zeros((1, 1), np.float32)}
    )
    path = with_external_entry(
        saved_with_data(tmp_path, proto), offset=str(offset), length=str(rows * 4096)
    )
    proto = onnx.load(path, load_external_data=False)
    proto.graph.initializer[0].dims[:] = [rows, 1024]
    path.write_bytes(proto.SerializeToString())
    with (tmp_path / "w.bin").open("wb") as file:  # A sparse file: the hole takes no room.
        file.seek(offset + (rows - 1) * 4096)
        file.write(np.arange(1024, dtype=np.float32).tobytes())
    torchlin.lower(product())  # Imports the rules.
    tracemalloc.start()
    torchlin.lower(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * 4096 / 4
    assert_same(torchlin.compile(path)(np.array([-1])), [np.arange(1024, dtype=np.float32)[None]])


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


@pytest.mark.parametrize(
    ("content", "pattern"),
    [
        (None, "model.onnx"),
        (b"", "empty"),
        (LFS, "Git LFS"),
        (product().SerializeToString()[:2000], "truncated"),
        (product().SerializeToString()[:-6], "truncated"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not an ONNX model"),
        (numpy_helper.from_array(X).SerializeToString(), "not an ONNX model"),
    ],
    ids=["missing", "empty", "lfs", "truncated", "cut at a field", "picture", "tensor"],
)
def test_a_bad_file_is_named(tmp_path, content, pattern):
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(content)
    refused(tmp_path / "model.onnx", pattern)


def test_bad_external_data_is_named(tmp_path):
    path = saved_with_data(tmp_path / "model")
    data, outside = path.parent / "w.bin", tmp_path / "w.bin"
    refused(onnx.load(path, load_external_data=False), "pass the model's path")
    data.rename(outside)
    refused(path, "w.bin' is missing")
    for content, pattern in (b"", "truncated"), (b"1" * 100, "truncated"), (LFS, "Git LFS"):
        data.write_bytes(content)
        refused(path, pattern)
    data.unlink()
    data.symlink_to(outside)
    refused(path, "outside the model's folder")
    for location in "../w.bin", "x/../../w.bin", str(outside):
        refused(with_external_entry(path, location=location), "outside the model's folder")
    for entries in {"offset": "-4"}, {"offset": "0", "length": "8"}:
        refused(with_external_entry(path, **entries), "invalid offset or length")


@pytest.mark.parametrize(
    ("nodes", "pattern"),
    [
        ([node("Add", "x y", "t"), node("Neg", "t")], "cycle"),
        ([node("Add", "x y")], "cycle"),
        ([node("Neg", "nowhere")], "'nowhere' is used, but nothing defines it"),
        ([node("Neg", "x", "t")], "'y' is used, but nothing defines it"),
        ([node("Neg", "x"), node("Abs", "x")], "computed twice"),
        ([node("Add", "x")], "1 inputs, not 2"),
        ([node("Neg", "x", "y z")], "2 outputs, not 1"),
        ([node("Neg", "x", colour=1)], "no attribute 'colour'"),
        ([node("Softmax", "x", axis=0.5)], "'axis' must have type INT"),
        ([node("Concat", "x x")], "lacks the attribute 'axis'"),
        ([node("Constant", "", value=helper.make_tensor("", 8, [], [b"a"]))], "STRING"),
        ([node("Constant", "", value=TensorProto(data_type=1, dims=[9], raw_data=b"1234"))], "fit"),
        (
            [node("Constant", "", value=TensorProto(data_type=1, dims=[-1], raw_data=b"1234"))],
            "shape",
        ),
        ([node("Constant", "", value=TensorProto(data_type=99))], "element type 99"),
    ],
)
def test_a_bad_graph_is_named(nodes, pattern):
    refused(model(nodes, {"x": X}), pattern)


@pytest.mark.parametrize(
    "bad",
    [
        node("Softmax", "x", axis=5),
        node("Transpose", "x", perm=[0, 0]),
        node("Add", "x _"),
        node("MatMul", "x x"),
        node("Cast", "x", to=99),
        node("MaxPool", "x", kernel_shape=[2, 2, 2], strides=[0]),
        node("Conv", "x x", group=0),
        node("DepthToSpace", "x", blocksize=0),
        node("Einsum", "x", equation="->->"),
    ],
    ids=lambda bad: bad.op_type,
)
def test_a_bad_operand_or_attribute_is_refused(bad):
    refused(model([bad], {"x": X}), bad.op_type, (LoweringError, RuleError))


def test_opsets_out_of_range_are_named():
    refused(model([node("Add", "x x")], {"x": X}, opset=6), "opset 6 is too old")
    refused(model([node("Add", "x x")], {"x": X}, opset=999), "newest known")


def test_recursive_and_exponential_functions_are_refused():
    proto = model([call("F0", "x")], {"x": X})
    proto.functions.append(function("F0", [call("F0", "a", "b")]))
    refused(proto, "recursive")
    proto.ClearField("functions")
    for n in range(25):
        body = [call(f"F{n + 1}", "a", "t"), call(f"F{n + 1}", "t", "b")]
        proto.functions.append(function(f"F{n}", body))
    refused(proto, f"more than {limits.MAX_OPS:,} nodes")


def test_deep_nesting_is_refused():
    def nested(depth):
        inner = node("Neg", "x", "y0")
        for n in range(depth):
            then, other = (
                helper.make_graph([each], "g", [], [helper.make_empty_tensor_value_info(f"y{n}")])
                for each in (inner, node("Abs", "x", f"y{n}"))
            )
            inner = node("If", "c", f"y{n + 1}", then_branch=then, else_branch=other)
        return model([inner], {"x": X, "c": np.array(True)}, outputs=f"y{depth}")

    assert "arith.negf" in str(torchlin.lower(nested(limits.MAX_NESTING - 2)))
    proto = model([call("F0", "x")], {"x": X})
    for n in range(limits.MAX_NESTING + 1):
        proto.functions.append(function(f"F{n}", [call(f"F{n + 1}", "a", "b")]))
    refused(proto, f"nest more than {limits.MAX_NESTING} deep")


def test_folding_stops_at_its_budget(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FOLDED_BYTES", 2**16)
    nodes = [node("Concat", f"w{n} w{n}", f"w{n + 1}", axis=0) for n in range(20)]
    text = str(torchlin.lower(model(nodes, {}, {"w0": W}, outputs="w20")))
    assert "tensor.concat" in text
    assert len(text) < 2**19


def test_a_tensor_that_no_machine_holds_is_refused():
    proto = model([node("ConstantOfShape", "shape")], {}, {"shape": [2**25, 2**25]})
    refused(proto, r"more than 2\*\*48 elements", LoweringError)
