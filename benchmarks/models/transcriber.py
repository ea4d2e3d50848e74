"""Transcribes a sentence with whisper-tiny, in eager PyTorch and through a session."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoProcessor, WhisperForConditionalGeneration
from transformers.cache_utils import DynamicCache, EncoderDecoderCache

import torchlin
from benchmarks.models.speech import VOICE

REPO = "openai/whisper-tiny"
_PHONEMES = (
    "ðə ɹˈɪvɚ ɹˈaɪzᵻz ɪnðə nˈɔːɹðɚn hˈɪlz ænd ɹˈʌnz sˈaʊθ θɹuː fˈɑːɹmz, "  # noqa: RUF001
    "tˈuː smˈɔːl tˈaʊnz ænd ɐ wˈaɪd mˈɑːɹʃ bᵻfˈoːɹ ɪt mˈiːts ðə sˈiː."  # noqa: RUF001
)
_RATE, _MOST_TOKENS = 16_000, 100

Pairs = list[tuple[torch.Tensor, torch.Tensor]]


def speech() -> np.ndarray:
    """The sentence, as a Piper voice speaks it."""
    voice = json.loads(Path(hf_hub_download(VOICE[0], f"{VOICE[1]}.json")).read_bytes())
    ids = [voice["phoneme_id_map"][x][0] for x in f"^_{'_'.join(_PHONEMES)}_$"]
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": np.float32([0, 1, 0])}
    sound = onnxruntime.InferenceSession(hf_hub_download(*VOICE)).run(None, inputs)[0].ravel()
    times = np.arange(0, sound.size, voice["audio"]["sample_rate"] / _RATE)
    return np.interp(times, np.arange(sound.size), sound)


class Listener(torch.nn.Module):
    """The encoder, and the keys and values that each layer of the decoder makes of its result."""

    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.encoder = whisper.model.encoder
        self.layers = torch.nn.ModuleList(x.encoder_attn for x in whisper.model.decoder.layers)

    def forward(self, features: torch.Tensor) -> Pairs:
        x = self.encoder(features).last_hidden_state

        def heads(layer: Any, projected: torch.Tensor) -> torch.Tensor:
            return projected.unflatten(2, (layer.num_heads, -1)).transpose(1, 2).contiguous()

        return [(heads(n, n.k_proj(x)), heads(n, n.v_proj(x))) for n in self.layers]


class Writer(torch.nn.Module):
    """One step of the decoder."""

    def __init__(self, whisper: Any) -> None:
        super().__init__()
        self.decoder, self.head = whisper.model.decoder, whisper.proj_out

    def forward(self, token: torch.Tensor, heard: Pairs, past_key_values: Pairs) -> dict[str, Any]:
        cache = EncoderDecoderCache(own := DynamicCache(past_key_values), DynamicCache(heard))
        unused = torch.zeros(1, 1, self.head.in_features)  # The cache has all that comes of it.
        x = self.decoder(token, encoder_hidden_states=unused, cache=cache).last_hidden_state
        return {"logits": self.head(x), "present": [(n.keys, n.values) for n in own.layers]}


class Transcriber:
    def __init__(self) -> None:
        self.whisper = WhisperForConditionalGeneration.from_pretrained(REPO).eval()
        self.processor = AutoProcessor.from_pretrained(REPO)
        sound = self.processor(speech(), sampling_rate=_RATE, return_tensors="pt")
        self.features = sound.input_features

    def eager(self) -> list[int]:
        options = {"language": "en", "task": "transcribe", "max_length": _MOST_TOKENS}
        return self.whisper.generate(self.features, **options)[0].tolist()

    def compiled(self, threads: int) -> Callable[[], list[int]]:
        """Compiles both parts, and gives the function that does what ``eager`` does."""
        config = self.whisper.config
        layers = config.decoder_layers
        heads = config.decoder_attention_heads
        listen = torchlin.compile(Listener(self.whisper), self.features, threads=threads)
        past = [tuple(torch.zeros(2, 1, heads, 3, config.d_model // heads)) for _ in range(layers)]
        growing = {2: torch.export.Dim("past", max=config.max_target_positions - 1)}
        writer = torchlin.compile(
            Writer(self.whisper),
            (torch.tensor([[0]]), listen(self.features), past),
            dynamic_shapes=(None, [(None, None)] * layers, [(growing, growing)] * layers),
            state="cache",
            threads=threads,
        )
        return functools.partial(self._transcribe, listen, writer.session())

    def _transcribe(self, listen: Any, session: Any) -> list[int]:
        """Greedy, and with the tokens ruled out that ``generate`` rules out."""
        rules = self.whisper.generation_config
        heard = listen(self.features)
        prompt = [rules.decoder_start_token_id, rules.lang_to_id["<|en|>"]]
        prompt += [rules.task_to_id["transcribe"], rules.no_timestamps_token_id]
        session.reset()
        for token in prompt:
            logits = session(torch.tensor([[token]]), heard)["logits"][0, 0]
        logits[rules.begin_suppress_tokens] = -torch.inf
        tokens: list[int] = []
        while len(tokens) < _MOST_TOKENS:
            logits[rules.suppress_tokens] = -torch.inf
            if (token := int(logits.argmax())) == rules.eos_token_id:
                break
            tokens.append(token)
            logits = session(torch.tensor([[token]]), heard)["logits"][0, 0]
        return tokens
