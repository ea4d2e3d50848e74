"""A valid use of each ONNX op that takes a size or an index as data."""

import numpy as np

from sizes.operands import coordinates, f, i, unchecked
from sizes.programs import Onnx


def op(text, opset=21, oracle=None, **inputs):
    """``text`` is one op, which takes the inputs in their order, or else whole nodes."""
    if not text.lstrip().startswith(("y", "s ")):
        text = f"y = {text}({', '.join(inputs)})"
    return Onnx(text, inputs, opset, oracle)


def sliced(x, starts, ends, axes, steps):
    """As the standard has it. To ONNX Runtime, a backward slice to the largest end is whole."""
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        start = max(start, -x.shape[axis])
        x = x.take(np.arange(x.shape[axis])[start:end:step], axis)
    return [x]


def i32(values):
    return i(values, np.int32)


X, IMAGE, HALF = f(4, 6), f(1, 2, 6, 6), f(1, 2, 3, 3)
ROWS, PLACES, SIGNAL = i([1, 3]), i([[0, 2], [3, 1]]), f(1, 8, 1)
TOKENS, HEADS = f(2, 3, 16), f(2, 2, 3, 8)

CREATION = [
    op("ConstantOfShape", shape=i([2, 3])),
    op("Range", start=i(1), limit=i(9), delta=i(2)),
    op("Range", start=i32(1), limit=i32(9), delta=i32(2)),
    op("Range", start=coordinates(1), limit=coordinates(9), delta=coordinates(2)),
    op("com.microsoft.Range", start=i(1), limit=i(9), oracle=lambda a, b: [i(range(a, b))]),
    op("OneHot", indices=ROWS, depth=i(5), values=f(2)),
    op("HannWindow", size=i(4)),
    op("HammingWindow", 29, size=i(4)),
    op("MelWeightMatrix", bands=i(3), length=i(16), rate=i(8000), low=f(), high=f() * 2000),
    op("AffineGrid", theta=f(1, 2, 3), size=i([1, 2, 3, 4])),
]

MOVEMENT = [
    op("Reshape", x=X, shape=i([2, 3, 4])),
    op("Reshape<allowzero = 1>", x=f(0, 6), shape=i([2, 0, 4])),
    op("Expand", x=f(1, 6), shape=i([2, 3, 1])),
    op("Tile", x=X, repeats=i([2, 3])),
    op("Squeeze", x=f(1, 4, 1), axes=i([0, 2])),
    op("Unsqueeze", x=X, axes=i([0, 2])),
    op(
        "Slice",
        x=X,
        starts=i([1, 4]),
        ends=i([3, 0]),
        axes=i([0, 1]),
        steps=i([1, -2]),
        oracle=sliced,
    ),
    op("y, z = Split<axis = 1>(x, split)", x=X, split=i([2, 4])),
    *(
        op(f'Pad<mode = "{mode}">', x=X, pads=i([1, 0, 1, 2]))
        for mode in ("constant", "edge", "reflect", "wrap")
    ),
    op("Pad", x=X, pads=i([1, 2]), value=f(), axes=i([1])),
    op("DynamicSlice", 9, x=X, starts=i([1, 2]), ends=i([3, 5])),
    op("com.microsoft.ExpandDims", x=X, axis=i32(1)),
    op("CenterCropPad", x=X, shape=i([6, 3])),
    op("Trilu", x=X, k=i(1)),
    op("ReverseSequence", x=f(4, 2), lengths=ROWS),
]

INDEXING = [
    op("Gather", x=X, indices=PLACES),
    op("Gather", x=X, indices=i(1)),
    op("Gather", x=X, indices=i32([1, 3])),
    op("GatherElements", x=X, indices=PLACES),
    op("GatherND", x=X, indices=PLACES),
    op("ScatterElements", x=X, indices=PLACES, updates=f(2, 2)),
    op("ScatterND", x=X, indices=PLACES, updates=f(2)),
    op("TensorScatter", 24, cache=f(2, 5, 3), new=f(2, 2, 3), starts=ROWS),
    op('TensorScatter<mode = "circular">', 24, cache=f(2, 5, 3), new=f(2, 2, 3), starts=ROWS),
    op("ai.onnx.ml.ArrayFeatureExtractor", x=X, indices=ROWS),
    op("y, z = TopK(x, k)", x=X, k=i([2])),
    op("CumSum", x=X, axis=i(1)),
    op("ReduceSum", x=X, axes=i([1])),
    op("NegativeLogLikelihoodLoss", x=f(2, 6), target=ROWS),
    op("SoftmaxCrossEntropyLoss", x=f(2, 6), target=ROWS, weight=f(6)),
    op("NonMaxSuppression", boxes=f(1, 5, 4), scores=f(1, 1, 5), most=i([2])),
    op(
        "com.microsoft.GatherBlockQuantized<bits = 8, block_size = 16>",
        x=(f(4, 16) * 100).astype(np.uint8),
        indices=ROWS,
        scales=f(4, 1),
    ),
]

