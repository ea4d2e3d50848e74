"""Threads, processes and memory."""

import math
import multiprocessing
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.with_mlir import ADD, compile_text
from torchlin.errors import UsageError
from torchlin.runtime import placement

COUNTER = """
ml_program.global private mutable @calls(dense<0> : tensor<i64>) : tensor<i64>
func.func @main() -> tensor<i64> {
  %old = ml_program.global_load @calls : tensor<i64>
  %one = arith.constant dense<1> : tensor<i64>
  %new = arith.addi %old, %one : tensor<i64>
  ml_program.global_store @calls = %new : tensor<i64>
  return %new : tensor<i64>
}
"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, or forks")


@pytest.fixture(scope="module")
def in_new_process(tmp_path_factory):
    """Runs code in which ``path`` is a saved model, and gives what it prints."""
    path = tmp_path_factory.mktemp("serving") / "add.vmfb"
    compile_text(ADD).save(path)

    def run(code):
        head = f"import os, sys, numpy as np, torchlin\npath = {str(path)!r}\n"
        command = [sys.executable, "-c", head + textwrap.dedent(code)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run


@pytest.mark.parametrize("threads", [1, 2])
def test_calls_from_several_threads(threads):
    add = compile_text(ADD, threads)

    def call(n):
        x = np.full((1 + 20 * n, 4), n, np.float32)
        return (add(x, x) == 2 * n).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(call, range(300)))


def test_calls_that_move_to_the_calling_thread_give_the_same_results(monkeypatch):
    monkeypatch.setattr(placement, "_SPARE_SECONDS", math.inf)
    add, x = compile_text(ADD, 2, schedule=False), np.ones((3, 4), np.float32)
    results = [add(x, n * x) for n in range(20)]
    assert all((y == 1 + n).all() for n, y in enumerate(results))
    module = add._instance._vm
    assert (module._alone is not None) == module.shared.device.has_workers


def test_threads_share_the_state_of_a_model():
    count = compile_text(COUNTER)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: int(count()), range(300))) == list(range(1, 301))


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", 65])
def test_a_senseless_thread_count_is_refused(threads):
    with pytest.raises(UsageError, match="threads must be None or from 1 to 64"):
        compile_text(ADD, threads)


def test_a_model_pickles_into_a_process_pool():
    add, x = compile_text(ADD, 2), np.ones((3, 4), np.float32)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(add))(x, y=x), 2 * x)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(add, (x, x)).get(300), 2 * x)


@linux_only
def test_a_forked_child_gets_workers_of_its_own(in_new_process):
    printed = in_new_process("""
        import multiprocessing
        add, x = torchlin.load(path, 2), np.ones((4096, 4), np.float32)
        kept = add(x, x)
        def inherited():
            return (add(x, x) + kept).sum()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply(inherited), pool.apply(add, (x, x)).sum(), add(x, x).sum())
    """)
    assert printed == "65536.0 32768.0 32768.0"


@linux_only
@pytest.mark.parametrize("threads", [1, 2])
def test_memory_is_flat_over_10000_calls(in_new_process, threads):
    grown = in_new_process(f"""
        add, block = torchlin.load(path, {threads}), np.ones(8192, np.float32)
        def pages_after(calls):
            for n in range(calls):
                x = block[n % 16 :][: 4 * (250 + n % 200)].reshape(-1, 4)
                try:
                    add(x if n % 10 else 2000 * x, x)
                except torchlin.TorchlinError:
                    assert n % 10 == 0
            return int(open("/proc/self/statm").read().split()[1])
        warm = pages_after(1000)
        print((pages_after(10_000) - warm) * os.sysconf("SC_PAGE_SIZE"))
    """)
    assert int(grown) < 500_000


def test_loading_imports_no_framework_and_no_compiler(in_new_process):
    printed = in_new_process("""
        x = np.ones((1, 4), np.float32)
        result = torchlin.load(path)(x, x)
        print(result.sum(), {"torch", "onnx", "torch_mlir", "iree.compiler"} & set(sys.modules))
    """)
    assert printed == "8.0 set()"
