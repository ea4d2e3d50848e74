"""What a model computes from its weights alone follows the archive that it is loaded with."""

import pytest
import torch
from torch.nn import functional

import torchlin


class Holder(torch.nn.Module):
    """Calls ``function`` with its input, and with random buffers like those of ``weights``."""

    def __init__(self, function, weights):
        super().__init__()
        self.function = function
        for n, like in enumerate(weights):
            self.register_buffer(f"w{n}", random_like(like))

    def forward(self, x):
        return self.function(x, *self.buffers())


def random_like(x):
    is_integer = not (x.is_floating_point() or x.is_complex())
    normal = torch.randn(x.shape, dtype=torch.complex64 if x.is_complex() else torch.float32)
    return (normal * (20 if is_integer else 0.3)).to(x.dtype)


def of(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype)


#: A function, its input, and its weights.
CASES = {
    "low rank": (
        lambda x, w, a, b: x @ (w + a @ b / 2),
        of(5, 64),
        of(64, 96),
        of(64, 4),
        of(4, 96),
    ),
    "pieces": (
        lambda x, a, b, c: x @ torch.cat([a, b.flip(0), c.T], 1),
        *(of(5, 64), of(64, 20), of(64, 30), of(7, 64)),
    ),
    "weight norm": (
        lambda x, v, g: functional.conv1d(x, g * v / v.norm(dim=(1, 2), keepdim=True), padding=1),
        *(of(1, 16, 50), of(32, 16, 3), of(32, 1, 1)),
    ),
    "inserted": (
        lambda x, w, v: x @ torch.slice_scatter(w, v, 1, 2, 22, 2),
        *(of(2, 30), of(30, 40), of(30, 10)),
    ),
    "indexed": (
        lambda x, w, rows: x @ w[rows.abs() % 100],
        *(of(4, 80), of(100, 40), of(80, dtype=torch.int64)),
    ),
    "diagonal": (
        lambda x, w, v: x * torch.einsum("ii,i->i", w, v) + w.tril() @ v,
        *(of(30), of(30, 30), of(30)),
    ),
    "dequantized": (
        lambda x, q, zero, scale: x @ ((q.float() - zero.round()) * scale).T,
        *(of(1, 256), of(128, 256, dtype=torch.int8), of(128, 1), of(128, 1)),
    ),
    "float8": (
        lambda x, q, scale: x @ (q.float() * scale).T,
        *(of(2, 256), of(128, 256, dtype=torch.float8_e4m3fn), of(128, 1)),
    ),
    "bfloat16": (
        lambda x, w, d: functional.conv2d(functional.conv2d(x, w, padding=1), d, groups=64),
        *(x.bfloat16() for x in (of(1, 64, 12, 12), of(64, 64, 3, 3), of(64, 1, 3, 3))),
    ),
    "integers": (
        lambda x, w: x @ (w // 3 + w % 5) + w.sum(0).int(),
        *(of(4, 40, dtype=torch.int32), of(40, 40, dtype=torch.int32)),
    ),
    "complex": (
        lambda x, w: torch.fft.irfft(torch.fft.rfft(x) @ (w * w[0])),
        *(of(3, 32), of(17, 17, dtype=torch.complex64)),
    ),
    "branches": (
        lambda x, w, v: torch.cond(x.sum() > 0, lambda x: x @ w, lambda x: x @ v * 2, (x,)),
        *(of(2, 30), of(30, 40), of(30, 40)),
    ),
    "returned": (lambda x, w: w, of(2), of(30, 40)),
}
QUICK = "low rank", "pieces", "dequantized"


@pytest.mark.parametrize(
    "case", [x if x in QUICK else pytest.param(x, marks=pytest.mark.full) for x in CASES]
)
def test_a_module_computes_with_the_weights_of_another(case, tmp_path):
    torch.manual_seed(0)
    function, like, *weights = CASES[case]
    first, second, x = Holder(function, weights), Holder(function, weights), random_like(like)
    torchlin.compile(first, (x,), weights=tmp_path / "first.irpa").save(tmp_path / "small.vmfb")
    torchlin.lower(second, (x,), weights=tmp_path / "second.irpa")
    loaded = torchlin.load(tmp_path / "small.vmfb", weights=tmp_path / "second.irpa")
    tolerance = 0.1 if x.dtype == torch.bfloat16 else 1e-4
    torch.testing.assert_close(loaded(x), second(x), rtol=tolerance, atol=tolerance)
