"""Paths as others may see them: short, and with nobody's home folder.

A path may be another machine's, from a dump or an exported model, so no file is looked at.
"""

import getpass
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache

_MODEL = "hf:"
_LIBRARIES = ("site-packages", "dist-packages")
_HOMES = ("home", "users", "documents and settings")
_ROOT = r"(?:[A-Za-z]:[\\/]|\\\\|(?:file:|~[\w.-]*|\.\.)?/)"
_NAME = r"""[^\s\\/|:;,"'`()\[\]<>=]+"""
_IN_TEXT = re.compile(
    rf"(?<![\w.)\]\\/*>-])(?:{_MODEL})?{_ROOT}[\\/]*(?:{_NAME}(?: {_NAME}){{0,3}}[\\/]+)*{_NAME}"
)
_SUFFIX = re.compile(r"\.(py[cix]?|ipynb|mlir|pt2|onnx|tcb|np[yz]|toml|ttsys|json|txt|cc|cpp)\.?$")
_SNAPSHOT = re.compile(r"models--([^/]+?)--([^/]+)/snapshots/[^/]+/?$")


def short_path(path: str) -> str:
    r"""From the working folder if it is inside, from its package for a library, or else its name.

    >>> short_path(os.path.abspath("samples/mlp.mlir"))
    'samples/mlp.mlir'
    >>> short_path("/home/ada/.venv/lib/python3.11/site-packages/timm/layers/mlp.py")
    'timm/layers/mlp.py'
    >>> short_path(r"C:\Users\Ada L\net.py"), short_path("hf:/data/ada/llama/")
    ('net.py', 'hf:llama')
    """
    try:
        working = os.getcwd()  # noqa: PTH109  Every op asks, and a Path takes ten times as long.
    except OSError:  # It has been deleted.
        working = "/"
    return _short(path, working, os.environ.get("HOME") or os.environ.get("USERPROFILE", ""))


@lru_cache(maxsize=4096)
def _short(path: str, working: str, home: str) -> str:
    if path.startswith(_MODEL):
        cached = _SNAPSHOT.search(path.replace("\\", "/"))
        name = "/".join(cached.groups()) if cached else _short(path[len(_MODEL) :], working, home)
        return _MODEL + name
    if not re.search(r"[\\/]", path):
        return path
    base = _parts(working)
    is_relative = not re.match(_ROOT, path) or path.startswith("..")
    parts = _parts(f"{working}/{path}" if is_relative else path)
    if libraries := [i for i, part in enumerate(parts[:-1]) if part in _LIBRARIES]:
        return "/".join(parts[libraries[-1] + 1 :])
    # The root is nobody's project, and everything is inside it.
    is_inside = parts[: len(base)] == base and (bool(base) or is_relative)
    start = max(len(base) if is_inside else len(parts) - 1, _past_home(parts, home))
    return "/".join(parts[start:]) or ("~" if start > len(base) or not is_inside else ".")


def is_personal(path: str) -> bool:
    """Whether it goes through somebody's own folder, as it is written.

    >>> is_personal("/Users/ada/net.py"), is_personal("/opt/models/net.py")
    (True, False)
    """
    return _past_home(_parts(path.removeprefix(_MODEL)), os.environ.get("HOME", "")) > 0


def without_folders(text: str) -> str:
    """With each file that it names by a whole path made short. A scope such as `/a/MatMul` stays.

    >>> without_folders("see --input=/srv/ada/x.npz and Linear[fc]|/home/ada/my nets/a.py:3|")
    'see --input=x.npz and Linear[fc]|a.py:3|'
    """

    def shortened(found: re.Match[str]) -> str:
        path = found[0]
        is_file = path.startswith(_MODEL) or _SUFFIX.search(path) or is_personal(path)
        return short_path(path) if is_file else path

    return _IN_TEXT.sub(shortened, text) if "/" in text or "\\" in text else text


def _parts(path: str) -> list[str]:
    parts: list[str] = []
    for part in re.split(r"[\\/]", path):
        if part == "..":
            del parts[-1:]
        elif part not in ("", "."):
            parts.append(part)
    return parts


def _past_home(parts: Sequence[str], home: str) -> int:
    """How many of the parts lead to the last that is a person's own folder.

    >>> _past_home(["mnt", "c", "Users", "ada", "net.py"], ""), _past_home(["opt", "net.py"], "")
    (4, 0)
    """
    own = _parts(home)
    ends = [len(own) if parts[: len(own)] == own else 0]
    for i, part in enumerate(parts[:-1]):
        if part.lower() in _HOMES and not _SUFFIX.search(parts[i + 1]):
            ends.append(i + 2)
        elif part.startswith("~") or (i and part == _user()):
            ends.append(i + 1)
    return max(ends)


@cache
def _user() -> str:
    with suppress(OSError, KeyError):  # A container's user may have no name.
        return getpass.getuser()
    return ""
