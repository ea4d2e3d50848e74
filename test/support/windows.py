"""Draws the geometry of convolutions and pools, and gathers many cases into one model."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

import torchlin
from onnx import printer
from support import with_onnx


@dataclass
class Geometry:
    sizes: list[int]
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    before: list[int]
    after: list[int]

    @property
    def rank(self):
        return len(self.sizes)

    @property
    def attributes(self):
        """As ONNX spells it."""
        return {
            "kernel_shape": self.kernel,
            "strides": self.strides,
            "dilations": self.dilations,
            "pads": self.before + self.after,
        }


@st.composite
def geometries(draw, rank, *, dilated=True, uneven=False):
    """Windows of which each covers at least one cell. Even pads are at most half the kernel."""
    axes = []
    for _ in range(rank):
        kernel, stride = draw(st.sampled_from([3, 2, 1, 4])), draw(st.sampled_from([2, 1, 3]))
        dilation = draw(st.sampled_from([1, 2, 1, 3])) if dilated else 1
        pads = st.sampled_from(range(kernel - 1 if uneven else kernel // 2, -1, -1))
        before = draw(pads)
        after = draw(pads) if uneven else before
        size = (kernel - 1) * dilation + 1 + draw(st.sampled_from([3, 0, 1, 2, 4, 5]))
        axes.append((size, kernel, stride, dilation, before, after))
    return Geometry(*map(list, zip(*axes, strict=True)))


def randn(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


class Graph:
    """An ONNX model of independent nodes, which share one run of the compiler."""

    def __init__(self, dynamic=False, opset=21):
        self.dynamic, self.opset = dynamic, opset
        self.nodes, self.inputs, self.constants, self.shapes = [], {}, {}, {}

    def input(self, array, varying=()):
        """An input whose axes ``varying`` are symbolic, if the graph is dynamic."""
        name = f"x{len(self.inputs)}"
        self.inputs[name] = array
        if self.dynamic:
            sizes = enumerate(array.shape)
            self.shapes[name] = [f"{name}_{axis}" if axis in varying else n for axis, n in sizes]
        return name

    def image(self, array):
        return self.input(array, [0, *range(2, array.ndim)])

    def add(self, op, *operands, results=1, **attributes):
        """An operand is the name of a value, a constant array, or None."""
        names = []
        for operand in operands:
            if not isinstance(operand, str | None):
                self.constants[f"c{len(self.constants)}"] = operand
                operand = f"c{len(self.constants) - 1}"
            names.append(operand or "_")
        outputs = [f"y{len(self.nodes)}_{n}" for n in range(results)]
        self.nodes.append(with_onnx.node(op, " ".join(names), " ".join(outputs), **attributes))
        return outputs

    def model(self):
        outputs = " ".join(name for node in self.nodes for name in node.output)
        return with_onnx.model(
            self.nodes,
            self.inputs,
            self.constants,
            outputs=outputs,
            shapes=self.shapes,
            opset=self.opset,
        )

    def check(self, reference=with_onnx.reference, **tolerance):
        """Compares each result with ONNX Runtime's, and names the node of one that differs."""
        proto, arrays = self.model(), list(self.inputs.values())
        expected = reference(proto, arrays)
        compiled = torchlin.compile(proto, threads=1)
        got = compiled(*arrays)
        owners = [node for node in self.nodes for _ in node.output]
        for node, a, b in zip(owners, got if len(owners) > 1 else [got], expected, strict=True):
            try:
                with_onnx.assert_same(a, [b], **tolerance)
            except AssertionError as error:
                error.add_note(printer.to_text(node))
                raise
        return compiled


def onnx_reference(proto, arrays):
    """The results of ONNX's own evaluator, for what ONNX Runtime lacks."""
    names = [value.name for value in proto.graph.input]
    return ReferenceEvaluator(proto).run(None, dict(zip(names, arrays, strict=True)))
