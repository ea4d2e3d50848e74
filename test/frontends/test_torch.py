"""``flex_attention``, caches, complex constants, and PyTorch's private functions."""

import pytest
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import torchlin
from support.with_torch import assert_same, check
from torchlin.errors import ModelError
from torchlin.frontends.torch import private


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention():
    """The mask hides every key from the first query."""
    mask = create_block_mask(lambda b, h, i, j: i > j, None, None, 16, 16, "cpu")

    def attend(q, k, v, slopes):
        def biased(score, batch, head, i, j):
            return score - slopes[head] * (i - j).abs()

        grouped = flex_attention(q, k[:, :1], v[:, :1], block_mask=mask, scale=0.3, enable_gqa=True)
        return flex_attention(q, k, v, biased), grouped

    check(
        attend, *(torch.randn(1, 2, 16, 16) for _ in range(3)), torch.rand(2), rtol=1e-4, atol=1e-4
    )


def test_a_language_model_with_a_static_cache():
    import transformers
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.LlamaConfig(vocab_size=32, initializer_range=0.5, **sizes, **heads)
    model = transformers.LlamaForCausalLM(config).eval()
    model.generation_config = transformers.GenerationConfig(
        use_cache=True, cache_implementation="static"
    )
    tokens = torch.tensor([[5, 9, 2, 30]])
    steps = [
        {"input_ids": tokens[:, n : n + 1], "cache_position": torch.tensor([n])} for n in range(4)
    ]
    module = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=8)
    compiled = torchlin.compile(module, kwargs=steps[0], threads=1)
    assert not any(x.requires_grad or x.any() for x in module.buffers(recurse=False))
    with torch.no_grad():
        expected = model(tokens, use_cache=False).logits
    for _ in range(2):
        assert_same(torch.cat([compiled(**x) for x in steps], 1), expected, rtol=1e-4, atol=1e-4)


def test_a_version_that_lacks_a_private_function_is_named(monkeypatch):
    monkeypatch.delattr("torch._decomp.decomposition_table")
    monkeypatch.delitem(vars(private), "decomposition_table", raising=False)
    with pytest.raises(ModelError, match=r"PyTorch 2\S+ has no torch._decomp.decomposition_table"):
        _ = private.decomposition_table


def test_this_version_has_every_private_function():
    assert all(getattr(private, name) is not None for name in private._HOMES)


def test_small_complex_constants():
    constants = torch.tensor([1 + 2j, 3j]).conj(), torch.tensor(2j), torch.ones(0, 2) * 1j
    constants += tuple(x.to(torch.complex128) for x in constants)
    check(lambda x: [(x * each, each + 1) for each in constants], torch.tensor([1j, 2]))


def test_a_write_through_unfold():
    def negate_second_of_each_pair(x):
        y = x + 1
        y.unfold(1, 2, 2)[..., 1].neg_()
        return y

    check(negate_second_of_each_pair, torch.randn(3, 4))
    with pytest.raises(ModelError, match="writes through an unfold"):
        check(negate_second_of_each_pair, torch.randn(3, 5))
    with pytest.raises(ModelError, match="writes through an unfold"):
        check(lambda x: torch._foreach_neg_([x.unfold(0, 1, 2)]), torch.randn(4))