WINDOWS = [
    op('y = Resize(x, "", "", sizes)', x=HALF, sizes=i([1, 2, 4, 5])),
    op(
        'y = Resize<mode = "linear", antialias = 1, axes = [2, 3]>(x, "", "", sizes)',
        x=IMAGE,
        sizes=i([4, 5]),
    ),
    op('y = Resize<axes = [2, 3]>(x, "", scales)', x=HALF, scales=coordinates([2, 3])),
    op("Upsample", 9, x=X, scales=coordinates([1, 2])),
    op("Col2Im<strides = [2, 2]>", x=f(1, 8, 9), image=i([6, 6]), block=i([2, 2])),
    op(
        "MaxUnpool<kernel_shape = [2], strides = [2]>",
        x=f(1, 1, 2),
        indices=i([[[1, 3]]]),
        shape=i([1, 1, 4]),
    ),
    op("RoiAlign", x=IMAGE, rois=coordinates([[1, 1, 4, 4]]), batch=i([0]), oracle=unchecked),
    op(
        "MaxRoiPool<pooled_shape = [2, 2]>",
        x=IMAGE,
        rois=coordinates([[0, 1, 1, 4, 4]]),
        oracle=unchecked,
    ),
    op("GridSample", x=IMAGE, grid=coordinates([[[[0.1, 0.3]]]]), oracle=unchecked),
    op("DeformConv", x=HALF, w=f(1, 2, 3, 3), offset=coordinates(f(1, 18, 1, 1) - 1)),
    op("DFT", x=SIGNAL, length=i(6)),
    op('y = STFT(x, step, "", length)', x=SIGNAL, step=i(2), length=i(4)),
]

_SEQUENCE = "s = SequenceConstruct(a, b)"
_JOINED = "y = ConcatFromSequence<axis = 0>(t)"
CONTROL = [
    op(f"{_SEQUENCE} y = SequenceAt(s, at)", a=f(2), b=f(3), at=i(1)),
    op(f"{_SEQUENCE} t = SequenceErase(s, at) {_JOINED}", a=f(2), b=f(3), at=i(1)),
    op(f"{_SEQUENCE} t = SequenceInsert(s, a, at) {_JOINED}", a=f(2), b=f(3), at=i(1)),
    op("s = SplitToSequence(x, split) y = ConcatFromSequence<axis = 0>(s)", x=X, split=ROWS),
    op("s = SplitToSequence(x, split) y = ConcatFromSequence<axis = 0>(s)", x=X, split=i(3)),
    op(
        """y = Loop<body = b (int64 step, bool going) => (bool more, int64 row) {
            five = Constant<value_int = 5>()  more = Less(step, five)  row = Identity(step)
        }>(limit, going)""",
        limit=i(3),
        going=np.array(True),
    ),
    op(
        """y = Loop<body = b (int64 step, bool going) => (bool more, int64 row) {
            more = Identity(going)  row = Identity(step)
        }>(limit, "")""",
        limit=i(3),
    ),
    op(
        "Scan<num_scan_inputs = 1, body = b (float a) => (float r) { r = Neg(a) }>",
        8,
        lengths=ROWS,
        x=f(2, 4),
    ),
]

LAYERS = [
    op(
        'y = GRU<hidden_size = 2>(x, w, r, "", n)',
        x=f(3, 2, 2),
        w=f(1, 6, 2),
        r=f(1, 6, 2),
        n=i32([1, 3]),
    ),
    op('y = Attention(q, k, v, "", "", "", n)', 24, q=HEADS, k=HEADS, v=HEADS, n=ROWS),
    op("RotaryEmbedding", 23, x=HEADS, cos=f(5, 4), sin=f(5, 4), ids=i([[0, 1, 2], [2, 3, 4]])),
    op("com.microsoft.RotaryEmbedding", x=HEADS, ids=i([1]), cos=f(5, 4), sin=f(5, 4)),
    op(
        "com.microsoft.RotaryEmbedding",
        x=HEADS,
        ids=i([[0, 1, 2], [2, 3, 4]]),
        cos=f(5, 4),
        sin=f(5, 4),
    ),
    op(
        "com.microsoft.Attention<num_heads = 2>",
        x=TOKENS / 16,
        w=f(16, 48) / 4,
        bias=f(48),
        mask=i32([1, 3]),
    ),
    op(
        'y = com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, v, "", mask)',
        q=TOKENS,
        k=TOKENS,
        v=TOKENS,
        mask=i32([1, 3]),
    ),
    op(
        """y, pk, pv = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
            q, k, v, past_k, past_v, lengths, total)""",
        q=f(2, 1, 16),
        k=f(2, 1, 16),
        v=f(2, 1, 16),
        past_k=HEADS,
        past_v=HEADS,
        lengths=i32([3, 2]),
        total=i32(4),
    ),
    op(
        "y, z = com.microsoft.EmbedLayerNormalization(ids, kinds, words, places, segments, g, b)",
        ids=i32([[1, 3]]),
        kinds=i32([[0, 1]]),
        words=X,
        places=X,
        segments=X,
        g=f(6),
        b=f(6),
    ),
]

PROGRAMS = [*CREATION, *MOVEMENT, *INDEXING, *WINDOWS, *CONTROL, *LAYERS]
