"""A valid call of each PyTorch op that takes a size or an index as data.

Some have an oracle, since eager mode overflows on them, or leaves its result unwritten.
"""

import numpy as np
import torch

from sizes.operands import coordinates, f, i, n, ns, unchecked
from sizes.programs import Aten


def aten(name, *args, **options):
    return Aten(f"aten.{name}", list(args), **options)


X, LINE, IMAGE, HALF = f(4, 6), f(1, 2, 6), f(1, 2, 6, 6), f(1, 2, 3, 3)
ROWS, PLACES = i([1, 3]), i([[0, 2], [3, 1]])
WINNERS = i(np.arange(18).reshape(1, 2, 3, 3))
PIVOTS, SQUARE = i([2, 2, 3], np.int32), f(3, 3) + 3 * np.eye(3, dtype=np.float32)
ONES, FILTERS = [1, 1], f(2, 2, 3, 3)

CREATION = [
    aten("zeros", ns(2, 3)),
    aten("full", ns(2, 3), 1.5),
    aten("new_ones", X, ns(2, 3)),
    aten("new_full", X, ns(2, 3), 1.5),
    aten("eye", n(3)),
    aten("eye.m", n(3), n(2)),
    aten("arange", n(5)),
    aten("arange.start", n(1), n(5)),
    aten("arange.start_step", n(1), n(9), n(2), oracle=lambda *a: [i(range(*map(int, a)))]),
    Aten("prims.iota", [n(4), n(1), n(2), torch.int64, "cpu", False]),
    aten("linspace", 0.0, 1.0, n(4)),
    aten("logspace", 0.0, 1.0, n(4)),
    aten("hann_window", n(4)),
    aten("bartlett_window", n(4)),
    aten("fft_rfftfreq", n(4)),
    aten("one_hot", ROWS, n(5)),
    aten("rand", ns(2, 3), oracle=unchecked),
    aten("normal.float_float", 0.0, 1.0, ns(2, 3), oracle=unchecked),
    aten("randint", 5, ns(2, 3), oracle=unchecked),
    aten("randint.low", 1, 5, ns(2, 3), oracle=unchecked),
    aten("randperm", n(4), oracle=unchecked),
    aten("multinomial", X, n(2), True, oracle=unchecked),
    aten("multinomial", X, n(2), False, oracle=unchecked),
]

MOVEMENT = [
    aten("view", X, ns(2, 3, 4)),
    aten("view", f(0, 6), ns(2, 0, 4)),
    aten("unflatten.int", X, 1, ns(2, 3)),
    aten("expand", f(1, 6), ns(2, 3, 6)),
    aten("repeat", X, ns(2, 1, 3)),
    aten("slice.Tensor", X, 1, n(1), n(5), n(2), oracle=lambda x, *a: [x[:, slice(*a)]]),
    aten("narrow", X, 1, n(1), n(3)),
    aten("select.int", X, 1, n(2)),
    aten("slice_scatter", X, f(4, 1), 1, n(1), n(3), n(2)),
    aten("select_scatter", X, f(4), 1, n(2)),
    aten("split.Tensor", X, n(4), 1, kept=2),
    aten("split.Tensor", X, n(6), 1),
    aten("split_with_sizes", X, ns(1, 2, 3), 1, kept=3),
    aten("constant_pad_nd", X, ns(1, 2, 0, -1), 0.5),
    aten("reflection_pad1d", LINE, ns(1, 2)),
    aten("replication_pad1d", LINE, ns(1, 2)),
    aten("pad", LINE, ns(1, 2), "circular"),
    aten("roll", X, ns(1, 2), [0, 1]),
    aten("tril", X, n(1)),
    aten("unfold", X, 1, n(2), n(2)),
    aten("as_strided", X, ns(2, 3), ns(6, 2), n(1)),
    aten("as_strided_scatter", X, f(2, 3), ns(2, 3), ns(6, 2), n(1)),
]

