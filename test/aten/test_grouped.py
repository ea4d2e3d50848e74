"""``torch._grouped_mm``, in each of its four forms."""

import pytest
import torch

from support.with_torch import check
from torchlin.errors import RunError


def test_groups_of_rows_columns_and_terms():
    def fn(matrix, batch, ends):
        pairs = (matrix, batch), (batch.mT, matrix), (matrix, matrix)
        return [torch._grouped_mm(*pair, ends) for pair in pairs], torch._grouped_mm(
            batch.mT, batch
        )

    matrix, batch = (torch.randint(-3, 4, shape).bfloat16() for shape in ((16, 16), (4, 16, 8)))
    compiled = check(fn, matrix, batch, torch.tensor([8, 8, 11, 16]).int())
    for ends in [8, 3, 11, 16], [8, 8, 11, 17]:
        with pytest.raises(RunError, match="the offsets fall, or are out of range"):
            compiled(matrix, batch, torch.tensor(ends).int())
