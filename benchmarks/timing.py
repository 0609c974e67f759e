"""Timing several functions side by side, so that a noisy machine slows them all alike."""

import statistics
import time
from collections.abc import Callable


def medians(rounds: int = 15, **functions: Callable[[], object]) -> dict[str, float]:
    """Each function's median seconds. They take turns, after one call each to warm up."""
    times: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(rounds + 1):
        for name, function in functions.items():
            start = time.perf_counter()
            function()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}
