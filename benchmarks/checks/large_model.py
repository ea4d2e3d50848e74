"""Checks that an int4 decoder of a billion parameters compiles within 1 GB plus twice its files.

The weights are seeded. ``q4`` has them in MatMulNBits, and ``q4dq`` behind DequantizeLinear.
The memory is sampled, over the process and its children, and counts the pages of mapped files.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path
from typing import BinaryIO

import numpy as np

import onnx
from benchmarks.harness.processes import watch
from benchmarks.models import decoder
from onnx import TensorProto

#: The sizes of TinyLlama.
CONFIG = {
    "hidden_size": 2048,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "num_hidden_layers": 22,
    "vocab_size": 32000,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e4,
    "tie_word_embeddings": False,
}
_WIDE, _BLOCK = 5632, 32
_SHAPES = {
    "k_proj": (2048, 256),
    "v_proj": (2048, 256),
    "gate_proj": (2048, _WIDE),
    "up_proj": (2048, _WIDE),
    "down_proj": (_WIDE, 2048),
    "lm_head": (2048, 32000),
}
_COMPILE = """
import sys, numpy as np, torchlin
model = torchlin.compile(sys.argv[1], state="cache", threads=1)
logits = model.session()(np.array([[1, 2]]), np.ones((1, 2), np.int64))
assert np.isfinite(logits).all() and logits.std() > 0
"""


class Seeded(decoder.FusedDecoder):
    """Writes each product's weights to ``data`` as it makes them."""

    def __init__(self, precision: str, data: BinaryIO) -> None:
        self.precision, self.data, self.rng = precision, data, np.random.default_rng(0)
        super().__init__(CONFIG, self._weight)

    def _weight(self, name: str) -> decoder.Array:
        if "embed" in name:
            return self.rng.random((32000, 2048), np.float32) - 0.5
        return np.ones(2048, np.float32)

    def _nibbles(self, kind: int, shape: list[int], count: int) -> str:
        tensor = TensorProto(name=f"w{len(self.stored)}", data_type=kind, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in ("location", "weights"), ("offset", self.data.tell()):
            tensor.external_data.add(key=key, value=str(value))
        self.data.write(self.rng.bytes(count // 2))
        self.stored.append(tensor)
        return tensor.name

    def op(self, kind: str, *inputs, **options) -> str:
        if kind != "MatMul":
            return super().op(kind, *inputs, **options)
        depth, columns = _SHAPES.get(options["label"], (2048, 2048))
        blocks, count = depth // _BLOCK, depth * columns
        scales = (1 + self.rng.random((blocks, columns), np.float32)) / 500
        if self.precision == "q4dq":
            weights = self._nibbles(TensorProto.INT4, [depth, columns], count)
            real = self.op("DequantizeLinear", weights, scales, axis=0, block_size=_BLOCK)
            return super().op(kind, inputs[0], real, **options)
        weights = self._nibbles(TensorProto.UINT8, [columns, blocks, _BLOCK // 2], count)
        options |= {"K": depth, "N": columns, "bits": 4, "block_size": _BLOCK, "accuracy_level": 4}
        return self.op(
            "MatMulNBits", inputs[0], weights, scales.T, domain="com.microsoft", **options
        )


def write(folder: Path, precision: str) -> None:
    with (folder / "weights").open("wb") as data:
        model = Seeded(precision, data).model()
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="floats")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precisions", nargs="+", choices=["q4", "q4dq"], default=["q4", "q4dq"])
    failed = False
    for precision in parser.parse_args().precisions:
        with tempfile.TemporaryDirectory(prefix="torchlin-") as name:
            write(folder := Path(name), precision)
            size = sum(file.stat().st_size for file in folder.iterdir())
            command = [sys.executable, "-c", _COMPILE, folder / "model.onnx"]
            usage = watch(command, TORCHLIN_CACHE=str(folder / "cache"))
        allowed = 1e9 + 2 * size
        sizes = (f"{n / 1e6:,.0f} MB" for n in (size, usage.peak_bytes, allowed))
        print(
            "{}: files {}, peak {}, allowed {}".format(precision, *sizes),
            f"({usage.seconds:.0f} s)",
        )
        failed |= usage.peak_bytes > allowed
    return failed


if __name__ == "__main__":
    sys.exit(main())
