"""A reference whose products err as docs/numerics.md allows, to tell how a net magnifies that."""

import contextlib

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
#: The places of the two factors among the arguments.
_FACTORS = {aten.mm: (0, 1), aten.bmm: (0, 1), aten.addmm: (1, 2), aten.convolution: (0, 1)}
#: The RMS error of a product in int16, over the norms of its row and its column.
_INT16_ERROR = 1 / 50_000


def _as_bf16(x):
    return x.bfloat16().to(x.dtype)


class _NoisyProducts(TorchDispatchMode):
    def __init__(self, precision):
        super().__init__()
        self.rounded = _as_bf16 if precision == "medium" else torch.clone
        self.generator = torch.Generator().manual_seed(0)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        places = _FACTORS.get(op.overloadpacket)
        if places is None:
            return op(*args, **kwargs or {})
        a, b = (args[n] for n in places)
        given = [self.rounded(x) if n in places else x for n, x in enumerate(args)]
        result = op(*given, **kwargs or {})
        if op.overloadpacket is aten.convolution:
            rows = op(a * a, torch.ones_like(b), None, *args[3:])
            norms = (rows * op(torch.ones_like(a), b * b, None, *args[3:])).sqrt()
        else:
            norms = a.norm(dim=-1, keepdim=True) * b.norm(dim=-2, keepdim=True)
        noise = torch.randn(result.shape, dtype=result.dtype, generator=self.generator)
        return torch.where(norms.isfinite(), result + noise * norms * _INT16_ERROR, torch.nan)


@contextlib.contextmanager
def rounding_as(precision):
    with sdpa_kernel(SDPBackend.MATH), _NoisyProducts(precision):
        yield
