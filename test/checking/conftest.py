import pytest

from torchlin_ir.extensions import temporary_extensions


@pytest.fixture(autouse=True)
def _forget_wrong_rules():
    with temporary_extensions():
        yield
