"""Encoders, a language model's forward pass, and a recurrent tagger."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.models.building import Example, Fields, OneOutput, seeded, tokens


def minilm() -> Example:
    from transformers import AutoModel

    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    mask = torch.ones(1, 128, dtype=torch.int64)
    mask[:, 100:] = 0  # Some padding, so that the mask matters.
    ids = tokens(model.config.vocab_size, 1, 128) * mask
    return OneOutput(model, "last_hidden_state").eval(), (ids, mask)


def mpnet() -> Example:
    """MPNet-base. In int8, its trained weights would magnify one rounding to 0.4 or more."""
    from transformers import MPNetConfig, MPNetModel

    config = MPNetConfig()
    inputs = tokens(config.vocab_size, 1, 128), torch.ones(1, 128, dtype=torch.int64)
    fields = "input_ids attention_mask", "last_hidden_state"
    return seeded(lambda: Fields(MPNetModel(config), *fields), *inputs)


def sentences() -> list[np.ndarray]:
    """The tokens, mask and segments of 32 sentences of 6 to 48 tokens, padded to the longest."""
    mask = np.arange(48) < np.linspace(6, 48, 32).round()[:, None]
    ids = np.random.default_rng(0).integers(1000, 30_000, mask.shape) * mask
    return [ids, mask.astype(np.int64), np.zeros_like(ids)]


def distilgpt2() -> Example:
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    ids = tokens(model.config.vocab_size, 1, 64)
    return OneOutput(model, "logits", use_cache=False).eval(), (ids,)


def deberta() -> Example:
    """Two layers of DeBERTa-v3-xsmall, whose attention gathers scores by relative position."""
    from transformers import DebertaV2Config, DebertaV2Model

    config = DebertaV2Config(
        vocab_size=8000,
        hidden_size=384,
        intermediate_size=1536,
        num_hidden_layers=2,
        num_attention_heads=6,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        position_biased_input=False,
    )
    inputs = tokens(8000, 1, 128), torch.ones(1, 128, dtype=torch.int64)
    fields = "input_ids attention_mask", "last_hidden_state"
    return seeded(lambda: Fields(DebertaV2Model(config), *fields), *inputs)


class Tagger(nn.Module):
    """A bidirectional LSTM of two layers."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(5000, 128)
        self.lstm = nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(512, 17)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.lstm(self.embed(ids))[0])


def bilstm() -> Example:
    return seeded(Tagger, tokens(5000, 1, 64))
