"""A library whose weights lie in an archive: other archives, and broken ones."""

import os
import struct
from pathlib import Path

import numpy as np
import pytest
import torch

import torchlin
from benchmarks.harness.libraries import Library, LibraryError
from support.libraries import EXAMPLES, VALGRIND, built, compiled, loaded, parsed, run
from support.with_onnx import model, node
from torchlin.system.archives import write_archive

X = np.random.default_rng(0).integers(-3, 4, (5, 48)).astype("f")
NAME = "b%s\u00e9"


def weights(seed):
    rng = np.random.default_rng(seed)
    shapes = {"w": (48, 96), NAME: (96,)}
    return {name: rng.integers(-3, 4, shape).astype("f") for name, shape in shapes.items()}


def layer(values, axis=0):
    """The axis of its running sum is a constant that stays in the library."""
    nodes = [node("MatMul", "x w", "p"), node("Add", f"p {NAME}", "q"), node("CumSum", "q axis")]
    return model(nodes, {"x": X}, values | {"axis": np.array(axis)}, shapes={"x": ["n", 48]})


def expected(values):
    return (X @ values["w"] + values[NAME]).cumsum(0)


def by_hand(path, values):
    with path.open("wb") as file:
        write_archive(file, values)
    return path


def by_torchlin(path, proto):
    torchlin.lower(proto, weights=path)
    return path


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("layer") / "net.irpa"
    compiled(layer(weights(1)), path.with_suffix(".so"), f"--weights={path}")
    return path


@pytest.fixture(scope="module")
def library(archive):
    return Library(archive.with_suffix(".so"))


def test_models_with_different_archives_run_side_by_side(library, archive, tmp_path):
    tuned = by_torchlin(tmp_path / "tuned.irpa", layer(weights(2)))
    plain = by_hand(tmp_path / "plain.irpa", dict(reversed(weights(3).items())))
    models = [library.open(2, path) for path in (archive, tuned, plain)]
    tuned.write_bytes(b"")
    for seed, each in enumerate(models, 1):
        np.testing.assert_array_equal(each(X)[0], expected(weights(seed)), strict=True)


def test_a_library_opens_only_in_its_own_way(library, archive, tmp_path):
    with pytest.raises(LibraryError, match="the weights lie in an archive"):
        library.open()
    with pytest.raises(LibraryError, match="the library holds its weights"):
        loaded(layer(weights(1)), tmp_path / "whole.so").open(1, archive)


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ({"w": weights(1)["w"]}, f"lacks the weight '{NAME}'"),
        (weights(1) | {"w": np.ones(4609, "f")}, "'w' has 18436 bytes in '.*', not 18432"),
        (weights(1) | {"ww": np.ones(1)}, "does not read, such as 'ww'"),
    ],
)
def test_other_names_and_sizes_are_refused(library, tmp_path, values, text):
    with pytest.raises(LibraryError, match=text):
        library.open(1, by_hand(tmp_path / "other.irpa", values))


def test_the_archive_of_another_model_is_refused(library, tmp_path):
    reshaped = layer(weights(1) | {NAME: np.ones((1, 96), "f")})
    with pytest.raises(LibraryError, match=rf"'{NAME}' is not float32\[96\] in"):
        library.open(1, by_torchlin(tmp_path / "a.irpa", reshaped))
    with pytest.raises(LibraryError, match="differs in 'axis', which is compiled into"):
        library.open(1, by_torchlin(tmp_path / "b.irpa", layer(weights(1), axis=1)))


def test_what_is_no_archive_is_refused(library, archive, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "empty").touch()
    (tmp_path / "short").write_bytes(archive.read_bytes()[:10000])
    for path, text in (
        (tmp_path / "absent", "cannot read '.*absent': No such file"),
        (tmp_path, "Is a directory"),
        (tmp_path / "pipe", "cannot read"),
        (tmp_path / "empty", "is not a parameter archive"),
        (archive.with_suffix(".so"), "is not a parameter archive"),
        (tmp_path / "short", "is not a whole parameter archive"),
    ):
        with pytest.raises(LibraryError, match=text):
            library.open(1, path)


