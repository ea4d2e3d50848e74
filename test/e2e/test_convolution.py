import pytest
import torch
from torch.export import Dim

from support.with_torch import check


@pytest.mark.parametrize("dynamic", [None, [{0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}]])
@pytest.mark.parametrize(
    "layer",
    [
        lambda: torch.nn.Conv2d(4, 6, 3, 2, 1),
        lambda: torch.nn.Conv2d(4, 6, 3, 2, 1, groups=2),
        lambda: torch.nn.Conv2d(4, 4, 3, 1, 2, dilation=2, groups=4),
        lambda: torch.nn.ConvTranspose2d(4, 6, 4, 2, 1, groups=2),
        lambda: torch.nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1),
    ],
)
def test_convolution(layer, dynamic):
    torch.manual_seed(0)
    check(layer(), torch.randn(2, 4, 10, 9), dynamic=dynamic)
