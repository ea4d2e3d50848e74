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


def accumulators(module, products_only=False):
    """The element type of each reduction, contraction and pooling in a lowered module."""
    found = []
    main = next(op for op in module.body.operations if op.operation.name == "func.func")
    for op in main.regions[0].blocks[0].operations:
        name = op.operation.name
        generic = name == "linalg.generic" and "reduction" in str(op.attributes["iterator_types"])
        if products_only and generic and len(op.operands) < 3:
            continue
        if generic or re.match(r"linalg\..*(conv|matmul|pooling)", name):
            found.append(str(op.results[0].type.element_type))
    return found


def quantized_by_pt2e(module, x):
    """Puts uint8 around every op, and int8 per channel on the weights."""
    import torch
    from torchao.quantization import pt2e
    from torchao.quantization.pt2e import quantize_pt2e, quantizer

    activation = quantizer.QuantizationSpec(
        torch.uint8, pt2e.MinMaxObserver, 0, 255, torch.per_tensor_affine
    )
    weight = quantizer.QuantizationSpec(
        torch.int8, pt2e.PerChannelMinMaxObserver, -127, 127, torch.per_channel_symmetric, 0
    )

    class Everything(quantizer.Quantizer):
        def annotate(self, model):
            for node in model.graph.nodes:
                op = str(node.target).split(".")[1] if "aten." in str(node.target) else None
                specs = {
                    "conv2d": [activation, weight],
                    "add": [activation] * 2,
                    "max_pool2d": [activation],
                    "mean": [activation],
                }.get(op)
                if specs:
                    node.meta["quantization_annotation"] = quantizer.QuantizationAnnotation(
                        dict(zip(node.args, specs, strict=False)),
                        activation if op == "mean" else None,
                        _annotated=True,
                    )
            return model

        def validate(self, model):
            pass

    prepared = quantize_pt2e.prepare_pt2e(torch.export.export(module, (x,)).module(), Everything())
    prepared(x)
    return torch.export.export(quantize_pt2e.convert_pt2e(prepared), (x,))
