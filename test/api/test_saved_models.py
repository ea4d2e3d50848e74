"""The ``.vmfb`` file: saving it, and refusing one that cannot run here."""

import os
import subprocess
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import onnx
import torchlin
from support.host import HOST
from support.with_mlir import ADD, compile_text
from support.with_onnx import model, node
from torchlin import artifact
from torchlin.cli.commands import run_command
from torchlin.compiler import reflection
from torchlin.compiler.scheduling import apply_schedule, planned
from torchlin.errors import OutputError, RunError
from torchlin.system import files, host, targets

X = np.arange(8, dtype=np.float32).reshape(2, 4)
WEIGHTS = f"""
func.func @main(%x: tensor<4096xi32>) -> tensor<4096xi32> {{
  %w = arith.constant dense<{list(range(4096))}> : tensor<4096xi32>
  %y = arith.addi %x, %w : tensor<4096xi32>
  return %y : tensor<4096xi32>
}}
"""

on_x86 = pytest.mark.skipif(targets.host_architecture() != "x86_64", reason="needs an x86 CPU")


@pytest.fixture
def saved(tmp_path):
    compile_text(ADD).save(path := tmp_path / "modèle à 1.vmfb")
    return path


def test_a_loaded_model_does_not_depend_on_its_file(saved):
    model = torchlin.load(str(saved))
    model.save(saved)
    again = torchlin.load(saved, threads=1)
    saved.write_bytes(b"overwritten in place")
    for each in model, again:
        np.testing.assert_array_equal(each(y=X, x=X), 2 * X, strict=True)


@on_x86
def test_format_1_still_opens():
    """The file is ``ADD``, compiled for the target ``x86_64``. Never write it again."""
    model = torchlin.load(Path(__file__).parent / "data" / "format_1" / "add.vmfb")
    assert str(model.signature) == "('x': float32[n,4], 'y': float32[n,4]) -> ('sum': float32[?,4])"
    np.testing.assert_array_equal(model(X, y=X), 2 * X, strict=True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "does not exist"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:3000]), "is damaged or cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "is damaged or cut short"),
        (lambda path: path.write_text("module {}"), "is not a compiled model"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "Git LFS"),
        (lambda path: (path.unlink(), path.mkdir()), "is a folder"),
    ],
)
def test_a_file_that_is_no_whole_model_is_refused(saved, spoil, message):
    spoil(saved)
    with pytest.raises(RunError, match=message):
        torchlin.load(saved)


def test_another_kind_of_archive_is_refused(saved):
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model/data.pkl", "x" * 100)
    with pytest.raises(RunError, match="is not a compiled model"):
        torchlin.load(saved)


def test_a_changed_byte_anywhere_is_noticed_or_harmless(saved):
    compile_text(WEIGHTS).save(saved)
    whole, noticed = saved.read_bytes(), 0
    places = [*range(80), *range(80, len(whole), 61), *range(len(whole) - 400, len(whole))]
    for place in places:
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        try:
            model = torchlin.load(saved, threads=1)
        except RunError:
            noticed += 1
        else:
            np.testing.assert_array_equal(model(np.zeros(4096, np.int32)), np.arange(4096))
    assert noticed > len(whole) // 70


def test_a_module_from_plain_iree_is_refused(saved):
    command = [targets.compiler_program(), "-", "-o", saved, *targets.find_target("cpu").flags]
    subprocess.run(command, input=b"func.func @main() { return }", check=True)
    with pytest.raises(RunError, match="was not compiled by torchlin"):
        torchlin.load(saved)


@pytest.mark.parametrize("has_archive", [False, True])
def test_plain_iree_compiles_a_scheduled_module_that_loads(has_archive, write_model, tmp_path):
    weights = tmp_path / "model.irpa" if has_archive else None
    module = torchlin.lower(write_model(), weights=weights)
    apply_schedule(module.operation, planned(module.operation, HOST), targets.find_target("cpu"))
    path = tmp_path / "plain.vmfb"
    command = [targets.compiler_program(), "-", "-o", path, *targets.find_target("cpu").flags]
    subprocess.run(command, input=module.operation.get_asm(binary=True), check=True)
    got = torchlin.load(path, weights=weights)(x=np.ones((2, 4), np.float32))
    np.testing.assert_array_equal(got, np.full((2, 3), 4, np.float32), strict=True)


