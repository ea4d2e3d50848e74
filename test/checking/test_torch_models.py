"""``torchlin.check`` on PyTorch models."""

import pytest
import torch
from torch import nn

import torchlin
from support.wrong_rules import average_instead_of_max_pool, wrong_unary
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.extensions import temporary_extensions
from torchlin_ir.maths import functions


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.conv = nn.Embedding(7, 2), nn.Conv2d(2, 3, 3)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, ids, *, gain=1.0):
        self.calls += 1
        top, where = self.conv(self.table(ids).permute(0, 3, 1, 2)).relu_().max(1, keepdim=True)
        pooled = nn.functional.max_pool2d(top, 3, 2, 1)
        return {"y": -pooled.reshape(ids.shape[0], -1) * gain + self.calls, "where": where}


IDS = torch.randint(7, (2, 9, 9), generator=torch.Generator().manual_seed(0))


@pytest.mark.full
def test_a_dynamic_model_passes_at_several_sizes_in_its_range():
    net, shapes = Net(), {"ids": {0: torch.export.Dim("n", min=2, max=5)}, "gain": None}
    report = torchlin.check(net, (IDS,), kwargs={"gain": 2.0}, dynamic_shapes=shapes)
    assert report.passed, report
    assert len(set(report.inputs)) == 3
    assert net.calls == 0


def test_a_wrong_rule_is_named_by_its_line_and_repeated(tmp_path):
    with temporary_extensions():
        average_instead_of_max_pool()
        report = torchlin.check(Net(), (IDS,), reproducers=tmp_path)
        fault, line = report.fault, Net.forward.__code__.co_firstlineno + 3
        assert (fault.op, fault.cause, report.notes) == ("aten.max_pool2d", "conversion", [])
        assert fault.place == f"test_torch_models.py:{line}"
        again = torchlin.check(fault.reproducer, reproducers=tmp_path)
        assert (again.fault.op, again.fault.error) == (fault.op, fault.error)
    assert torchlin.check(fault.reproducer).passed


@pytest.mark.full
def test_a_fault_of_dynamic_sizes_alone(tmp_path):
    @torchlin.lowers("aten.tanh")
    def tanh(x: Tensor):
        return elementwise(lambda a: functions.tanh(a) if x.is_static else a, x)

    net, shapes = nn.Sequential(nn.Tanh(), nn.ReLU()), [{0: torch.export.Dim("n")}]
    report = torchlin.check(net, (torch.ones(3),), dynamic_shapes=shapes, reproducers=tmp_path)
    assert report.fault.op == "aten.tanh"
    assert "the fault shows only with dynamic sizes" in report.notes


@pytest.mark.full
def test_an_input_that_the_model_changes_is_compared(tmp_path):
    class Change(nn.Module):
        def forward(self, x):
            total = x.float().sum()
            x.neg_()
            return total

    wrong_unary("aten.neg", lambda x: x)
    x = torch.ones(3, dtype=torch.bfloat16)
    assert torchlin.check(Change(), (x,), reproducers=tmp_path).fault.op == "aten.neg"
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize(("size", "reference"), [(3, "ok"), (4, "failed")])
def test_a_model_that_cannot_be_exported(size, reference):
    class Branch(nn.Module):
        def forward(self, x):
            return x + torch.ones(3) if x.sum() > 0 else x

    report = torchlin.check(Branch(), (torch.ones(size),))
    assert [stage.status for stage in report.stages[:3]] == [reference, "failed", "skipped"]
