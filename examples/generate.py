"""From a model on the Hugging Face hub to generated text."""

from transformers import AutoModelForCausalLM, AutoTokenizer

import torchlin

name = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer = AutoTokenizer.from_pretrained(name)
model = torchlin.optimize(AutoModelForCausalLM.from_pretrained(name))
ids = model.generate(**tokenizer("A compiler is", return_tensors="pt"), max_new_tokens=40)
print(tokenizer.decode(ids[0]))
