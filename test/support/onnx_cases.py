"""Many independent nodes in one ONNX model, so that they share one run of the compiler."""

import numpy as np

import torchlin
from onnx import helper
from support.with_onnx import assert_same, model, reference


class Weight:
    """Marks an operand as an initializer."""

    def __init__(self, array):
        self.array = np.asarray(array)


class Dynamic:
    """Marks an input with names for its first sizes; None keeps a size static."""

    def __init__(self, array, *names):
        self.array, self.names = np.asarray(array), names


class Cases:
    def __init__(self, domain="com.microsoft"):
        self.domain, self.rng = domain, np.random.default_rng(0)
        self.nodes, self.inputs, self.constants, self.shapes = [], {}, {}, {}
        self.outputs = []

    def floats(self, *shape, dtype=np.float32):
        return self.rng.standard_normal(shape).astype(dtype)

    def weight(self, *shape, dtype=np.float32):
        return Weight(self.floats(*shape, dtype=dtype) / 2)

    def _name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"v{len(self.inputs) + len(self.constants)}"
        array = np.asarray(getattr(operand, "array", operand))
        (self.constants if isinstance(operand, Weight) else self.inputs)[name] = array
        if isinstance(operand, Dynamic):
            names = [*operand.names, *[None] * array.ndim]
            self.shapes[name] = [a or b for a, b in zip(names, array.shape, strict=False)]
        return name

    def add(self, op, *operands, outputs=1, domain=None, **attributes):
        """Adds a node, and gives the names of its outputs. A string operand is such a name."""
        names = [f"{op}_{len(self.nodes)}_{n}" for n in range(outputs)]
        domain = self.domain if domain is None else domain
        given = list(map(self._name, operands))
        self.nodes.append(helper.make_node(op, given, names, domain=domain, **attributes))
        self.outputs += names
        return names

    def model(self, ml_opset=3):
        outputs = " ".join(self.outputs)
        proto = model(self.nodes, self.inputs, self.constants, outputs=outputs, shapes=self.shapes)
        for entry in proto.opset_import:
            entry.version = ml_opset if entry.domain == "ai.onnx.ml" else entry.version
        return proto

    def expected(self):
        return reference(self.model(), list(self.inputs.values()))

    def check(self, expected=None, **tolerance):
        """Compares every output with ONNX Runtime's, and gives the compiled model."""
        expected = self.expected() if expected is None else expected
        compiled = torchlin.compile(self.model(), threads=1)
        results = compiled(**self.inputs)
        results = results if isinstance(results, tuple) else [results]
        wrong = []
        for name, got, wanted in zip(self.outputs, results, expected, strict=True):
            try:
                assert_same([got], [wanted], **tolerance)
            except AssertionError as error:
                wrong.append(f"{name}: {error}")
        assert not wrong, "\n".join(wrong)
        return compiled
