"""A graph that grows one node at a time.

ONNX Runtime runs each node as it is added, once for each *trial*: a set of inputs with its own
dynamic sizes. So there are no shape rules here, and a node that ONNX Runtime rejects is dropped.
"""

from __future__ import annotations

import contextlib
import math

import numpy as np

import onnx
from onnx import helper
from random_graphs.oracle import node_runner
from random_graphs.protos import has_body, reads
from random_graphs.values import (
    BOOL,
    EXACT,
    F16,
    F32,
    F64,
    ROUNDS,
    Reject,
    Value,
    i64,
    kind_of,
    peak,
    require,
    rounding_noise,
    shaken,
)

MOST_ELEMENTS = 120_000
SIZES = [1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 18, 24, 31, 32, 33]
CHANNELS = [1, 2, 3, 4, 5, 6, 8, 12, 15, 16, 17, 20, 24, 32, 33, 48, 64, 67]


def _require_usable(arrays: list[np.ndarray], special: bool, jumps: str | None) -> None:
    """A result must be small, and its shadows must not differ from it in kind."""
    clean, *shadows = arrays
    require(clean.size <= MOST_ELEMENTS and clean.ndim <= 6)
    require(all(s.shape == clean.shape for s in shadows))
    if kind_of(clean.dtype) == "f":
        require(special or np.isfinite(clean).all())
        require(special or peak(clean) < (2e3 if clean.dtype == F16 else 1e5))
        require(all((np.isfinite(s) == np.isfinite(clean)).all() for s in shadows))
    if jumps == "never":
        require(all(np.array_equal(s, clean) for s in shadows))


