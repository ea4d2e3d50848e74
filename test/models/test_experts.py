"""transformers' mixtures of experts, with its default settings, on tiny random models."""

import pytest
import torch
from transformers import AutoConfig, AutoModel

import torchlin
from support.scheduled import plan_of
from support.with_torch import assert_same

COMMON = {
    "vocab_size": 50, "pad_token_id": 0, "eos_token_id": 1, "hidden_size": 64, "head_dim": 16,
    "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2,
    "num_key_value_heads": 2, "num_experts_per_tok": 2,
}  # fmt: skip
FAMILIES = {
    "gpt_oss": {"num_local_experts": 4},
    "mixtral": {"num_local_experts": 4},
    "granitemoe": {"num_local_experts": 4},
    "phimoe": {"num_local_experts": 4},
    "olmoe": {"num_experts": 4, "head_dim": 32},
    "qwen3_moe": {"num_experts": 4, "moe_intermediate_size": 32},
    "deepseek_v3": {
        "n_routed_experts": 8, "n_group": 2, "topk_group": 1, "moe_intermediate_size": 32,
        "first_k_dense_replace": 0, "kv_lora_rank": 16, "q_lora_rank": 16,
        "qk_rope_head_dim": 16, "qk_nope_head_dim": 16, "v_head_dim": 32,
    },
}  # fmt: skip


class Hidden(torch.nn.Module):
    def __init__(self, family):
        super().__init__()
        torch.manual_seed(0)
        self.net = AutoModel.from_config(AutoConfig.for_model(family, **COMMON | FAMILIES[family]))
        for weight in self.parameters():
            if weight.dim() > 1:  # Some routers start as zeros, which would leave only ties.
                torch.nn.init.normal_(weight, std=0.1)
        self.eval().requires_grad_(False)

    def forward(self, ids):
        return self.net(ids, use_cache=False)[0]


def families(quick):
    return [pytest.param(x, marks=[] if x == quick else [pytest.mark.full]) for x in FAMILIES]


@pytest.mark.parametrize("family", families("gpt_oss"))
def test_compiled_once_for_any_length(family):
    model = Hidden(family)
    shapes = ({1: torch.export.Dim("length", max=64)},)
    program = torch.export.export(model, (torch.randint(50, (1, 6)),), dynamic_shapes=shapes)
    assert [step.kind for step in plan_of(program).steps].count("grouped_matmul") == 2
    compiled = torchlin.compile(program)
    for length in 2, 23:
        ids = torch.randint(50, (1, length))
        assert_same(compiled(ids), model(ids), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("family", families(None))
def test_under_torch_compile(family):
    model, ids = Hidden(family), torch.randint(50, (2, 6))
    torch.compiler.reset()
    compiled = torch.compile(model, backend="torchlin", fullgraph=True)
    assert_same(compiled(ids), model(ids), rtol=1e-4, atol=1e-4)


@pytest.mark.full
def test_gradients_under_torch_compile():
    model, ids = Hidden("mixtral").requires_grad_(), torch.randint(50, (2, 6))
    target = torch.randn(2, 6, 64)
    torch.compiler.reset()
    ours, eager = (
        torch.autograd.grad((each(ids) * target).sum(), list(model.parameters()))
        for each in (torch.compile(model, backend="torchlin", fullgraph=True), model)
    )
    assert_same(ours, eager, rtol=1e-3, atol=1e-3)
