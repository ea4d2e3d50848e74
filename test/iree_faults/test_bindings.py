"""Kernels that would need more than 32 buffers."""

import numpy as np
import pytest

from support.plain import check_graph, counting, with_and_without

NAMES = [f"x{n}" for n in range(34)]
PORTS = ", ".join(f"float[2,8] {name}" for name in NAMES)
INPUTS = [counting(2, 8) * n for n in range(34)]


@with_and_without
def test_an_op_with_many_operands(guarded):
    check_graph(
        f"g ({PORTS}) => (y) {{ y = Sum({', '.join(NAMES)}) }}", INPUTS, "bindings", guarded
    )


@with_and_without
def test_a_chain_of_ops(guarded):
    adds = " ".join(f"s{n} = Add({f's{n - 1}' if n > 1 else 'x0'}, x{n})" for n in range(1, 34))
    check_graph(f"g ({PORTS}) => (s33) {{ {adds} }}", INPUTS, "bindings", guarded)


@pytest.mark.full
def test_a_chain_of_results():
    steps = " ".join(f"y{n + 1} = Add(y{n}, y0)" for n in range(40))
    results = ", ".join(f"y{n + 1}" for n in range(40))
    check_graph(f"g (float[2,8] y0) => ({results}) {{ {steps} }}", INPUTS[1:2], "bindings", True)


@pytest.mark.full
def test_a_sum_of_look_ups():
    rows = " ".join(f"r{name} = Gather({name}, i)" for name in NAMES)
    total = ", ".join(f"r{name}" for name in NAMES)
    text = f"g ({PORTS}, int64[3] i) => (y) {{ {rows} y = Sum({total}) }}"
    check_graph(text, [*INPUTS, np.array([1, 0, 1])], "bindings", True)
