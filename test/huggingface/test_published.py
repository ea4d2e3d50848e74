"""Published models give eager's answers through the libraries' own calls."""

import numpy as np
import pytest

import torchlin
from benchmarks.models.served import SERVICES
from support.with_transformers import only_compiled


@pytest.mark.full
@pytest.mark.parametrize("name", SERVICES)
def test_one_added_line_keeps_the_answers(name, tmp_path):
    service = SERVICES[name][0](tmp_path)
    service.answer(fast := torchlin.optimize(service.model, threads=1))
    with only_compiled():
        got = service.answer(fast)
    for ours, eagers in zip(got, service.answer(service.model), strict=True):
        assert eagers.size
        tolerance = 1e-4 if eagers.dtype.kind == "f" else 0
        np.testing.assert_allclose(ours, eagers, tolerance, tolerance, strict=True)
