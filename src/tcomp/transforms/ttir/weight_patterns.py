"""The patterns by which a user picks weights and arguments."""

import difflib
from collections.abc import Collection, Iterable, Sequence

from tcomp.core.errors import Error
from tcomp.transforms.ttir.op_patterns import fits


def closest_pattern(name: str, patterns: Collection[str]) -> str | None:
    """Of those that fit: the name itself, or else the longest."""
    fitting = [name] if name in patterns else [each for each in patterns if fits(name, each)]
    return max(fitting, key=len, default=None)


def require_named(what: str, names: Sequence[str], patterns: Iterable[str]) -> None:
    for pattern in patterns:
        if not any(fits(name, pattern) for name in names):
            near = difflib.get_close_matches(pattern, dict.fromkeys(names), 5, 0) or ["none"]
            raise Error(f"no {what} is named {pattern!r}; the nearest are {', '.join(near)}")
