"""What a compiled model takes, what it refuses, and what it gives back."""

import gc
import re

import ml_dtypes
import numpy as np
import pytest
import torch

from support.with_mlir import ADD, compile_text
from torchlin.errors import CompileError, InputError, RunError
from torchlin.runtime import devices

ECHO = """
func.func @main(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<256xf32>, tensor<?xf32>, tensor<?xf32>,
                                       tensor<2048xi32>, tensor<0xf32>) {
  %part = tensor.extract_slice %x[256][256][1] : tensor<?xf32> to tensor<256xf32>
  %twice = arith.addf %x, %x : tensor<?xf32>
  %constant = arith.constant dense<COUNT> : tensor<2048xi32>
  %none = tensor.empty() : tensor<0xf32>
  return %x, %part, %twice, %twice, %constant, %none
    : tensor<?xf32>, tensor<256xf32>, tensor<?xf32>, tensor<?xf32>, tensor<2048xi32>, tensor<0xf32>
}
""".replace("COUNT", str(list(range(2048))))

TYPES = """
func.func @main(%a: tensor<2xi8> {torchlin.dtype = "uint8"}, %b: tensor<2xbf16>, %c: tensor<i1>,
                %n: i64, %f: f64, %t: i1)
    -> (tensor<2xi8> {torchlin.dtype = "uint8"}, tensor<2xbf16>, tensor<i1>, i64, f64, i1) {
  return %a, %b, %c, %n, %f, %t : tensor<2xi8>, tensor<2xbf16>, tensor<i1>, i64, f64, i1
}
"""


@pytest.fixture(scope="module")
def add():
    return compile_text(ADD)


@pytest.fixture(scope="module")
def types():
    return compile_text(TYPES)


def rows(n, dtype=np.float32):
    return np.arange(4 * n).reshape(n, 4).astype(dtype)


def placed(array, offset):
    """A copy of ``array`` that starts ``offset`` bytes after a multiple of 64."""
    block = np.empty(array.nbytes + 128, np.uint8)
    start = -block.ctypes.data % 64 + offset
    copy = block[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def read_only(array):
    array = placed(array, 0)
    array.flags.writeable = False
    return array


def test_inputs_go_by_position_or_name(add):
    x, y = rows(2), 2 * rows(2)
    for result in add(x, y), add(x, y=y), add(y=y, x=x):
        np.testing.assert_array_equal(result, 3 * x, strict=True)
    assert str(add.signature) == "('x': float32[n,4], 'y': float32[n,4]) -> ('sum': float32[?,4])"


@pytest.mark.parametrize("n", [0, 1, 3, 1024])
@pytest.mark.parametrize(
    "awkward",
    [
        lambda a: placed(a, 0),
        lambda a: placed(a, 1),
        lambda a: placed(a, 16),
        read_only,
        np.asfortranarray,
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: a.astype(">f4"),
        np.ma.masked_array,
    ],
    ids=["aligned", "odd", "offset", "fixed", "fortran", "reversed", "gaps", "swapped", "subclass"],
)
def test_awkward_arrays_work(add, awkward, n):
    ones = np.broadcast_to(np.float32(1), (n, 4))
    np.testing.assert_array_equal(add(awkward(rows(n)), ones), rows(n) + 1, strict=True)


def test_awkward_tensors_work(add):
    x = torch.arange(4096.0).reshape(4, 1024).requires_grad_().T
    negated = torch.complex(x, x).detach().conj().imag
    torch.testing.assert_close(add(x, negated), torch.zeros(1024, 4))
    torch.testing.assert_close(add(x, rows(1024)), x.detach() + torch.from_numpy(rows(1024)))


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ([rows(1)], {}, "missing 'y': the model takes 2 inputs ('x', 'y')"),
        ([rows(1)] * 3, {}, "the model takes 2 inputs ('x', 'y'), but got 3"),
        ([rows(1)], {"z": rows(1)}, "there is no input 'z': the model takes 2 inputs ('x', 'y')"),
        ([rows(1)], {"x": rows(1)}, "input 'x' was given twice"),
        ([rows(1, "f8"), rows(1)], {}, "input 'x' must be float32[n,4], but is float64[1,4]"),
        ([rows(1), rows(1, "i4")], {}, "input 'y' must be float32[n,4], but is int32[1,4]"),
        ([rows(1)[0], rows(1)], {}, "input 'x' must be float32[n,4], but is float32[4]"),
        ([rows(1).T, rows(4)], {}, "input 'x' must be float32[n,4], but is float32[4,1]"),
        ([rows(2), rows(3)], {}, "but is float32[3,4], while 'n' is 2 in input 'x'"),
        ([None, rows(1)], {}, "input 'x' must be float32[n,4], but is None"),
        (["x.npy", rows(1)], {}, "input 'x' must be float32[n,4], but is a str"),
        ([[[1.0], []], rows(1)], {}, "input 'x' must be float32[n,4], but is a list"),
        ([np.ma.masked_less(rows(1), 1), rows(1)], {}, "an array with masked elements"),
        ([torch.ones(1, 4).half(), rows(1)], {}, "must be float32[n,4], but is float16[1,4]"),
        ([torch.ones(1, 4).to_sparse(), rows(1)], {}, "whose elements cannot be read"),
        ([torch.ones(1, 4, device="meta"), rows(1)], {}, "whose elements cannot be read"),
    ],
)
def test_bad_inputs_say_what_was_expected(add, args, kwargs, message):
    with pytest.raises(InputError) as caught:
        add(*args, **kwargs)
    assert message in str(caught.value)


