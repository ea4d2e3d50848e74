"""Four models serve eight threads for two minutes, among forks and signals."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import torchlin
from support.programs import run_program

SECONDS = 120
WIDTH = 128
TEXTS = {
    "product": "g (float[n,128] x, float[128,128] w) => (float[n,128] y) "
    "{ m = MatMul(x, w)  r = Relu(m)  y = MatMul(r, w) }",
    "loop": 'g (int64 n, float[b,128] x, float[128,128] w) => (float[?,128] y) { y = Loop(n, "", x)'
    " <body = b (int64 i, bool c, float[?,128] a) => (bool d, float[?,128] r)"
    " { d = Identity(c)  r = MatMul(a, w) }> }",
    "nonzero": "g (float[n,128] x) => (int64[2,?] y) { r = Relu(x)  y = NonZero(r) }",
    "sums": "g (float[b,n] x, float[b,past] seen) => (float[b] y, float[b,total] all)"
    " <int64[1] one = {1}>"
    " { all = Concat<axis = 1>(seen, x)  y = ReduceSum<keepdims = 0>(all, one) }",
}
#: A product with it moves each column one place on, so every result is exact.
SHIFT = np.roll(np.eye(WIDTH, dtype=np.float32), 1, 1)


class Client:
    """Makes random requests, and checks each answer."""

    def __init__(self, models, seed):
        self.models, self.random = models, np.random.default_rng(seed)
        self.session, self.seen = models["sums"].session(), np.zeros((2, 0), np.float32)

    def numbers(self, *shape):
        return self.random.integers(-4, 5, shape).astype(np.float32)

    def request(self):
        x = self.numbers(int(2 ** self.random.uniform(0, 11)) - 1, WIDTH)
        steps = int(self.random.integers(9))
        assert np.array_equal(self.models["product"](x, SHIFT), np.roll(x.clip(0), 2, 1))
        assert np.array_equal(self.models["loop"](steps, x, SHIFT), np.roll(x, steps, 1))
        assert np.array_equal(self.models["nonzero"](x), np.nonzero(x > 0))
        new = self.numbers(len(self.seen), len(x))
        self.seen = np.concatenate([self.seen, new], 1)
        assert np.array_equal(self.session(new), self.seen.sum(1))
        if steps == 0:
            self.session.truncate(len(x))
            self.seen = self.seen[:, : len(x)]
        elif steps == 1:
            rows = self.random.integers(len(self.seen), size=1 + len(x) % 4)
            self.session = self.session.fork()
            self.session.select(rows)
            self.seen = self.seen[rows]


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20


def soak(seconds):
    head, models = '<ir_version: 10, opset_import: ["" : 21]>', {}
    for name, text in TEXTS.items():
        state = {"seen": "all"} if name == "sums" else None
        models[name] = torchlin.compile(onnx.parser.parse_model(head + text), state=state)
    over, heard, memory = threading.Event(), [], []

    def serve(seed):
        client, count = Client(models, seed), 0
        while not over.is_set():
            client.request()
            count += 1
        return count

    def interrupt(*_):
        Client(models, len(heard)).request()
        heard.append(True)

    signal.signal(signal.SIGUSR1, interrupt)
    with ThreadPoolExecutor(8) as pool:
        servers, end = [pool.submit(serve, seed) for seed in range(8)], time.monotonic() + seconds
        try:
            while time.monotonic() < end:
                threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGUSR1)).start()
                x = np.ones((512, WIDTH), np.float32)
                assert np.array_equal(models["loop"](500, x, SHIFT), x)
                if not (child := os.fork()):
                    signal.alarm(100)
                    try:
                        Client(models, len(memory)).request()
                    finally:
                        os._exit(int(sys.exception() is not None))
                assert os.waitpid(child, 0)[1] == 0
                memory.append(resident_megabytes())
        finally:
            over.set()
    counts = [server.result() for server in servers]
    assert all(counts) and heard
    _, early, _, late = (np.median(part) for part in np.array_split(memory, 4))
    print(
        f"{sum(counts)} requests, {len(memory)} forks, {len(heard)} signals; {early} to {late} MB"
    )
    assert late - early < 50


@pytest.mark.full
def test_results_stay_right_and_memory_stays_flat():
    folder = str(Path(__file__).parent)
    code = (
        f"sys.path += [{folder!r}, {folder!r} + '/..']; import test_soak; test_soak.soak({SECONDS})"
    )
    print(run_program(code, timeout=5 * SECONDS))
