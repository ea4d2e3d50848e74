"""The choice between the workers and the calling thread, on a simulated clock."""

import pytest

from torchlin.runtime import placement


class Clock:
    def __init__(self):
        self.now = self.used = 0.0

    def monotonic(self):
        return self.now

    perf_counter = monotonic

    def process_time(self):
        return self.used

    def calls(self, chooser, count, shared, cores, alone):
        """Whether each of ``count`` calls ran alone, given the seconds that either way takes."""

        def call(is_alone):
            self.now += alone if is_alone else shared
            self.used += alone if is_alone else shared * cores
            return is_alone

        return [chooser.run(call) for _ in range(count)]


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(placement, "time", Clock())
    return placement.time


@pytest.mark.parametrize(("shared", "cores", "alone"), [(1e-4, 2, 1e-5), (0.1, 1.1, 0.03)])
def test_tiny_models_and_loops_of_tiny_steps_move_to_the_caller(clock, shared, cores, alone):
    chosen = clock.calls(placement.Placement(), 50, shared, cores, alone)
    assert not chosen[0] and all(chosen[10:])


def test_work_that_keeps_the_workers_busy_is_never_tried_alone(clock):
    assert not any(clock.calls(placement.Placement(), 2000, 0.01, 8, 0.08))


def test_the_workers_keep_what_they_do_as_fast(clock):
    assert not any(clock.calls(placement.Placement(), 50, 3e-4, 2, 3e-4)[10:])


def test_a_choice_made_under_load_does_not_last(clock):
    chooser = placement.Placement()
    assert clock.calls(chooser, 20, 0.05, 0.5, 0.02)[-1]
    assert not clock.calls(chooser, 2000, 0.01, 2, 0.02)[-1]
