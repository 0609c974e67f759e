"""How a command ends."""

import linecache
import os
import sys
from enum import IntEnum

from tcomp.core.errors import CheckFailed, Error, Location, as_displayed

_EXCERPT = 120


class Status(IntEnum):
    DONE = 0
    DIFFERENT = 1
    REFUSED = 2
    BUG = 3
    INTERRUPTED = 130


def complain(error: Error) -> Status:
    sys.stdout.flush()
    print(error if error.location else f"tcomp: error: {error}", file=sys.stderr)
    if error.location and error.location.line and "\n" not in error.message:
        print(*_excerpt(error.location), sep="", end="", file=sys.stderr)
    return Status.DIFFERENT if isinstance(error, CheckFailed) else Status.REFUSED


def _excerpt(location: Location) -> list[str]:
    """The part of the line around the place, with a caret under it."""
    is_file = os.path.isfile(location.file)  # noqa: PTH113  Path's raises for a name too long.
    line = as_displayed(linecache.getline(location.file, location.line)) if is_file else ""
    start = max(location.column - 1 - _EXCERPT // 2, 0)
    shown = "".join(c if c.isprintable() else " " for c in line[start : start + _EXCERPT]).rstrip()
    return [f"  {shown}\n", f"  {'^':>{location.column - start}}\n"] if shown else []
