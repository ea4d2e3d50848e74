"""Short names for the operands of the programs."""

import numpy as np

from sizes.programs import Coordinates


def f(*shape):
    """Floats between 1 and 2."""
    return np.asarray(1 + np.random.default_rng(len(shape)).random(shape), np.float32)


def i(values, dtype=np.int64):
    """A tensor of sizes or indices."""
    return np.array(values, dtype)


def n(number):
    """An ``int`` that is data."""
    return np.int64(number)


def ns(*numbers):
    return list(map(n, numbers))


def unchecked(*_inputs):
    """An oracle for random results, and for those that the framework leaves undefined."""


def coordinates(values):
    return np.array(values, np.float32).view(Coordinates)