def damaged(whole):
    """Cuts an archive short, and gives each word of its header and its entries extreme values."""
    start, length = struct.unpack_from("<QQ", whole, 40)
    yield from (whole[:end] for end in range(0, start + length + 64, 8))
    for at in range(0, start + length, 4):
        for word in 0, 1, len(whole) - 1, 2**40, 2**63 - 1, 2**63, 2**64 - 8:
            yield whole[:at] + struct.pack("<Q", word) + whole[at + 8 :]


def held():
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    return len(os.listdir("/proc/self/fd")), pages


def test_damage_gives_an_error_or_a_model_and_leaks_nothing(library, archive, tmp_path):
    path, refusals, (files, pages) = tmp_path / "damaged.irpa", 0, held()
    for data in damaged(archive.read_bytes()):
        path.write_bytes(data)
        try:
            assert library.open(1, path)(X)[0].shape == (5, 96)
        except LibraryError as error:
            refusals += "damaged.irpa" in str(error)
    assert refusals > 300
    assert held()[0] <= files
    assert held()[1] < pages + refusals


@pytest.mark.full
def test_a_refused_archive_leaks_nothing(tmp_path):
    library = compiled(
        layer(weights(1)),
        tmp_path / "net.so",
        "--target=x86-64-v3",
        f"--weights={tmp_path / 'net.irpa'}",
    )
    (image := tmp_path / "image.ppm").write_bytes(b"P6 1 1 255 abc")
    other = by_hand(tmp_path / "other.irpa", weights(1) | {"v": np.ones(1)})
    done = run(*VALGRIND, built(EXAMPLES / "classify.c", library), image, 2, other)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "such as 'v'" in done.stderr


def rounding(scale):
    nodes = [
        node("QuantizeLinear", "x s", "q"),
        node("DequantizeLinear", "q s", "d"),
        node("DequantizeLinear", "w t", "v"),
        node("MatMul", "d v"),
    ]
    values = {"s": np.array(scale, "f"), "t": np.array(0.5, "f"), "w": weights(1)["w"].astype("i1")}
    return model(nodes, {"x": X}, values)


def test_a_quantized_model_is_recalibrated(tmp_path):
    library = loaded(rounding(1), tmp_path / "net.so", f"--weights={tmp_path / 'net.irpa'}")
    recalibrated = library.open(1, by_torchlin(tmp_path / "a.irpa", rounding(2)))
    product = 2 * np.round(X / 2).clip(0) @ weights(1)["w"] / 2
    np.testing.assert_array_equal(recalibrated(X)[0], product)


def test_a_choice_that_rests_on_values_is_checked(tmp_path):
    options = "--quantize=int8", f"--weights={tmp_path / 'net.irpa'}"
    values = {"w": np.random.default_rng(0).normal(size=(256, 256)).astype("f")}
    proto = model([node("MatMul", "x w")], {"x": np.ones((1, 256), "f")}, values)
    library = loaded(proto, tmp_path / "net.so", *options)
    values["w"][3, 5] = np.inf
    with pytest.raises(LibraryError, match=r"does not suit the kernels.*finite.*Compile the model"):
        library.open(1, by_hand(tmp_path / "infinite.irpa", values))


class Total(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(48, 8)
        self.register_buffer("total", torch.arange(8.0))

    def forward(self, x):
        self.total += self.layer(x).sum(0)
        return self.total * 2


def test_buffers_stay_in_the_library(tmp_path):
    eager, x, archive = Total().requires_grad_(False), torch.from_numpy(X), tmp_path / "net.irpa"
    torch.export.save(torch.export.export(eager, (x,)), tmp_path / "m.pt2")
    library = loaded(tmp_path / "m.pt2", tmp_path / "net.so", f"--weights={archive}")
    session = library.open(1, archive).session()
    for _ in range(2):
        np.testing.assert_allclose(session(X)[0], eager(x), atol=1e-4)


def test_a_model_with_no_weights_takes_its_archive(tmp_path):
    proto = parsed("g (float[5,48] x) => (float[5,48] y) { y = Neg(x) }")
    library = loaded(proto, tmp_path / "bare.so", f"--weights={tmp_path / 'bare.irpa'}")
    np.testing.assert_array_equal(library.open(1, tmp_path / "bare.irpa")(X)[0], -X)
