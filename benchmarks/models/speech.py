"""Speech recognition and synthesis."""

from __future__ import annotations

import numpy as np

from benchmarks.models.building import Example, Fields, OneOutput, randn, seeded

#: A voice for Piper: its repository on the hub, and its file there.
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def whisper_encoder() -> Example:
    from transformers import WhisperModel

    model = WhisperModel.from_pretrained("openai/whisper-tiny").get_encoder()
    return OneOutput(model, "last_hidden_state").eval(), (randn(1, 80, 3000),)


def wav2vec2() -> Example:
    """Two layers on two seconds of sound: strided convolutions, and a grouped one of 128 taps."""
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    config = Wav2Vec2Config(num_hidden_layers=2)
    return seeded(lambda: Fields(Wav2Vec2ForCTC(config), "input_values", "logits"), randn(1, 32000))


def phonemes() -> list[np.ndarray]:
    """Says "Hello world, this is a test". Both noise scales are 0, so the result is repeatable."""
    sounds = [20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17, 8, 3, 41, 74, 31, 3, 74, 38]
    sounds += [3, 50, 3, 32, 120, 61, 31, 32, 10]
    ids = np.array([[1, 0, *(n for sound in sounds for n in (sound, 0)), 2]], np.int64)
    return [ids, np.array([ids.shape[1]], np.int64), np.array([0, 1, 0], np.float32)]
