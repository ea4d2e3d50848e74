"""An optimized model follows a change or refuses it, in this process and in the next."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

import torchlin
from support.with_transformers import assert_alike, decoder, encoder, only_compiled, same_call, text
from torchlin.errors import ModelError, UsageError
from torchlin.huggingface.identity import Identity

CHANGES = {
    "in place": lambda m: m.pooler.dense.weight[3, 5].add_(1),
    "through data": lambda m: m.embeddings.word_embeddings.weight.data[7, 3].add_(1),
    "through NumPy": lambda m: m.pooler.dense.weight.detach().numpy().fill(1),
    "one element through NumPy": lambda m: m.pooler.dense.weight.numpy().put(37, 1),
    "a buffer's data": lambda m: m.embeddings.token_type_ids.data[0, 1].add_(1),
    "another view": lambda m: setattr(m.pooler.dense.weight, "data", m.pooler.dense.weight.T),
    "new data": lambda m: setattr(m.pooler.dense.bias, "data", torch.ones(32)),
    "a new parameter": lambda m: setattr(
        m.pooler.dense, "bias", torch.nn.Parameter(torch.ones(32))
    ),
    "a buffer": lambda m: m.embeddings.token_type_ids[0, 1].add_(1),
    "a new module": lambda m: setattr(m.pooler, "activation", torch.nn.ReLU()),
    "an attribute": lambda m: setattr(m.embeddings.LayerNorm, "eps", 0.5),
    "the config": lambda m: setattr(m.config, "output_hidden_states", True),
    "a new field of the config": lambda m: setattr(m.config, "is_causal", True),
    "the dtype": lambda m: m.double(),
    "the vocabulary": lambda m: m.resize_token_embeddings(60, mean_resizing=False),
    "the mode": lambda m: m.embeddings.train(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(change):
    fast = torchlin.optimize(encoder())
    before = Identity(fast)
    assert before.is_portable and before.holds()
    assert Identity(torchlin.optimize(encoder())).digest == before.digest
    CHANGES[change](fast)
    assert not before.holds()
    assert Identity(fast).digest != before.digest


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_write_to_the_original_is_seen_by_every_copy(mode):
    with mode():
        model = encoder(vocab_size=2000)
        table = model.embeddings.word_embeddings.weight
        view = table.detach().numpy()
        first, second = torchlin.optimize(model), torchlin.optimize(model)
        for write in lambda: view.put(31_001, 5), lambda: table.data[777, 3].add_(1):
            before = Identity(first)
            assert before.holds()
            write()
            assert Identity(second).digest != before.digest
            assert not before.holds()


def test_a_write_to_an_array_among_the_attributes_is_seen():
    fast = torchlin.optimize(encoder())
    fast.pooler.tables = [np.zeros((9, 9))[::-2, 1::3], np.zeros(0), np.array(1.0)]
    before = Identity(fast)
    assert before.holds()
    fast.pooler.tables[0][2, 1] = 1
    assert not before.holds()
    assert Identity(fast).digest != before.digest


def test_code_of_the_users_has_no_key_on_disk(monkeypatch):
    class Mine(transformers.BertModel):
        pass

    model = encoder()
    assert not Identity(Mine(model.config)).is_portable
    home = sys.modules[type(model).__module__]
    monkeypatch.setattr(home, "eager_attention_forward", lambda: None)
    assert not Identity(model).is_portable


def test_a_changed_weight_is_compiled_in_and_an_equal_model_is_found():
    model = encoder()
    fast = torchlin.optimize(model, threads=1)
    same_call(fast, model, **text(2, 4))
    model.embeddings.word_embeddings.weight.data[text(2, 4)["input_ids"][0, 1], 3] += 2
    same_call(fast, model, **text(2, 4))
    expected = model(**text(1, 6))
    with only_compiled():
        copies = copy.deepcopy(fast), pickle.loads(pickle.dumps(fast)), torchlin.optimize(fast)
        for each in copies:
            assert_alike(each(**text(1, 6)), expected)
        with pytest.raises(AssertionError):  # Other options are another entry.
            torchlin.optimize(model, precision="high")(**text(1, 6))


_SECOND_PROCESS = """
import contextlib, sys, torchlin
from support.with_transformers import decoder, only_compiled, text
fast = torchlin.optimize(decoder(), threads=1)
with only_compiled() if sys.argv[1] == "warm" else contextlib.nullcontext():
    print(fast.generate(**text(2, 5, "left"), max_new_tokens=5).tolist())
