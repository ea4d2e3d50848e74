"""The weights, sizes and adapters that are added to ONNX Runtime's options."""

import ml_dtypes
import numpy as np
import onnx.parser
import onnxruntime
import pytest
from onnxruntime import OrtValue

import torchlin
from torchlin.errors import InputError, UsageError

X = np.float32([[-1, 0, 2], [3, -4, 5]])
W, B = np.float32([1, 2, 3]), np.float32([10, 20, 30])
NEW = np.float32([0, -5, 7])
#: ONNX Runtime's options only point to it.
NEW_VALUE = OrtValue.ortvalue_from_numpy(NEW)
AFFINE = "g (float[batch,3] x) => (float[batch,3] y) { m = Mul(x, w)  y = Add(m, b) }"


def model_of(text=AFFINE, **weights):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + text)
    for name, array in (weights or {"w": W, "b": B}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def saved(model, folder, external):
    path = folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=external, location="data", size_threshold=0)
    return path


def assert_gives(session, expected, run_options=None, **feeds):
    (result,) = session.run(None, {"x": X} | feeds, run_options)
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("external", [False, True])
def test_an_added_initializer_replaces_the_files(tmp_path, external, monkeypatch, capfd):
    monkeypatch.setattr(onnxruntime, "InferenceSession", torchlin.InferenceSession)
    path = saved(model_of(), tmp_path, external)
    options = onnxruntime.SessionOptions()
    assert_gives(torchlin.InferenceSession(path, options), X * W + B)
    options.add_initializer("w", NEW_VALUE)
    options.add_initializer("of another model", NEW_VALUE)
    assert_gives(torchlin.InferenceSession(path, options), X * NEW + B)
    assert options.intra_op_num_threads == 0
    assert capfd.readouterr() == ("", "")


def test_a_large_initializer_of_a_type_that_numpy_lacks_is_replaced(tmp_path):
    text = "g (float[2,3] x) => (float[4096] y) { y = Cast<to = 1>(w) }"
    old, new = np.random.default_rng(0).random((2, 4096)).astype(ml_dtypes.bfloat16)
    value = OrtValue.ortvalue_from_numpy_with_onnx_type(new.view(np.uint16), 16)
    options = onnxruntime.SessionOptions()
    options.add_initializer("w", value)
    path = saved(model_of(text, w=old), tmp_path, external=False)
    assert_gives(torchlin.InferenceSession(path, options), new.astype(np.float32))


def test_a_call_overrides_an_added_initializer():
    model = model_of(AFFINE.replace("x)", "x, float[3] w)", 1))
    options = onnxruntime.SessionOptions()
    options.add_initializer("w", NEW_VALUE)
    session = torchlin.InferenceSession(model.SerializeToString(), options)
    assert_gives(session, X * NEW + B)
    assert_gives(session, X * B + B, w=B)


def test_external_initializers_replace_the_data_file(tmp_path):
    path = saved(model_of(), tmp_path, external=True)
    options = onnxruntime.SessionOptions()
    options.add_external_initializers(["b"], [NEW_VALUE])
    assert_gives(torchlin.InferenceSession(path, options), X * W + NEW)
    (tmp_path / "data").unlink()
    with pytest.raises(UsageError, match="do not fit the model"):
        torchlin.InferenceSession(path, options)
    options.add_external_initializers(["w"], [NEW_VALUE])
    assert_gives(torchlin.InferenceSession(path.read_bytes(), options), X * NEW + NEW)


def test_a_file_in_memory_replaces_the_data_file(tmp_path):
    path = saved(model_of(), tmp_path, external=True)
    data = (tmp_path / "data").read_bytes().replace(W.tobytes(), NEW.tobytes())
    options = onnxruntime.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["data"], [data], [len(data)])
    for source in path, path.read_bytes():
        assert_gives(torchlin.InferenceSession(source, options), X * NEW + B)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (model_of(w=W[:1], b=B), r"is float32\[1\], but .* float32\[3\]"),
        (model_of(w=np.float64(W), b=B), r"is float64\[3\], but .* float32\[3\]"),
        (
            model_of(AFFINE.replace("{", "{ w = Constant<value_floats = [1.0, 2.0, 3.0]>()"), b=B),
            "only initializers of the main graph",
        ),
    ],
)
def test_a_weight_that_cannot_be_replaced_is_refused(model, message):
    options = onnxruntime.SessionOptions()
    options.add_initializer("w", NEW_VALUE)
    with pytest.raises(UsageError, match=message):
        torchlin.InferenceSession(model.SerializeToString(), options)


@pytest.mark.parametrize(("way", "key"), [("name", "batch"), ("denotation", "DATA_BATCH")])
def test_a_free_dimension_is_fixed(tmp_path, way, key):
    model = model_of()
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = onnxruntime.SessionOptions()
    getattr(options, f"add_free_dimension_override_by_{way}")(key, 2)
    session = torchlin.InferenceSession(saved(model, tmp_path, external=False), options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [2, 3]
    assert_gives(session, X * W + B)
    with pytest.raises(InputError):
        session.run(None, {"x": X[:1]})


def test_an_active_adapter_feeds_its_initializers(tmp_path):
    stored = onnxruntime.AdapterFormat()
    stored.set_parameters({"w": NEW_VALUE})
    stored.export_adapter(str(tmp_path / "adapter"))
    adapter = onnxruntime.LoraAdapter()
    adapter.Load(str(tmp_path / "adapter"))
    run_options = onnxruntime.RunOptions()
    model = model_of(AFFINE.replace("x)", "x, float[3] w)", 1))
    session = torchlin.InferenceSession(model.SerializeToString())
    assert_gives(session, X * W + B, run_options)
    run_options.add_active_adapter(adapter)
    assert_gives(session, X * NEW + B, run_options)
    with pytest.raises(UsageError, match=r"the run options do not fit the model.*w"):
        torchlin.InferenceSession(model_of().SerializeToString()).run(None, {"x": X}, run_options)
