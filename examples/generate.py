"""From a model on the Hugging Face hub to generated text."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import torchlin

name = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name)
model.generation_config.update(use_cache=True, cache_implementation="static")
module = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=512)
ids, n = tokenizer("A compiler is", return_tensors="pt").input_ids, torch.export.Dim("n", max=511)
step = {"input_ids": ids, "cache_position": torch.tensor([0])}
session = torchlin.compile(module, kwargs=step, dynamic_shapes=[{1: n}, None]).session()
for _ in range(40):
    token = session(**step)[:, -1:].argmax(-1)
    step = {"input_ids": token, "cache_position": torch.tensor([ids.shape[1]])}
    ids = torch.cat([ids, token], 1)
print(tokenizer.decode(ids[0]))
