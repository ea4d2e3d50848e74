"""A library's calls, through ctypes, beside the same model's from Python."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_int64, c_uint64

import numpy as np
import pytest
import torch

import torchlin
from benchmarks.harness.libraries import LibraryError, Tensor
from support.libraries import loaded, parsed
from torchlin.errors import RunError

MIXED = parsed("""g (float[n,4] x, float[n,4] z, int64[k] at)
    => (float[n,4] y, int64[2,found] where, float[k,4] rows, bool any, float[n,4] same) {
  y = Add(x, z)  where = NonZero(y)  rows = Gather(y, at)  same = Identity(x)
  most = ReduceMax<keepdims = 0>(y)  any = Cast<to = 9>(most)
}""")
X = np.float32([[1, 0, 2, 0], [0, 0, 3, 4]])
AT = np.int64([1, 0, 1])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return loaded(MIXED, tmp_path_factory.mktemp("mixed") / "mixed.so")


def assert_equal(got, expected):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def expected(x, z, at):
    y = x + z
    return y, np.int64(np.nonzero(y)), y[at], np.array(y.max() != 0), x


def test_the_ports_are_listed(library):
    listing = [
        (x.name, x.dtype, x.element_bytes, x.sizes[: x.rank], x.size_names[: x.rank])
        for x in (library.inputs[0], library.inputs[2], library.outputs[3])
    ]
    assert (len(library.inputs), len(library.outputs)) == (3, 5)
    assert listing == [
        (b"x", b"float32", 4, [-1, 4], [b"n", b""]),
        (b"at", b"int64", 8, [-1], [b"k"]),
        (b"any", b"bool", 1, [], []),
    ]


def test_sizes_follow_the_inputs_and_the_data(library):
    model, rng = library.open(2), np.random.default_rng(0)
    for rows, picks in (2, 3), (100_000, 0), (1, 7):
        x = rng.integers(-1, 2, (rows, 4)).astype("f")
        at = rng.integers(0, rows, picks)
        assert_equal(model(x, x, at), expected(x, x, at))


def test_sizes_of_one_name_may_differ_as_they_may_from_python(library):
    assert_equal(library.open()(X, X[:1], AT), expected(X, X[:1], AT))


def test_a_failed_check_has_pythons_text_and_spoils_nothing(library):
    model, wrong = library.open(), np.ones((3, 4), "f")
    for inputs in (X, X, np.int64([2])), (X, wrong, AT):
        with pytest.raises(LibraryError, match=r"^the model stopped") as ours:
            model(*inputs)
        with pytest.raises(
            (RunError, torchlin.errors.InputError), match=re.escape(str(ours.value))
        ):
            torchlin.compile(MIXED)(*inputs)
    assert_equal(model(X, X, AT), expected(X, X, AT))


def with_sizes(*sizes):
    tensor = Tensor.of(X)
    tensor.sizes[0], tensor.sizes[1] = sizes
    return tensor


def changed(**fields):
    tensor = Tensor.of(X)
    for name, value in fields.items():
        setattr(tensor, name, value)
    return tensor


@pytest.mark.parametrize(
    ("tensor", "text"),
    [
        (changed(dtype=b"%s%n"), "is %s%n[2,4]"),
        (changed(dtype=b"x" * 5000), "is xxx"),
        (changed(dtype=None), "its dtype is NULL"),
        (changed(rank=2**40), f"its rank is {2**40}"),
        (changed(sizes=None), "its sizes are NULL"),
        (changed(data=None), "its data is NULL"),
        (changed(data=X.ctypes.data + 1), "its data is not aligned"),
        (with_sizes(1, 8), "is float32[1,8]"),
        (with_sizes(-1, 4), "is float32[-1,4]"),
        (with_sizes(2**62, 4), f"is float32[{2**62},4]"),
    ],
)
def test_a_wrong_input_is_named(library, tensor, text):
    with pytest.raises(
        LibraryError, match=re.escape(f"input 'z' must be float32[n,4], but {text}")
    ):
        library.open().run([Tensor.of(X), tensor, Tensor.of(AT)])


def test_an_empty_tensor_has_the_limit_on_elements_too(tmp_path):
    text = "g (float[a,b,c] x) => (float[b,c] y) <int64[1] z = {0}> { y = ReduceSum<keepdims = 0>(x, z) }"  # noqa: E501
    model, x = loaded(parsed(text), tmp_path / "sum.so").open(), np.ones((0, 2, 3), "f")
    assert_equal(model(x), [x.sum(0)])
    (huge := Tensor.of(x)).sizes[1] = huge.sizes[2] = 2**32
    with pytest.raises(LibraryError, match=rf"but is float32\[0,{2**32},{2**32}\]"):
        model.run([huge])


def test_one_array_may_hold_the_inputs_and_take_the_outputs(library):
    tensors, model = (Tensor * 5)(*map(Tensor.of, (X, X, AT))), library.open()
    library.attempt("call", model.pointer, tensors, 3, tensors, 5)
    assert_equal([tensor.copied() for tensor in tensors], expected(X, X, AT))
    library.function("release")(tensors, c_int64(5))


def test_wrong_arguments_are_refused(library):
    model, outputs = library.open(), (Tensor * 5)()
    inputs = (Tensor * 3)(*map(Tensor.of, (X, X, AT)))
    for arguments, text in (
        (("open", None, 1), "the place for the model is NULL"),
        (("call", None, inputs, 3, outputs, 5), "the model is NULL"),
        (("call", model.pointer, inputs, 2, outputs, 5), "the number of inputs must be 3, not 2"),
        (("call", model.pointer, inputs, 3, outputs, 4), "the number of outputs must be 5, not 4"),
        (("call", model.pointer, None, 3, outputs, 5), "the inputs are NULL"),
        (("call", model.pointer, inputs, 3, None, 5), "the outputs are NULL"),
        (("session_reset", None), "the session is NULL"),
    ):
        with pytest.raises(LibraryError, match=text):
            library.attempt(*arguments)
    with pytest.raises(LibraryError, match="threads must be at least 0, not -1"):
        library.open(-1)
    with pytest.raises(LibraryError, match="nothing to truncate"):
        model.session().truncate(0)
    assert library.function("session_reset")(None, None) == 1


def test_threads_share_a_model_and_closing_ends_its_workers(library):
    before, deadline = set(os.listdir("/proc/self/task")), time.monotonic() + 300
    model = library.open(2)
    ours = set(os.listdir("/proc/self/task")) - before
    assert len(ours) == (len(os.sched_getaffinity(0)) > 1)

    def work(number):
        x = np.full((20_000 + number, 4), number, "f")
        assert_equal(model(x, x, AT), expected(x, x, AT))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(24)))
    model.close()
    while ours & set(os.listdir("/proc/self/task")):  # Linux lists a thread a little past its end.
        assert time.monotonic() < deadline


def test_a_lack_of_memory_is_an_error(tmp_path):
    text = "g (int64[2] s) => (float[a,b] y) { y = ConstantOfShape(s) }"
    model = loaded(parsed(text), tmp_path / "fill.so").open()
    with pytest.raises(LibraryError, match="out of memory"):
        model(np.int64([2**23, 2**24]))
    assert_equal(model(np.int64([2, 3])), [np.zeros((2, 3), "f")])


def test_each_open_model_draws_pythons_random_numbers(tmp_path):
    proto = parsed("g () => (float[5] y) { y = RandomUniform<shape = [5]>() }")
    library, python = loaded(proto, tmp_path / "draw.so"), torchlin.compile(proto)
    draws = [python(), python()]
    for model in library.open(), library.open():
        assert_equal([*model(), *model()], draws)
    for seed in 2**64 - 3, 0:
        library.function("seed")(model.pointer, c_uint64(seed))
        python = torchlin.compile(proto, seed=seed)
        assert_equal([*model(), *model()], [python(), python()])


class Scaled(torch.nn.Module):
    def forward(self, x, y, times):
        return x * y * times, x.shape[0] + times


def test_a_pytorch_model_keeps_its_ranges_names_and_numbers(tmp_path):
    rows = torch.export.Dim("rows", min=2, max=9)
    shapes = {0: rows}, {0: rows}, torch.export.Dim.DYNAMIC
    program = torch.export.export(
        Scaled(), (torch.ones(3), torch.ones(3), 4), dynamic_shapes=shapes
    )
    torch.export.save(program, tmp_path / "scaled.pt2")
    model = loaded(tmp_path / "scaled.pt2", tmp_path / "scaled.so").open()
    x, times = np.arange(10, dtype="f"), np.array(5)
    assert_equal(model(x[:4], x[4:8], times), [x[:4] * x[4:8] * 5, np.array(9)])
    with pytest.raises(
        LibraryError, match=r"axis 0 \(.*\) of input 'x' must be between 0 and 9, not 10"
    ):
        model(x, x, times)
    with pytest.raises(LibraryError, match="is 5 in input 'y', but 4 in input 'x'"):
        model(x[:4], x[:5], times)
