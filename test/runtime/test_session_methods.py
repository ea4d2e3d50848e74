"""What beam search, speculative decoding and prefix reuse ask of a session."""

import copy
import pickle
import tracemalloc

import numpy as np
import onnx.parser
import pytest
import torch

import torchlin
from support.with_onnx import assert_same, reference
from torchlin.errors import InputError, RunError, UsageError


def parsed(text):
    head = '<ir_version: 10, opset_import: ["" : 24, "com.microsoft" : 1]>'
    return onnx.parser.parse_model(head + text)


RUNNING_SUM = parsed("""g (float[b,n] x, float[b,past] seen, float[2,b] h)
    => (float[b] y, float[b,total] all, float[2,b] g) <int64[1] one = {1}> {
  all = Concat<axis = 1>(seen, x)  y = ReduceSum<keepdims = 0>(all, one)  g = Add(h, y)
}""")


@pytest.fixture(scope="module", params=[True, False], ids=["in place", "no schedule"])
def sums(request):
    return torchlin.compile(RUNNING_SUM, state={"seen": "all", "h": "g"}, schedule=request.param)


def state_of(session):
    return {name: x.tolist() for name, x in session.state.items()}


def test_a_session_goes_back_forks_and_reorders(sums):
    first = np.float32([[1], [10]])
    session = sums.session({"seen": first})
    first[...] = np.nan
    assert session(np.float32([[2, 4], [20, 40]])).tolist() == [7, 70]
    other = session.fork()
    session.truncate(2)
    assert session(np.float32([[5], [50]])).tolist() == [8, 80]
    other.select([1, 1, 0])
    with pytest.raises(InputError, match="axis 0 of input 'x' is 2, but"):
        other(np.float32([[1], [2]]))
    assert other(np.float32([[1], [2], [3]])).tolist() == [71, 72, 10]
    assert state_of(session) == {"seen": [[1, 2, 5], [10, 20, 50]], "h": [[15, 150]] * 2}
    assert state_of(other)["h"] == [[141, 142, 17]] * 2
    session.state["seen"][...] = np.nan
    session.truncate(99)
    assert session([[0], [0]]).tolist() == [8, 80]
    session.truncate(0)
    assert session([[3], [4]]).tolist() == [3, 4]


def test_reset_goes_back_to_the_first_state_in_forks_and_pickles_too(sums):
    session = sums.session({"seen": torch.tensor([[1.0, 2.0]])})
    assert state_of(session) == {"seen": [[1, 2]], "h": [[], []]}
    session.select([0, 0])
    session.truncate(1)
    assert session([[1], [2]]).tolist() == [2, 3]
    for each in session.fork(), pickle.loads(pickle.dumps(session)), copy.copy(session), session:
        assert each([[1], [1]]).tolist() == [3, 4]
        each.reset()
        assert each([[4]]).tolist() == [7]


def test_a_wrong_request_changes_nothing(sums):
    for state, message in [
        ({"all": np.zeros((1, 1), np.float32)}, "no state 'all': the model has 'seen', 'h'"),
        ({"seen": np.zeros((1, 1))}, r"must be float32\[b,past\], but is float64"),
        ({"h": np.zeros((3, 1), np.float32)}, r"must be float32\[2,b\]"),
        ([1], "must be a dict"),
    ]:
        with pytest.raises(InputError, match=message):
            sums.session(state)
    session = sums.session()
    with pytest.raises(UsageError, match="before its first call"):
        session.select([0])
    session([[1], [2]])
    for rows in [2], [-1], [0.5], [[0]], 0, [True]:
        with pytest.raises(UsageError, match="rows"):
            session.select(rows)
    for length in -1, 1.5, None:
        with pytest.raises(UsageError, match="length"):
            session.truncate(length)
    assert state_of(session) == {"seen": [[1], [2]], "h": [[1, 2]] * 2}


def test_truncate_copies_nothing_and_fork_and_select_only_what_is_filled():
    compiled = torchlin.compile(RUNNING_SUM, state={"seen": "all", "h": "g"})
    session = compiled.session({"seen": np.ones((2, 1_000_000), np.float32)})
    session([[1], [1]])
    tracemalloc.start()
    try:
        session.truncate(10)
        session.fork().select([1, 0])
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()
    assert session([[1], [2]]).tolist() == [11, 12]


