"""A library in a C program that has threads, forks, limits and plug-ins: see process.c."""

import os
import shutil
from pathlib import Path

import pytest

from support.libraries import built, compiled, parsed, run

CORES = min(len(os.sched_getaffinity(0)), 64)
V1, V2 = "sys/fs/cgroup/cpu/", "sys/fs/cgroup/"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    proto = parsed("g (float[n] x) => (float[n] y) { y = Add(x, x) }")
    library = compiled(proto, tmp_path_factory.mktemp("process") / "net.so")
    return built(Path(__file__).with_name("process.c"), library)


def printed(*command):
    done = run(*command)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("scene", ["threads", "memory"])
def test_a_scene(program, scene):
    assert printed(program, scene) == ""


def test_a_library_of_the_same_name_is_loaded_and_unloaded(program, tmp_path):
    assert printed(program, "reload", shutil.copy(program.with_name("net.so"), tmp_path)) == ""


def version_1(group, quota):
    return {f"{V1}{group}cpu.cfs_quota_us": quota, f"{V1}{group}cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        (None, {}, CORES),
        ("0::/", {f"{V2}cpu.max": "50000 100000"}, 1),
        ("0::/", {f"{V2}cpu.max": "100001 100000"}, 2),
        ("0::/", {f"{V2}cpu.max": "max 100000"}, CORES),
        ("0::/", {f"{V2}cpu.max": "5 0"}, CORES),
        ("0::/a/b", {f"{V2}a/b/cpu.max": "max 100000", f"{V2}a/cpu.max": "100000 100000"}, 1),
        ("0::/a", {f"{V2}b/cpu.max": "100000 100000"}, CORES),
        ("0::/" + "a" * 9000, {}, CORES),
        ("3:cpuset:/a\n2:cpu,cpuacct:/docker/1\n0::/", version_1("", "100000"), 1),
        ("3:cpuset:/a\n2:cpu:/b", version_1("a/", "100000") | version_1("b/", "-1"), CORES),
    ],
    ids=lambda x: str(x)[:20],
)
def test_no_count_of_threads_follows_the_quota(program, tmp_path, groups, files, cores):
    for name, text in (files | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert int(printed(program, "quota", tmp_path)) == min(cores, CORES)
