"""An estimate as text: always with its range, and always called one."""

from collections.abc import Mapping
from typing import Any

from tcomp.core.errors import byte_size, plural

_BOUNDS = {
    "compute": "compute",
    "dram": "DRAM",
    "links": "the links between chips",
    "overhead": "the overhead of small ops",
}


def _rounded(number: float) -> str:
    """Two figures are all that an estimate has."""
    return f"{float(f'{number:.2g}'):,.10g}"


def duration(seconds: float) -> str:
    """
    >>> duration(0.01234), duration(2.5e-7), duration(0.000999), duration(4321)
    ('12 ms', '0.25 us', '1 ms', '4,300 s')
    """
    seconds = float(f"{seconds:.2g}")
    unit, name = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "us")
    return f"{_rounded(seconds / unit)} {name}"


def time_in_words(estimate: Mapping[str, Any]) -> str:
    """
    >>> time_in_words({"seconds": 0.052, "low": 0.04, "high": 0.071, "bound": "dram"})
    'an estimated 52 ms on the device (40 ms to 71 ms), bound by DRAM'
    """
    if not estimate["seconds"]:
        return "no time on the device, by the estimate"
    seconds, low, high = (duration(estimate[key]) for key in ("seconds", "low", "high"))
    bound = _BOUNDS[estimate["bound"]]
    return f"an estimated {seconds} on the device ({low} to {high}), bound by {bound}"


def program_in_words(program: Mapping[str, Any]) -> list[str]:
    """What a program's summary says of its time and its collectives, if anything."""
    lines = []
    if estimate := program.get("estimate"):
        lines.append(f"a run takes {time_in_words(estimate)}")
        if host := estimate["host_seconds"]:
            lines.append(f"that leaves out the host's ops and transfers: roughly {duration(host)}")
        if count := estimate["unbounded_loops"]:
            lines.append(f"it counts one trip of {plural(count, 'loop')} that data will end")
    if count := program["collectives"]["count"]:
        size = byte_size(program["collectives"]["bytes"])
        lines.append(f"a run has {plural(count, 'collective')}, whose results are {size} a chip")
    return lines


def rate_in_words(rate: Mapping[str, Any]) -> str:
    """
    >>> print(rate_in_words({"estimate": 18.24, "low": 12.6, "high": 25.1, "batch": 32}))
    It decodes an estimated 18 tokens a second (13 to 25) for each of 32 users,
    with the cache full and a guess at the host's share.
    """
    about, low, high = (_rounded(rate[key]) for key in ("estimate", "low", "high"))
    users = f" for each of {rate['batch']:,} users" * (rate["batch"] > 1)
    return (
        f"It decodes an estimated {about} tokens a second ({low} to {high}){users},\n"
        "with the cache full and a guess at the host's share."
    )
