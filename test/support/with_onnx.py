"""Builds small ONNX models, and compares torchlin with ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

import torchlin
from onnx import helper, numpy_helper


def node(op, inputs, outputs="y", **attributes):
    """A node with space-separated value names; ``_`` skips an optional input."""
    names = ["" if name == "_" else name for name in inputs.split()]
    return helper.make_node(op, names, outputs.split(), **attributes)


def model(nodes, inputs, constants=None, *, outputs="y", shapes=None, opset=21):
    """A model without value_info. ``inputs`` maps names to arrays; ``shapes`` overrides."""
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(a.dtype), (shapes or {}).get(name, a.shape)
        )
        for name, a in inputs.items()
    ]
    graph = helper.make_graph(
        nodes,
        "main",
        declared,
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(a), name) for name, a in (constants or {}).items()],
    )
    imports = [helper.make_opsetid("", opset)]
    imports += [helper.make_opsetid(d, 1) for d in sorted({n.domain for n in nodes} - {""})]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def reference(proto, inputs):
    """ONNX Runtime's results, with graph optimizations off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = proto if isinstance(proto, str) else proto.SerializeToString()
    session = onnxruntime.InferenceSession(source, options)
    return session.run(None, dict(zip([i.name for i in session.get_inputs()], inputs, strict=True)))


def assert_same(got, expected, rtol=1e-4, atol=1e-5):
    """Values, shapes and dtypes agree. Integers are compared exactly."""
    for a, b in zip(got if isinstance(got, (tuple, list)) else [got], expected, strict=True):
        if b is None:
            assert a is None
            continue
        if isinstance(b, dict):
            assert a == pytest.approx(b, rel=rtol, abs=atol)
            continue
        if isinstance(b, list):
            assert isinstance(a, list)
            assert_same(a, b, rtol, atol)
            continue
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if b.dtype.kind in "iub":
            np.testing.assert_array_equal(a, b)
        else:
            np.testing.assert_allclose(a.astype(np.float64), b.astype(np.float64), rtol, atol)


def check_model(proto, inputs, schedule=True, **tolerance):
    compiled = torchlin.compile(proto, threads=1, schedule=schedule)
    assert_same(compiled(*inputs), reference(proto, inputs), **tolerance)
    return compiled


def check(nodes, inputs, constants=None, *, rtol=1e-4, atol=1e-5, **options):
    """Builds a model, compares it with ONNX Runtime, and returns it compiled.

    Give it many outputs: they share one run of the compiler.
    """
    proto = model(nodes, inputs, constants, **options)
    return check_model(proto, list(inputs.values()), rtol=rtol, atol=atol)
