"""One line on a terminal that says what is taking the time. In a pipe, nothing."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

_PATIENCE = 0.5
"""Seconds. Work that ends sooner shows nothing."""
_ERASE = "\r\x1b[K"


@dataclass
class _Line:
    subject: str
    start: float
    is_drawn: bool = False


_line: ContextVar[_Line | None] = ContextVar("line", default=None)


@contextmanager
def shown(subject: str) -> Iterator[None]:
    """Lets `show` draw. Print nothing inside: the line is erased only at the end."""
    line = _Line(subject, time.monotonic()) if sys.stderr.isatty() else None
    token = _line.set(line)
    try:
        yield
    finally:
        _line.reset(token)
        if line and line.is_drawn:
            print(_ERASE, end="", file=sys.stderr, flush=True)


def show(activity: str) -> None:
    if (line := _line.get()) and (seconds := time.monotonic() - line.start) >= _PATIENCE:
        text = "".join(filter(str.isprintable, f"{seconds:.0f} s  {line.subject}: {activity}"))
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        print(_ERASE + text[: width - 1], end="", file=sys.stderr, flush=True)
        line.is_drawn = True
