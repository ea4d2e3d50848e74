"""Symbolic sizes agree with Python's integers, and simplify where the builders need them to."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchlin_conversion.builders.slicing import slice_range
from torchlin_ir import size
from torchlin_ir.size import Dim, bounds, maximum, minimum

A, B, SIGNED = Dim.of("a", 0, 9), Dim.of("b", 0, 9), Dim.of("signed", -9, 9)
ATOMS = {
    "minsi": min,
    "maxsi": max,
    "divui": operator.floordiv,
    "floordivsi": operator.floordiv,
    "remui": operator.mod,
}
#: Each operation on sizes, and on integers.
OPERATIONS = [(f, f) for f in (operator.add, operator.sub, operator.mul)]
OPERATIONS += [(minimum, min), (maximum, max), (operator.floordiv,) * 2, (operator.mod,) * 2]
TREES = st.recursive(
    st.sampled_from([A, B, SIGNED]) | st.integers(-4, 6),
    lambda parts: st.tuples(st.sampled_from(OPERATIONS), parts, parts),
    max_leaves=8,
)


def value_of(symbolic, values):
    def of_atom(atom):
        if atom.kind == "value":
            return values[atom.args[0]]
        a, b = (value_of(part, values) for part in atom.args)
        assert not atom.kind.endswith("ui") or (a >= 0 and b > 0)
        return ATOMS[atom.kind](a, b)

    terms = size.terms(symbolic).items()
    return sum(factor * size.product(map(of_atom, atoms)) for atoms, factor in terms)


def both_ways(tree, values):
    if not isinstance(tree, tuple):
        return tree, value_of(tree, values)
    (symbolic, plain), *parts = tree
    (a, x), (b, y) = (both_ways(part, values) for part in parts)
    return (
        (a, x)
        if y == 0 and plain in (operator.floordiv, operator.mod)
        else (symbolic(a, b), plain(x, y))
    )


@settings(max_examples=400)
@given(TREES, st.integers(0, 9), st.integers(0, 9), st.integers(-9, 9))
def test_arithmetic_and_bounds(tree, a, b, signed):
    values = {"a": a, "b": b, "signed": signed}
    symbolic, plain = both_ways(tree, values)
    low, high = bounds(symbolic)
    assert value_of(symbolic, values) == plain
    assert low <= plain <= high


N = Dim.of("n")


@pytest.mark.parametrize(
    ("whole", "start", "end", "length"),
    [
        (N, 0, 2**63 - 1, N),
        (N, 0, N, N),
        (512, 0, N, minimum(N, 512)),
        (N, -3, 2**63 - 1, minimum(N, 3)),
        (N, 1, 2**63 - 1, maximum(N - 1, 0)),
        (N, 0, -1, maximum(N - 1, 0)),
        (2 * N, N, 2**63 - 1, N),
        (N + A, N, N + A, A),
    ],
)
def test_slices_have_the_simplest_length(whole, start, end, length):
    assert slice_range(whole, start, end, 1)[1] == length


def test_leaves_visit_a_shared_atom_once():
    nested = N
    for _ in range(100):
        nested = (nested + 1) // 3 + (2 * nested + 1) // 3
    assert size.leaves(nested + A) == {N.atom, A.atom}
