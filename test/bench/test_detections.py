"""Detections may differ next to a threshold, and in nothing else."""

import numpy as np
import pytest

from benchmarks.harness.detections import detection_error

CORNERS = np.arange(20.0)[:, None] * [30, 7, 30, 7]
EXPECTED = [CORNERS + np.array([0, 0, 20, 20]), np.linspace(1, 0.9, 20), np.arange(20) % 3]


def test_another_order_and_one_box_less_are_no_error():
    assert detection_error([x[:0:-1] for x in EXPECTED], EXPECTED) == 0


def test_moved_boxes_and_scores_count():
    boxes, scores, classes = EXPECTED
    moved = detection_error([boxes + 0.5, scores, classes], EXPECTED)
    assert moved == pytest.approx(0.5 / boxes.std())
    assert detection_error([boxes, scores * 1.1, classes], EXPECTED) == pytest.approx(0.1)


@pytest.mark.parametrize(
    "got",
    [
        [x[:15] for x in EXPECTED],
        [x[:0] for x in EXPECTED],
        [np.concatenate([x, x]) for x in EXPECTED],
        [*EXPECTED[:2], EXPECTED[2] + 1],
        [EXPECTED[0] + 5, *EXPECTED[1:]],
    ],
    ids=["missing", "none", "twice", "other classes", "far"],
)
def test_other_detections_are_refused(got):
    assert detection_error(got, EXPECTED) is None
