"""Decoders through sessions: small seeded ones, and under --full the published ones."""

import numpy as np
import onnxruntime
import pytest

import torchlin
from benchmarks.models import decoder
from support.host import HOST
from support.with_onnx import assert_same
from torchlin.api import with_state
from torchlin.compiler.options import Options
from torchlin.compiler.scheduling import planned
from torchlin.frontends import import_model
from torchlin.system.targets import find_target

CONFIG = {"hidden_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 50}
CONFIG |= {"num_hidden_layers": 2, "rms_norm_eps": 1e-5, "rope_theta": 1e4}
CONFIG |= {"tie_word_embeddings": True}


def seeded(name):
    rows = {"embed_tokens": 50, "k_proj": 32, "v_proj": 32}.get(name.split(".")[-2], 64)
    rng = np.random.default_rng(list(name.encode()))
    return (
        rng.normal(1, 0.1, 64).astype("f4")
        if "norm" in name
        else rng.normal(0, 0.2, (rows, 64)).astype("f4")
    )


def call(session, ids, total):
    return session(ids, *[np.ones((1, total), np.int64)] * (len(session.signature.inputs) - 1))


@pytest.mark.parametrize("style", decoder.STYLES)
def test_no_step_of_a_decoder_copies_its_cache(style):
    proto = decoder.STYLES[style](CONFIG, seeded).model()
    module = with_state(import_model(proto), "cache", Options(find_target("cpu")))
    steps = planned(module.operation, HOST).steps
    readers = [x for x in steps if any(b.name.startswith("past_key_values") for b in x.reads)]
    # The first layer has a kernel for many queries and one for few. The last needs only one query.
    assert [step.kind for step in readers] == ["attention"] * 3
    assert sum("heads in 2s" in step.choices for step in readers) == 2


@pytest.mark.parametrize("style", ["plain", pytest.param("gqa", marks=pytest.mark.full)])
def test_a_prompt_and_then_tokens(style):
    proto = decoder.STYLES[style](CONFIG, seeded).model()
    session = torchlin.compile(proto, state="cache", threads=2).session()
    whole = onnxruntime.InferenceSession(
        decoder.Decoder(CONFIG, seeded).model().SerializeToString()
    )
    empty = {port.name: np.zeros((1, 2, 0, 16), "f4") for port in whole.get_inputs()[1:]}
    ids, first = np.random.default_rng(0).integers(0, 50, (1, 300)), 0
    for end in 70, 71, 72, 75, 255, 256, 257, 300:
        expected = whole.run(["logits"], {"input_ids": ids[:, :end]} | empty)
        assert_same(call(session, ids[:, first:end], end), expected, 1e-3, 1e-4)
        first = end


@pytest.fixture(scope="module")
def smollm():
    """The module, and the prompt with 64 tokens that eager PyTorch chooses."""
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(decoder.REPO, dtype=torch.float32)
    prompt = torch.from_numpy(decoder.prompt(20))
    ids = model.generate(prompt, do_sample=False, max_new_tokens=64, eos_token_id=None)
    return model, ids.numpy()


def greedy(step, ids):
    """The first 20 of ``ids``, and what ``step`` makes of them."""
    tokens, first = ids[0, :20].tolist(), 0
    while len(tokens) < 84:
        logits, first = step(np.array([tokens[first:]]), len(tokens)), len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
    return [tokens]


@pytest.mark.full
@pytest.mark.parametrize("style", decoder.STYLES)
def test_greedy_tokens_from_onnx_are_eagers(smollm, style):
    proto = decoder.STYLES[style](decoder.config(), decoder.weights()).model()
    session = torchlin.compile(proto, state="cache").session()
    assert greedy(lambda ids, total: call(session, ids, total), smollm[1]) == smollm[1].tolist()


@pytest.mark.full
def test_greedy_tokens_with_a_static_cache_are_eagers(smollm):
    import torch
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    model, expected = smollm
    model.generation_config.update(use_cache=True, cache_implementation="static")
    module = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=256)
    example = {"input_ids": torch.zeros(1, 3, dtype=int), "cache_position": torch.tensor([0])}
    sizes = [{1: torch.export.Dim("n", max=255)}, None]
    session = torchlin.compile(module, kwargs=example, dynamic_shapes=sizes).session()

    def step(ids, total):
        return session(input_ids=ids, cache_position=np.array([total - ids.size]))

    assert greedy(step, expected) == expected.tolist()


@pytest.mark.full
def test_whisper_transcribes_with_eagers_tokens():
    from benchmarks.models.transcriber import Transcriber

    both = Transcriber()
    assert (tokens := both.compiled(threads=1)()) == both.eager()
    assert "river rises in the northern hills" in both.processor.decode(tokens)
