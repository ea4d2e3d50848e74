"""The fused normalizations of ONNX Runtime, against it."""

import numpy as np
import pytest

from support.onnx_cases import Cases, Dynamic
from torchlin.errors import RunError


def test_norms_with_a_residual():
    c = Cases()
    x, skip = (Dynamic(c.floats(2, 5, 24), "b", "n") for _ in range(2))
    (norm,) = c.add("SkipLayerNormalization", x, skip, c.weight(24), c.weight(24), epsilon=1e-5)
    c.add("BiasGelu", norm, c.weight(24))
    vectors = [c.weight(24) for _ in range(3)]
    c.add("SkipLayerNormalization", x.array, c.floats(5, 24), *vectors, outputs=4)
    c.add("SkipSimplifiedLayerNormalization", x, skip, *vectors[:2], epsilon=0.1, outputs=4)
    c.add("SimplifiedLayerNormalization", x.array, c.weight(5, 24), axis=1, domain="")
    c.check()


def test_embeddings():
    c = Cases()
    ids, kinds = np.int32([[1, 8, 0], [3, 3, 2]]), np.int32([[0, 1, 1], [0, 0, 1]])
    words, positions, segments, *norm = (c.weight(*n, 8) for n in ([9], [4], [2], [], []))
    ids, kinds, mask = (Dynamic(x, "b", "n") for x in (ids, kinds, 1 - kinds))
    c.add("EmbedLayerNormalization", ids, kinds, words, positions, segments, *norm, mask, outputs=3)
    given = ids.array, None, words, positions, None, *norm, None, np.int32([[3, 0, 1]])
    c.add("EmbedLayerNormalization", *given, outputs=2, epsilon=0.5)
    compiled = c.check()
    with pytest.raises(RunError, match="out of range"):
        compiled(**c.inputs | {"v0": -ids.array})
