"""Optimized models of each kind against eager mode, on tiny configs."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
import transformers

import torchlin
from support.with_transformers import (
    assert_alike,
    decoder,
    encoder,
    only_compiled,
    same_call,
    same_generation,
    seeded,
    t5,
    text,
)
from torchlin.errors import ModelError, RunError

full = pytest.mark.full


def both(model, **options):
    return torchlin.optimize(model, threads=1, **options), model


@pytest.fixture(scope="module")
def llama():
    pair = both(decoder())
    same_generation(*pair, **text(1, 1))
    return pair


def test_an_encoder_takes_any_batch_and_length():
    fast, model = both(encoder())
    same_call(fast, model, **text(1, 1))
    for rows, length in (3, 7), (1, 512), (5, 5):
        inputs = text(rows, length)
        with only_compiled():
            got = fast(inputs["input_ids"], inputs["attention_mask"], position_ids=None)
        assert_alike(got, model(**inputs))
    with pytest.raises(RuntimeError, match="513"):  # The model's own error.
        fast(**text(1, 513))
    with pytest.raises(RunError, match="out of"):
        fast(torch.tensor([[50]]), torch.tensor([[1]]))


@full
@pytest.mark.parametrize(
    "options",
    [
        {"output_hidden_states": True, "output_attentions": True},
        {"return_dict": False},
        {"labels": torch.tensor([1, 0, 1])},
        {"position_ids": torch.arange(7)[None] + 3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_each_argument_counts(options):
    model = encoder(auto_class="AutoModelForSequenceClassification")
    model.set_attn_implementation("eager")
    same_call(*both(model), **text(3, 7), **options)


@full
def test_a_size_that_the_model_treats_apart_gets_its_own_form():
    class Squeezing(transformers.BertModel):
        def forward(self, input_ids):
            hidden = super().forward(input_ids).last_hidden_state
            return (hidden * 2 if hidden.shape[1] % 4 else hidden).squeeze(0)

    fast, model = both(Squeezing(encoder().config).eval())
    for rows, length in (2, 5), (2, 8), (1, 5), (3, 7), (1, 4):
        same_call(fast, model, text(rows, length)["input_ids"])


def test_an_image_of_another_size_makes_that_size_dynamic():
    sizes = {"embedding_size": 8, "hidden_sizes": [8], "depths": [1], "layer_type": "basic"}
    fast, model = both(seeded("AutoModelForImageClassification", "resnet", **sizes))
    for shape in (1, 3, 32, 32), (2, 3, 40, 48):
        same_call(fast, model, torch.randn(shape))
    with only_compiled():
        got = fast(pixel_values=(image := torch.randn(3, 3, 64, 36)))
    assert_alike(got, model(image))


@full
def test_methods_that_go_around_forward_are_compiled():
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    tower |= {"num_attention_heads": 2, "image_size": 8, "patch_size": 4}
    fast, model = both(seeded("AutoModel", "clip", text_config=tower, vision_config=tower))
    same_call(fast.get_image_features, model.get_image_features, torch.randn(1, 3, 8, 8))
    with only_compiled():
        got = fast.get_image_features(images := torch.randn(3, 3, 8, 8))
    assert_alike(got, model.get_image_features(images))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (1, {}),
        (3, {}),
        (3, {"do_sample": True, "top_k": 9, "repetition_penalty": 1.3, "num_return_sequences": 2}),
        (2, {"num_beams": 3}),
        (1, {"prompt_lookup_num_tokens": 3, "max_new_tokens": 20}),
        (2, {"prefill_chunk_size": 5}),
        (1, {"max_new_tokens": 300}),
    ],
)
def test_one_compiled_form_serves_each_strategy(llama, rows, options):
    with mock.patch("torch.export.export", side_effect=AssertionError("exported again")):
        same_generation(*llama, **text(rows, 11, "left"), **options)


@pytest.mark.parametrize("options", [{}, {"num_beams": 2}, {"prompt_lookup_num_tokens": 3}])
def test_generate_keeps_one_session(llama, options):
    session = torchlin.CompiledModel.session
    with mock.patch.object(torchlin.CompiledModel, "session", autospec=True) as started:
        started.side_effect = session
        with only_compiled():
            llama[0].generate(**text(1, 11), max_new_tokens=12, **options)
    assert started.call_count == 1


def test_assisted_decoding_and_a_streamer(llama):
    fast, model = llama
    torch.manual_seed(1)
    helper = transformers.LlamaForCausalLM(model.config).eval()
    for target, assistant in (fast, helper), (helper, fast), (fast, fast):
        streamer = mock.Mock()
        options = text(1, 5) | {"max_new_tokens": 12}
        got = target.generate(**options, assistant_model=assistant, streamer=streamer)
        assert torch.equal(got, (model if target is fast else helper).generate(**options))
        streamed = [call.args[0].flatten() for call in streamer.put.call_args_list]
        assert torch.equal(torch.cat(streamed), got[0])


def two_turns(first, second, between=lambda cache: cache):
    """The user's own cache takes the first turn. Its keyword is the older one."""
    inputs, cache = text(2, 7, "left"), transformers.DynamicCache(config=first.config)
    said = first.generate(**inputs, past_key_values=cache, max_new_tokens=4)
    ids = torch.cat([said, text(2, 3)["input_ids"]], 1)
    mask = torch.nn.functional.pad(inputs["attention_mask"], (0, 7), value=1)
    options = {"return_dict_in_generate": True, "output_logits": True, "max_new_tokens": 4}
    return second.generate(ids, attention_mask=mask, past_key_values=between(cache), **options)


