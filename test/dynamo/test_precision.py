"""``torch.compile`` follows PyTorch's settings for f32 products."""

import pytest
import torch

MKLDNN = torch.backends.mkldnn


@pytest.fixture(autouse=True)
def _restore_settings(monkeypatch):
    # Importing PyTorch's own test tools, as other tests do, freezes the settings.
    monkeypatch.setattr(torch.backends.m, "flags_frozen", lambda: False)
    yield
    torch.set_float32_matmul_precision("highest")
    for setting in torch.backends, torch.backends.cuda.matmul, MKLDNN.matmul, MKLDNN.conv:
        setting.fp32_precision = "none"


def square(**options):
    return torch.compile(lambda x: x @ x, backend="torchlin", options=options)


def taken(modes):
    """The precisions that were compiled since the last look."""
    precisions = [precision for precision, _ in modes]
    modes.clear()
    return precisions


def test_a_change_between_calls_is_followed_and_compiled_once(planned_modes):
    function = square()
    x = torch.randn(8, 8)
    exact = function(x)
    for precision in "high", "medium", "high", "highest":
        torch.set_float32_matmul_precision(precision)
        last = function(x)
    assert taken(planned_modes) == ["highest", "high", "medium"]
    assert torch.equal(last, exact)


def test_the_backward_pass_has_the_setting_of_its_own_time(planned_modes):
    function = square()
    x = torch.randn(8, 8, requires_grad=True)
    torch.set_float32_matmul_precision("medium")
    function(x).sum().backward()
    assert taken(planned_modes) == ["medium", "medium"]
    loss = function(x).sum()
    torch.set_float32_matmul_precision("high")
    loss.backward()
    assert taken(planned_modes) == ["high"]


def test_the_newer_settings_count_and_those_of_cuda_do_not(planned_modes):
    function = square()
    x = torch.randn(8, 8)
    torch.backends.cuda.matmul.allow_tf32 = True
    function(x)
    MKLDNN.matmul.fp32_precision = "bf16"  # PyTorch's older getter now raises.
    function(x)
    MKLDNN.matmul.fp32_precision = "none"
    torch.backends.fp32_precision = "tf32"
    function(x)
    assert taken(planned_modes) == ["highest", "medium", "high"]


def test_convolutions_may_be_held_to_a_stricter_setting(planned_modes):
    function = torch.compile(lambda x: torch.conv1d(x, x), backend="torchlin")
    x = torch.randn(2, 4, 3)
    torch.set_float32_matmul_precision("high")
    function(x)
    MKLDNN.conv.fp32_precision = "ieee"
    function(x)
    assert taken(planned_modes) == ["high", "highest"]


def test_the_option_overrides_the_setting(planned_modes):
    torch.set_float32_matmul_precision("medium")
    square(precision="highest")(torch.randn(8, 8))
    assert taken(planned_modes) == ["highest"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"precision": "low"}, "precision must be"), ({"quantize": "int8"}, "for torchlin.compile")],
)
def test_refusals(options, reason):
    with pytest.raises(Exception, match=reason):
        square(**options)(torch.randn(8, 8))
