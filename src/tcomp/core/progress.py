"""One line on a terminal that says what is taking the time. In a pipe, nothing."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_PATIENCE = 0.5
"""Seconds. Work that ends sooner shows nothing."""
_TICK = 0.5
"""Seconds between drawings, through a step that says nothing for long."""
_ERASE = "\r\x1b[K"


class _Line:
    def __init__(self, subject: str) -> None:
        self.activity = ""
        self._subject, self._start, self._is_drawn = subject, time.monotonic(), False
        self._ended = threading.Event()
        self._clock = threading.Thread(target=self._tick, daemon=True)
        self._clock.start()

    def draw(self) -> None:
        if self.activity and (seconds := time.monotonic() - self._start) >= _PATIENCE:
            text = f"{seconds:.0f} s  {self._subject}: {self.activity}"
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            self._is_drawn = True
            _write(_ERASE + "".join(filter(str.isprintable, text))[: width - 1])

    def end(self) -> None:
        self._ended.set()
        self._clock.join()
        if self._is_drawn:
            _write(_ERASE)

    def _tick(self) -> None:
        while not self._ended.wait(_TICK):
            self.draw()


_line: ContextVar[_Line | None] = ContextVar("line", default=None)


@contextmanager
def shown(subject: str) -> Iterator[None]:
    """Lets `show` draw. Print only by `say` inside: the line is erased only at the end.

    Inside another, it leaves the line to that one.
    """
    if _line.get() or not _is_terminal():
        yield
        return
    token = _line.set(line := _Line(subject))
    try:
        yield
    finally:
        _line.reset(token)
        line.end()


def show(activity: str) -> None:
    if line := _line.get():
        line.activity = activity
        line.draw()


def say(text: str) -> None:
    """A line that stays, in place of the one that may be drawn."""
    _write(f"{_ERASE if _line.get() else ''}{text}\n")


def _is_terminal() -> bool:
    """An editor's console may call itself one, and have no descriptor."""
    try:
        return os.isatty(sys.stderr.fileno())
    except (AttributeError, OSError, ValueError):
        return False


def _write(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
