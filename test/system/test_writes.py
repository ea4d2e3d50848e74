"""A ``Watch`` sees a write to any byte, in each of its ways to watch."""

import functools
import mmap
import multiprocessing
import os

import numpy as np
import pytest

from torchlin.system import writes
from torchlin.system.writes import Watch

SIZE = 40 * mmap.PAGESIZE
#: The watched bytes start and end inside a page.
INSIDE = slice(100, SIZE - 100)
PLACES = [0, mmap.PAGESIZE - 101, mmap.PAGESIZE - 100, SIZE // 2, -mmap.PAGESIZE, -1]


def forbidden(*_):
    raise PermissionError


@pytest.fixture(params=["all ways", "no userfaultfd", "no pagemap"], autouse=True)
def system(request, monkeypatch):
    if request.param != "all ways":
        monkeypatch.setattr(writes, "_userfaultfd", lambda: None)
        monkeypatch.setattr(
            writes, "_page_tables", functools.cache(writes._page_tables.__wrapped__)
        )
    if request.param == "no pagemap":
        monkeypatch.setattr(writes, "_PageTables", forbidden)
    return request.param


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "weights").write_bytes(bytes(SIZE))
    os.utime(path, (0, 0))
    return path


@pytest.fixture(params=["anonymous", "shared", "file"])
def memory(request, file):
    if request.param == "file":
        return np.memmap(file, mode="c")
    access = mmap.ACCESS_COPY if request.param == "anonymous" else mmap.ACCESS_WRITE
    return np.frombuffer(mmap.mmap(-1, SIZE, access=access), np.uint8)


def in_a_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize("place", PLACES)
def test_one_byte_is_seen_each_time(memory, place):
    for _ in range(2):
        watch = Watch([memory[INSIDE]])
        memory[[INSIDE.start - 1, INSIDE.stop]] += 1
        assert watch.is_unwritten()
        memory[INSIDE][place] += 1
        assert not watch.is_unwritten()


def test_a_newer_watch_hides_nothing(memory):
    older, newer = Watch([memory]), Watch([memory])
    assert older.is_unwritten() and newer.is_unwritten()
    memory[SIZE // 2] = 1
    assert Watch([memory]).is_unwritten()
    assert not older.is_unwritten()


def test_a_system_call_may_write_and_is_seen(memory):
    watch = Watch([memory])
    with open("/dev/urandom", "rb", buffering=0) as source:
        assert source.readinto(memory[SIZE // 2 :][:64]) == 64
    assert not watch.is_unwritten()


def test_a_write_to_the_mapped_file_is_seen(file):
    watch = Watch([memory := np.memmap(file, mode="c")])
    np.memmap(file, mode="r+")[SIZE // 2] = 1
    assert memory[SIZE // 2] == 1 and not watch.is_unwritten()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_childs_write_is_seen_wherever_it_shows(memory):
    watch = Watch([memory])

    def write():
        memory[SIZE // 2] = 1
        assert not watch.is_unwritten()

    in_a_child(write)
    assert watch.is_unwritten() == (memory[SIZE // 2] == 0)


def test_the_pages_of_a_file_are_not_hashed(file, system):
    hashed = sum(map(len, Watch([np.memmap(file, mode="c")])._hashed))
    assert hashed == (SIZE if system == "no pagemap" else 0)
