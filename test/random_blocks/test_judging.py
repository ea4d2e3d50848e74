"""The judge sees faults."""

import pytest
import torch

from random_blocks.judging import Wrong, compare

EXACT = torch.tensor([0.1, -2.0, 3.0, torch.inf], dtype=torch.float64)
EAGER = EXACT.float()


def test_rounding_is_no_fault():
    compare([EAGER * (1 + 1e-6)], [EAGER], [EXACT])


@pytest.mark.parametrize(
    ("found", "fault"),
    [
        ([EAGER + torch.tensor([1e-3, 0, 0, 0])], "off by"),
        ([EAGER + torch.tensor([torch.nan, 0, 0, 0])], "off by"),
        ([EAGER.nan_to_num()], "finite where"),
        ([EXACT], "is torch.float64"),
        ([EAGER[None]], r"\[1, 4\]"),
        ([EAGER, EAGER], "2 results"),
    ],
)
def test_a_fault_is_seen(found, fault):
    with pytest.raises(Wrong, match=fault):
        compare(found, [EAGER], [EXACT])
