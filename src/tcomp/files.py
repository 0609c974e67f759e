"""Writing output files so that a failure leaves the old ones whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tcomp.errors import Error, Location

PathLike = str | os.PathLike[str]


@contextmanager
def reporting(action: str, path: PathLike) -> Iterator[None]:
    """Turn the operating system's refusal to `action` the file at `path` into an `Error`."""
    try:
        yield
    except OSError as error:
        raise Error(f"cannot {action}: {error.strerror or error}", Location(str(path))) from None


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    with reporting("write", path):
        if Path(path).exists() and not Path(path).is_file():  # Such as /dev/null: never replace it.
            with Path(path).open("wb") as file:
                yield file
            return
        final = Path(path).resolve()
        draft = final.with_name(f".{os.urandom(6).hex()}.tmp")
        try:
            with draft.open("xb") as file:
                yield file
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
