"""A call of each overload that ATen tags as core; and the ops of torch-mlir's backend contract."""

from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import torchlin
from conformance.core_ops import core_overloads
from support.with_torch import Function, assert_same
from torchlin_conversion.registry import find_rule

_generator = torch.Generator().manual_seed(0)


def rand(*shape):
    return 0.1 + 0.8 * torch.rand(shape, generator=_generator)


X, Y, ROW = rand(3, 4), rand(3, 4), rand(4)
INTS = torch.randint(0, 3, (3, 4), generator=_generator)
MASK, PICKS = X > 0.5, torch.tensor([2, 0, 2])
LINE, IMAGE, VOLUME, TWO = rand(2, 2, 6), rand(2, 2, 4, 4), rand(1, 2, 4, 4, 4), rand(2)
POOLED, WHERE = torch.nn.functional.max_pool2d(IMAGE, 2, return_indices=True)
CONVOLVE = [1, 1], [0, 0], [1, 1], False, [0, 0], 1
ALL = [True] * 3

#: Overloads, and the arguments of each. A dict at the end holds keyword arguments.
_TABLE = {
    "abs acos asin asinh atan atanh ceil clone cos cosh elu erf exp expm1 floor gelu": [X],
    "hardtanh isinf isnan leaky_relu log log10 log1p log2 mean neg prod reciprocal relu": [X],
    "round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc alias amax amin argmax argmin": [X],
    "diagonal sort sym_numel sym_storage_offset sym_is_contiguous": [X],
    "acosh": [X + 1],
    "any any.dims logical_not nonzero": [MASK],
    "bitwise_not": [INTS],
    "add.Tensor sub.Tensor mul.Tensor div.Tensor atan2 maximum minimum copy clamp.Tensor": [X, Y],
    "fmod.Tensor remainder.Tensor pow.Tensor_Tensor": [X, Y],
    "eq.Tensor ne.Tensor ge.Tensor gt.Tensor le.Tensor lt.Tensor": [X, Y],
    "add.Scalar sub.Scalar mul.Scalar div.Scalar fmod.Scalar remainder.Scalar": [X, 0.3],
    "eq.Scalar ne.Scalar ge.Scalar gt.Scalar le.Scalar lt.Scalar": [X, 0.3],
    "pow.Tensor_Scalar clamp fill.Scalar full_like": [X, 0.3],
    "pow.Scalar": [0.3, X],
    "atan2.out": [X, Y, {"out": rand(3, 4)}],
    "div.Tensor_mode": [X, Y, {"rounding_mode": "floor"}],
    "div.Scalar_mode": [X, -0.3, {"rounding_mode": "trunc"}],
    "bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor": [INTS, INTS.flip(0)],
    "logical_and logical_or logical_xor": [INTS, MASK],
    "bitwise_and.Scalar bitwise_or.Scalar bitwise_xor.Scalar any.dim": [INTS, 1],
    "cumsum max.dim min.dim prod.dim_int unsqueeze sym_size.int sym_stride.int topk": [X, 1],
    "sum.dim_IntList mean.dim var.dim var.correction flip": [X, [1]],
    "_softmax _log_softmax": [X, 1, False],
    "_to_copy": [X, {"dtype": torch.float64}],
    "_local_scalar_dense": [rand(1)],
    "where.self": [MASK, X, Y],
    "masked_scatter": [X, MASK, Y],
    "mm": [X, rand(4, 2)],
    "bmm": [LINE, rand(2, 6, 3)],
    "addmm": [TWO, X, rand(4, 2)],
    "_cdist_forward": [X, Y, 1.5, None],
    "_pdist_forward": [X, 1.5],
    "_fft_r2c": [X, [1], 0, True],
    "_fft_c2r": [torch.fft.rfft(X), [1], 2, 4],
    "arange.start_step": [1, 8, 3],
    "full": [[2, 3], 0.3],
    "scalar_tensor": [0.3],
    "empty.memory_format rand randn": [[2, 3]],
    "empty_strided": [[2, 3], [1, 2]],
    "randperm": [5],
    "native_dropout": [X, 0.5, False],
    "view repeat resize_": [X, [2, 6]],
    "expand": [ROW, [2, -1]],
    "permute": [X, [1, 0]],
    "as_strided": [X, [2, 2], [3, 2], 1],
    "squeeze.dim": [VOLUME, 0],
    "squeeze.dims": [VOLUME, [0, 1]],
    "select.int slice.Tensor": [X, 1, -2],
    "select_scatter": [X, ROW, 0, 1],
    "slice_scatter": [X, rand(3, 2), 1, 1, 4, 2],
    "split_with_sizes": [X, [1, 2]],
    "cat": [[X, Y], 1],
    "constant_pad_nd reflection_pad1d": [X, [1, 2]],
    "reflection_pad2d replication_pad2d": [IMAGE, [1, 2, 0, 3]],
    "reflection_pad3d replication_pad3d": [VOLUME, [1, 2, 0, 3, 1, 1]],
    "gather": [X, 0, INTS],
    "index_select": [X, 1, PICKS],
    "index.Tensor": [X, [None, PICKS]],
    "index_put": [X, [PICKS], Y, True],
    "scatter.src": [X, 1, X.argsort(1), Y],
    "scatter.value": [X, 0, INTS, 0.3],
    "scatter_add": [X, 0, INTS, Y],
    "scatter_reduce.two": [X, 0, INTS, Y, "amax"],
    "embedding": [X, PICKS],
    "embedding_dense_backward": [X, PICKS, 5, -1, False],
    "_embedding_bag": [X, PICKS, torch.tensor([0, 1]), False, 2],
    "convolution": [IMAGE, rand(2, 2, 3, 3), TWO, *CONVOLVE],
    "convolution_backward": [POOLED, IMAGE, rand(2, 2, 3, 3), [2], *CONVOLVE, ALL],
    "avg_pool1d adaptive_avg_pool1d": [LINE, [4]],
    "avg_pool2d _adaptive_avg_pool2d max_pool2d_with_indices": [IMAGE, [3, 2]],
    "avg_pool3d _adaptive_avg_pool3d max_pool3d_with_indices": [VOLUME, [3, 2, 1]],
    "avg_pool2d_backward": [POOLED, IMAGE, [2, 2], [2, 2], [0, 0], False, True, None],
    "_adaptive_avg_pool2d_backward": [POOLED, IMAGE],
    "max_pool2d_with_indices_backward": [POOLED, IMAGE, [2], [2], [0], [1], False, WHERE],
    "col2im": [rand(1, 4, 9), [4, 4], [2, 2], [1, 1], [0, 0], [1, 1]],
    "grid_sampler_2d": [IMAGE, rand(2, 3, 3, 2), 0, 0, False],
    "upsample_nearest2d.vec": [IMAGE, [5, 3], None],
    "upsample_bilinear2d.vec": [IMAGE, [5, 3], False, None],
    "_native_batch_norm_legit": [IMAGE, TWO, TWO, TWO, TWO, True, 0.1, 1e-5],
    "_native_batch_norm_legit.no_stats": [IMAGE, TWO, TWO, True, 0.1, 1e-5],
    "_native_batch_norm_legit_no_training": [IMAGE, TWO, TWO, TWO, TWO, 0.1, 1e-5],
    "native_layer_norm": [X, [4], ROW, ROW, 1e-5],
    "native_layer_norm_backward": [Y, X, [4], rand(3, 1), rand(3, 1), ROW, ROW, ALL],
    "native_group_norm": [LINE, TWO, TWO, 2, 2, 6, 1, 1e-5],
    "native_group_norm_backward": [LINE, LINE, rand(2, 1), rand(2, 1), TWO, 2, 2, 6, 1, ALL],
}
CALLS = {name: arguments for names, arguments in _TABLE.items() for name in names.split()}
UNSPECIFIED_VALUES = {"empty.memory_format", "empty_strided", "rand", "randn", "randperm"}
GROUPS = [list(CALLS)[start : start + 25] for start in range(0, len(CALLS), 25)]


