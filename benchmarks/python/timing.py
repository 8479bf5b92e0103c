"""Times several ways of doing one piece of work, in turns."""

from collections.abc import Callable, Sequence
from statistics import median
from time import perf_counter
from typing import NamedTuple

from mpi4py import MPI

MIN_ROUNDS, PLANNED_ROUNDS = 3, 21

# Does the work once and checks it. Returns the seconds of the calls that the row is about.
Step = Callable[[], float]


class Times(NamedTuple):
    """The seconds of one step, on the slower process."""

    calls: float
    whole: float


def slowest(seconds: float) -> float:
    return float(MPI.COMM_WORLD.allreduce(seconds, MPI.MAX))


def time_batch(step: Step, count: int) -> Times:
    """The untimed step lines the processes up, and refills the caches after the previous way."""
    step()
    calls, start = 0.0, perf_counter()
    for _ in range(count):
        calls += step()
    whole = perf_counter() - start
    return Times(slowest(calls) / count, slowest(whole) / count)


def steps_in(seconds: float, step: Step) -> int:
    return max(1, int(seconds / min(time_batch(step, 1).whole for _ in range(2))))


def time_in_turns(steps: Sequence[Step], seconds: float) -> list[Times]:
    """The median times of each way. Collective."""
    turns = [(step, steps_in(seconds / PLANNED_ROUNDS / len(steps), step)) for step in steps]
    batches: dict[Step, list[Times]] = {step: [] for step in steps}
    rounds, start = 0, perf_counter()
    while rounds < MIN_ROUNDS or slowest(perf_counter() - start) < seconds:
        for step, count in turns:
            batches[step].append(time_batch(step, count))
        turns.reverse()  # so that no way always follows the same one
        rounds += 1
    return [Times(*map(median, zip(*times, strict=True))) for times in batches.values()]
