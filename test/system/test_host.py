"""The features of this CPU, as they are found where only IREE's runtime is installed."""

import re
import subprocess

import pytest

from torchlin.system import host, installation, targets


@pytest.fixture
def runtime_only(monkeypatch):
    def program(name):
        return None if name == "iree-compile" else installation.iree_program(name)

    monkeypatch.setattr(host, "iree_program", program)


def test_a_feature_that_nothing_lists_is_missing(runtime_only, tmp_path, monkeypatch):
    monkeypatch.setattr(host, "_runtime_features", lambda: {"avx2": True, "avx512f": False})
    monkeypatch.setattr(host, "__cpu_features__", {"SSE2": True, "GFNI": False})
    monkeypatch.setattr(host, "_CPU_INFO", tmp_path / "cpuinfo")
    needed = ["sse2", "avx2", "avx512f", "avxvnni", "lzcnt", "gfni"]
    assert host.missing_features(needed) == ["avx512f", "avxvnni", "lzcnt", "gfni"]
    (tmp_path / "cpuinfo").write_text("processor\t: 0\nflags\t\t: fpu abm avx_vnni avx512f\n")
    assert host.missing_features(needed) == ["avx512f", "gfni"]


@pytest.mark.skipif(targets.host_architecture() != "x86_64", reason="these CPUs are x86")
@pytest.mark.parametrize("cpu", ["x86-64-v3", "alderlake", "znver4"])
def test_the_compiler_finds_the_same(runtime_only, cpu):
    needed, has = targets.find_target(cpu).required_features, targets.find_target("cpu").features
    assert host.missing_features(needed) == [name for name in needed if name not in has]


@pytest.mark.parametrize(
    ("off", "missing"),
    [
        (["AVX512F"], ["avx512f", "avx512vnni", "avx10.1"]),
        (["AVX", "AVX512F"], ["avx2", "fma", "f16c", "avx512f", "avx512vnni", "avx10.1"]),
    ],
)
def test_registers_that_the_system_has_turned_off(off, missing, tmp_path, monkeypatch):
    needed = ["sse4.2", "bmi2", "avx2", "fma", "f16c", "avx512f", "avx512vnni", "avx10.1"]
    monkeypatch.setattr(host, "_runtime_features", lambda: dict.fromkeys(needed, True))
    monkeypatch.setattr(host, "__cpu_features__", {"AVX": True} | dict.fromkeys(off, False))
    monkeypatch.setattr(host, "_CPU_INFO", tmp_path / "cpuinfo")
    (tmp_path / "cpuinfo").write_text("flags\t\t: avx avx512f\n")
    assert host.missing_features(needed) == missing
    monkeypatch.setenv("NPY_DISABLE_CPU_FEATURES", " ".join(off))  # Then they are off only there.
    assert host.missing_features(needed) == []


def test_atomics_on_arm(runtime_only, tmp_path, monkeypatch):
    monkeypatch.setattr(host, "_runtime_features", dict)
    monkeypatch.setattr(host, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(host, "__cpu_features__", {})
    needed = targets.find_target("neoverse-n1").required_features
    (tmp_path / "cpuinfo").write_text("Features\t: fp asimd asimdhp asimddp\n")
    assert host.missing_features(needed) == ["lse", "rcpc"]
    (tmp_path / "cpuinfo").write_text("Features\t: fp asimd atomics asimdhp lrcpc asimddp\n")
    assert host.missing_features(needed) == []


@pytest.mark.parametrize(
    "name", ["cpu", "x86_64", "znver4", "diamondrapids", "aarch64", "neoverse-n1", "apple-m4"]
)
def test_each_feature_that_llvm_gets_is_required_or_off(name):
    target = targets.find_target(name)
    command = [targets.compiler_program(), "-", "--compile-to=preprocessing", *target.flags]
    device = subprocess.run(command, input="", capture_output=True, text=True, check=True).stdout
    listed = re.search(r'cpu_features = "([^"]*)"', device)[1]
    last_word = {word[1:]: word[0] for word in listed.split(",")}
    used = {feature for feature, sign in last_word.items() if sign == "+"}
    everywhere = {"64bit", "cmov", "cx8", "fxsr", "mmx", "x87", "sse", "neon", "reserve-x18"}
    assert used - everywhere == set(target.required_features)
