"""Targets, failures of the compiler, and the cache."""

import gc
import math
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import onnx
import torchlin
from support.with_mlir import ADD, compile_text
from support.with_onnx import assert_same, model, node, reference
from torchlin import api
from torchlin.artifact import Artifact
from torchlin.compiler import build, fingerprints, iree, objects, scheduling
from torchlin.errors import CompileError, RunError, UsageError
from torchlin.system import host, installation, targets
from torchlin_ir import constants
from torchlin_ir.extensions import temporary_extensions
from torchlin_schedule.machine import Machine

X = np.ones((2, 4), np.float32)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHLIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(installation, "IMPORTED_AT", math.inf)  # Even if someone is editing.
    return tmp_path / "cache"


@pytest.fixture
def stages(monkeypatch):
    """Compiles a model, and gives the first element of its result and the stages that ran."""
    ran = []

    def watch(home, name, label):
        real = getattr(home, name)
        monkeypatch.setattr(home, name, lambda *args, **k: (ran.append(label), real(*args, **k))[1])

    watch(api, "import_model", "import")
    watch(api, "lower_module", "lower")
    watch(iree, "_run_compiler", "iree")

    def run(source, *args, **options):
        ran.clear()
        result = torchlin.compile(source, args, threads=1, **{"schedule": False, **options})(X)
        return float(result[0, 0]), " ".join(ran)

    return run


@pytest.fixture(scope="module")
def small_network():
    rng = np.random.default_rng(0)
    x, w, m = (rng.normal(size=s).astype("f") for s in [(1, 16, 8, 8), (16, 16, 3, 3), (6, 32)])
    nodes = [node("Conv", "x w", "c"), node("Relu", "c", "r"), node("MatMul", "r m")]
    return model(nodes, {"x": x}, {"w": w, "m": m}), x


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ("aarch64", b"embedded-elf-arm_64"),
        ("x86-64-v3", b"embedded-elf-x86_64"),
        ("cuda", b".target sm_75"),
        ("hip", b"gfx942"),
        ("vulkan", b"vulkan-spirv"),
        ("metal", b"metal_stdlib"),
        pytest.param("neoverse-v2", b"embedded-elf-arm_64", marks=pytest.mark.full),
        pytest.param("cuda:sm_89", b".target sm_89", marks=pytest.mark.full),
        pytest.param("apple-m1", b"embedded-elf-arm_64", marks=pytest.mark.full),
        pytest.param("vulkan:ampere", b"vulkan-spirv", marks=pytest.mark.full),
        pytest.param("metal:ios", b"metal_stdlib", marks=pytest.mark.full),
        pytest.param("hip:gfx1100", b"gfx1100", marks=pytest.mark.full),
    ],
)
def test_cross_compiling(small_network, tmp_path, target, code):
    torchlin.compile(small_network[0], target=target).save(path := tmp_path / "model.vmfb")
    assert code in path.read_bytes()
    opened = Artifact.read(path)
    assert opened.build.target == target and opened.signature.outputs[0].shape == [1, 16, 6, 32]


@pytest.mark.parametrize("target", ["x86_64", "x86-64-v3"])
def test_a_portable_x86_target_runs_here(small_network, target):
    needs = targets.find_target(target).required_features
    if targets.host_architecture() != "x86_64" or host.missing_features(needs):
        pytest.skip("this CPU cannot run it")
    proto, x = small_network
    assert_same(torchlin.compile(proto, target=target)(x), reference(proto, [x]), 1e-3, 1e-3)


def test_the_schedule_gets_the_targets_features(monkeypatch):
    machines = []
    planned = scheduling.planned
    monkeypatch.setattr(
        scheduling, "planned", lambda *args: machines.append(args[1]) or planned(*args)
    )
    for target in "x86-64-v3", "skylake-avx512", "aarch64":
        compile_text("func.func @main() { return }", target=target)
    assert all(isinstance(machine, Machine) for machine in machines)
    assert [(each.lanes, each.registers) for each in machines] == [(8, 16), (16, 32), (4, 32)]


def test_a_model_for_another_machine_says_so_when_it_is_used(tmp_path):
    other = "aarch64" if targets.host_architecture() == "x86_64" else "x86_64"
    compile_text(ADD, target=other).save(tmp_path / "other.vmfb")
    with pytest.raises(RunError, match=f"for another CPU: it is for {other}, and this machine is"):
        torchlin.load(tmp_path / "other.vmfb")
    if sys.platform != "darwin":
        with pytest.raises(RunError, match="cannot open a metal device"):
            compile_text("func.func @main() { return }", target="metal")()


