"""``precision`` and ``quantize``, from the call to the schedule."""

import numpy as np
import pytest

import torchlin
from support.with_onnx import model, node
from torchlin.errors import UsageError
from torchlin.passes.steps import steps_of


def test_each_mode_has_its_own_place_in_the_cache(write_model, planned_modes):
    path = write_model()
    modes = [("highest", None), ("high", None), ("medium", None), ("highest", "int4")]
    for precision, quantize in modes * 2:
        torchlin.compile(path, precision=precision, quantize=quantize)
    assert planned_modes == modes


@pytest.mark.parametrize(("quantize", "share"), [("int8", 0.4), ("int4", 0.25)])
def test_quantize_shrinks_the_file_within_its_bound(tmp_path, quantize, share):
    rng = np.random.default_rng(0)
    x, w = (rng.normal(size=shape).astype(np.float32) for shape in [(4, 512), (512, 512)])
    proto = model([node("MatMul", "x w")], {"x": x}, {"w": w})
    torchlin.compile(proto, quantize=quantize).save(tmp_path / "model.vmfb")
    assert (tmp_path / "model.vmfb").stat().st_size < share * w.nbytes
    assert torchlin.check(proto, [x], quantize=quantize).passed


def test_the_pass_takes_a_mode(write_model, planned_modes):
    (step,) = steps_of([("torchlin-schedule-cpu", "precision=medium quantize=int8")], None)
    step.run(torchlin.lower(write_model()).operation)
    assert planned_modes == [("medium", "int8")]


def test_a_precision_changes_nothing_without_the_schedule(write_model):
    x = np.full((2, 4), 1 + 2.0**-20, np.float32)
    compiled = torchlin.compile(write_model(), schedule=False, precision="medium")
    np.testing.assert_array_equal(compiled(x), 4 * x[:, :3], strict=True)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"precision": None}, "precision must be 'highest', 'high' or 'medium', not None"),
        ({"precision": "HIGH", "schedule": False}, "precision must be"),
        ({"quantize": True}, "quantize must be 'int8' or 'int4', not True"),
        ({"quantize": "int8", "schedule": False}, "CPU schedule, but it is turned off"),
        ({"quantize": "int4", "target": "cuda"}, "CPU schedule, but the target is cuda"),
    ],
)
def test_refusals(write_model, options, reason):
    with pytest.raises(UsageError, match=reason):
        torchlin.compile(write_model(), **options)
