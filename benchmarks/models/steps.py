"""Work that people give to ``torch.compile``: training steps, ``generate``, and inference."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    BertConfig,
    BertForSequenceClassification,
    ResNetConfig,
    ResNetForImageClassification,
)

Compile = Callable[[Any], Any]
_PROMPT = "The history of computing begins long before the first electronic machines were built"
_NEW_TOKENS = 24
#: It costs what any other rate does, but drops so rarely that the gradients can be checked.
_RARE_DROPOUT = 1e-12


@dataclass(frozen=True)
class Work:
    #: Gives tensors that do not depend on the back end, if it is the first call.
    check: Callable[[], Sequence[torch.Tensor]]
    step: Callable[[], object]


def _training(
    model: Any, optimizer: Any, compile_: Compile, autocast: bool = False, **batch: torch.Tensor
) -> Work:
    """The forward and backward passes are compiled. The optimizer's step is eager for all."""
    compiled = compile_(model.train())

    def gradients() -> list[torch.Tensor]:
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            loss = compiled(**batch).loss
        loss.backward()
        return [loss, *(parameter.grad for parameter in model.parameters())]

    return Work(gradients, lambda: (gradients(), optimizer.step()))


def bert_training(
    compile_: Compile, layers: int, width: int, has_dropout: bool = True, autocast: bool = False
) -> Work:
    rate = _RARE_DROPOUT if has_dropout else 0.0
    config = BertConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        num_attention_heads=width // 64,
        intermediate_size=4 * width,
        hidden_dropout_prob=rate,
        attention_probs_dropout_prob=rate,
    )
    model = BertForSequenceClassification(config)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    ids = torch.randint(config.vocab_size, (8, 128))
    labels = torch.randint(2, (8,))
    return _training(model, optimizer, compile_, autocast, input_ids=ids, labels=labels)


def _resnet18() -> Any:
    sizes = {"hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4, "num_labels": 100}
    return ResNetForImageClassification(ResNetConfig(layer_type="basic", **sizes))


def resnet_training(compile_: Compile) -> Work:
    model = _resnet18()
    optimizer = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, fused=True)
    images = torch.randn(8, 3, 128, 128)
    labels = torch.randint(100, (8,))
    return _training(model, optimizer, compile_, pixel_values=images, labels=labels)


def resnet_inference(compile_: Compile, layout: torch.memory_format) -> Work:
    image = torch.randn(1, 3, 224, 224).contiguous(memory_format=layout)
    model = compile_(_resnet18().eval().to(memory_format=layout))
    step = torch.no_grad()(lambda: [model(image).logits])
    return Work(step, step)


def generation(compile_: Compile, repository: str) -> Work:
    """Greedy, in float32, with the default cache and a compiled ``forward``."""
    model = AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32).eval()
    model.forward = compile_(model.forward)
    prompt = AutoTokenizer.from_pretrained(repository)(_PROMPT, return_tensors="pt")
    counts = {"min_new_tokens": _NEW_TOKENS, "max_new_tokens": _NEW_TOKENS}
    step = functools.partial(model.generate, **prompt, **counts, do_sample=False)
    return Work(lambda: step(output_logits=True, return_dict_in_generate=True).logits, step)