def rewrite(path, old, new):
    """Changes the program in ``path`` as another compiler might have, checksum included."""
    with zipfile.ZipFile(path) as archive:
        program = archive.read("module.fb")
    changed = program.replace(old, new)
    assert changed != program and len(changed) == len(program)
    before, after = (zlib.crc32(x).to_bytes(4, "little") for x in (program, changed))
    parts = path.read_bytes().split(program)
    path.write_bytes(changed.join(part.replace(before, after) for part in parts))


def test_a_newer_format_is_refused(saved):
    rewrite(saved, b'"format": 2', b'"format": 3')
    with pytest.raises(RunError, match="has format 3, but this torchlin reads up to format 2"):
        torchlin.load(saved)


def test_a_module_for_a_newer_runtime_is_refused(saved, monkeypatch):
    monkeypatch.setattr(artifact, "iree_version", lambda: "3.1.0")
    made = reflection.iree_version()
    with pytest.raises(RunError, match=rf"compiled for IREE {made}, .* runtime 3\.1\.0"):
        torchlin.load(saved)


@pytest.mark.parametrize(
    ("old", "new"), [(b"\0\0IREE", b"\0\0IREF"), (b"hal.fence.create", b"hal.fence.crumbs")]
)
def test_a_module_that_the_runtime_rejects_names_both_versions(saved, old, new):
    rewrite(saved, old, new)
    with pytest.raises(RunError, match=r"compiled for IREE 3\..* IREE's runtime 3\."):
        torchlin.load(saved)


@on_x86
def test_a_module_for_a_cpu_with_other_features_is_refused(saved):
    cpu, lacking = ("bdver2", "xop") if host.missing_features(["xop"]) else ("znver4", "avx512f")
    model = compile_text(ADD, target=cpu)
    model.save(saved)
    for use in lambda: model(X, X), lambda: torchlin.load(saved):
        with pytest.raises(RunError, match=f"for another CPU: this one lacks .*{lacking}"):
            use()


def test_a_failed_write_leaves_the_earlier_file_whole(saved):
    before = saved.read_bytes()
    with pytest.raises(OutputError, match="No space left"), files.atomic_write(saved) as file:
        file.write(b"half")
        raise OSError(28, os.strerror(28))
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_saving_keeps_a_link_and_the_files_permissions(saved):
    saved.write_bytes(b"old")
    saved.chmod(0o640)
    (link := saved.with_name("link.vmfb")).symlink_to(saved)
    compile_text(ADD).save(link)
    assert link.is_symlink() and saved.stat().st_mode & 0o777 == 0o640
    np.testing.assert_array_equal(torchlin.load(saved)(X, X), 2 * X)


def test_saving_into_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(OutputError, match=r"cannot write .*No such file or directory"):
        compile_text(ADD).save(tmp_path / "missing" / "model.vmfb")


def test_an_archive_with_weights_that_the_module_lacks_is_refused(tmp_path, monkeypatch):
    """An exporter merges the equal weights of an untrained model, but not of the trained one."""
    monkeypatch.chdir(tmp_path)
    x = np.ones(300, np.float32)
    for name, second, weights in ("fresh", "a", {"a": x}), ("trained", "b", {"a": x, "b": 2 * x}):
        nodes = [node("Mul", "x a", "t"), node("Add", f"t {second}")]
        onnx.save(model(nodes, {"x": x}, weights), f"{name}.onnx")
        assert run_command(["compile", f"{name}.onnx", "--weights", f"{name}.irpa"]) == 0
    assert run_command(["compile", "fresh.onnx", "-o", "whole.vmfb"]) == 0
    assert (torchlin.load("trained.vmfb", weights="trained.irpa")(x) == 3).all()
    for module in "fresh.vmfb", "whole.vmfb":
        with pytest.raises(RunError, match="weights that the module does not read"):
            torchlin.load(module, weights="trained.irpa")
