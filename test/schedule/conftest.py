"""With ``--full``, each property test that draws a ``machine`` also runs on an emulated Arm CPU."""

import functools
import inspect

import pytest

from support.emulated import CPUS


def pytest_generate_tests(metafunc):
    handle = getattr(metafunc.function, "hypothesis", None)
    if handle and "machine" in inspect.signature(handle.inner_test).parameters:
        arm = pytest.param("neoverse-n1", marks=pytest.mark.full, id="arm")
        metafunc.parametrize("_cpu", ["host", arm], indirect=True)


@pytest.fixture(autouse=True)
def _cpu(request, monkeypatch):
    if (machine := CPUS.get(getattr(request, "param", None))) is not None:
        handle = request.function.hypothesis
        test = handle.inner_test

        @functools.wraps(test)  # The same examples, so their references are in the cache.
        def on_arm(*args, **drawn):
            test(*args, **drawn | {"machine": machine})

        monkeypatch.setattr(handle, "inner_test", on_arm)
