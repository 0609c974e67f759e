"""A framework, as a second opinion on what its own program computes."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tcomp.core.dtypes import Array
from tcomp.core.errors import Location


class CannotRun(Exception):
    """The framework cannot run this program here, whatever its arguments."""


class Step(NamedTuple):
    """One of the framework's own ops, and its result."""

    name: str
    location: Location
    value: Array


class Oracle(NamedTuple):
    name: str
    run: Callable[[Sequence[Array]], list[Array]]
    """From the arguments to the results, both as a binary has them."""
    steps: Callable[[Sequence[Array], int], Iterable[Step]] = lambda arrays, result: ()
    """What the framework can tell of the values on the way from the arguments to one result."""
