"""Object code that was compiled before, in a folder that only this user can write to.

A file is named by the first digits of its key's hash, which bounds their number. It starts with a
hash of its key and its code, so one that is damaged, or is for another key, is a miss.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import platformdirs

_DIGITS = 4
_SEAL = sha256().digest_size


def _folder() -> Path:
    folder = platformdirs.user_cache_path("tcomp", appauthor=False) / "kernels"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    _require_private(folder.stat())
    return folder


def _require_private(found: os.stat_result) -> None:
    """Whoever else can write there could run their code as this user."""
    if hasattr(os, "geteuid") and (found.st_uid != os.geteuid() or found.st_mode & 0o022):
        raise PermissionError


def _path(key: str) -> Path:
    return _folder() / sha256(key.encode()).hexdigest()[:_DIGITS]


def _seal(key: str, code: bytes) -> bytes:
    return sha256(key.encode() + code).digest()


def find(key: str) -> bytes | None:
    with suppress(OSError), _path(key).open("rb") as file:
        _require_private(os.fstat(file.fileno()))
        seal, code = file.read(_SEAL), file.read()
        if seal == _seal(key, code):
            return code
    return None


def keep(key: str, code: bytes) -> None:
    """If that cannot be done, the kernel is compiled again next time."""
    with suppress(OSError):
        path = _path(key)
        path.unlink(missing_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:  # noqa: PTH123
            file.write(_seal(key, code) + code)
