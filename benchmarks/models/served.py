"""Work that people give to transformers and sentence-transformers, with trained weights.

``python -m benchmarks.models.served NAME FOLDER [torchlin]`` loads one and answers once.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.models.decoder import REPO as SMOLLM2

MPNET = "sentence-transformers/all-mpnet-base-v2"
WHISPER = "openai/whisper-tiny"
NEW_TOKENS = 24
_STORY = (
    "Maria Okafor left Lagos in March to join the Delft Institute, where she studies how the Rhine "
    "carries sand from the Alps past Basel and Cologne to the North Sea, and why the harbour of "
    "Rotterdam must be dredged again each year"
)
#: Of 5 to 35 words.
SENTENCES = [" ".join(_STORY.split()[n % 4 : n % 4 + 5 + 2 * n]) for n in range(16)]
_GREEDY = {"do_sample": False, "min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}


@dataclass(frozen=True)
class Service:
    #: What ``torchlin.optimize`` is given.
    model: Any
    #: Takes that, or what ``optimize`` has made of it, and gives arrays.
    answer: Callable[[Any], list[Any]]


def embedding(_: Path) -> Service:
    from sentence_transformers import SentenceTransformer

    return Service(SentenceTransformer(MPNET), lambda model: [model.encode(SENTENCES)])


def reranking(_: Path) -> Service:
    from sentence_transformers import CrossEncoder

    pairs = [("Where does the sand come from?", sentence) for sentence in SENTENCES]
    model = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")
    return Service(model, lambda model: [model.predict(pairs)])


def _findings(pipeline: Any, inputs: Any, label: str) -> list[Any]:
    found = [each for answer in pipeline(inputs) for each in answer]
    labels = [pipeline.model.config.label2id[each[label]] for each in found]
    return [np.array(labels), np.float32([each["score"] for each in found])]


def tagging(_: Path) -> Service:
    pipeline = transformers.pipeline("ner", "dslim/bert-base-NER")
    return Service(pipeline, functools.partial(_findings, inputs=SENTENCES[3::4], label="entity"))


def classifying(_: Path) -> Service:
    from PIL import Image

    images = [Image.effect_mandelbrot((320, 240), (-2, -1, 1, 1), 50), Image.radial_gradient("L")]
    pipeline = transformers.pipeline("image-classification", "google/vit-base-patch16-224")
    return Service(pipeline, functools.partial(_findings, inputs=images, label="label"))


def translating(_: Path) -> Service:
    name = "google/flan-t5-small"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompt = tokenizer(f"Translate to German: {SENTENCES[-1]}", return_tensors="pt")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    return Service(model, lambda model: [model.generate(**prompt, **_GREEDY, num_beams=4).numpy()])


def _speech(folder: Path) -> Any:
    """Speaks the sentence once, and keeps it."""
    if not (path := folder / "speech.npy").exists():
        from benchmarks.models.transcriber import speech

        np.save(path, speech())
    return np.load(path)


def transcribing(folder: Path) -> Service:
    pipeline = transformers.pipeline("automatic-speech-recognition", WHISPER)
    sound = _speech(folder)

    def answer(pipeline: Any) -> list[Any]:
        options = {"language": "en", "num_beams": 1}
        chunks = pipeline(sound, return_timestamps=True, generate_kwargs=options)["chunks"]
        letters = "".join(chunk["text"] for chunk in chunks).encode()
        return [np.frombuffer(letters, np.uint8), np.float32([x["timestamp"] for x in chunks])]

    return Service(pipeline, answer)


def _smollm2() -> tuple[Any, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    return functools.partial(tokenizer, return_tensors="pt", padding=True), model


def prompt() -> Any:
    return transformers.AutoTokenizer.from_pretrained(SMOLLM2)(SENTENCES[6], return_tensors="pt")


def continuing(_: Path) -> Service:
    inputs = prompt()
    return Service(_smollm2()[1], lambda model: [model.generate(**inputs, **_GREEDY).numpy()])


def chatting(_: Path) -> Service:
    tokenize, model = _smollm2()
    first, second = tokenize(SENTENCES[2:14:3]), tokenize([" And what happens then?"] * 4)
    options = _GREEDY | {"min_new_tokens": NEW_TOKENS // 2, "max_new_tokens": NEW_TOKENS // 2}

    def answer(model: Any) -> list[Any]:
        said = model.generate(**first, **options, return_dict_in_generate=True)
        ids = torch.cat([said.sequences, second.input_ids], 1)
        mask = torch.ones_like(ids)
        mask[:, : first.input_ids.shape[1]] = first.attention_mask
        return [model.generate(ids, attention_mask=mask, cache=said.cache, **options).numpy()]

    return Service(model, answer)


#: Each with what it is. The function takes a folder for its files.
SERVICES: dict[str, tuple[Callable[[Path], Service], str]] = {
    "encode_mpnet": (embedding, "`encode` of 16 sentences by all-mpnet-base-v2"),
    "cross_encoder": (reranking, "`predict` of 16 pairs by ms-marco-MiniLM-L6-v2"),
    "ner": (tagging, "The `ner` pipeline with bert-base-NER, on 4 sentences"),
    "image_classification": (classifying, "That pipeline with ViT-base, on 2 images"),
    "flan_t5_beams": (translating, f"`generate` of {NEW_TOKENS} tokens by flan-t5-small, 4 beams"),
    "whisper_timestamps": (transcribing, "The speech pipeline with whisper-tiny, with timestamps"),
    "smollm2": (continuing, f"`generate` of {NEW_TOKENS} tokens by SmolLM2-135M in f32"),
    "smollm2_two_turns": (chatting, "The same for a left-padded batch of 4, in two turns"),
}


def _answer_once(name: str, folder: str, is_optimized: str = "") -> None:
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(1)
    service = SERVICES[name][0](Path(folder))
    model = service.model
    if is_optimized:
        import torchlin

        model = torchlin.optimize(model, threads=1)
    service.answer(model)


if __name__ == "__main__":
    _answer_once(*sys.argv[1:])
