"""Keeping PyTorch's own warnings and long messages from the user."""

import contextlib
import logging
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hide PyTorch's warnings to itself."""

    def drop(_: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("torch.export")
    logger.addFilter(drop)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.removeFilter(drop)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
