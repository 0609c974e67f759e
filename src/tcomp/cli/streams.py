"""Standard output and error, such that losing either never cuts a command short.

A command whose reader has gone, as with `| head`, still writes its files and reaches its verdict.
"""

import errno
import io
import os
import sys
from typing import Any


class Outlet(io.RawIOBase):
    """Passes bytes on until that fails, and drops them from then on."""

    def __init__(self, raw: io.RawIOBase | None) -> None:
        self._raw = raw
        self._failure: OSError | None = None

    @property
    def loss(self) -> str | None:
        """Why bytes were dropped, unless it is that nobody wanted them."""
        if self._failure is None or isinstance(self._failure, BrokenPipeError):
            return None
        return self._failure.strerror

    def write(self, data: Any) -> int:
        if self._failure is None:
            try:
                if self._raw and (count := self._raw.write(data)) is not None:
                    return count
                code = errno.EAGAIN if self._raw else errno.EBADF
                raise OSError(code, os.strerror(code))
            except OSError as error:
                self._failure = error
        return len(data)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._raw is not None and self._raw.isatty()

    def fileno(self) -> int:
        return self._raw.fileno() if self._raw else super().fileno()


def guard(name: str) -> Outlet:
    """Send `sys.stdout` or `sys.stderr` through an outlet, for the rest of the process.

    It always has a buffer: without one, as under `python -u`, a short write goes unnoticed.
    """
    old = getattr(sys, name)  # None if the process began with it closed.
    outlet = Outlet(old and getattr(old.buffer, "raw", old.buffer))
    new = io.TextIOWrapper(
        io.BufferedWriter(outlet),
        old and old.encoding,
        errors="backslashreplace",
        line_buffering=bool(old and (old.line_buffering or old.write_through)),
    )
    setattr(sys, name, new)
    return outlet