def test_a_size_that_the_graph_fixes_starts_right():
    """onnxruntime-genai gives a name to the size of a head."""
    proto = parsed("""g (float[b,n,32] q, float[b,n,16] k, float[b,n,16] v, int32[b] last,
        int32 total, float[b,1,past,size] pk, float[b,1,past,size] pv)
        => (float[b,n,32] y, float[b,1,all,size] nk, float[b,1,all,size] nv) {
      y, nk, nv = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
        q, k, v, pk, pv, last, total)
    }""")
    session = torchlin.compile(proto, state={"pk": "nk", "pv": "nv"}).session()
    random, past = np.random.default_rng(0), np.zeros((2, 1, 1, 0, 16), np.float32)
    for count, total in (3, 3), (1, 4), (1, 3):
        given = [random.standard_normal((1, count, n), np.float32) for n in (32, 16, 16)]
        given += [np.int32([total - 1]), np.array(total, np.int32)]
        session.truncate(total - count)
        expected, *past = reference(proto, given + [x[:, :, : total - count].copy() for x in past])
        assert_same(session(*given), [expected], atol=1e-5)


def test_a_size_that_must_equal_one_of_an_input_starts_right():
    proto = parsed("""g (float[n,f] x, float[past,width] seen) => (float y, float[?,?] all) {
      all = Concat<axis = 0>(seen, x)  y = ReduceSum<keepdims = 0>(all)
    }""")
    session = torchlin.compile(proto, state={"seen": "all"}).session()
    assert [session(np.ones((n, 3), np.float32)) for n in (1, 2)] == [3, 9]


def test_a_size_that_broadcasts_starts_right_and_a_free_one_as_0():
    proto = parsed("""g (float[3] x, float[size] h, float[free] latest)
        => (int64[1] y, float[3] g, float[3] newest) {
      g = Add(h, x)  newest = Neg(x)  y = Shape(latest)
    }""")
    session = torchlin.compile(proto, state={"h": "g", "latest": "newest"}).session()
    assert [session([1, 2, 3]).item() for _ in range(2)] == [0, 3]
    assert session.state["h"].tolist() == [2, 4, 6]


class TwoCaches(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("long", torch.zeros(2, 8))
        self.register_buffer("short", torch.zeros(2, 4))
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, x, at):
        self.long.index_copy_(1, at, x)
        self.short.index_copy_(1, at, self.long.sum(1, keepdim=True))
        self.calls += 1
        return self.short.sum(1)


def test_running_past_the_end_of_a_cache_names_it_and_leaves_the_state():
    x = torch.tensor([[1.0], [2.0]])
    session = torchlin.compile(TwoCaches(), (x, torch.tensor([0]))).session()
    session(x, torch.tensor([0]))
    before = state_of(session)
    for at, name in (4, "short"), (8, "long"):
        with pytest.raises(RunError, match=f"out of range.*, in a write to the state '{name}'"):
            session(x, torch.tensor([at]))
        assert state_of(session) == before
    session.select([1, 0])
    assert session(x, torch.tensor([1])).tolist() == [5, 4]
    with pytest.raises(UsageError, match="compiled for 2 rows"):
        session.select([0])
    with pytest.raises(UsageError, match="no state of the model grows"):
        session.truncate(1)


def test_a_check_of_a_composite_s_result_comes_before_the_writes():
    proto = parsed("""g (int64[1,1] at, int64[1,2] x, int64[3,2] cache)
        => (int64[1,2] y, int64[3,2] new) <int64[2] table = {5, 6}, int64 one = {1}> {
      new = ScatterND(cache, at, x)  sums = CumSum(x, one)  y = Gather(table, sums)
    }""")
    session = torchlin.compile(proto, state={"cache": "new"}).session()
    assert session([[1]], [[0, 1]]).tolist() == [[5, 6]]
    with pytest.raises(RunError, match="out of range"):
        session([[2]], [[1, 1]])
    assert session.state["cache"].tolist() == [[0, 0], [0, 1], [0, 0]]


def test_a_check_that_fails_after_a_write_makes_the_session_refuse():
    proto = parsed("""g (int64[1,1] at, int64[1,2] x, int64[3,2] cache)
        => (int64[2] y, int64[3,2] new) <int64[2] table = {5, 6}, int64[1] zero = {0}> {
      new = ScatterND(cache, at, x)  sums = ReduceSum<keepdims = 0>(new, zero)
      y = Gather(table, sums)
    }""")
    session = torchlin.compile(proto, state={"cache": "new"}).session()
    assert session([[1]], [[1, 0]]).tolist() == [6, 5]
    with pytest.raises(RunError, match="out of range"):
        session([[2]], [[7, 0]])
    for use in lambda: session([[2]], [[0, 0]]), session.fork, lambda: session.state:
        with pytest.raises(RunError, match="reset the session"):
            use()
    session.reset()
    assert session([[0]], [[0, 1]]).tolist() == [5, 6]