INDEXING = [
    aten("embedding", X, PLACES),
    aten("embedding_dense_backward", f(2, 6), ROWS, n(4), n(1), False),
    aten("_embedding_bag", X, i([0, 3, 1, 2]), i([0, 2])),
    aten("index_select", X, 0, ROWS),
    aten("gather", X, 1, PLACES),
    aten("take", X, PLACES),
    aten("index.Tensor", X, [ROWS, i([2, 5])]),
    aten("index_put", X, [ROWS, i([2, 5])], f(2), True),
    aten("index_add", X, 0, ROWS, f(2, 6)),
    aten("index_copy", X, 0, ROWS, f(2, 6)),
    aten("index_fill.int_Scalar", X, 0, ROWS, 0.5),
    aten("put", X, ROWS, f(2), True),
    aten("scatter.src", X, 1, PLACES, f(2, 2)),
    aten("scatter_add", X, 1, PLACES, f(2, 2)),
    aten("bincount", i([1, 3, 1]), None, n(2)),
    aten("repeat_interleave.Tensor", i([1, 3, 1])),
    aten("repeat_interleave.Tensor", i([1, 3, 1]), n(5)),
    aten("nonzero_static", X, n(3)),
    aten("topk", X, n(2), kept=2),
    aten("kthvalue", X, n(2), kept=2),
    aten("searchsorted.Tensor", np.sort(f(4)), f(3), False, False, None, i([0, 1, 2, 3])),
    aten("segment_reduce", f(6), "sum", i([1, 2, 3])),
    aten("segment_reduce", f(6), "sum", None, None, i([0, 2, 6])),
    aten("nll_loss_forward", f(2, 6), ROWS, None, 2, -100),
    aten("nll_loss_backward", f(), f(2, 6), ROWS, None, 2, -100, f()),
    aten("lu_unpack", SQUARE, PIVOTS, kept=3),
    aten("linalg_lu_solve", SQUARE, PIVOTS, f(3, 2)),
    aten("_grouped_mm", f(8, 4), f(2, 4, 4), i([4, 8], np.int32), oracle=unchecked),
]

WINDOWS = [
    aten("convolution", IMAGE, FILTERS, None, ONES, ns(1, 1), ONES, False, [0, 0], 1),
    aten("convolution", HALF, FILTERS, None, [2, 2], ns(1, 1), ONES, True, ns(1, 0), 1),
    aten(
        "_convolution",
        *(IMAGE, FILTERS, None, [2, 2], ns(1, 1), ONES, False, [0, 0], 1),
        *[False] * 4,
    ),
    aten("conv1d", LINE, f(2, 2, 3), None, [1], ns(1), [1], 1),
    aten("conv_transpose1d", LINE, f(2, 2, 2), None, [2], ns(1), ns(1), 1, [1]),
    aten(
        "convolution_backward",
        *(IMAGE, IMAGE, FILTERS, [2], ONES, ns(1, 1), ONES, False, [0, 0], 1, [True] * 3),
        kept=3,
    ),
    aten("avg_pool2d", IMAGE, ns(2, 2), [2, 2], ns(1, 0)),
    aten("avg_pool2d_backward", HALF, IMAGE, ns(2, 2), [2, 2], ns(0, 0), False, True, None),
    aten("max_pool2d_with_indices", IMAGE, ns(2, 2), [2, 2], ns(1, 0), kept=2),
    aten(
        "max_pool2d_with_indices_backward",
        *(HALF, IMAGE, ns(2, 2), [2, 2], ns(0, 0), ONES, False, WINNERS),
    ),
    aten("max_unpool2d", HALF, WINNERS, ns(6, 6)),
    aten("_adaptive_avg_pool2d", IMAGE, ns(4, 2)),
    aten("adaptive_max_pool2d", IMAGE, ns(4, 2), kept=2),
    aten("fractional_max_pool2d", IMAGE, ns(2, 2), ns(3, 3), f(1, 2, 2) - 1, kept=2),
    aten("im2col", IMAGE, ns(2, 2), ONES, ns(1, 0), [2, 2]),
    aten("col2im", f(1, 8, 9), ns(6, 6), ns(2, 2), ONES, ns(0, 0), [2, 2]),
    aten("upsample_nearest2d", HALF, ns(4, 5)),
    aten("upsample_bilinear2d", HALF, ns(4, 5), False),
    aten("_upsample_bilinear2d_aa", IMAGE, ns(4, 5), False),
    aten("upsample_nearest2d_backward", IMAGE, ns(6, 6), ns(1, 2, 3, 3)),
    aten("upsample_bilinear2d_backward", IMAGE, ns(6, 6), ns(1, 2, 3, 3), False),
    aten("__interpolate.size_list_scale_list", HALF, ns(4, 5)),
    aten("affine_grid_generator", f(1, 2, 3), ns(1, 2, 3, 4), False),
    aten("grid_sampler_2d", IMAGE, coordinates([[[[0.1, 0.3]]]]), 0, 0, False),
]

STATISTICS = [
    aten("native_layer_norm", X, ns(6), None, None, 1e-5),
    aten("rms_norm", X, ns(6)),
    aten("native_group_norm", LINE, None, None, *ns(1, 2, 6), 2, 1e-5),
    aten("native_layer_norm_backward", *(X, X, ns(6), f(4, 1), f(4, 1), f(6), f(6)), [True] * 3),
    aten(
        "native_group_norm_backward",
        *(LINE, LINE, f(1, 2), f(1, 2), f(2), *ns(1, 2, 6), 2, [True] * 3),
    ),
    aten("fft_rfft", X, n(4)),
    aten("_fft_c2r", X.astype(np.complex64), [1], 0, n(10)),
]

PROGRAMS = [*CREATION, *MOVEMENT, *INDEXING, *WINDOWS, *STATISTICS]
