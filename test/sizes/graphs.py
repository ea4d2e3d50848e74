"""Runs graphs in ONNX's syntax, under caps on memory and time."""

import numpy as np
import onnx.parser
import pytest

import torchlin
from sizes.capped import outcomes

both = pytest.mark.parametrize("schedule", [True, pytest.param(False, marks=pytest.mark.full)])


def graph(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {text}')


def nothing(*shape):
    return np.zeros(shape, np.float32)


def results(text, schedule, *calls):
    """What each call gives, or the text of its error."""
    model = torchlin.compile(graph(text), threads=1, schedule=schedule)

    def call(inputs):
        try:
            return np.array(model(*inputs))
        except torchlin.TorchlinError as error:
            return str(error)

    return list(outcomes(call, calls))
