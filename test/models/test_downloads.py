"""Two published ONNX files, as they come: each is compiled once, and run at several sizes."""

import numpy as np
import pytest

import torchlin
from support.with_onnx import assert_same, reference

pytestmark = pytest.mark.full


def download(repository, name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, name)


def fused(path, folder):
    from onnxruntime.transformers.optimizer import optimize_model

    optimized = optimize_model(path, "bert", num_heads=12, hidden_size=384, opt_level=0)
    assert optimized.get_fused_operator_statistics()["Attention"] == 6
    optimized.save_model_to_file(str(folder / "fused.onnx"))
    return str(folder / "fused.onnx")


@pytest.mark.parametrize("optimized", [False, True], ids=["plain", "optimized"])
def test_minilm_of_opset_11(optimized, tmp_path):
    path = download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    path = fused(path, tmp_path) if optimized else path
    compiled, rng = torchlin.compile(path), np.random.default_rng(0)
    for batch, length in (1, 1), (1, 17), (3, 40):
        mask = np.arange(length) < rng.integers(1, length + 1, (batch, 1))
        inputs = [
            rng.integers(0, 30000, mask.shape),
            mask.astype(np.int64),
            rng.integers(0, 2, mask.shape),
        ]
        assert_same(compiled(*inputs), reference(path, inputs), rtol=1e-3, atol=1e-3)


def test_piper_voice_without_noise():
    path = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    compiled, rng = torchlin.compile(path), np.random.default_rng(0)
    for length in 9, 30:
        inputs = [
            rng.integers(1, 130, (1, length)),
            np.array([length]),
            np.array([0, 1, 0], np.float32),
        ]
        assert_same(compiled(*inputs), reference(path, inputs), rtol=1e-3, atol=1e-3)
