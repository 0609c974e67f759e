"""Writing output files so that nothing is lost: not to a failure, and not to a slip in a name."""

import errno
import io
import os
import shutil
import stat
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from tcomp.core.errors import Error, Location

PathLike = str | os.PathLike[str]


@contextmanager
def reporting(action: str, path: PathLike) -> Iterator[None]:
    """Turn the operating system's refusal to `action` the file at `path` into an `Error`."""
    try:
        yield
    except OSError as error:
        raise Error(f"cannot {action}: {error.strerror or error}", Location(str(path))) from None


class _Output(io.BufferedWriter):
    """Keeps its descriptor to itself. Given one, numpy and Pillow overlook a short write."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


class _Successor(_Output):
    """Is on the disk once it is closed, since the old file is about to go."""

    def close(self) -> None:
        try:
            if not self.closed:
                self.flush()
                os.fsync(io.BufferedWriter.fileno(self))
        finally:
            super().close()


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, and its permissions, only once it is complete.

    To learn early that all of it could be written, close it.
    """
    with reporting("write", path):
        try:
            old = Path(path).stat()
        except FileNotFoundError:
            old = None
        if old and not stat.S_ISREG(old.st_mode):  # Such as /dev/null: never replace it.
            with _Output(io.FileIO(path, "w")) as file:
                yield file
            return
        if old and not os.access(path, os.W_OK):  # A rename would not ask.
            raise OSError(errno.EACCES, "the file is write-protected")
        final = Path(path).resolve()
        draft = final.with_name(f".{os.urandom(6).hex()}.tmp")
        try:
            raw = io.FileIO(draft, "x", opener=partial(os.open, mode=0o600 if old else 0o666))
            with (_Successor if old else _Output)(raw) as file:
                if old:
                    _inherit(draft, final, old)
                yield file
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)


def _inherit(draft: Path, final: Path, old: os.stat_result) -> None:
    """The group, the owner, the mode and the access lists, as far as the system allows."""
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(draft, owner, group)
    with suppress(PermissionError):  # As on FAT, which has no modes.
        shutil.copystat(final, draft)
        os.utime(draft)


def require_distinct(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike]) -> None:
    """Refuse an output that is an input or another output, under any of its names.

    An output that was not asked for is None, and `-` is a standard stream.
    """
    taken = {
        _identity(0 if path == "-" else path): "standard input" if path == "-" else f"input {path}"
        for path in inputs
    }
    for path in outputs:
        if path == "":
            raise Error("the name of an output is empty")
        if path is not None and path != "-" and (identity := _identity(path)) is not None:
            if identity in taken:
                message = f"this output would overwrite the {taken[identity]}; name another file"
                raise Error(message, Location(str(path)))
            taken[identity] = f"output {path}"


def _identity(file: PathLike | int) -> Hashable:
    """What all the names of a file share. None for a device or a pipe, which stores nothing."""
    try:
        found = os.stat(file)  # noqa: PTH116  It may be a descriptor.
    except OSError:
        return None if isinstance(file, int) else os.path.realpath(file)
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
