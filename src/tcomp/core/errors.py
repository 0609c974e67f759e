"""Failures that are the user's to mend, and the places they point at."""

import re
from dataclasses import dataclass, replace

from tcomp.core.origins import Origin, read_origin
from tcomp.core.paths import short_path, without_folders

_TRACED = (".py", ".pt2", "<torch.export>", "<torch.compile>", "<string>")


@dataclass(frozen=True)
class Location:
    """A place in a source. Lines and columns count from 1; line 0 means the whole file.

    As text it leads with its module, and has a short path, so it is fit to be passed on:

    >>> print(Location("/home/ada/net.py", 7, 1, "layers.0.mlp"))
    layers.0.mlp (net.py:7:1)
    """

    file: str
    """As the user gave it."""
    line: int = 0
    column: int = 0
    origin: str = ""
    """What the source's own `loc(...)` says of this place: a layer's name or a Python line."""

    @property
    def module(self) -> str:
        """The path of its layer or weight, with dots, if the source tells one."""
        return self._read().module

    @property
    def position(self) -> str:
        """What a terminal or an editor can open."""
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file

    @property
    def provenance(self) -> str:
        """What the origin says beside the module: the op's own name, and its line of Python."""
        _, name, place = (short := self.shortened())._read()
        is_news = place.rpartition(":")[0] != f"{short.file}:{short.line}"
        return " at ".join(filter(None, [name, place * is_news]))

    def shortened(self) -> "Location":
        """With nobody's folders, in its file or in its origin."""
        origin, file = self.origin, re.sub(r"(:\d+)+$", "", self._read().place)
        origin = without_folders(origin.replace(file, short_path(file)) if file else origin)
        return replace(self, file=short_path(self.file), origin=origin)

    def _read(self) -> Origin:
        is_traced = self.file.endswith(_TRACED) or self.file.startswith("hf:")
        return read_origin(self.origin, not is_traced or " at " in self.origin)

    def __str__(self) -> str:
        short = self.shortened()
        if not (module := short.module):
            return short.position
        is_telling = not (self.line or module[0].isdigit())  # A Sequential's layers are numbers.
        return module if is_telling else f"{module} ({short.position})"


class Error(Exception):
    """Bad or unsupported input. Any other exception that leaves tcomp is a bug in it."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        if self.location is None:
            return self.message
        text = f"{self.location.position}: error: {self.message}"
        origin = " at ".join(filter(None, [self.location.module, self.location.provenance]))
        return f"{text}\n  note: from {origin}" if origin else text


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
