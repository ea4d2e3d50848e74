"""The features of this CPU, as they are found where only IREE's runtime is installed."""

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