class Graph:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.values: dict[str, Value] = {}
        self.nodes: list[onnx.NodeProto] = []
        #: What later ops may take as an operand.
        self.pool: list[Value] = []
        #: The operand that ``pick`` gives whenever it fits.
        self.favourite: Value | None = None
        #: The declared shape of each input.
        self.inputs: dict[str, list] = {}
        self.depth = self.count = 0
        self.symbols: dict[str, list[int]] = {}
        self.trials = [0]
        if self.chance(0.45):
            self.trials = [0, 1, 2, 3]
            for name in "nm":
                usual = [self.one([2, 3, 5, 7, 8, 16, 19]), self.one([4, 6, 9, 17, 33, 70])]
                self.symbols[name] = [*usual, 1, 0 if name == "n" else self.one([0, 2, 13])]

    # Random choices

    def chance(self, p: float) -> bool:
        return bool(self.rng.random() < p)

    def one(self, options):
        require(len(options))
        return options[int(self.rng.integers(len(options)))]

    def between(self, low: int, high: int) -> int:
        require(low <= high)
        return int(self.rng.integers(low, high + 1))

    def axis(self, x: Value) -> int:
        return self.between(-x.rank, x.rank - 1)

    def axes(self, x: Value) -> list[int]:
        count = min(self.one([1, 1, 1, 2, 2, 3]), x.rank)
        return sorted(int(n) for n in self.rng.permutation(x.rank)[:count])

    def data(self, dtype: np.dtype, shape) -> np.ndarray:
        if kind_of(dtype) == "f":
            return np.asarray(self.rng.standard_normal(shape)).astype(dtype)
        if dtype == BOOL:
            return np.asarray(self.rng.random(shape) < 0.6)
        limits = np.iinfo(dtype)
        low, high = max(limits.min, -300), min(limits.max, 300)
        return np.asarray(self.rng.integers(low, high, shape, dtype, endpoint=True))

    def pick(self, kinds: str = "f", ranks=range(1, 7), finite: bool = True) -> Value:
        """An operand, and most often the latest."""
        fit = [x for x in self.pool if x.kind in kinds and x.rank in ranks]
        fit = [x for x in fit if not finite or x.is_finite]
        if self.favourite in fit:
            return self.favourite
        return self.one(fit[-1:] if self.chance(0.6) else fit)

    def anything(self, ranks=range(1, 7)) -> Value:
        return self.pick("fiub", ranks, finite=False)

    # New values

    def define(self, prefix: str, arrays: dict[int, list[np.ndarray]], constant=False) -> Value:
        self.count += 1
        value = Value(f"{prefix}{self.count}", arrays, constant)
        self.values[value.name] = value
        return value

    def constant(self, array, dtype=None) -> Value:
        array = np.asarray(array, dtype)
        return self.define("c", {t: [array] * 3 for t in self.trials}, constant=True)

    def input_of(self, arrays: dict[int, np.ndarray], shape) -> Value:
        require(all(a.size <= MOST_ELEMENTS for a in arrays.values()))
        value = self.define("x", {t: [a] * 3 for t, a in arrays.items()})
        self.inputs[value.name] = list(shape)
        return value

    def input(self, dtype: np.dtype, shape) -> Value:
        """A size is a number, a symbol, or a list with a size for each trial."""
        sizes = [self.symbols[n] if isinstance(n, str) else n for n in shape]
        arrays = {
            t: self.data(dtype, [n if isinstance(n, int) else n[t] for n in sizes])
            for t in self.trials
        }
        return self.input_of(arrays, [None if isinstance(n, list) else n for n in shape])

    def size(self, x: Value, axis: int):
        """A size of ``x`` as ``input`` takes it."""
        if x.is_static(axis):
            return x.shape[axis]
        sizes = [x.runs[t][0].shape[axis] if t in x.runs else 0 for t in range(4)]
        named = [k for k, v in self.symbols.items() if all(v[t] == sizes[t] for t in self.trials)]
        return named[0] if named and self.chance(0.8) else sizes

    def sizes(self, x: Value) -> list:
        return [self.size(x, axis) for axis in range(x.rank)]

    def weights(self, dtype: np.dtype, shape, terms: int = 1) -> Value:
        if self.chance(0.15):
            arrays = {
                t: self.data(dtype, shape) / dtype.type(max(terms, 1) ** 0.5) for t in self.trials
            }
            return self.input_of(arrays, shape)
        return self.constant(self.data(dtype, shape) / math.sqrt(max(terms, 1)), dtype)

    def partner(self, x: Value, dtype: np.dtype | None = None) -> Value:
        """A value that broadcasts with ``x``."""
        dtype = dtype or x.dtype

        def fits(y: Value) -> bool:
            shapes = [[v.runs[t][0].shape[::-1] for v in (x, y)] for t in self.trials]
            pairs = [pair for a, b in shapes for pair in zip(a, b, strict=False)]
            return y.dtype == dtype and all(a == b or 1 in (a, b) for a, b in pairs)

        others = [y for y in self.pool if y is not x and y.is_finite and fits(y)]
        if others and self.chance(0.6):
            return self.one(others)
        keep = self.one([0.0, 0.4, 0.4, 0.7, 1.0])
        axes = range(self.between(0, x.rank) if self.chance(0.3) else 0, x.rank)
        shape = [self.size(x, n) if self.chance(keep) else 1 for n in axes]
        if all(isinstance(n, int) for n in shape) and self.chance(0.7):
            if self.chance(0.1):
                return self.constant(np.full(shape, self.one([0, 1, 2])), dtype)
            return self.constant(self.data(dtype, shape))
        if self.chance(0.3):  # A dynamic size that turns out to be 1.
            shape = [[n[0], 1, *n[2:]] if isinstance(n, list) else n for n in shape]
        return self.input(dtype, shape)

    def op(self, kind, *operands, noise=EXACT, jumps=None, special=False, results=1, **attributes):
        """Adds a node, or raises ``Reject``.

        ``noise`` is a level, or a function from a trial and its result to each element's noise.
        ``jumps`` is for a step function: "never" if no element may be near a step, or "maybe".
        ``special`` allows results that are huge or not finite.
        """
        require(not (jumps and self.depth))
        given = [x if x is None or isinstance(x, Value) else self.constant(x) for x in operands]
        outputs = [f"r{n}" for n in range(results)]
        node = helper.make_node(kind, [x.name if x else "" for x in given], outputs, **attributes)
        runs = self._run(node, jumps)
        values = []
        for n in range(results):
            arrays = {t: [shadow[n] for shadow in shadows] for t, shadows in runs.items()}
            for three in arrays.values():
                _require_usable(three, special, jumps)
            value = self.define("v", {t: self._noisy(a, noise, t) for t, a in arrays.items()})
            require(value.array.size or self.chance(0.15))
            require(all(value.slack(t) <= 0.04 * peak(a[0]) + 1e-5 for t, a in arrays.items()))
            node.output[n] = value.name
            values.append(value)
        node.name = f"{kind}_{values[0].name}"
        self.nodes.append(node)
        return values[0] if results == 1 else values

    def _run(self, node: onnx.NodeProto, jumps) -> dict[int, list[list[np.ndarray]]]:
        """For each trial, the results from the reference and from each shadow."""
        used = [self.values[name] for name in reads(node)]
        run, runs = node_runner(node, used), {}
        for t in self.trials:
            clean, *shadows = self._feeds(node, used, jumps, t)
            try:
                first = run(clean)
                same = [all(feed[name] is clean[name] for name in feed) for feed in shadows]
                pairs = zip(same, shadows, strict=True)
                runs[t] = [first, *(first if is_same else run(feed) for is_same, feed in pairs)]
            except Reject:
                require(t >= 2 and not self.depth and self.chance(0.25))  # Give up that trial.
        self.trials = list(runs)
        return runs

    def _feeds(self, node: onnx.NodeProto, used: list[Value], jumps, trial: int) -> list[dict]:
        feeds = [{x.name: x.runs[trial][n] for x in used} for n in range(3)]
        if jumps and (slack := sum(x.slack(trial) for x in used)):
            require(used[0].is_float)
            x = used[0].runs[trial][0]
            signs = np.sign(self.data(F32, x.shape)) if "Arg" in node.op_type else 1
            for feed, step in zip(feeds[1:], (3 * slack, -3 * slack), strict=True):
                feed[used[0].name] = np.asarray(x.astype(F64) + step * signs).astype(x.dtype)
        if has_body(node):  # No noise can be added inside, so the operands get it.
            for x in (x for x in used if x.is_float and not x.is_constant):
                step = rounding_noise(x.runs[trial][0], ROUNDS)
                for feed in feeds[1:]:
                    feed[x.name] = shaken(feed[x.name], step, self.rng)
        return feeds

    def _noisy(self, arrays: list[np.ndarray], noise, trial: int) -> list[np.ndarray]:
        clean, *shadows = arrays
        if not noise or kind_of(clean.dtype) != "f":
            return arrays
        step = noise(trial, clean) if callable(noise) else rounding_noise(clean, noise)
        return [clean, *(shaken(shadow, step, self.rng) for shadow in shadows)]

    def grow(self, makers, nodes: int) -> None:
        """Adds about ``nodes`` nodes."""
        goal = len(self.nodes) + nodes
        for _ in range(25 * nodes):
            if len(self.nodes) >= goal:
                break
            before, pool, trials = len(self.nodes), list(self.pool), self.trials
            try:
                made = self.one(makers)(self)
                self.pool += made if isinstance(made, list) else [made]
            except Reject:
                self.nodes, self.pool, self.trials = self.nodes[:before], pool, trials

    @contextlib.contextmanager
    def subgraph(self):
        """Gives a list that, afterwards, holds the nodes made inside."""
        start, pool, inner = len(self.nodes), list(self.pool), []
        self.depth += 1
        try:
            yield inner
        finally:
            inner += self.nodes[start:]
            self.nodes, self.pool, self.depth = self.nodes[:start], pool, self.depth - 1

    def dims(self, x: Value, *axes: int) -> Value:
        """Sizes of ``x``, read at run time."""
        return self.op("Gather", self.op("Shape", x), i64(*axes))
