"""Writes SmolLM2-135M as ONNX decoders with a key-value cache, named STYLE_PRECISION.onnx.

Styles       plain: standard ops, a Concat cache and repeated heads, as exporters write them.
             gqa:   ONNX Runtime's fused ops, as onnxruntime-genai's builder writes them.
Precisions   f32, and q4: MatMulNBits, in blocks of 32, at accuracy level 4.

Batch 1, and the logits of the last token only.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It gives NumPy the bfloat16 of the stored weights.
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

import onnx
from onnx import TensorProto, helper, numpy_helper

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: The most tokens in a sequence.
LONGEST = 2048
_TEXT = (
    "The river rises in the northern hills and runs south through farms, two small towns and a "
    "wide marsh before it meets the sea. People have lived along it for three thousand years. "
)
_MICROSOFT = "com.microsoft"

Array = NDArray[Any]


def config() -> dict[str, Any]:
    return json.loads(Path(hf_hub_download(REPO, "config.json")).read_text())


def weights() -> Callable[[str], Array]:
    from safetensors import safe_open

    file = safe_open(hf_hub_download(REPO, "model.safetensors"), "numpy")
    return lambda name: file.get_tensor(name).astype(np.float32)


def prompt(length: int) -> Array:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(REPO, "tokenizer.json"))
    return np.array([tokenizer.encode(_TEXT * (length // 20 + 1)).ids[:length]], np.int64)


class Decoder:
    """A model of Llama's kind, from its ``config`` and a function that gives a weight by name."""

    def __init__(self, config: dict[str, Any], weight: Callable[[str], Array]) -> None:
        self.config, self.weight = config, lambda name: weight(f"{name}.weight")
        self.heads, self.groups = config["num_attention_heads"], config["num_key_value_heads"]
        self.depth, self.epsilon = config["hidden_size"] // self.heads, config["rms_norm_eps"]
        rates = config["rope_theta"] ** (-np.arange(0, self.depth, 2) / self.depth)
        self.angles = np.outer(np.arange(LONGEST), rates)
        self.nodes: list[onnx.NodeProto] = []
        self.stored: list[TensorProto] = []
        self.place = ""
        self.inputs = [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])]
        shape = [1, 1, config["vocab_size"]]
        self.outputs = [helper.make_tensor_value_info("logits", TensorProto.FLOAT, shape)]

    def value(self, x: Any) -> str:
        if isinstance(x, str):
            return x
        self.stored.append(numpy_helper.from_array(np.asarray(x), f"w{len(self.stored)}"))
        return self.stored[-1].name

    def op(
        self, kind: str, *inputs: Any, out: Sequence[str] = (), label: str = "", **attributes: Any
    ) -> str:
        name = f"{self.place}/{label or kind}_{len(self.nodes)}"
        given, out = list(map(self.value, inputs)), out or [name]
        self.nodes.append(helper.make_node(kind, given, out, name, **attributes))
        return out[0]

    def linear(self, x: str, name: str) -> str:
        return self.op("MatMul", x, self.weight(name).T, label=name.rpartition(".")[2])

    def begin(self) -> None:
        """What all layers share: the positions, their angles, and the mask."""
        op = self.op
        past = op("Gather", op("Shape", "past_key_values.0.key"), 2)
        total = op("Add", past, op("Gather", op("Shape", "input_ids"), 1))
        at = op("Range", past, total, 1)
        tables = (np.tile(f(self.angles), 2).astype(np.float32) for f in (np.cos, np.sin))
        self.cos, self.sin = (op("Gather", table, at) for table in tables)
        sees = op("LessOrEqual", op("Range", 0, total, 1), op("Unsqueeze", at, [1]))
        self.mask = op("Where", sees, np.float32(0), np.finfo(np.float32).min)

    def add_and_norm(self, x: str, skip: str | None, name: str) -> tuple[str, str]:
        """The norm of the sum, and the sum."""
        op, x = self.op, x if skip is None else self.op("Add", x, skip)
        mean = op("ReduceMean", op("Pow", x, np.float32(2)), [-1])
        norm = op("Div", x, op("Sqrt", op("Add", mean, np.float32(self.epsilon))))
        return op("Mul", norm, self.weight(name)), x

    def attend(self, q: str, k: str, v: str, old: list[str], new: list[str]) -> str:
        op, heads, groups, depth = self.op, self.heads, self.groups, self.depth

        def split(x: str, count: int) -> str:
            return op("Transpose", op("Reshape", x, [1, -1, count, depth]), perm=[0, 2, 1, 3])

        def rotate(x: str) -> str:
            low, high = (op("Slice", x, [a], [a + depth // 2], [3]) for a in (0, depth // 2))
            turned = op("Concat", op("Neg", high), low, axis=3)
            return op("Add", op("Mul", x, self.cos), op("Mul", turned, self.sin))

        def repeat(x: str) -> str:
            wide = op("Expand", op("Unsqueeze", x, [2]), [1, 1, heads // groups, 1, 1])
            return op("Reshape", wide, [1, heads, -1, depth])

        k = op("Concat", old[0], rotate(split(k, groups)), axis=2, out=new[:1], label="cache")
        v = op("Concat", old[1], split(v, groups), axis=2, out=new[1:], label="cache")
        keys = op("Transpose", repeat(k), perm=[0, 1, 3, 2])
        x = op("MatMul", rotate(split(q, heads)), keys, label="scores")
        x = op("Softmax", op("Add", op("Mul", x, np.float32(depth**-0.5)), self.mask), axis=-1)
        x = op("Transpose", op("MatMul", x, repeat(v), label="mix"), perm=[0, 2, 1, 3])
        return op("Reshape", x, [1, -1, heads * depth])

    def layer(self, n: int, x: str, skip: str | None) -> tuple[str, str]:
        op, name, self.place = self.op, f"model.layers.{n}", f"L{n}"
        old = [f"past_key_values.{n}.{kind}" for kind in ("key", "value")]
        new = [f"present.{n}.{kind}" for kind in ("key", "value")]
        for ports, names, length in (self.inputs, old, "past"), (self.outputs, new, "all"):
            shape = [1, self.groups, length, self.depth]
            ports += [helper.make_tensor_value_info(x, TensorProto.FLOAT, shape) for x in names]
        h, x = self.add_and_norm(x, skip, f"{name}.input_layernorm")
        q, k, v = (self.linear(h, f"{name}.self_attn.{part}_proj") for part in "qkv")
        h = self.linear(self.attend(q, k, v, old, new), f"{name}.self_attn.o_proj")
        h, x = self.add_and_norm(x, h, f"{name}.post_attention_layernorm")
        gate, up = (self.linear(h, f"{name}.mlp.{part}_proj") for part in ("gate", "up"))
        h = op("Mul", op("Mul", gate, op("Sigmoid", gate)), up)
        return x, self.linear(h, f"{name}.mlp.down_proj")

    def model(self) -> onnx.ModelProto:
        self.begin()
        x, skip = self.op("Gather", self.weight("model.embed_tokens"), "input_ids"), None
        for n in range(self.config["num_hidden_layers"]):
            x, skip = self.layer(n, x, skip)
        self.place = "head"
        last = self.op("Slice", self.add_and_norm(x, skip, "model.norm")[0], [-1], [2**62], [1])
        table = self.weight(
            "model.embed_tokens" if self.config["tie_word_embeddings"] else "lm_head"
        )
        self.op("MatMul", last, table.T, out=["logits"], label="lm_head")
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_MICROSOFT, 1)]
        graph = helper.make_graph(self.nodes, "decoder", self.inputs, self.outputs, self.stored)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class FusedDecoder(Decoder):
    def begin(self) -> None:
        op, mask = self.op, "attention_mask"
        self.inputs.append(helper.make_tensor_value_info(mask, TensorProto.INT64, [1, "total"]))
        self.cos, self.sin = (self.value(f(self.angles).astype("f4")) for f in (np.cos, np.sin))
        seen = op("ReduceSum", mask, [1], keepdims=0)
        self.last = op("Cast", op("Sub", seen, 1), to=TensorProto.INT32)
        self.total = op("Cast", op("Gather", op("Shape", mask), 1), to=TensorProto.INT32)

    def add_and_norm(self, x: str, skip: str | None, name: str) -> tuple[str, str]:
        weight, epsilon = self.weight(name), self.epsilon
        if skip is None:
            return self.op("SimplifiedLayerNormalization", x, weight, epsilon=epsilon, axis=-1), x
        out, kind = [f"{name}.out", "", "", f"{name}.sum"], "SkipSimplifiedLayerNormalization"
        return self.op(kind, x, skip, weight, out=out, epsilon=epsilon, domain=_MICROSOFT), out[3]

    def attend(self, q: str, k: str, v: str, old: list[str], new: list[str]) -> str:
        return self.op(
            "GroupQueryAttention",
            *(q, k, v, *old, self.last, self.total, self.cos, self.sin),
            out=[f"{self.place}.attention", *new],
            num_heads=self.heads,
            kv_num_heads=self.groups,
            do_rotary=1,
            domain=_MICROSOFT,
        )


STYLES = {"plain": Decoder, "gqa": FusedDecoder}


def _quantize(source: Path, path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.disable(logging.WARNING)
    tool = MatMulNBitsQuantizer(
        onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=4
    )
    tool.process()
    onnx.save(tool.model.model, path)


def file(folder: Path, name: str) -> Path:
    """The path of the model ``STYLE_PRECISION``, which is written unless it is there."""
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    style, precision = name.split("_")
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = folder / f"unfinished_{name}.onnx"
    onnx.save(STYLES[style](config(), weights()).model(), unfinished)
    if precision == "q4":
        _quantize(unfinished, unfinished)
    return unfinished.replace(path)
