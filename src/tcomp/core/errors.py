"""Failures that are the user's to mend, and the places they point at."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """A place in a source. Lines and columns count from 1; line 0 means the whole file."""

    file: str
    line: int = 0
    column: int = 0
    origin: str = ""
    """What the source's own `loc(...)` says of this place: a layer's name or a Python line."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


class Error(Exception):
    """Bad or unsupported input. Any other exception that leaves tcomp is a bug in it."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        if self.location is None:
            return self.message
        text = f"{self.location}: error: {self.message}"
        return f"{text}\n  note: from {self.location.origin}" if self.location.origin else text


class CheckFailed(Error):
    """A program's own assertion about its values does not hold."""


class located:
    """Give `location` to any `Error` raised inside that has none of its own.

    Every op enters one, and a generator would take five times as long.
    """

    def __init__(self, location: Location | None) -> None:
        self._location = location

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Error):
            error.location = error.location or self._location


def as_displayed(text: str) -> str:
    r"""Without a byte-order mark and a terminal's colour codes, which take up no column.

    >>> as_displayed("\x1b[1;32mfunc\x1b(B\x1b[m.func\x1b[K")
    'func.func'
    """
    return re.sub(r"\x1b(\[[0-9;:]*[mK]|\(B)", "", text.removeprefix("\ufeff"))


def plural(count: int, noun: str) -> str:
    """
    >>> plural(1, "op"), plural(1200, "op")
    ('1 op', '1,200 ops')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def byte_size(count: int) -> str:
    """
    >>> byte_size(1000), byte_size(5 * 2**30)
    ('1000 B', '5.0 GiB')
    """
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 2**power:
            return f"{count / 2**power:.1f} {unit}"
    return f"{count} B"