def test_true_types_come_back(types):
    a, b = np.array([0, 255], np.uint8), np.array([1.5, -2], ml_dtypes.bfloat16)
    *arrays, n, f, t = types(a, b, np.True_, 2**62 + 1, 0.1, True)
    for got, expected in zip(arrays, (a, b, np.array(True)), strict=True):
        assert (got.dtype, got.shape, got.tolist()) == (
            expected.dtype,
            expected.shape,
            expected.tolist(),
        )
    assert (n, f) == (2**62 + 1, 0.1) and t is True
    tensors = torch.from_numpy(a), torch.tensor([1.5, -2]).bfloat16(), torch.tensor(False)
    torch.testing.assert_close(types(*tensors, np.int32(-1), 2, False), (*tensors, -1, 2.0, False))


def test_python_numbers_are_taken_only_if_they_fit(types):
    assert types([1, 255], [1, 2.5], False, 0, 0, False)[0].tolist() == [1, 255]
    with pytest.raises(InputError, match=r"must be uint8\[2\], but is out of .* range with 256"):
        types([1, 256], [1, 2], False, 0, 0, False)
    with pytest.raises(InputError, match="must be int64 number, but is a float"):
        types([1, 2], [1, 2], False, 0.5, 0, False)


def test_a_type_that_no_call_can_carry_is_refused():
    with pytest.raises(CompileError, match="'input_0' has the type tensor<2xi4>"):
        compile_text("func.func @main(%x: tensor<2xi4>) { return }")


@pytest.mark.parametrize("threads", [1, 2])
def test_results_are_the_callers_own(threads):
    echo = compile_text(ECHO, threads)
    x = placed(np.arange(2048, dtype=np.float32), 0)
    expected = [x.copy(), x[256:512].copy(), 2 * x, 2 * x, np.arange(2048, dtype=np.int32), x[:0]]
    first = echo(x)
    for result in first:
        result += 1
    second = echo(x)
    x[:] = -1
    echo(x)
    del echo
    gc.collect()
    compile_text(ECHO, threads)(x)
    for changed, kept, wanted in zip(first, second, expected, strict=True):
        np.testing.assert_array_equal(changed, wanted + 1, strict=True)
        np.testing.assert_array_equal(kept, wanted, strict=True)


def test_an_aligned_input_and_the_result_are_not_copied(add):
    allocator = devices.open_device(None, 1).allocator
    x = placed(np.ones((100_003, 4), np.float32), 0)
    before = allocator.statistics["device_bytes_allocated"]
    result = add(x, x)
    assert allocator.statistics["device_bytes_allocated"] - before < 1.1 * x.nbytes
    assert not result.flags.owndata and (result == 2).all()


def test_the_copying_path_of_gpus_on_a_cpu_device():
    add = compile_text(ADD, schedule=False)
    add._instance._vm.shared.device = devices.GpuDevice(devices.open_device(None, 1).hal, "")
    for n in 0, 3:
        np.testing.assert_array_equal(add(rows(n), rows(n)), 2 * rows(n), strict=True)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failed_check_is_a_short_error_and_the_model_goes_on(threads):
    add = compile_text(ADD, threads)
    for _ in range(3):
        with pytest.raises(RunError) as caught:
            add(rows(2) + 1000, rows(2))
        assert re.fullmatch(
            r"the model stopped: x starts too high; try less \(at .*:\d+\); "
            r"input 'x' is float32\[2,4\], 'y' is float32\[2,4\]",
            str(caught.value),
        )
        np.testing.assert_array_equal(add(rows(2), rows(2)), 2 * rows(2))
