"""Times contenders in turns, so that a change in the machine's speed reaches them all.

Two commits must be timed alike to be compared, so the method lies here and not in the torchlin
that is measured.
"""

from __future__ import annotations

import functools
import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from benchmarks.harness.records import Entry, Race
from benchmarks.harness.reference import Reference
from torchlin.bench.timing import wait_until_idle
from torchlin.bench.workload import Runner

_T = TypeVar("_T")
_REASON_LENGTH = 300
_LEAST_ROUNDS = 3

Starters = dict[str, Callable[[], Runner]]


@dataclass(frozen=True)
class Pace:
    rounds: int
    #: The length of a turn, unless one call takes longer.
    turn_seconds: float = 0.0
    #: A race that has taken this long ends early, once it has rounds enough for a median.
    most_seconds: float = math.inf

    def times(self, effort: float) -> Pace:
        rounds = max(round(self.rounds * effort), 1)
        return Pace(rounds, self.turn_seconds * min(effort, 1), self.most_seconds * effort)


def reason(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:_REASON_LENGTH]


def turn(call: Callable[[], object], seconds: float) -> float:
    """The median time of the calls that fit. The first refills the caches: it counts if alone."""
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while not samples or time.perf_counter() + samples[-1] / 2 < end:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:] or samples)


def take_turns(
    turns: Mapping[str, Callable[[], _T]], pace: Pace, threads: int
) -> dict[str, list[_T]]:
    """What each turn gives in each round. The order rotates from round to round."""
    outcomes: dict[str, list[_T]] = {name: [] for name in turns}
    names = list(turns)
    end = time.monotonic() + pace.most_seconds
    for done in range(1, pace.rounds + 1):
        for name in names:
            if threads > 1:  # The last contender's workers may still be spinning.
                wait_until_idle()
            outcomes[name].append(turns[name]())
        names = names[1:] + names[:1]
        if done >= _LEAST_ROUNDS and time.monotonic() > end:
            break
    return outcomes


def race(starters: Starters, reference: Reference, pace: Pace, threads: int) -> Race:
    """Starts each contender, checks its first results, warms it up for a turn, and times it."""
    entries: dict[str, Entry] = {}
    turns: dict[str, Callable[[], float]] = {}
    for name, start in starters.items():
        try:
            runner = start()
            entries[name] = reference.judge(name, runner.arrays(runner.call()))
        except Exception as error:
            entries[name] = Entry(fault=f"failed: {reason(error)}")
        if not entries[name].fault:
            turns[name] = functools.partial(turn, runner.call, pace.turn_seconds)
            turns[name]()
    for name, seconds in take_turns(turns, pace, threads).items():
        entries[name].seconds = seconds
    return Race(threads, entries)