def _cropped(cache):
    cache.crop(-2)
    return cache


def _edited(cache):
    cache.layers[0].values *= 2
    return cache


def _swapped(cache):
    cache.batch_repeat_interleave(2)
    cache.batch_select_indices(torch.tensor([3, 0]))
    return cache


def _pickled(cache):
    return pickle.loads(pickle.dumps(cache))


@pytest.mark.parametrize(
    "between", [lambda x: x, _cropped, _edited, _swapped, _pickled, copy.deepcopy]
)
def test_a_second_turn(llama, between):
    fast, model = llama
    expected = two_turns(model, model, between)
    for first, second in (fast, fast), (fast, model), (model, fast):
        assert_alike(two_turns(first, second, between), expected)


def test_a_failed_step_leaves_the_cache_as_it_was(llama):
    fast, model = llama
    inputs = text(1, 4) | {"position_ids": torch.arange(4)[None], "use_cache": True}
    cache = fast(**inputs, cache=transformers.DynamicCache()).cache
    with pytest.raises(RunError):
        fast(torch.tensor([[99]]), position_ids=torch.tensor([[4]]), cache=cache, use_cache=True)
    step = {
        "input_ids": torch.tensor([[9]]),
        "position_ids": torch.tensor([[4]]),
        "use_cache": True,
    }
    expected = model(**step, cache=model(**inputs).cache)
    assert_alike(fast(**step, cache=cache).logits, expected.logits)


@pytest.mark.parametrize("is_new", [False, pytest.param(True, marks=full)])
def test_generations_run_side_by_side(llama, is_new):
    fast, model = both(decoder(rms_norm_eps=1e-3)) if is_new else llama
    jobs = [text(1 + n % 3, 4 + n, "left") | {"max_new_tokens": 20} for n in range(8)]
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda job: fast.generate(**job), jobs))
    assert_alike(got, [model.generate(**job) for job in jobs])


@full
@pytest.mark.parametrize(("pytorchs", "own"), [(2, None), (2, 1), (1, 2)])
def test_on_pytorchs_threads_and_on_more(pytorchs, own):
    model = encoder(hidden_size=256, intermediate_size=1024, initializer_range=0.05)
    before = torch.get_num_threads()
    torch.set_num_threads(pytorchs)
    try:
        fast = torchlin.optimize(model, threads=own)
        with ThreadPoolExecutor(2) as pool:
            got = list(pool.map(lambda rows: fast(**text(rows, 99)), [4, 5]))
        assert_alike(got, [model(**text(rows, 99)) for rows in (4, 5)])
    finally:
        torch.set_num_threads(before)


