"""The benchmark's float models, from PyTorch and from ONNX. Six of them are downloaded."""

import onnxruntime
import pytest
import torch
from torch.export import Dim

import torchlin
from benchmarks.models.dense import DENSE
from benchmarks.models.writers import exported
from support.with_torch import assert_same
from torchlin.errors import InputError

pytestmark = pytest.mark.full
TOLERANCE = {"rtol": 1e-3, "atol": 1e-3}


@pytest.mark.parametrize("name", DENSE)
@torch.no_grad()
def test_from_pytorch(name):
    module, inputs = DENSE[name]()
    assert_same(torchlin.compile(module, inputs)(*inputs), module(*inputs), **TOLERANCE)


@pytest.mark.parametrize("name", DENSE)
def test_from_onnx(name, tmp_path):
    path = tmp_path / "model.onnx"
    feeds = {f"input_{position}": x for position, x in enumerate(exported(DENSE[name])(path))}
    expected = onnxruntime.InferenceSession(path).run(None, feeds)
    assert_same(torchlin.compile(path)(**feeds), expected, **TOLERANCE)
    path.unlink()


@torch.no_grad()
def test_minilm_with_dynamic_batch_and_length():
    def inputs(batch, length):
        generator = torch.Generator().manual_seed(length)
        mask = torch.arange(length) <= torch.randint(length, (batch, 1), generator=generator)
        return torch.randint(30_000, (batch, length), generator=generator) * mask, mask.long()

    module, _ = DENSE["minilm"]()
    sizes = {0: Dim("batch", min=1, max=16), 1: Dim("length", min=1, max=256)}
    shapes = torch.export.ShapesCollection()
    for tensor in (example := inputs(2, 16)):
        shapes[tensor] = sizes
    compiled = torchlin.compile(module, example, dynamic_shapes=shapes)
    for size in (1, 128), (3, 47), (16, 5), (1, 1), (2, 1), (1, 256):
        assert_same(compiled(*inputs(*size)), module(*inputs(*size)), **TOLERANCE)
    with pytest.raises(InputError, match=r"'length'.* between 1 and 256, not 257"):
        compiled(*inputs(1, 257))
    with pytest.raises(InputError, match=r"'batch'.* between 1 and 16, not 17"):
        compiled(*inputs(17, 4))
