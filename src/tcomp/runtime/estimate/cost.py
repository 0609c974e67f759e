"""The time that some work takes, and what it goes on."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

SURE, FAIR, ROUGH, GUESS = 1.3, 1.6, 2.2, 3.0
"""By what factor a rule may be out, either way. A guess has no timing behind it."""


class Cost(NamedTuple):
    """In seconds. The first three overlap, so `seconds` is less than their sum."""

    compute: float = 0.0
    """The busiest core's arithmetic, or its traffic with other cores."""
    dram: float = 0.0
    links: float = 0.0
    overhead: float = 0.0
    seconds: float = 0.0
    """On the device."""
    low: float = 0.0
    high: float = 0.0
    bound: str = "overhead"
    """The name of the field that matters most, or "host" if the device does nothing."""
    host: float = 0.0
    """A guess at the host's work and its transfers, which no other field includes."""

    def times(self, count: float) -> "Cost":
        return self._replace(**{name: count * getattr(self, name) for name in _TIMES})

    def after(self, gap: float) -> "Cost":
        longer = ("overhead", "seconds", "low", "high")
        return self._replace(**{name: gap + getattr(self, name) for name in longer})


_TIMES = [name for name in Cost._fields if name != "bound"]
FREE = Cost()


def overlapped(
    doubt: float,
    overhead: float,
    compute: float = 0.0,
    dram: float = 0.0,
    links: float = 0.0,
    exposed: float = 0.0,
) -> Cost:
    """One kernel: its overhead, the longest of its parts, and the `exposed` share of the others.

    >>> overlapped(2.0, overhead=1.0, compute=4.0, dram=6.0, exposed=0.25)[4:8]
    (8.0, 4.0, 16.0, 'dram')
    """
    parts = {"compute": compute, "dram": dram, "links": links}
    longest = max(parts.values())
    seconds = overhead + longest + exposed * (sum(parts.values()) - longest)
    bound = "overhead" if overhead >= longest else max(parts, key=parts.__getitem__)
    return Cost(compute, dram, links, overhead, seconds, seconds / doubt, seconds * doubt, bound)


def total(costs: Iterable[Cost]) -> Cost:
    """One after another. The ranges add up too, since a rule that errs does so in every layer."""
    costs = list(costs)
    sums = {name: float(sum(getattr(cost, name) for cost in costs)) for name in _TIMES}
    shares = seconds_by_bound(costs)
    idle = "host" if sums["host"] else FREE.bound
    return Cost(**sums, bound=max(shares, key=shares.__getitem__, default=idle))


def seconds_by_bound(costs: Iterable[Cost]) -> dict[str, float]:
    """Each cost's time goes to what bounds it."""
    shares = defaultdict[str, float](float)
    for cost in costs:
        shares[cost.bound] += cost.seconds
    return {bound: seconds for bound, seconds in shares.items() if seconds}