"""


@pytest.mark.full
def test_a_second_process_does_not_export(tmp_path, monkeypatch, request):
    monkeypatch.setenv("TORCHLIN_CACHE", str(tmp_path))
    expected = decoder().generate(**text(2, 5, "left"), max_new_tokens=5).tolist()
    for start in "cold", "warm":
        command = [sys.executable, "-c", _SECOND_PROCESS, start]
        said = subprocess.check_output(command, cwd=request.path.parents[1], text=True)
        assert said.strip() == str(expected)


@pytest.mark.full
def test_the_options_reach_the_compiler(planned_modes):
    model = encoder(hidden_size=64, intermediate_size=128, initializer_range=0.05)
    got = torchlin.optimize(model, precision="high", quantize="int8")(**text(2, 9))
    assert planned_modes == [("high", "int8")]
    assert_alike(got, model(**text(2, 9)), 0.1)


def test_the_original_stays_eager_and_the_copy_saves(tmp_path):
    model = encoder()
    fast = torchlin.optimize(model)
    assert type(fast) is type(model)
    model.train()(**text(2, 4)).pooler_output.sum().backward()
    assert model.pooler.dense.weight.grad is not None and not fast.training
    fast.save_pretrained(tmp_path)
    assert_alike(
        dict(type(model).from_pretrained(tmp_path).state_dict()), dict(model.state_dict()), 0
    )


def test_what_compiled_code_would_ignore_is_refused():
    fast = torchlin.optimize(encoder())
    with pytest.raises(UsageError, match="training mode"):
        fast.train()(**text(1, 2))
    with pytest.raises(UsageError, match="autocast"), torch.autocast("cpu"):
        fast.eval()(**text(1, 2))
    with pytest.raises(UsageError, match="no gradients"):
        fast(inputs_embeds=torch.ones(1, 2, 32, requires_grad=True))
    fast.pooler.register_forward_hook(lambda *_: None)
    with pytest.raises(ModelError, match=r"BertModel\.pooler has a forward hook"):
        fast(**text(1, 2))


def test_what_cannot_be_compiled_is_refused():
    with pytest.raises(ModelError, match="a Linear is not a transformers model"):
        torchlin.optimize(torch.nn.Linear(1, 1))
    with pytest.raises(UsageError, match="precision must be"):
        torchlin.optimize(encoder(), precision="low")
    with pytest.raises(ModelError, match="a StaticCache cannot be compiled"):
        torchlin.optimize(decoder()).generate(**text(1, 2), cache_implementation="static")
    hybrid = decoder("lfm2", num_hidden_layers=2, layer_types=["conv", "full_attention"])
    with pytest.raises(ModelError, match="a LinearAttentionLayer cannot be compiled"):
        torchlin.optimize(hybrid).generate(**text(1, 2))
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    with pytest.raises(ModelError, match=r"cannot capture the model at modeling_rope_utils\.py"):
        torchlin.optimize(decoder(rope_parameters=rope))(text(2, 2)["input_ids"])


def test_a_missing_transformers_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.delitem(sys.modules, "torchlin.huggingface.patching", raising=False)
    with pytest.raises(ModelError, match=r"install 'torchlin\[transformers\]'"):
        torchlin.optimize(torch.nn.Linear(1, 1))
