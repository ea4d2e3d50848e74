"""Compares two lists of detections, each given as boxes, scores and classes.

Any rounding may move a score across the threshold, an overlap across the limit of suppression, or
two scores past each other. So the lists may differ in length and order, and are compared in pairs.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

#: Two boxes are one detection if their intersection is this much of their union.
_SAME_BOX = 0.8
#: The share of all boxes that must have a partner in the other list.
_LEAST_PAIRED = 0.9


def _overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a = a[:, np.newaxis]
    sides = np.minimum(a[..., 2:], b[:, 2:]) - np.maximum(a[..., :2], b[:, :2])
    both = sides.clip(0).prod(-1)
    areas = [(x[..., 2:] - x[..., :2]).prod(-1) for x in (a, b)]
    return both / (areas[0] + areas[1] - both)


def detection_error(got: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float | None:
    """The RMS error of the paired detections. None if too many have no partner.

    That of the boxes is over their deviation. A threshold leaves the scores hardly any deviation,
    so theirs is over their own RMS.
    """
    (boxes, scores, classes), (true_boxes, true_scores, true_classes) = got, expected
    overlaps = _overlaps(boxes, true_boxes) * (classes[:, np.newaxis] == true_classes)
    pairs: dict[int, int] = {}
    for ours, theirs in sorted(np.argwhere(overlaps >= _SAME_BOX), key=lambda x: -overlaps[*x]):
        if ours not in pairs and theirs not in pairs.values():
            pairs[ours] = theirs
    if not pairs or 2 * len(pairs) < _LEAST_PAIRED * (len(boxes) + len(true_boxes)):
        return None
    found, true = list(pairs), list(pairs.values())
    errors = [
        _rms(boxes[found] - true_boxes[true]) / true_boxes.std(),
        _rms(scores[found] - true_scores[true]) / _rms(true_scores),
    ]
    return float(np.nan_to_num(np.max(errors), nan=math.inf))


def _rms(x: np.ndarray) -> float:
    return float(np.sqrt(np.mean(x**2)))
