"""The grouped GEMM of a mixture of experts, with each kind of weights."""

import pytest
import torch
import transformers.integrations.moe  # noqa: F401  Its op takes any sizes, unlike aten's.
from hypothesis import given
from hypothesis import strategies as st

from support import with_onnx
from support.host import HOST
from support.scheduled import machines, plan_of, scheduled
from support.with_torch import check
from torchlin.checking.torch_subject import as_arrays

grouped_mm = torch.ops.transformers.grouped_mm_fallback


class Experts(torch.nn.Module):
    def __init__(self, weights, is_constant, by_columns):
        super().__init__()
        self.by_columns = by_columns
        self.register_buffer("own", weights.clone() if is_constant else None)

    def forward(self, x, ends, weights):
        weights = weights if self.own is None else self.own
        return grouped_mm(x, weights.mT if self.by_columns else weights, ends) + x[:, :1]


def program(counts, left, k, n, dtype=torch.float32, is_constant=True, by_columns=True):
    """Small integers, so that every order and width of the sums gives the same result."""
    generator = torch.Generator().manual_seed(0)
    shapes = (sum(counts) + left, k), (len(counts), *((n, k) if by_columns else (k, n)))
    x, weights = (torch.randint(-2, 3, shape, generator=generator).to(dtype) for shape in shapes)
    args = x, torch.tensor(counts).cumsum(0).int(), weights
    return torch.export.export(Experts(weights, is_constant, by_columns), args), args


def check_exactly(machine, *case):
    exported, args = program(*case)
    compiled, kinds = scheduled(exported, machine)
    assert "grouped_matmul" in kinds
    with_onnx.assert_same(as_arrays(compiled(*args)), as_arrays(exported.module()(*args)), 0, 0)


@pytest.mark.full
@given(
    machines,
    st.lists(st.sampled_from([0, 1, 2, 3, 5, 13, 210]), min_size=1, max_size=6),
    st.integers(1, 3),
    st.integers(2, 140),
    st.integers(2, 300),
    st.sampled_from([torch.float32, torch.bfloat16, torch.float16]),
    st.booleans(),
    st.booleans(),
)
def test_any_groups(machine, counts, left, k, n, dtype, is_constant, by_columns):
    check_exactly(machine, counts, left, k, n, dtype, is_constant, by_columns)


@pytest.mark.parametrize(
    "case",
    [
        ([0, 1, 2, 7, 0, 4], 2, 70, 300, torch.float32, False, False),
        ([3, 0, 9, 1], 1, 64, 45, torch.bfloat16, False, True),
        ([3, 0, 200, 1], 1, 96, 150, torch.bfloat16, True, False),
    ],
    ids=["row-major", "transposed", "packed"],
)
def test_empty_short_and_long_groups(case):
    check_exactly(HOST, *case)


@pytest.mark.parametrize(
    ("options", "kind", "bound"),
    [
        ({"precision": "high"}, "grouped_matmul", 1e-3),
        ({"quantize": "int8"}, "grouped_matmul_w8", 2e-2),
        ({"quantize": "int4"}, "grouped_matmul_w4", 2e-1),
    ],
)
def test_the_faster_modes(options, kind, bound):
    exported, args = program([1, 0, 30, 2], 0, 200, 70)
    compiled, kinds = scheduled(exported, **options)
    assert kind in kinds
    expected = exported.module()(*args)
    assert (compiled(*args) - expected).norm() < bound * expected.norm()


def test_weights_are_stored_once_and_in_their_own_width():
    exported, (_, _, weights) = program([2, 2, 2, 2], 0, 128, 256, torch.float16)
    assert 1 <= plan_of(exported).weights.size / weights.nbytes < 1.01


def test_a_group_reads_no_other_weights():
    _, (x, ends, weights) = program([2, 0, 9], 0, 32, 48, by_columns=False)
    weights[1] = torch.nan
    assert check(grouped_mm, x, weights, ends)(x, weights, ends).isfinite().all()


def test_weights_that_are_one_number():
    _, (x, ends, _) = program([2, 0, 9], 1, 32, 48)
    check(lambda x, ends: grouped_mm(x, torch.full((3, 32, 48), 2.0), ends), x, ends)


def test_an_epilogue_whose_rows_are_nested():
    def fn(x, weights, ends, per_token):
        return grouped_mm(x, weights, ends).view(4, 3, -1) + per_token[:, None]

    _, (x, ends, weights) = program([5, 7], 0, 32, 48, by_columns=False)
    check(fn, x, weights, ends, torch.randn(4, 48))
