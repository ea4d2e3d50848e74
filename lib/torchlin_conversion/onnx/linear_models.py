"""The linear models and support vector machines of ai.onnx.ml."""

from itertools import accumulate, combinations

import numpy as np

from torchlin_conversion.builders import scores as shared
from torchlin_conversion.builders.checks import same_size
from torchlin_conversion.builders.contraction import matmul, scaled_sum
from torchlin_conversion.builders.coupling import coupled_probabilities
from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.reduce import SUM, reduce
from torchlin_conversion.builders.reshape import swap_axes, unsqueeze
from torchlin_conversion.builders.tensor import Tensor
from torchlin_conversion.operands import Floats, Ints
from torchlin_conversion.registry import lowers
from torchlin_ir.constants import Array
from torchlin_ir.dtypes import F32, F64
from torchlin_ir.errors import Refusal
from torchlin_ir.maths.activations import sigmoid
from torchlin_ir.maths.functions import exp, power, tanh
from torchlin_ir.scalar import clamp, where

_LEAST_PROBABILITY = 1e-7


def _matrix(numbers: Floats, rows: int, name: str) -> Array:
    if rows < 1 or not numbers or len(numbers) % rows:
        raise Refusal(f"the {len(numbers)} numbers in {name} do not make {rows} rows")
    return np.array(numbers, np.float32).reshape(rows, -1)


def _affine(x: Tensor, rows: Array, terms: Floats | None) -> Tensor:
    if terms and len(terms) != len(rows):
        raise Refusal(f"it has {len(terms)} intercepts for {len(rows)} scores")
    total = matmul(x, Tensor.constant(rows.T, x.dtype))
    return scaled_sum(total, 1, Tensor.constant(terms, x.dtype) if terms else None, 1, F32)


@lowers("ai.onnx.ml.LinearRegressor")
def linear_regressor(
    x: Tensor,
    *,
    coefficients: Floats,
    intercepts: Floats | None = None,
    targets: int = 1,
    post_transform: str = "NONE",
) -> Tensor:
    rows = _matrix(coefficients, targets, "coefficients")
    return shared.regressed(_affine(shared.samples(x).to(F32), rows, intercepts), post_transform)


