"""Timing several functions side by side, so that a noisy machine slows them all alike."""

import os
import statistics
import time
from collections.abc import Callable

import numpy as np

THREADS = int(os.environ.setdefault("OMP_NUM_THREADS", str(os.cpu_count())))
"""How many threads every library gets."""

_PAUSE = 0.05
"""Seconds. Long enough for a spinning thread to get a core on a busy machine."""


def disagreement(actual: np.ndarray, expected: np.ndarray, tolerance: float) -> float:
    """The largest error over the largest expected value. Above the tolerance, it raises."""
    if actual.shape != expected.shape:
        raise ValueError(f"the result has shape {actual.shape}, not {expected.shape}")
    error = np.abs(actual.astype(expected.dtype) - expected).max() / np.abs(expected).max()
    if not error <= tolerance:
        raise ValueError(f"the result is off by {error:.1e} of its scale, over {tolerance:.0e}")
    return float(error)


def settle() -> None:
    """Waits for this process to go idle: a library's threads spin for a while after a call."""
    for _ in range(100):
        start = time.process_time()
        time.sleep(_PAUSE)
        if time.process_time() - start < _PAUSE / 10:
            return
    raise RuntimeError("a thread does not stop spinning, and would slow whatever is timed next")


def take_turns(
    functions: dict[str, Callable[[], object]], turns: int, calls: int
) -> dict[str, float]:
    """Each function's median seconds. A turn is a pause, a call to warm up, and the timed calls."""
    times: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(turns):
        for name, function in functions.items():
            settle()
            function()
            for _ in range(calls):
                start = time.perf_counter()
                function()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken) for name, taken in times.items()}


def medians(rounds: int = 15, **functions: Callable[[], object]) -> dict[str, float]:
    """Each function's median seconds over at least `rounds` calls, in three turns or more."""
    turns = max(3, rounds // 3)
    return take_turns(functions, turns, calls=-(-rounds // turns))
