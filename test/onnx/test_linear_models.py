"""Linear models and support vector machines, against ONNX Runtime."""

import numpy as np
import pytest

import torchlin
from support.onnx_cases import Cases, Dynamic
from torchlin_conversion.report import LoweringError


def numbers(c, count):
    return c.floats(count).tolist()


def test_linear_models():
    c = Cases("ai.onnx.ml")
    x = Dynamic(c.floats(6, 4), "n")
    (scaled,) = c.add("Scaler", x, offset=[0.5] * 4, scale=[2.0, 1.0, 0.5, 3.0])
    three = {"coefficients": numbers(c, 12), "intercepts": numbers(c, 3)}
    options = {"classlabels_ints": [3, 1, 2], "post_transform": "SOFTMAX", "outputs": 2}
    c.add("Normalizer", c.add("LinearClassifier", scaled, **three, **options)[1], norm="L1")
    one = {"coefficients": numbers(c, 4), "intercepts": [0.1], "classlabels_ints": [5, 7]}
    for transform in "NONE", "LOGISTIC":
        c.add("LinearClassifier", x, post_transform=transform, outputs=2, **one)
    c.add("LinearRegressor", x, targets=3, **three)
    c.add("LinearRegressor", c.floats(1, 4), coefficients=numbers(c, 4))
    c.check()


def machine(c, counts, kernel, probabilities=False):
    total, pairs = sum(counts), len(counts) * (len(counts) - 1) // 2
    attributes = {
        "support_vectors": numbers(c, total * 3), "vectors_per_class": counts,
        "coefficients": numbers(c, total * (len(counts) - 1)), "rho": numbers(c, pairs),
        "kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0],
        "classlabels_ints": list(range(10, 10 + len(counts))),
    }  # fmt: skip
    if probabilities:
        attributes |= {"prob_a": numbers(c, pairs), "prob_b": numbers(c, pairs)}
    return attributes


def test_support_vector_machines():
    c = Cases("ai.onnx.ml")
    x = Dynamic(c.floats(30, 3), "n")
    c.add("SVMClassifier", x, outputs=2, **machine(c, [2, 3], "POLY"))
    c.add("SVMClassifier", x, outputs=2, **machine(c, [2, 1, 3, 2], "RBF"))
    given = {"rho": [0.2], "kernel_params": [0.3, 0.5, 3.0], "coefficients": numbers(c, 3)}
    c.add("SVMRegressor", x, one_class=1, **given)
    vectors = {"n_supports": 3, "support_vectors": numbers(c, 9), "kernel_type": "SIGMOID"}
    c.add("SVMRegressor", x, **given, **vectors)
    c.check()


@pytest.mark.parametrize("counts", [[2, 1, 3, 2], pytest.param([2, 3], marks=pytest.mark.full)])
def test_probabilities_of_a_support_vector_machine(counts):
    c = Cases("ai.onnx.ml")
    x = Dynamic(c.floats(30, 3), "n")
    c.add("SVMClassifier", x, outputs=2, **machine(c, counts, "LINEAR", probabilities=True))
    c.check()


@pytest.mark.parametrize(
    ("op", "attributes", "reason"),
    [
        ("LinearRegressor", {"targets": 2}, "do not make 2 rows"),
        ("LinearRegressor", {"post_transform": "LOGISTIC"}, "runtimes disagree"),
        ("LinearRegressor", {"intercepts": [1.0, 2.0]}, "2 intercepts for 1 scores"),
    ],
)
def test_refusals(op, attributes, reason):
    c = Cases("ai.onnx.ml")
    c.add(op, np.zeros((2, 3), np.float32), coefficients=[1.0, 2.0, 3.0], **attributes)
    with pytest.raises(LoweringError, match=reason):
        torchlin.lower(c.model())
