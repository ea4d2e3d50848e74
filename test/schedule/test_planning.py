"""Random graphs, in which views, fusion and shared values meet, against ONNX Runtime."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import torchlin
from support.host import HOST
from support.scheduled import scheduled
from support.with_onnx import assert_same, model, node, reference
from torchlin_schedule.machine import Machine

_LARGEST = 40_000


class Graph:
    """Grows by one op at a time. Each method adds one that fits the value ``x``, or nothing."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        shape = [self.random.choice([1, 2, 3, 4, 6, 17, 20]) for _ in range(4)]
        while math.prod(shape) > 6000:
            shape[self.random.randrange(4)] = 2
        self.shapes, self.nodes, self.constants = {"x": shape}, [], {}
        self.input = self.normal(shape)

    def normal(self, shape, scale=1.0):
        return (self.numbers.standard_normal(shape) * scale).astype(np.float32)

    def constant(self, array):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(array)
        return name

    def add(self, op, inputs, shape, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(node(op, " ".join(inputs), name, **attributes))
        self.shapes[name] = list(shape)
        return name

    def some_axes(self, shape):
        return sorted(self.random.sample(range(len(shape)), self.random.randint(1, len(shape))))

    def unary(self, x, shape):
        self.add(self.random.choice(["Relu", "Tanh", "Neg", "Sigmoid", "Sin"]), [x], shape)

    def binary(self, x, shape):
        def fits(other):
            pairs = zip(other[::-1], shape[::-1], strict=False)
            return len(other) <= len(shape) and all(a in (1, b) for a, b in pairs)

        other = self.random.choice([name for name, each in self.shapes.items() if fits(each)])
        if self.random.random() < 0.3:
            other = self.constant(self.normal([self.random.choice([1, n]) for n in shape]))
        op = self.random.choice(["Add", "Sub", "Max", "Mul"])
        self.add(op, self.random.sample([x, other], 2), shape)

    def transpose(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        self.add("Transpose", [x], [shape[n] for n in order], perm=order)

    def reshape(self, x, shape):
        kept = self.random.randrange(len(shape))
        left, sizes = math.prod(shape[kept:]), []
        for _ in range(self.random.randint(0, 3 - min(kept, 3))):
            sizes.append(self.random.choice([n for n in range(1, 25) if left % n == 0]))
            left //= sizes[-1]
        target = self.constant([0] * kept + [-1, *sizes])
        self.add("Reshape", [x, target], [*shape[:kept], left, *sizes])

    def slice(self, x, shape):
        axis = self.random.randrange(len(shape))
        start, step = self.random.randrange(shape[axis]) // 2, self.random.randint(1, 2)
        result = [*shape[:axis], len(range(start, shape[axis], step)), *shape[axis + 1 :]]
        self.add("Slice", [x, *(self.constant([n]) for n in (start, 2**62, axis, step))], result)

    def pad(self, x, shape):
        pads = [self.random.choice([0, 0, 0, 1, 2]) for _ in shape * 2]
        result = [n + pads[i] + pads[i + len(shape)] for i, n in enumerate(shape)]
        fill = self.constant(np.float32(self.random.choice([0, 0.5])))
        self.add("Pad", [x, self.constant(pads), fill], result)

    def look_up(self, x, shape):
        axis, pads = self.random.randrange(len(shape)), [0] * 2 * len(shape)
        result, kind = list(shape), self.random.choice(["Gather", "Pad", "Resize"])
        result[axis] += 2
        if kind == "Gather":
            picks = self.numbers.integers(-shape[axis], shape[axis], result[axis])
            self.add("Gather", [x, self.constant(picks)], result, axis=axis)
        elif kind == "Pad":
            pads[axis] = pads[axis + len(shape)] = 1
            self.add("Pad", [x, self.constant(pads)], result, mode="edge")
        elif len(shape) == 4 and axis >= 2:
            self.add("Resize", [x, "_", "_", self.constant(result)], result, mode="linear")

    def concat(self, x, shape):
        axis = self.random.randrange(len(shape))
        other = self.random.choice([name for name, each in self.shapes.items() if each == shape])
        self.add(
            "Concat", [x, other], [n * (1 + (i == axis)) for i, n in enumerate(shape)], axis=axis
        )

    def reduce(self, x, shape):
        axes = self.some_axes(shape)
        keep = len(axes) == len(shape) or self.random.random() < 0.7
        result = [1 if i in axes else n for i, n in enumerate(shape) if keep or i not in axes]
        op = self.random.choice(["ReduceMean", "ReduceMax"])
        total = self.add(op, [x, self.constant(axes)], result, keepdims=keep)
        if keep:
            self.add("Sub", [x, total], shape)

    def softmax(self, x, shape):
        self.add("Softmax", [x], shape, axis=self.random.randrange(len(shape)))

    def linear(self, x, shape):
        columns = self.random.choice([shape[-1], 5, 16, 36])
        weights = self.constant(self.normal([shape[-1], columns], shape[-1] ** -0.5))
        self.add("MatMul", [x, weights], [*shape[:-1], columns])

    def gram(self, x, shape):
        if len(shape) >= 2 and shape[-2] <= 40:
            rank, bounded = len(shape), self.add("Tanh", [x], shape)
            order = [*range(rank - 2), rank - 1, rank - 2]
            turned = self.add("Transpose", [bounded], [shape[n] for n in order], perm=order)
            scores = self.add("MatMul", [bounded, turned], [*shape[:-1], shape[-2]])
            weights = self.add("Softmax", [scores], self.shapes[scores])
            self.add("MatMul", [weights, x], shape)

    def window(self, x, shape):
        if 3 <= len(shape) <= 5 and shape[1] <= 64:
            kernel = [self.random.choice([1, 3]) for _ in shape[2:]]
            options = {"kernel_shape": kernel, "pads": [n // 2 for n in kernel * 2]}
            groups = self.random.choice([0, 1, 1, shape[1]])
            if not groups:
                self.add("MaxPool", [x], shape, **options)
                return
            filters = self.random.choice([shape[1], 20 if groups == 1 else 2 * groups])
            size = [filters, shape[1] // groups, *kernel]
            weights = self.constant(self.normal(size, math.prod(size[1:]) ** -0.5))
            self.add("Conv", [x, weights], [shape[0], filters, *shape[2:]], group=groups, **options)

    def grow(self, steps):
        kinds = [self.unary, self.binary, self.binary, self.transpose, self.reshape, self.slice]
        kinds += [self.pad, self.concat, self.reduce, self.softmax, self.linear, self.gram]
        kinds += [self.window, self.window, self.look_up, self.look_up]
        self.linear("x", self.shapes["x"])
        for _ in range(steps):
            small = [name for name, shape in self.shapes.items() if math.prod(shape) < _LARGEST]
            x = small[-1] if self.random.random() < 0.7 else self.random.choice(small)
            self.random.choice(kinds)(x, self.shapes[x])

    def results(self):
        used = {name for each in self.nodes for name in each.input}
        return " ".join(name for name in self.shapes if name not in used)


def check_graph(seed):
    graph = Graph(seed)
    graph.grow(16)
    sizes = [
        f"s{i}" if seed % 3 == 0 and i in (0, 2) else n for i, n in enumerate(graph.input.shape)
    ]
    options = {"outputs": graph.results(), "shapes": {"x": sizes}}
    proto = model(graph.nodes, {"x": graph.input}, graph.constants, **options)
    machine = HOST if seed % 2 else Machine.with_features([])
    got = scheduled(proto, machine, threads=1)[0](graph.input)
    assert_same(got, reference(proto, [graph.input]), 3e-4, 3e-4)


@given(st.integers(0, 2**20))
def test_random_graph(seed):
    check_graph(seed)


@pytest.mark.parametrize("schedule", [False, True])
def test_a_fusion_that_iree_cannot_divide_among_threads(schedule):
    """A mean that is a result, and is also subtracted before two pads."""
    numbers = np.random.default_rng(0)
    nodes = [node("ReduceMean", "x axes", "m"), node("Sub", "x m", "s")]
    nodes += [node("Pad", "s pads half", "p"), node("Conv", "p w", pads=[0, 1, 0, 1])]
    constants = {"axes": [0], "pads": [0, 0, 0, 2, 2, 0, 2, 2], "half": np.float32(0.5)}
    constants["w"] = numbers.standard_normal((2000, 2, 1, 3), np.float32)
    x = numbers.standard_normal((3, 2, 2, 4), np.float32)
    proto = model(nodes, {"x": x}, constants, outputs="y m")
    assert_same(torchlin.compile(proto, threads=2, schedule=schedule)(x), reference(proto, [x]))
