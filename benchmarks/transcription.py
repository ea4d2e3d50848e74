"""Transcribes a sentence with whisper-tiny, through a session and in eager PyTorch, and times both.

A Piper voice speaks the sentence. It exits with 1 if the tokens differ.
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoProcessor, WhisperForConditionalGeneration
from transformers.cache_utils import DynamicCache, EncoderDecoderCache

import torchlin
from torchlin.bench.timing import interleave

REPO = "openai/whisper-tiny"
_VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_PHONEMES = (
    "ðə ɹˈɪvɚ ɹˈaɪzᵻz ɪnðə nˈɔːɹðɚn hˈɪlz ænd ɹˈʌnz sˈaʊθ θɹuː fˈɑːɹmz, "  # noqa: RUF001
    "tˈuː smˈɔːl tˈaʊnz ænd ɐ wˈaɪd mˈɑːɹʃ bᵻfˈoːɹ ɪt mˈiːts ðə sˈiː."  # noqa: RUF001
)
_RATE, _MOST_TOKENS = 16_000, 100

Pairs = list[tuple[torch.Tensor, torch.Tensor]]


def speech() -> np.ndarray:
    voice = json.loads(Path(hf_hub_download(_VOICE[0], f"{_VOICE[1]}.json")).read_bytes())
    ids = [voice["phoneme_id_map"][x][0] for x in f"^_{'_'.join(_PHONEMES)}_$"]
    inputs = {"input": [ids], "input_lengths": [len(ids)], "scales": np.float32([0, 1, 0])}
    sound = onnxruntime.InferenceSession(hf_hub_download(*_VOICE)).run(None, inputs)[0].ravel()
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
    def __init__(self, threads: int) -> None:
        self.whisper = WhisperForConditionalGeneration.from_pretrained(REPO).eval()
        self.processor, config = AutoProcessor.from_pretrained(REPO), self.whisper.config
        sound = self.processor(speech(), sampling_rate=_RATE, return_tensors="pt")
        self.features, heads = sound.input_features, config.decoder_attention_heads
        self.listen = torchlin.compile(Listener(self.whisper), self.features, threads=threads)
        layers, depth = config.decoder_layers, config.d_model // heads
        past = [tuple(torch.zeros(2, 1, heads, 3, depth)) for _ in range(layers)]
        growing = {2: torch.export.Dim("past", max=config.max_target_positions - 1)}
        self.session = torchlin.compile(
            Writer(self.whisper),
            (torch.tensor([[0]]), self.listen(self.features), past),
            dynamic_shapes=(None, [(None, None)] * layers, [(growing, growing)] * layers),
            state="cache",
            threads=threads,
        ).session()

    def eager(self) -> list[int]:
        options = {"language": "en", "task": "transcribe", "max_length": _MOST_TOKENS}
        return self.whisper.generate(self.features, **options)[0].tolist()

    def compiled(self) -> list[int]:
        """Greedy, and with the tokens ruled out that ``generate`` rules out."""
        rules, heard = self.whisper.generation_config, self.listen(self.features)
        prompt = [rules.decoder_start_token_id, rules.lang_to_id["<|en|>"]]
        prompt += [rules.task_to_id["transcribe"], rules.no_timestamps_token_id]
        self.session.reset()
        for token in prompt:
            logits = self.session(torch.tensor([[token]]), heard)["logits"][0, 0]
        logits[rules.begin_suppress_tokens] = -torch.inf
        tokens: list[int] = []
        while len(tokens) < _MOST_TOKENS:
            logits[rules.suppress_tokens] = -torch.inf
            if (token := int(logits.argmax())) == rules.eos_token_id:
                break
            tokens.append(token)
            logits = self.session(torch.tensor([[token]]), heard)["logits"][0, 0]
        return tokens


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    torch.set_num_threads(threads := parser.parse_args().threads)
    both = Transcriber(threads)
    tokens = both.compiled()
    if tokens != both.eager():
        print("error: the tokens differ from eager PyTorch's", file=sys.stderr)
        return 1
    print(f"{len(tokens)} tokens, the same in both:{both.processor.decode(tokens)}")
    times = interleave({"torchlin": both.compiled, "eager": both.eager}, seconds=1)
    for name, latency in times.items():
        print(f"{name}: {latency.median:.3f} s ({times['eager'].median / latency.median:.2f}x)")
    return 0


if __name__ == "__main__":
    sys.exit(main())