@pytest.mark.parametrize("target", ["tpu", "host", "", "cpu --x", None, "cpu:fast"])
def test_an_unknown_target_is_refused(target):
    with pytest.raises(UsageError, match=r"unknown target .*: expected cpu, x86_64, aarch64"):
        torchlin.compile("never read.onnx", target=target)


def test_metal_takes_a_sum_that_accumulates_in_f64():
    proto = model([node("ReduceSum", "x")], {"x": X}, shapes={"x": ["n", 4]})
    assert torchlin.compile(proto, target="metal").signature.outputs[0].dtype == "float32"


def test_an_unknown_gpu_is_refused():
    with pytest.raises(UsageError, match="IREE knows no hip target 'gfx1': try 'hip:gfx942'"):
        torchlin.compile("never read.onnx", target="hip:gfx1")


def test_checks_survive_optimization():
    with pytest.raises(RunError, match="too high"):
        compile_text(ADD, flags=["--iree-opt-level=O3"])(X + 1000, X)


def test_a_failure_of_the_compiler_is_short_and_has_its_place():
    text = """module attributes {torchlin.guards = ["foreign-forms", "math"]} {
    func.func @main(%x: tensor<2xf64>) -> tensor<2xf64> {
      %y = math.erf %x : tensor<2xf64>
      return %y : tensor<2xf64>
    }}"""
    with pytest.raises(
        CompileError, match=r"iree-compile failed\n.*:\d+: error: .*math.erf"
    ) as caught:
        compile_text(text, schedule=False)
    assert len(str(caught.value)) < 500


