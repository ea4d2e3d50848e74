"""ONNX models that give one name to sizes that differ."""

import pickle

import numpy as np
import pytest

import onnx
import torchlin
from support.with_onnx import assert_same, model, node, reference
from torchlin.errors import InputError


def inputs(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal((*shape, 16), np.float32) for shape in shapes]


def cross_attention():
    nodes = [
        node("Transpose", "memory", "keys", perm=[0, 2, 1]),
        node("MatMul", "x keys", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights memory"),
    ]
    given = dict(zip(["x", "memory"], inputs((1, 1), (1, 1)), strict=True))
    return model(nodes, given, shapes={name: ["batch", "sequence", 16] for name in given})


def test_a_name_is_trusted_until_a_call_proves_it_wrong(tmp_path):
    proto, path = cross_attention(), tmp_path / "model.vmfb"
    compiled, same, other = torchlin.compile(proto), inputs((2, 3), (2, 3)), inputs((2, 1), (2, 7))
    assert_same(compiled(*same), reference(proto, same))
    compiled.save(path)
    with pytest.raises(InputError, match="'sequence' is 1 in input 'x'"):
        torchlin.load(path)(*other)
    assert_same(compiled(*other), reference(proto, other))
    compiled.save(path)
    for copy in torchlin.load(path), pickle.loads(pickle.dumps(compiled)):
        assert copy.signature.inputs[0].shape == ["batch", "", 16]
        for given in same, other:
            assert_same(copy(*given), reference(proto, given))


@pytest.mark.full
def test_two_names_may_be_wrong_at_once():
    proto, given = cross_attention(), inputs((1, 2), (3, 5))
    assert_same(torchlin.compile(proto)(*given), reference(proto, given))


def test_a_file_that_has_changed_is_not_compiled_in_its_place(tmp_path):
    def write(op):
        given = dict(zip("ab", inputs((1,), (1,)), strict=True))
        shapes = {name: ["n", 16] for name in given}
        onnx.save(model([node(op, "a b")], given, shapes=shapes), tmp_path / "model.onnx")

    write("Add")
    compiled = torchlin.compile(tmp_path / "model.onnx")
    write("Sub")
    with pytest.raises(InputError, match="the model has changed"):
        compiled(*inputs((1,), (3,)))
