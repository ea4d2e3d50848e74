"""CPU quotas, read from trees of files laid out as Linux does."""

import os

import pytest

from torchlin.system import host, quotas

V1 = "cgroup cgroup rw,cpu,cpuacct"
V2 = "cgroup2 cgroup2 rw,nsdelegate"


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "root", "kind", "files", "cores"),
    [
        ("0::/", "/", V2, {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", "/", V2, {"cpu.max": "max 100000\n"}, 16),
        ("0::/a/b", "/", V2, {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("0::/a/b", "/", V2, {"a/cpu.max": "900000 100000", "a/b/cpu.max": "5000 100000"}, 1),
        ("0::/a", "/", V2, {"other/cpu.max": "100000 100000"}, 16),
        ("2:cpuset:/x\n1:cpu,cpuacct:/a", "/", V1, v1("a", 400000) | v1("x", 100000), 4),
        ("1:cpu,cpuacct:/docker/1f", "/docker/1f", V1, v1(".", 150000), 2),
        ("1:cpu,cpuacct:/", "/", V1, v1(".", -1), 16),
    ],
)
def test_the_tightest_quota_limits_the_cores(
    tmp_path, monkeypatch, groups, root, kind, files, cores
):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(quotas, "_SELF", tmp_path)
    (tmp_path / "cgroup").write_text(groups)
    (tmp_path / "mountinfo").write_text(
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"30 20 0:26 {root} {tmp_path}/my\\040groups rw shared:4 - {kind}\n"
    )
    for name, text in files.items():
        path = tmp_path / "my groups" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert host.usable_cores() == cores


def test_a_system_without_groups_has_no_quota(tmp_path, monkeypatch):
    monkeypatch.setattr(quotas, "_SELF", tmp_path)
    assert quotas.quota_in_cores() is None
