"""Keeping PyTorch's own warnings and long messages from the user."""

import contextlib
import logging
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def quietly() -> Iterator[list[BaseException]]:
    """Hide PyTorch's warnings to itself, and collect the exceptions that it logs in passing."""
    logged = []

    def collect(record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1]:
            logged.append(record.exc_info[1])
        return False

    logger = logging.getLogger("torch.export")
    logger.addFilter(collect)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield logged
    finally:
        logger.removeFilter(collect)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
