"""The judge sees faults, and the reducer finds where they are."""

import os
import signal

import numpy as np
import pytest

from random_graphs.case import Case
from random_graphs.graph import Graph
from random_graphs.judging import difference, judge_compile
from random_graphs.reducing import reduced
from random_graphs.themes import generate, theme_of
from random_graphs.values import BF16, F16, F32, ROUNDS, SUMS, i64
from random_graphs.verdicts import Verdict, isolated
from support.wrong_rules import wrong_unary
from torchlin_ir.errors import Refusal
from torchlin_ir.extensions import temporary_extensions


def layer(dtype=F32):
    g = Graph(0)
    y = g.op("MatMul", g.input(dtype, [8, 16]), g.weights(dtype, [16, 16], 16), noise=SUMS)
    y = g.op("Abs", g.op("Tanh", g.op("Neg", y), noise=ROUNDS))
    return Case(g, "products", "cpu", (y.name,)), y


@pytest.mark.parametrize(("dtype", "error"), [(F32, 2e-4), (F16, 0.02), (BF16, 0.12)])
def test_one_wrong_element_is_seen(dtype, error):
    _, y = layer(dtype)
    got = y.array.copy()
    assert not difference(got, y, 0)
    got[3, 5] += dtype.type(error)
    assert "1 of 128 differ, at (3, 5)" in difference(got, y, 0)


def test_a_wrong_type_or_shape_is_seen():
    _, y = layer()
    assert "float64[8, 16], not float32[8, 16]" in difference(y.array.astype(float), y, 0)
    assert "float32[1, 8, 16], not" in difference(y.array[None], y, 0)


def test_one_large_element_does_not_excuse_the_others():
    g = Graph(0)
    scales = np.where(np.arange(100) == 0, 1e4, 1).astype(F32)
    y = g.op("Mul", g.op("Expand", F32.type(1), i64(100)), scales, noise=ROUNDS)
    assert y.slack(0) > 1e-3
    assert "99 of 100 differ" in difference(y.array + F32.type(1e-3), y, 0)


def refuse(_):
    raise Refusal("not today")


@pytest.mark.parametrize(("element", "kind"), [(lambda x: x * 1.001, "wrong"), (refuse, "refusal")])
def test_a_faulty_rule_is_a_failure(element, kind):
    case, _ = layer()
    with temporary_extensions():
        wrong_unary("onnx.Abs", element)
        verdict = isolated(lambda: judge_compile(case), 300)
    assert (verdict.kind, verdict.is_failure) == (kind, True)


def test_a_signal_or_an_exception_is_a_verdict():
    assert isolated(lambda: os.kill(os.getpid(), signal.SIGKILL), 60) == ("crash", "SIGKILL")
    assert isolated(lambda: 1 / 0, 60).kind == "traceback"


def test_a_failure_is_reduced_to_its_node():
    def verdict_on(case):
        return Verdict("wrong" if any(n.op_type == "Tanh" for n in case.nodes) else "ok")

    case, _ = reduced(layer()[0], Verdict("wrong"), verdict_on)
    assert [node.op_type for node in case.nodes] == ["Tanh"]


def test_a_fifth_of_the_seeds_have_control_flow():
    seeds = [seed for seed in range(30) if theme_of(seed) == "control"]
    assert len(seeds) == 6
    assert all(generate(seed).has_control_flow for seed in seeds)
