"""The kernel for attention's gradient, against PyTorch in float64."""

import torch
from hypothesis import example, given
from hypothesis import strategies as st

import torchlin
from support.scheduled import MACHINES, compiled_for, machines
from torchlin.compiler.scheduling import planned

aten = torch.ops.aten


class Gradients(torch.nn.Module):
    def __init__(self, is_causal):
        super().__init__()
        self.is_causal = is_causal

    def forward(self, slope, q, k, v, result, totals, mask):
        backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
        tensors = (x.transpose(1, 2) for x in (slope, q, k, v, result))
        for_q, for_k, for_v = backward(*tensors, totals, 0.0, self.is_causal, attn_mask=mask)
        return for_q, for_k * 2, for_v


@given(
    machines,
    st.tuples(st.integers(9, 230), st.integers(17, 290)),
    st.sampled_from([16, 5, 40, 64, 272]),
    st.sampled_from([4, 2, 1]),
    st.sampled_from(["plain", "causal", "mask"]),
    st.booleans(),
    st.sampled_from([torch.float32, torch.float64]),
)
@example(MACHINES[0], (203, 141), 32, 4, "mask", False, torch.float32)
@example(MACHINES[0], (150, 290), 5, 1, "causal", False, torch.float64)
@example(MACHINES[-1], (9, 290), 21, 2, "causal", True, torch.float32)
def test_gradients(machine, lengths, features, key_heads, masking, is_dynamic, dtype):
    torch.manual_seed(0)
    slope, q = torch.randn(2, 2, lengths[0], 4, features).double()
    k, v = torch.randn(2, 2, lengths[1], key_heads, features).double()
    mask = torch.randn(2, 1, *lengths).double() if masking == "mask" else None
    module = Gradients(masking == "causal")
    result, totals = aten._scaled_dot_product_flash_attention_for_cpu(
        *(x.transpose(1, 2) for x in (q, k, v)), 0.0, module.is_causal, attn_mask=mask
    )
    wide = slope, q, k, v, result.transpose(1, 2), totals, mask
    inputs = tuple(x if x is None else x.to(dtype).contiguous() for x in wide)
    m, n = (torch.export.Dim(name, min=2, max=999) for name in "mn")
    by_query, by_key = ({1: length, 3: torch.export.Dim.DYNAMIC} for length in (m, n))
    of_mask = None if mask is None else {2: m, 3: n}
    shapes = by_query, by_query, by_key, by_key, by_query, {2: m}, of_mask
    lowered = torchlin.lower(
        module, inputs, dynamic_shapes=shapes if is_dynamic else None, guards=False
    )
    schedule = planned(lowered.operation, machine)
    kinds = [step.kind for step in schedule.steps]
    assert "attention_gradient" in kinds and "matmul" not in kinds, str(schedule)
    got = compiled_for(machine, lowered, schedule)(*(x.numpy() for x in inputs if x is not None))
    limit = 1e-4 if dtype is torch.float32 else 1e-11
    got = tuple(map(torch.tensor, got))
    torch.testing.assert_close(
        got, tuple(x.to(dtype) for x in module(*wide)), rtol=limit, atol=limit
    )