@pytest.mark.parametrize(
    ("script", "message"),
    [("kill -FPE $$", "stopped by signal 8"), ("exec sleep 60", "did not finish in 0.5 s")],
)
def test_a_compiler_that_dies_or_hangs(cache, tmp_path, monkeypatch, script, message):
    (program := tmp_path / "compiler").write_text(f"#!/bin/sh\nulimit -c 0\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setattr(iree, "compiler_program", lambda: str(program))
    if "sleep" in script:
        monkeypatch.setenv("TORCHLIN_COMPILE_TIMEOUT", "0.5")
    with pytest.raises(CompileError, match=message):
        compile_text(ADD, schedule=False)
    assert not list(cache.glob("*"))


@pytest.mark.parametrize("target", ["cpu", "hip"])
def test_the_linker_copes_with_odd_paths_and_names(cache, tmp_path, monkeypatch, target):
    (odd := tmp_path / "l'été (2)").mkdir()
    real = Path(targets.compiler_program())
    # The program finds its linker beside its library, so both must really be in the odd folder.
    for file in real.parent.iterdir():
        if file.is_file():
            try:
                os.link(file, odd / file.name)
            except OSError:
                shutil.copy(file, odd)
        else:
            (odd / file.name).symlink_to(file)
    monkeypatch.setattr(iree, "compiler_program", lambda: str(odd / real.name))
    monkeypatch.setattr(tempfile, "tempdir", str(odd))
    monkeypatch.setenv("TMPDIR", str(odd))
    add = compile_text(f"""module @"it's a (name)" {{{ADD}}}""", target=target)
    shutil.rmtree(odd)
    assert add.signature.outputs[0].name == "sum"
    if target == "cpu":
        np.testing.assert_array_equal(add(X, X), 2 * X)


def test_the_module_is_freed_before_the_compiler_starts(cache, monkeypatch, tmp_path):
    still_held, real = [], iree._run_compiler

    def compiler(*args):
        still_held.append([array for array in constants._lent.values() if array.nbytes >= 8192])
        return real(*args)

    gc.collect()
    before = [array for array in constants._lent.values() if array.nbytes >= 8192]
    monkeypatch.setattr(iree, "_run_compiler", compiler)
    monkeypatch.setattr(build, "_LARGE", 0)
    weights = np.random.default_rng(0).normal(size=(4, 512)).astype("f")
    onnx.save(model([node("MatMul", "x w")], {"x": X}, {"w": weights}), tmp_path / "m.onnx")
    np.testing.assert_allclose(torchlin.compile(tmp_path / "m.onnx")(X), X @ weights, 1e-4, 1e-5)
    assert [len(arrays) for arrays in still_held] == [len(before)]


def test_each_cache_key_saves_its_stages(cache, stages, write_model):
    path = write_model()
    assert stages(path) == (4, "import lower iree")
    assert stages(write_model("copy.onnx")) == (4, "")
    proto = onnx.load(path)
    assert stages(proto) == (4, "import lower")
    assert stages(proto) == (4, "import")
    proto.graph.node[0].name = "only a location differs"
    assert stages(proto) == (4, "import lower")


def test_whatever_affects_the_result_is_in_the_key(cache, stages, write_model, monkeypatch):
    path = write_model()
    stages(path)
    assert "lower" in stages(path, schedule=True)[1]
    assert "lower" in stages(path, schedule=True, winograd=False)[1]
    assert stages(path, X) == (4, "import lower iree")
    assert stages(path, target=targets.host_architecture()) == (4, "import lower iree")
    with temporary_extensions():
        torchlin.lowers("onnx.MatMul")(lambda a, b: a)
        assert stages(path) == (1, "import lower iree")
    assert stages(path) == (4, "")
    with monkeypatch.context() as upgraded:
        upgraded.setattr(fingerprints, "_source_digest", lambda: "another torchlin")
        assert stages(path) == (4, "import lower")
    with monkeypatch.context() as edited:
        edited.setattr(installation, "IMPORTED_AT", 0)
        assert stages(path) == (4, "import lower")
    stamp = path.stat()
    os.utime(write_model(scale=2), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert stages(path) == (8, "import lower iree")


def test_external_data_is_in_the_key(cache, stages, write_model):
    path = write_model(save_as_external_data=True, size_threshold=0, location="weights")
    assert stages(path)[0] == 4
    assert stages(path) == (4, "import")
    path.with_name("weights").write_bytes(np.full(12, 2, np.float32).tobytes())
    assert stages(path)[0] == 8


def test_a_damaged_entry_is_replaced(cache, stages, write_model):
    stages(path := write_model())
    (entry,), (link,) = cache.glob("*.vmfb"), cache.glob("*.link")
    link.write_bytes(b"\xff../elsewhere")
    assert stages(path) == (4, "import lower")
    entry.write_bytes(entry.read_bytes()[:1000])
    assert stages(path) == (4, "import lower iree")
    assert stages(path) == (4, "")


@pytest.mark.parametrize("setting", ["off", "model.onnx/cache"])
def test_compiling_needs_no_cache(stages, write_model, tmp_path, monkeypatch, setting):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TORCHLIN_CACHE", setting)
    assert [stages(write_model()) for _ in range(2)] == [(4, "import lower iree")] * 2
    assert os.listdir() == ["model.onnx"]


def test_the_least_recently_used_entries_make_room(cache, stages, write_model, monkeypatch):
    stages(path := write_model())
    (used,) = cache.glob("*.vmfb")
    unused, draft, foreign = cache / f"{'0' * 64}.vmfb", cache / ".torchlin-0.tmp", cache / "a.vmfb"
    for age, each in enumerate([used, unused, draft, foreign]):
        if each != used:
            each.write_bytes(bytes(150_000))
        os.utime(each, (age, age))
    stages(path)
    monkeypatch.setenv("TORCHLIN_CACHE_GB", "0.00016")
    stages(write_model(scale=3))
    assert [each.exists() for each in (used, unused, draft, foreign)] == [True, False, False, True]


def test_a_senseless_setting_is_refused(cache, monkeypatch):
    monkeypatch.setenv("TORCHLIN_COMPILE_TIMEOUT", "soon")
    with pytest.raises(UsageError, match="TORCHLIN_COMPILE_TIMEOUT must be a positive number"):
        compile_text(ADD)


def test_processes_share_a_cache(cache, write_model):
    code = "import sys, torchlin; print(torchlin.compile(sys.argv[1])([[1, 1, 1, 1]]))"
    command = [sys.executable, "-c", code, write_model()]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(subprocess.check_output, [command] * 2)) == [b"[[4. 4. 4.]]\n"] * 2
    assert len(list(cache.glob("*.vmfb"))) == 1 and not list(cache.glob("*.tmp"))


def test_a_batch_may_hold_only_the_entry_points(monkeypatch):
    monkeypatch.setenv("TORCHLIN_CACHE", "off")
    monkeypatch.setattr(objects, "_BATCH", 1)
    np.testing.assert_array_equal(compile_text(ADD)(X, X), 2 * X)
