"""Weights that are read where they lie in an ONNX file, without the rest of the onnx package."""

import os
import subprocess
import sys

import numpy as np
import pytest

import onnx
import torchlin
from onnx import helper, numpy_helper
from support.with_onnx import assert_same, model, node
from torchlin import api
from torchlin.errors import ModelError
from torchlin.frontends.onnx.file import read_graph
from torchlin.system import memory
from torchlin_conversion.torch_types import ONNX_DTYPES
from torchlin_ir.contents import ByContent

X = np.arange(6, dtype=np.float32).reshape(2, 3)
W = np.linspace(-1, 1, 6000, dtype=np.float32).reshape(3, 2000)


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_WORTH_MAPPING", 0)
    onnx.save(model([node("MatMul", "x w")], {"x": X}, {"w": W}), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.mark.parametrize("count", [0, 3, 9001])
@pytest.mark.parametrize("raw", [True, False])
def test_every_type_reads_as_onnx_reads_it(path, count, raw):
    proto, numbers = onnx.load(path), np.random.default_rng(0).integers(0, 2, count)
    for code, dtype in ONNX_DTYPES.items():
        array = numbers.astype(np.float32).astype(dtype.numpy)
        typed = helper.make_tensor("t", code, [count], array)
        proto.graph.initializer.append(numpy_helper.from_array(array) if raw else typed)
    onnx.save(proto, path)
    graph, reader = read_graph(path, mapped=True)
    assert not raw or graph.ByteSize() < W.nbytes
    for ours, theirs in zip(graph.graph.initializer, proto.graph.initializer, strict=True):
        got, expected = reader.dense(ours), numpy_helper.to_array(theirs)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert got.tobytes() == expected.tobytes()


@pytest.mark.parametrize("padding", range(4))
def test_weights_may_lie_at_any_address(path, padding):
    constant = node("Constant", "", "c", value=numpy_helper.from_array(W + 1))
    nodes = [constant, node("MatMul", "x w", "m"), node("MatMul", "x c", "n"), node("Add", "m n")]
    proto = model(nodes, {"x": X}, {"w": W})
    proto.producer_name = "p" * (padding + 1)
    onnx.save(proto, path)
    compiled = torchlin.compile(path, schedule=padding != 1)
    assert_same(compiled(X), [X @ (2 * W + 1)], 1e-5, 1e-5)


@pytest.mark.parametrize("change", [-4, 4])
def test_data_of_another_length_is_refused(path, change):
    proto = onnx.load(path)
    proto.graph.initializer[0].raw_data = bytes(W.nbytes + change)
    onnx.save(proto, path)
    with pytest.raises(ModelError, match="the tensor 'w' does not fit its shape"):
        torchlin.lower(path)


def test_a_lowered_module_does_not_depend_on_its_file(path):
    module = torchlin.lower(path)
    path.write_bytes(bytes(path.stat().st_size))
    assert W.tobytes().hex().upper() in str(module)


def test_a_file_that_is_written_to_during_its_compile_is_refused(path, monkeypatch):
    def convert(*args, real=api.lower_module, **options):
        with path.open("r+b") as file:
            file.seek(10_000)
            file.write(bytes(100))
        os.utime(path, (0, 0))
        real(*args, **options)

    monkeypatch.setenv("TORCHLIN_CACHE", "off")
    monkeypatch.setattr(api, "lower_module", convert)
    with pytest.raises(ModelError, match="was written to during the compile"):
        torchlin.compile(path)


def test_onnx_is_not_imported_and_works_afterwards(path):
    code = """if True:
        import sys, torchlin
        torchlin.lower(sys.argv[1])
        print({"onnx", "ml_dtypes"} & set(sys.modules))
        import onnx
        proto = onnx.shape_inference.infer_shapes(onnx.load(sys.argv[1]))
        assert onnx.onnx_cpp2py_export.checker.ValidationError is onnx.checker.ValidationError
        torchlin.lower(proto)
    """
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "set()\n"


def test_arrays_that_differ_in_one_byte_are_told_apart():
    table, arrays = ByContent(), np.eye(50, 100_000, 1, np.uint8)
    for _ in range(2):
        assert [table.get(x.copy(), lambda n=n: n) for n, x in enumerate(arrays)] == [*range(50)]
    assert table.get(arrays[3].copy(), lambda: None) == 3
    assert table.get(arrays[3], lambda: None, "another kind") is None
