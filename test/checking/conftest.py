import pytest

from torchlin_conversion.registry import temporary_rules


@pytest.fixture(autouse=True)
def _forget_wrong_rules():
    with temporary_rules():
        yield
