"""Writes the weights of decoder.py's model as a GGUF file, for llama.cpp."""

from __future__ import annotations

from pathlib import Path

from benchmarks.models import decoder
from benchmarks.models.decoder import Array


def _pair_rotated_rows(weight: Array, heads: int) -> Array:
    """llama.cpp rotates neighbouring elements of a head, where transformers rotates its halves."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def write(path: Path, precision: str) -> None:
    """``q4`` is Q4_0: blocks of 32 with one scale, in the matrices that the ONNX file quantizes."""
    import gguf

    config = decoder.config()
    weight = decoder.weights()
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(decoder.LONGEST)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    def add(name: str, array: Array) -> None:
        is_narrow = precision == "q4" and array.ndim == 2 and name != "token_embd"
        kind = gguf.GGMLQuantizationType["Q4_0" if is_narrow else "F32"]
        writer.add_tensor(f"{name}.weight", gguf.quantize(array, kind), raw_dtype=kind)

    table = weight("model.embed_tokens.weight")
    add("token_embd", table)
    add("output", table if config["tie_word_embeddings"] else weight("lm_head.weight"))
    add("output_norm", weight("model.norm.weight"))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    parts = ["input_layernorm", "post_attention_layernorm"]
    parts += [f"self_attn.{part}_proj" for part in "qkvo"]
    parts += [f"mlp.{part}_proj" for part in ("gate", "up", "down")]
    for layer in range(config["num_hidden_layers"]):
        for part in parts:
            name = f"model.layers.{layer}.{part}"
            array = weight(f"{name}.weight")
            if count := heads.get(part.rpartition(".")[2]):
                array = _pair_rotated_rows(array, count)
            add(names.get_name(name), array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
