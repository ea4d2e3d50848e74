"""IR from torch-mlir's own exporter, and ``.mlir`` files as they come."""

import codecs
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch_mlir import fx

import torchlin
from support.with_torch import assert_same
from torchlin.errors import InputError, ModelError
from torchlin.frontends import import_model


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.GELU(), nn.MaxPool2d(2), nn.Flatten(2)
        )
        self.norm, self.head = nn.LayerNorm(4), nn.Linear(4, 80)

    def forward(self, x, rows):
        y = self.head(self.norm(self.features(x)))[:, rows].softmax(-1)
        _, doubled = torch.while_loop(
            lambda n, _: n < 3, lambda n, y: (n + 1, y * 2), (torch.tensor(0), y)
        )
        return doubled.split(40, 2)[1].reshape(x.shape[0] * 2, -1), y.argmax(-1)


def test_upstreams_remainder_of_sizes_is_pythons():
    class Padded(nn.Module):
        def forward(self, x):
            return nn.functional.pad(x, (0, -x.shape[0] % 4))

    module = fx.export_and_import(Padded(), torch.ones(7), dynamic_shapes=({0: Dim.AUTO},))
    compiled = torchlin.compile(module, threads=1)
    for x in torch.ones(7), torch.ones(10):
        assert_same(compiled(x), Padded()(x))


@pytest.mark.parametrize("output_type", ["raw", pytest.param("torch", marks=pytest.mark.full)])
def test_upstreams_export_runs_at_other_sizes(output_type, tmp_path):
    torch.manual_seed(0)
    net, rows = Net().eval(), torch.tensor([-1, 2])
    module = fx.export_and_import(
        net,
        torch.randn(2, 2, 6, 6),
        rows,
        output_type=output_type,
        dynamic_shapes=({0: Dim("batch")}, None),
        import_symbolic_shape_expressions=True,
        func_name="net",
    )
    source, lowered = tmp_path / "net.mlir", tmp_path / "linalg.mlir"
    source.write_text(str(module))
    tool = Path(sys.executable).with_name("torchlin-opt")
    pipeline = "--torch-backend-to-linalg-on-tensors-backend-pipeline"
    subprocess.run([tool, source, pipeline, "-o", lowered], check=True)
    assert "torch." not in lowered.read_text().partition("dialect_resources")[0].replace(
        "_torch.", ""
    )
    x = torch.randn(3, 2, 6, 6)
    for path in (source, lowered) if output_type == "raw" else (source,):
        assert_same(torchlin.compile(path, threads=1)(x, rows), net(x, rows))


def test_our_own_import_keeps_the_interface_through_text(tmp_path):
    class Keyed(nn.Module):
        def forward(self, x):
            return {"y": x % -1.5, "n": 2}

    x = torch.arange(4.0)
    (tmp_path / "model.mlir").write_text(str(import_model(Keyed(), (x,))))
    got = torchlin.compile(tmp_path / "model.mlir", threads=1)(x=x)
    torch.testing.assert_close(got, Keyed()(x))


def function(name, op="torch.aten.neg %x : !t -> !t", visibility=""):
    return f"func.func {visibility} @{name}(%x: !t) -> !t {{\n  %y = {op}\n  return %y : !t\n}}\n"


def write(folder, *functions, encode=str.encode):
    path = folder / "model.mlir"
    path.write_bytes(encode("".join(["!t = !torch.vtensor<[2,2],f32>\n", *functions])))
    return path


X = np.array([[1, 2], [3, 4]], np.float32)


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
    ],
    ids=["BOM and CRLF", "UTF-16"],
)
def test_text_from_windows(encode, tmp_path):
    path = write(tmp_path, function("f"), encode=encode)
    np.testing.assert_array_equal(torchlin.compile(path, threads=1)(X), -X)


def test_the_entry_may_call_a_private_function_named_main(tmp_path):
    entry = function("f", "func.call @main(%x) : (!t) -> !t")
    path = write(tmp_path, function("main", visibility="private"), entry)
    np.testing.assert_array_equal(torchlin.compile(path, threads=1)(X), -X)


def test_each_public_function_can_be_called(tmp_path):
    path = write(tmp_path, function("f"), function("g", "torch.aten.mm %x, %x : !t, !t -> !t"))
    compiled = torchlin.compile(path, threads=1)
    assert compiled.functions == ["f", "g"]
    with pytest.raises(InputError, match="has no function 'main': choose one of 'f', 'g'"):
        compiled(X)
    with pytest.raises(InputError, match="has no function 'h'"):
        compiled.function("h")
    np.testing.assert_array_equal(compiled.function("f")(X), -X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(compiled.function("g")))(X), X @ X)


def test_an_op_without_a_rule_is_decomposed(tmp_path):
    path = write(tmp_path, function("f", "torch.aten.fliplr %x : !t -> !t"))
    np.testing.assert_array_equal(torchlin.compile(path, threads=1)(X), X[:, ::-1])


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ([function("f", "torch.aten.neg %z : !t -> !t")], "at line 3: .*undeclared SSA"),
        ([function("f")[:-9]], "not valid MLIR"),
        ([], "no public function"),
        (["module attributes {a.b = " + "[" * 100_000], "nests brackets"),
        (["\x00\x1b[2J\xff"], "not valid MLIR"),
    ],
)
def test_bad_ir_gets_a_short_error(functions, message, tmp_path):
    with pytest.raises(ModelError, match=message) as caught:
        torchlin.lower(write(tmp_path, *functions))
    assert len(str(caught.value)) < 500
    assert str(caught.value).isprintable()


def test_truncated_bytecode_is_an_error(tmp_path):
    path = tmp_path / "model.mlirbc"
    with path.open("wb") as file:
        import_model(write(tmp_path, function("f"))).operation.write_bytecode(file)
    whole = path.read_bytes()
    np.testing.assert_array_equal(torchlin.compile(path, threads=1)(X), -X)
    for length in range(4, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ModelError, match="not valid MLIR"):
            torchlin.lower(path)
