"""A library's sessions, through ctypes, beside Python's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import torchlin
from benchmarks.harness.libraries import LibraryError
from support.libraries import loaded, parsed

#: ``seen`` grows in place, ``twice`` grows through new tensors, and ``h`` is replaced.
SUMS = parsed("""g (float[b,n] x, float[b,past] seen, float[b,old] twice, float[2,b] h, int64[1] at)
    => (float[b] y, float[b,total] all, float[b,new] longer, float[2,b] g, float[b,1] picked)
    <int64[1] one = {1}, int64[1] zero = {0}> {
  all = Concat<axis = 1>(seen, x)  joined = Concat<axis = 1>(twice, x)  longer = Neg(joined)
  a = ReduceSum<keepdims = 0>(all, one)  c = ReduceSum<keepdims = 0>(longer, one)
  s = Add(a, c)  g = Add(h, s)  y = ReduceMax<keepdims = 0>(g, zero)
  picked = Gather<axis = 1>(all, at)
}""")
PAIRS = {"seen": "all", "twice": "longer", "h": "g"}
FIRST = np.int64([0])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    options = (f"--state={old}={new}" for old, new in PAIRS.items())
    return loaded(SUMS, tmp_path_factory.mktemp("sums") / "sums.so", *options)


def step(ours, python, rows, length):
    x = np.random.default_rng(length).integers(-3, 4, (rows, length)).astype("f")
    for a, b in zip(ours(x, FIRST), python(x, FIRST), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def test_a_session_grows_fails_goes_back_and_starts_again_as_pythons_does(library):
    model = library.open()
    both = model.session(), torchlin.compile(SUMS, state=PAIRS).session()
    model.close()  # The session keeps it open.
    assert [port.name for port in library.inputs + library.outputs] == [
        b"x",
        b"at",
        b"y",
        b"picked",
    ]
    with pytest.raises(LibraryError, match="the model stopped"):
        both[0](np.ones((5, 1), "f"), np.int64([7]))
    for length in 3, 1, 0, 300, 2000, 1:
        step(*both, 2, length)
    with pytest.raises(LibraryError, match="the model stopped"):
        both[0](np.ones((2, 9000), "f"), np.int64([10**6]))
    with pytest.raises(LibraryError, match="axis 0 of input 'x' is 3, but was 2"):
        both[0](np.ones((3, 1), "f"), FIRST)
    with pytest.raises(LibraryError, match="at least 0"):
        both[0].truncate(-1)
    step(*both, 2, 1)
    for each in both:
        each.truncate(5)
    step(*both, 2, 4)
    for each in both:
        each.reset()
    step(*both, 3, 2)


def assert_states_equal(ours, python):
    for name, value in python.state.items():
        np.testing.assert_array_equal(ours.get_state(name), value, strict=True)


def test_states_are_copied_in_and_out_as_pythons_are(library):
    assert sorted(port.name.decode() for port in library.states) == sorted(PAIRS)
    model, ours = torchlin.compile(SUMS, state=PAIRS), library.open().session()
    assert_states_equal(ours, model.session())
    first = {"seen": np.arange(600, dtype="f").reshape(2, 300), "h": np.float32([[1, 2], [3, 4]])}
    for name, value in first.items():
        ours.set_state(name, value)
    python = model.session(first)
    assert_states_equal(ours, python)
    with pytest.raises(LibraryError, match=r"the model stopped|'b' is"):
        ours(np.ones((3, 1), "f"), FIRST)
    for length in 2, 400:
        step(ours, python, 2, length)
        assert_states_equal(ours, python)
    python.select(rows := [1, 1, 0])
    for name in PAIRS:
        ours.set_state(name, ours.get_state(name).take(rows, int(name == "h")))
    step(ours, python, 3, 1)
    assert_states_equal(ours, python)
    ours.reset()
    step(ours, model.session(), 1, 1)


def test_a_wrong_state_is_refused_and_changes_nothing(library):
    session, h = library.open().session(), np.ones((2, 1), "f")
    session.set_state("h", h)
    with pytest.raises(LibraryError, match=r"state 'h' must be float32\[2,b\], but is float32\[3"):
        session.set_state("h", np.ones((3, 1), "f"))
    with pytest.raises(LibraryError, match=r"there is no state 'x': the model has .*'seen'"):
        session.get_state("x")
    for function in "session_get_state", "session_set_state":
        with pytest.raises(LibraryError, match="the tensor is NULL"):
            library.attempt(function, session.pointer, b"h", None)
        with pytest.raises(LibraryError, match="the name is NULL"):
            library.attempt(function, session.pointer, None, None)
    np.testing.assert_array_equal(session.get_state("h"), h)


def test_a_model_with_state_needs_a_session(library):
    with pytest.raises(LibraryError, match="call it through a session"):
        library.open()(np.ones((1, 1), "f"), FIRST)


def test_the_calls_of_a_session_take_turns(library):
    model, x = library.open(2), np.ones((1, 7), "f")
    shared, alone = model.session(), model.session()
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda _: shared(x, FIRST)[0].item(), range(200)))
    assert sorted(got) == sorted(alone(x, FIRST)[0].item() for _ in range(200))


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.tensor([1.5, -2.0, 4.0]))
        self.register_buffer("slots", torch.zeros(4, 3))
        self.register_buffer("calls", torch.tensor(7))

    def forward(self, x, at):
        self.total += x
        self.calls += 1
        self.slots.index_copy_(0, at, self.total[None])
        return self.slots.sum(0) * self.calls


def test_buffers_start_as_they_were_in_each_session(tmp_path):
    x = torch.tensor([1.0, 2.0, 3.0])
    torch.export.save(torch.export.export(Counter(), (x, torch.tensor([0]))), tmp_path / "m.pt2")
    session = loaded(tmp_path / "m.pt2", tmp_path / "counter.so").open().session()
    for _ in range(2):
        eager = Counter()
        for at in map(torch.tensor, ([0], [3], [0])):
            np.testing.assert_array_equal(session(x.numpy(), at.numpy())[0], eager(x, at))
        assert session.get_state(session.library.states[-1].name.decode()) == eager.calls.numpy()
        session.reset()


class Slots(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("slots", torch.zeros(4, dtype=torch.int64))

    def forward(self, x, at):
        self.slots.index_copy_(0, at, x)
        return torch.arange(10, 15)[self.slots]


def test_a_call_that_fails_after_a_write_spoils_the_session_until_it_is_reset(tmp_path):
    torch.export.save(
        torch.export.export(Slots(), (torch.tensor([1]), torch.tensor([0]))), tmp_path / "m.pt2"
    )
    session = loaded(tmp_path / "m.pt2", tmp_path / "slots.so").open().session()
    assert session(np.int64([2]), FIRST)[0].tolist() == [12, 10, 10, 10]
    with pytest.raises(LibraryError, match="the model stopped"):
        session(np.int64([99]), FIRST)
    with pytest.raises(LibraryError, match="reset the session"):
        session(np.int64([1]), FIRST)
    session.reset()
    assert session(np.int64([3]), np.int64([1]))[0].tolist() == [10, 13, 10, 10]
