"""Shared by the tests of quantized models."""

import re

import numpy as np


def full_range(rng, dtype, *shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype=dtype, endpoint=True)


def assert_within_one_step(got, expected, share=0.03):
    """No integer is off by more than one, and at most ``share`` of them (or 2) are off at all."""
    for a, b in zip(got if isinstance(got, (tuple, list)) else [got], expected, strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if b.dtype.kind == "f":
            np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4)
            continue
        steps = np.abs(a.astype(np.int64) - b)
        assert steps.max(initial=0) <= (b.itemsize < 4)
        assert np.count_nonzero(steps) <= max(2, share * steps.size)


def accumulators(module):
    """The element type of each reduction, contraction and pooling in a lowered module."""
    found = []
    for op in module.body.operations[0].regions[0].blocks[0].operations:
        name = op.operation.name
        generic = name == "linalg.generic" and "reduction" in str(op.attributes["iterator_types"])
        if generic or re.match(r"linalg\..*(conv|matmul|pooling)", name):
            found.append(str(op.results[0].type.element_type))
    return found
