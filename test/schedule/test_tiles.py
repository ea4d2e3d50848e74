"""The tile language: kernels that are written in it compute what the same Python would."""

from dataclasses import dataclass

import numpy as np
import pytest
from torch_mlir import ir

from support.host import HOST
from support.scheduled import compiled_for
from torchlin_ir import emit
from torchlin_ir.scalar import Scalar
from torchlin_schedule.graph.expression import Load
from torchlin_schedule.graph.kernel import Kernel
from torchlin_schedule.tiles import llvm
from torchlin_schedule.tiles.builder import PARAMETERS, KernelBuilder
from torchlin_schedule.tiles.tensor import Lanes
from torchlin_schedule.tiles.vector import (
    at_least,
    fma,
    full,
    iota,
    splat,
    sum_each,
    transpose,
    where,
    zeros,
)
from torchlin_schedule.timing import one_step_module

ONE = Lanes(0, 1)


@pytest.fixture
def run(monkeypatch):
    """Runs ``write(k, out)`` as the one task of a kernel, and gives ``out``."""
    monkeypatch.setenv("TORCHLIN_CACHE", "off")  # These kernels differ only in their closures.

    def run(write, *shape):
        @dataclass(frozen=True)
        class Written(Kernel):
            out: Load

            def task(self, k):
                write(k, k.tensor(self.out))

        return compiled_for(None, *one_step_module(HOST, "test", Written, shape))()

    return run


@pytest.fixture
def k():
    """A builder in a function that is never compiled."""
    with emit.stage(emit.new_context()):
        module = ir.Module.create()
        with ir.InsertionPoint(module.body), llvm.function("f", PARAMETERS) as parameters:
            builder = KernelBuilder(HOST, parameters, [], 100)
            builder.text = lambda: str(module)
            yield builder


def number(k, index):
    return splat(k.index(index), 1).cast("sitofp", "f32")


def test_loops_and_branches_assign_variables(run):
    def write(k, out):
        below, others, step = k.vars([zeros(1), zeros(1), full(2, 1)])
        for i in k.range(7):
            row = k.var(zeros(1))
            for j in k.range(1, i):
                with k.when(k.less(2 * j, i)):
                    below.value += step.value
                    row.value += number(k, j)
                with k.otherwise():
                    others.value += 1
                    with k.when(others.value > 5):
                        row.value = -row.value
            out.store(Lanes(i, 1), row.value)
        out.store(Lanes(7, 1), below.value)
        out.store(Lanes(8, 1), others.value)

    expected, below, others = [], 0, 0
    for i in range(7):
        row = 0
        for j in range(1, i):
            if 2 * j < i:
                below, row = below + 2, row + j
            else:
                others += 1
                row = -row if others > 5 else row
        expected.append(row)
    assert run(write, 9).tolist() == [*expected, below, others]


def test_variables_swap_and_a_while_loop_ends(run):
    def write(k, out):
        a, b = k.vars([full(0, 1), full(1, 1)])
        for _ in k.range(10):
            a.value, b.value = b.value, a.value + b.value
        power, steps = k.var(Scalar.of(1)), k.var(zeros(1))
        for _ in k.while_(lambda: power.value < 1000):
            power.value *= 3
            steps.value += 1
        out.store_all([Lanes(0, 1), Lanes(1, 1)], [a.value, steps.value])

    assert run(write, 2).tolist() == [55, 7]


def test_blocks_grids_and_vectors_cover_each_index_once(run):
    def write(k, out):
        for row in k.range(3):
            for lanes in k.vectors(23, 8):
                out[row].store(lanes, zeros(lanes.width))
        for block in k.blocks(23, 5):
            for row, n in k.grid([3, block.size]):
                place = Lanes(block.start + n, 1)
                out[row].store(place, out[row].load(place) + number(k, block.number + 10 * row))

    expected = np.arange(23) // 5 + 10 * np.arange(3)[:, None]
    np.testing.assert_array_equal(run(write, 3, 23), expected)


def test_partial_sums_keep_the_error_small(run):
    def write(k, out):
        totals = k.vars([zeros(1), zeros(1)])
        for _ in k.summing(10**6, totals[:1], 1000):
            totals[0].value += 0.1
        for _ in k.range(10**6):
            totals[1].value += 0.1
        out.store_all([Lanes(0, 1), Lanes(1, 1)], [total.value for total in totals])

    in_parts, in_order = np.abs(run(write, 2) - 1e5)
    assert in_parts < 2 and in_order > 500


def test_operators_and_typed_scratch(run):
    def write(k, out):
        numbers, floats = k.scratch("i32", 2, 4), k.scratch("f32", 4, 4, pitch=16)
        all_lanes = Lanes(0, 4)
        numbers[1].store(all_lanes, ((iota(4, "i32") - 2 << 3) | 1) >> 1)
        x = numbers[1].load(all_lanes).cast("sitofp", "f32")
        rows = [x, 1 - x / 2, where(x < 0, abs(x), 7), at_least(fma(x, x, -10), 0)]
        for n, row in enumerate(rows):
            floats[n].store(all_lanes, row)
        for n, column in enumerate(transpose(rows)):
            out[n].store(all_lanes, column)
        out[4].store(all_lanes, floats.transposed()[2].load(all_lanes))
        out[5].store(all_lanes, sum_each(rows))

    x = np.float32([-8, -4, 0, 4])
    rows = np.stack([x, 1 - x / 2, np.where(x < 0, -x, 7), np.maximum(x * x - 10, 0)])
    np.testing.assert_array_equal(run(write, 6, 4), [*rows.T, rows[:, 2], rows.sum(1)])


def test_what_is_known_at_compile_time_leaves_no_control_flow(k):
    total = k.var(zeros(1))
    for n in k.range(3, 4):
        with k.when(k.less(n, 3)):
            total.value += 111
        with k.otherwise():
            total.value += 222
    for _ in k.range(k.task, k.task):
        total.value += 333
    text = k.text()
    assert "2.22" in text and not any(word in text for word in ("scf.", "1.11", "3.33"))


def test_a_loop_carries_only_what_it_assigns(k):
    read, assigned = k.vars([zeros(2), zeros(3)])
    for _ in k.range(k.task):
        assigned.value += read.value.broadcast(3)
    assert assigned.value.ssa.owner.operands[3:][0].type == assigned.value.ssa.type
    assert len(assigned.value.ssa.owner.results) == 1


def test_scratch_is_given_back_when_its_loop_ends(k):
    for _ in range(2):
        for _ in k.range(k.task):
            k.scratch("f64", 100_000)
    k.scratch("f64", 100_000)
    with pytest.raises(ValueError, match="scratch memory"):
        k.scratch("f64", 100_000)


def test_mistakes_are_errors(k):
    for _ in k.range(k.task):
        inner = k.var(zeros(1))
    with pytest.raises(ValueError, match="outside the loop or branch"):
        inner.value += 1
    with pytest.raises(TypeError, match=r"k\.when"):
        bool(zeros(1) < 1)
    with pytest.raises(TypeError, match="i32 is stored to memory of f32"):
        k.scratch("f32", 1).store(ONE, zeros(1, "i32"))
    with k.when(k.less(0, k.task)):
        pass
    zeros(1)
    with pytest.raises(ValueError, match="directly after"), k.otherwise():
        pass