def overload(name):
    packet, _, variant = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), variant or "default")


def model_of(names):
    """A model that calls each overload on tensors of its own, and a function that makes those."""

    def forward(*tensors):
        given, results = iter(tensors), {}
        for name in names:
            arguments = tree_map_only(torch.Tensor, lambda _: next(given).clone(), CALLS[name])
            keywords = arguments.pop() if isinstance(arguments[-1], dict) else {}
            results[name] = overload(name)(*arguments, **keywords)
            if name == "_embedding_bag":  # Its other results serve only its gradient.
                results[name] = results[name][0]
        return results

    leaves = tree_leaves([CALLS[name] for name in names])
    return Function(forward), [x.clone() for x in leaves if isinstance(x, torch.Tensor)]


def test_the_table_holds_every_core_overload():
    assert {overload(name) for name in CALLS} == set(core_overloads())
    assert len(CALLS) == 193


def test_every_core_overload_lowers():
    module = torchlin.lower(*model_of(CALLS))
    assert module.operation.verify()
    assert "!torch." not in str(module)


@pytest.mark.full
@pytest.mark.parametrize("names", GROUPS, ids=[f"from {names[0]}" for names in GROUPS])
def test_core_overloads_give_eagers_results(names):
    model, inputs = model_of(names)
    got, expected = torchlin.compile(model, inputs, threads=1)(*inputs), model(*inputs)
    for name in names:
        if name in UNSPECIFIED_VALUES:
            got[name], expected[name] = got[name].zero_(), expected[name].zero_()
        assert_same(got[name], expected[name], rtol=1e-4, atol=1e-5, msg=f"{name}: {{}}".format)


def test_every_op_of_the_backend_contract_has_a_rule():
    lines = Path(__file__).with_name("backend_contract.txt").read_text().splitlines()
    names = [name for line in lines if not line.startswith("#") for name in line.split()]
    assert [name for name in names if find_rule(name) is None] == []
