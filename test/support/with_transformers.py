"""Tiny models of transformers with seeded weights, and comparisons with their optimized copies."""

import contextlib
import copy
from collections.abc import Mapping
from unittest import mock

import torch
import transformers

TOKENS = 50
_TEXT = {"vocab_size": TOKENS, "hidden_size": 32, "intermediate_size": 48, "initializer_range": 0.3}
_TEXT |= {"num_hidden_layers": 1, "num_attention_heads": 2}
_SPECIAL = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}


def seeded(auto_class, kind, **fields):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **fields)
    return getattr(transformers, auto_class).from_config(config).eval()


def encoder(kind="bert", auto_class="AutoModel", **fields):
    return seeded(auto_class, kind, **_TEXT | fields)


def decoder(kind="llama", **fields):
    sizes = _TEXT | _SPECIAL | {"num_key_value_heads": 1, "head_dim": 16}
    return seeded("AutoModelForCausalLM", kind, **sizes | fields)


def t5(**fields):
    sizes = {"vocab_size": TOKENS, "d_model": 32, "d_kv": 16, "d_ff": 48, "num_heads": 2}
    sizes |= {"num_layers": 1, "decoder_start_token_id": 0, "tie_word_embeddings": False}
    return seeded("AutoModelForSeq2SeqLM", "t5", **sizes | fields)


def text(rows, length, padding="right"):
    """A batch in which each row is one token shorter than the row before."""
    ids = torch.randint(2, TOKENS, (rows, length), generator=torch.Generator().manual_seed(length))
    mask = (torch.arange(length) < length - torch.arange(rows)[:, None]).long()
    mask = mask.flip(1) if padding == "left" else mask
    return {"input_ids": ids * mask, "attention_mask": mask}


def _plain(value):
    if isinstance(value, transformers.Cache):
        return [[x for x in layer if x is not None] for layer in copy.deepcopy(value)]
    if isinstance(value, Mapping):
        return {name: _plain(x) for name, x in value.items() if x is not None}
    if isinstance(value, (tuple, list)):
        return [_plain(x) for x in value if x is not None]
    return value


def assert_alike(got, expected, tolerance=2e-4):
    assert type(got) is type(expected)
    torch.testing.assert_close(_plain(got), _plain(expected), rtol=tolerance, atol=tolerance)


def same_call(fast, model, *args, **kwargs):
    with torch.no_grad():
        assert_alike(fast(*args, **kwargs), model(*args, **kwargs))


def same_generation(fast, model, **options):
    """Compares the tokens, the logits and the cache."""
    options = {
        "max_new_tokens": 6,
        "return_dict_in_generate": True,
        "output_logits": True,
    } | options
    results = []
    for each in fast, model:
        torch.manual_seed(0)
        results.append(each.generate(**options))
    assert_alike(*results)


@contextlib.contextmanager
def only_compiled():
    """Fails if anything is exported, or if a layer runs in PyTorch."""
    with (
        mock.patch("torch.export.export", side_effect=AssertionError("exported again")),
        mock.patch("torch.nn.functional.linear", side_effect=AssertionError("ran eagerly")),
    ):
        yield
