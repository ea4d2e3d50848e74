"""Packages from PyPI that are built on ``InferenceSession``, unchanged, on their own models."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import torchlin

pytestmark = pytest.mark.full


@pytest.fixture
def on_both(monkeypatch):
    """Gives what ``work`` gives on our class, and on ONNX Runtime's. ``home`` has the name."""

    def run(home, work):
        theirs = work()
        sessions = []

        def ours(*args, **kwargs):
            sessions.append(torchlin.InferenceSession(*args, **kwargs))
            return sessions[-1]

        monkeypatch.setattr(home, "InferenceSession", ours)
        results = work()
        assert sessions
        return results, theirs

    return run


def test_magika_tells_the_types_of_files(on_both):
    from magika import Magika

    root = Path(__file__).parents[2]
    files = [root / "README.md", root / "pyproject.toml", root / "tools/test", Path(__file__)]
    data = json.dumps({f"key {n}": [n, None, "text"] for n in range(100)}).encode()

    def identify():
        magika = Magika()
        return [*magika.identify_paths(files), magika.identify_bytes(data)]

    ours, theirs = on_both(onnxruntime, identify)
    assert [x.output.label for x in ours] == [x.output.label for x in theirs]
    assert [x.output.label for x in ours[-2:]] == ["python", "json"]
    np.testing.assert_allclose([x.score for x in ours], [x.score for x in theirs], atol=1e-4)


def test_rapidocr_reads_a_page(on_both):
    import cv2
    from rapidocr import RapidOCR
    from rapidocr.inference_engine.onnxruntime import main

    lines = "Switch in one line", "Invoice 20417", "The quick brown fox jumps"
    page = np.full((260, 640, 3), 255, np.uint8)
    for n, line in enumerate(lines):
        cv2.putText(page, line, (20, 60 + 80 * n), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (0, 0, 0), 2)

    ours, theirs = on_both(main, lambda: RapidOCR()(page))
    assert ours.txts == theirs.txts == lines
    np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=1)
    np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-3)
