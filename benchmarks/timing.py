"""Timing several functions side by side, so that a noisy machine slows them all alike."""

import statistics
import time
from collections.abc import Callable

_SETTLE = 0.3
"""Seconds. A library's threads spin for a while after a call, and would slow the next library."""


def medians(rounds: int = 15, **functions: Callable[[], object]) -> dict[str, float]:
    """Each function's median seconds. They take turns, and each turn starts with a warm-up call."""
    times: dict[str, list[float]] = {name: [] for name in functions}
    turns = max(3, rounds // 3)
    for _ in range(turns):
        for name, function in functions.items():
            time.sleep(_SETTLE)
            function()
            for _ in range(-(-rounds // turns)):
                start = time.perf_counter()
                function()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken) for name, taken in times.items()}