@lowers("ai.onnx.ml.LinearClassifier")
def linear_classifier(
    x: Tensor,
    *,
    coefficients: Floats,
    intercepts: Floats | None = None,
    classlabels_ints: Ints | None = None,
    classlabels_strings: list[str] | None = None,
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> tuple[Tensor, Tensor]:
    """``multi_class`` only tells how the model was trained."""
    labels = shared.class_labels(classlabels_ints, classlabels_strings)
    binary = len(labels) == 2 and len(intercepts or labels) == 1
    rows = _matrix(coefficients, 1 if binary else len(labels), "coefficients")
    scores = _affine(shared.samples(x).to(F32), rows, intercepts)
    if binary:
        return shared.binary_labels(scores, 0, labels), shared.both_classes(
            scores, post_transform, 1
        )
    return shared.best_labels(scores, labels), shared.transformed(scores, post_transform)


def _kernel(x: Tensor, vectors: Array, kind: str, parameters: Floats | None) -> Tensor:
    """The kernel of each sample and each support vector."""
    if kind not in ("LINEAR", "POLY", "RBF", "SIGMOID") or len(parameters or "abc") != 3:
        raise Refusal("it needs a known kernel_type, and three kernel_params")
    gamma, offset, degree = parameters or (0.0, 0.0, 0.0)
    support = Tensor.constant(vectors)
    width = same_size(x.shape[1], support.shape[1], "the lengths of samples and support vectors")
    x = x.sized([x.shape[0], width]).to(F32)
    if kind == "RBF":  # Expanding the square would cancel the digits of features far from 0.
        squares = elementwise(lambda a, b: (a - b) * (a - b), unsqueeze(x, 1), support)
        return elementwise(lambda total: exp(total * -gamma), reduce(squares, [2], SUM))
    dots = matmul(x, swap_axes(support, 0, 1))
    if kind == "POLY":
        return elementwise(lambda dot: power(dot * gamma + offset, degree), dots)
    return dots if kind == "LINEAR" else elementwise(lambda dot: tanh(dot * gamma + offset), dots)


@lowers("ai.onnx.ml.SVMRegressor")
def svm_regressor(
    x: Tensor,
    *,
    coefficients: Floats,
    rho: Floats,
    support_vectors: Floats | None = None,
    n_supports: int = 0,
    kernel_type: str = "LINEAR",
    kernel_params: Floats | None = None,
    one_class: bool = False,
    post_transform: str = "NONE",
) -> Tensor:
    """Without support vectors, the coefficients are those of a linear model."""
    if post_transform != "NONE":
        raise Refusal(f"runtimes disagree on its post_transform {post_transform}")
    terms = shared.samples(x).to(F32)
    if n_supports:
        vectors = _matrix(support_vectors or [], n_supports, "support_vectors")
        terms = _kernel(terms, vectors, kernel_type, kernel_params)
    score = _affine(terms, _matrix(coefficients, 1, "coefficients"), rho)
    return elementwise(lambda a: where(a > 0, a.like(1), -1), score) if one_class else score


def _duels(coefficients: Array, counts: Ints) -> tuple[Array, Array]:
    """For each pair of classes: the weight of each support vector, and 1 and -1 at the two."""
    ends = list(accumulate(counts))
    own = [slice(end - count, end) for end, count in zip(ends, counts, strict=True)]
    pairs = list(combinations(range(len(counts)), 2))
    weights, sides = np.zeros((len(pairs), ends[-1])), np.zeros((len(pairs), len(counts)))
    for n, (i, j) in enumerate(pairs):
        weights[n, own[i]], weights[n, own[j]] = (
            coefficients[j - 1, own[i]],
            coefficients[i, own[j]],
        )
        sides[n, [i, j]] = 1, -1
    return weights, sides


def _probabilities(margins: Tensor, classes: int, slopes: Floats, offsets: Floats) -> Tensor:
    """Platt's scaling of each margin, and then one distribution that fits all pairs."""
    if not len(slopes) == len(offsets) == margins.shape[1]:
        raise Refusal("prob_a and prob_b need a number for each pair of classes")
    limits = _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY
    factors = (Tensor.constant(numbers, F32) for numbers in (slopes, offsets))
    wins = elementwise(lambda m, a, b: clamp(sigmoid(-(m * a + b)), *limits), margins, *factors)
    return coupled_probabilities(wins, classes)


@lowers("ai.onnx.ml.SVMClassifier")
def svm_classifier(
    x: Tensor,
    *,
    coefficients: Floats,
    rho: Floats,
    support_vectors: Floats,
    vectors_per_class: Ints,
    classlabels_ints: Ints | None = None,
    classlabels_strings: list[str] | None = None,
    kernel_type: str = "LINEAR",
    kernel_params: Floats | None = None,
    prob_a: Floats | None = None,
    prob_b: Floats | None = None,
    post_transform: str = "NONE",
) -> tuple[Tensor, Tensor]:
    """The class that wins the most pairs is chosen, even if another has a higher probability."""
    labels = shared.class_labels(classlabels_ints, classlabels_strings)
    vectors = _matrix(support_vectors, sum(vectors_per_class), "support_vectors")
    rows = _matrix(coefficients, len(labels) - 1, "coefficients")
    if (
        len(vectors_per_class) != len(labels)
        or min(vectors_per_class) < 0
        or rows.shape[1] != len(vectors)
    ):
        raise Refusal("vectors_per_class does not fit the labels or the coefficients")
    weights, sides = _duels(rows, vectors_per_class)
    kernels = _kernel(shared.samples(x), vectors, kernel_type, kernel_params)
    margins = _affine(kernels.to(F64), weights, rho)
    outcomes = elementwise(lambda m: where(m > 0, m.like(1), -1), margins)
    chosen = shared.best_labels(matmul(outcomes, Tensor.constant(sides, F32)), labels)
    if prob_a or prob_b:
        margins = _probabilities(margins, len(labels), prob_a or [], prob_b or [])
    elif len(labels) == 2:
        return chosen, shared.both_classes(margins, post_transform, 0)
    return chosen, shared.transformed(margins, post_transform)