def test_pytorchs_threads_rest_between_tokens_and_come_back():
    model = decoder()
    fast = torchlin.optimize(model)
    counts = []

    def count(_, scores):
        counts.append(torch.get_num_threads())
        return scores

    def fail(*_):
        raise KeyError

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        options = text(2, 3) | {"max_new_tokens": 3, "min_new_tokens": 3}
        assert_alike(fast.generate(**options, logits_processor=[count]), model.generate(**options))
        assert counts == [1, 1, 1] and torch.get_num_threads() == 2
        with pytest.raises(KeyError):
            fast.generate(**options, logits_processor=[fail])
        assert torch.get_num_threads() == 2
        fast.generate(
            **text(1, 3), max_new_tokens=3, assistant_model=model, logits_processor=[count]
        )
        assert set(counts[3:]) == {2}
    finally:
        torch.set_num_threads(before)


@full
@pytest.mark.parametrize(
    "model",
    [
        lambda: decoder("gpt2"),
        lambda: decoder(num_hidden_layers=12, initializer_range=0.1),
        lambda: decoder(
            "qwen3_moe", num_experts=4, num_experts_per_tok=2, moe_intermediate_size=32
        ),
        lambda: decoder("mistral", sliding_window=5),
        lambda: decoder("gemma2", sliding_window=4, num_hidden_layers=2),
    ],
    ids=["gpt2", "deep", "experts", "mistral", "gemma2"],
)
def test_other_decoders(model):
    fast, model = both(model())
    same_generation(fast, model, **text(1, 1), max_new_tokens=12)
    cache = fast.generate(**text(1, 3), max_new_tokens=2, return_dict_in_generate=True).cache
    assert all(state.in_place for state in cache.holding.session._stepper.states)
    same_generation(fast, model, **text(3, 9, "left"), num_beams=2)
    same_generation(fast, model, **text(1, 9), prompt_lookup_num_tokens=3, max_new_tokens=20)
    assert_alike(two_turns(model, fast), two_turns(model, model))
    assert_alike(two_turns(fast, fast, copy.deepcopy), two_turns(model, model))


@full
def test_a_decoder_without_generate(llama):
    same_call(*llama, text(2, 5)["input_ids"])
    same_generation(*llama, **text(2, 5, "left"), use_cache=False)
    same_generation(*llama, inputs_embeds=torch.randn(2, 3, 32))


@full
def test_a_decoder_that_is_shown_an_image():
    tower = {"model_type": "clip_vision_model", "image_size": 8, "patch_size": 4}
    tower |= {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    parts = {"text_config": decoder().config.to_dict(), "vision_config": tower}
    pair = both(seeded("AutoModelForImageTextToText", "llava", **parts, image_token_index=1))
    for rows in 1, 2:
        inputs = text(rows, 8) | {"pixel_values": torch.randn(rows, 3, 8, 8)}
        inputs["input_ids"][:, 1:5] = 1
        same_generation(*pair, **inputs, suppress_tokens=[1])


@full
def test_a_decoder_in_bfloat16():
    fast, model = both(decoder().bfloat16())
    options = {"max_new_tokens": 1, "return_dict_in_generate": True, "output_logits": True}
    got, expected = (x.generate(**text(1, 5), **options) for x in (fast, model))
    assert_alike(
        (got.logits, got.cache.layers[0].keys),
        (expected.logits, expected.cache.layers[0].keys),
        0.1,
    )


@full
def test_a_window_that_no_mask_keeps_is_refused_when_it_is_full():
    fast, model = both(decoder(sliding_window=8))
    same_generation(fast, model, **text(1, 3), max_new_tokens=4)
    with pytest.raises(ModelError, match="no mask for its window of 8"):
        fast.generate(**text(1, 3), max_new_tokens=9)


def test_an_encoder_decoder_with_beams():
    fast, model = both(t5())
    same_generation(fast, model, **text(1, 4))
    options = text(3, 9) | {"num_beams": 3, "max_new_tokens": 9}
    with only_compiled():
        got = fast.generate(**options)
    assert torch.equal(got, model.generate(**options))


@full
def test_an_encoder_decoder_without_generate():
    fast, model = both(t5())
    same_call(fast, model, **text(2, 5), labels=text(2, 3)["input_ids"])
    start = text(2, 3, "left")
    prompt = {
        "decoder_input_ids": start["input_ids"],
        "decoder_attention_mask": start["attention_mask"],
    }
    same_generation(fast, model, **text(2, 5), **prompt)
