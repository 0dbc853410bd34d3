"""Times contenders in alternation, so that a slow spell of the machine meets them all."""

import random
import statistics
import time
from collections.abc import Callable, Mapping

from bench.rows import Contender

PAUSE = 0.08
"""Long enough for the last contender's threads to stop spinning."""
WARM_UP = 0.02
TURN = 0.08
FEWEST_ROUNDS = 21
HOPELESS = 1.6
"""After three rounds, a peer this many times slower than the fastest peer is timed no more."""


def calls_for(seconds: float, run: Callable[[], object]) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or not times:
        run()
        times.append(time.perf_counter() - start)
    return times


def take_turn(contender: Contender) -> float:
    time.sleep(PAUSE)
    calls_for(WARM_UP, contender.run)
    return statistics.median(calls_for(TURN, contender.run))


def median_seconds(
    ours: list[Contender], peers: list[Contender], rounds: int, progress: Callable[[str], None]
) -> dict[str, float]:
    turns: dict[str, list[float]] = {contender.name: [] for contender in ours + peers}
    for number in range(rounds):
        if number == 3 and peers:
            fastest = min(min(turns[peer.name]) for peer in peers)
            peers = [peer for peer in peers if min(turns[peer.name]) < HOPELESS * fastest]
        progress(f"round {number + 1} of {rounds}")
        for contender in ours + peers:
            turns[contender.name].append(take_turn(contender))
    return {name: statistics.median(times) for name, times in turns.items()}


def paired_seconds(
    calls: Mapping[str, Callable[[], object]], seconds: float
) -> dict[str, list[float]]:
    """For calls that share their threads: rounds of one warm call each, in a shuffled order."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    order = list(calls)
    shuffle = random.Random(0).shuffle
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or len(times[order[0]]) < FEWEST_ROUNDS:
        shuffle(order)
        for name in order:
            calls[name]()
            times[name] += calls_for(0, calls[name])
    return times
