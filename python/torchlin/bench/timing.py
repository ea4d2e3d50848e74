"""Times several functions in turns, so that a change in the machine's speed touches them alike."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

_LEAST_ROUNDS = 7
#: Short turns follow the machine's changes closely.
_TURN_SECONDS = 0.15
_WARM_UP_CALLS = 2
#: Seconds. OpenMP's workers spin for up to 0.2 s after their last task.
_LONGEST_SPIN = 0.5
_NAP = 0.005


@dataclass(frozen=True)
class Latency:
    """Seconds for one call. The middle half of the calls lie between the quartiles."""

    median: float
    lower_quartile: float
    upper_quartile: float
    fastest: float
    calls: int
    #: The median of each turn. Those of one round met the machine in much the same state.
    turns: tuple[float, ...] = ()

    @staticmethod
    def of(samples: Sequence[float], turns: Sequence[float] = ()) -> Latency:
        median, lower, upper, fastest = map(float, np.percentile(samples, [50, 25, 75, 0]))
        return Latency(median, lower, upper, fastest, len(samples), tuple(turns))

    @property
    def spread(self) -> float:
        """Half the distance between the quartiles, as a part of the median."""
        return (self.upper_quartile - self.lower_quartile) / (2 * self.median)


def wait_until_idle() -> None:
    """Returns once no thread of this process is running, such as a worker that spins for work."""
    deadline, quiet = time.monotonic() + _LONGEST_SPIN, 0
    while quiet < 2 and time.monotonic() < deadline:
        used = time.process_time()
        time.sleep(_NAP)
        quiet = quiet + 1 if time.process_time() - used < _NAP / 5 else 0


def _turn(call: Callable[[], object], seconds: float) -> list[float]:
    """The times of the calls that fit ``seconds``, without the first unless it is the only one."""
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        call()
        now = time.perf_counter()
        samples.append(now - start)
        if now + samples[-1] / 2 > end:
            return samples[1:] or samples  # The first call refills the caches.


def interleave(
    calls: Mapping[str, Callable[[], object]],
    seconds: float,
    show: Callable[[str], None] = lambda _: None,
) -> dict[str, Latency]:
    """Warms each function up, then times it for about ``seconds``, and at least once a round."""
    names = list(calls)
    samples: dict[str, list[list[float]]] = {name: [] for name in names}
    for name in names * _WARM_UP_CALLS:
        calls[name]()
    rounds = max(round(seconds / _TURN_SECONDS), _LEAST_ROUNDS)
    for number in range(rounds):
        show(f"timing, round {number + 1} of {rounds}")
        for name in names:
            wait_until_idle()
            samples[name].append(_turn(calls[name], seconds / rounds))
        names = names[1:] + names[:1]
    return {
        name: Latency.of([x for turn in turns for x in turn], [*map(statistics.median, turns)])
        for name, turns in samples.items()
    }
