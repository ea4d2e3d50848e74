"""What the classifiers and regressors of ai.onnx.ml share: their input, scores and labels."""

from __future__ import annotations

from collections.abc import Sequence

from torchlin_conversion.builders.elementwise import elementwise
from torchlin_conversion.builders.normalization import softmax
from torchlin_conversion.builders.reduce import MAX, extreme_with_index
from torchlin_conversion.builders.reshape import flatten, unsqueeze
from torchlin_conversion.builders.slicing import concat
from torchlin_conversion.builders.tensor import Tensor
from torchlin_ir.dtypes import I64
from torchlin_ir.errors import Misfit, Refusal
from torchlin_ir.maths.activations import sigmoid
from torchlin_ir.maths.error_functions import ndtri
from torchlin_ir.scalar import where

#: In the order of TreeEnsemble's codes.
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")
_NEARLY_ZERO = 1e-7


def require_samples(x: Tensor) -> None:
    if x.rank not in (1, 2):
        raise Misfit(f"the input must be a vector or a matrix, not {x}")


def samples(x: Tensor) -> Tensor:
    """A vector is one sample."""
    require_samples(x)
    return unsqueeze(x, 0) if x.rank == 1 else x


def class_labels(numbers: Sequence[int] | None, strings: list[str] | None) -> Sequence[int]:
    if strings or not numbers:
        hint = "train the model on integer labels, such as those of a LabelEncoder"
        raise Refusal("its class labels must be integers", hint)
    return numbers


def transformed(scores: Tensor, name: str) -> Tensor:
    if name not in TRANSFORMS:
        raise Refusal(f"the post_transform {name!r} is not supported")
    if name == "SOFTMAX_ZERO":
        kept = elementwise(lambda a: where(abs(a) > _NEARLY_ZERO, a, a.dtype.lowest), scores)
        return softmax(kept, 1)
    if name == "SOFTMAX":
        return softmax(scores, 1)
    return scores if name == "NONE" else elementwise(ndtri if name == "PROBIT" else sigmoid, scores)


def regressed(scores: Tensor, name: str) -> Tensor:
    if scores.shape[1] == 1 and name in ("SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"):
        raise Refusal(f"runtimes disagree on the post_transform {name} of a single target")
    return transformed(scores, name)


def best_labels(scores: Tensor, labels: Sequence[int]) -> Tensor:
    """For each row, the label of its first largest score."""
    table = Tensor.constant(labels, I64)
    return elementwise(lambda index: table[index], extreme_with_index(scores, 1, MAX)[1])


def binary_labels(score: Tensor, threshold: float, labels: Sequence[int]) -> Tensor:
    return elementwise(lambda a: where(a > threshold, labels[1], labels[0]), flatten(score))


def both_classes(score: Tensor, name: str, total: int) -> Tensor:
    """Both classes' scores from the second one's. Untransformed, they sum to ``total``."""
    if name not in ("NONE", "LOGISTIC"):
        raise Refusal(f"runtimes disagree on the post_transform {name} of a binary score")
    other = elementwise(lambda a: total - a if total and name == "NONE" else -a, score)
    return transformed(concat([other, score], 1), name)
