"""The patterns by which a user picks ops: by module path, by name, or by `file:line`."""

import difflib
import glob
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from xdsl.ir import Operation

from tcomp.core.errors import Error, Location
from tcomp.core.paths import short_path
from tcomp.ir.locations import location_of


def matching(ops: Sequence[Operation], patterns: Sequence[str]) -> set[Operation]:
    """Raises `Error` for a pattern that picks nothing, which is most likely misspelt."""
    by_name: dict[str, list[Operation]] = {}
    for op in ops if patterns else ():
        for name in _names(op.name, location_of(op)):
            by_name.setdefault(name, []).append(op)
    found: set[Operation] = set()
    for pattern in patterns:
        names = [name for name in by_name if fits(name, pattern)]
        if not names:
            near = difflib.get_close_matches(pattern, by_name, 5, 0)
            raise Error(f"no op matches {pattern!r}; the nearest names are {', '.join(near)}")
        found.update(op for name in names for op in by_name[name])
    return found


def picks_any(ops: Sequence[Operation], pattern: str) -> bool:
    return any(fits(name, pattern) for op in ops for name in _names(op.name, location_of(op)))


def fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def pattern_for(op: Operation, ops: Sequence[Operation]) -> str:
    """Of the op's module path, its line and its name, that which picks the fewest of `ops`."""
    names = [op.name]
    if place := location_of(op):
        path = place.module or place.shortened().origin.partition(" at ")[0]
        names = [*([path] if path else []), f"{short_path(place.file)}:{place.line}", op.name]
    return min(map(glob.escape, names), key=lambda pattern: len(matching(ops, [pattern])))


@lru_cache(maxsize=16384)
def _names(op_name: str, place: Location | None) -> set[str]:
    """
    >>> sorted(_names("ttir.cos", Location("src/net.py", 7, 1, "layers.0")))
    ['0', 'cos', 'layers', 'layers.0', 'net.py:7', 'src/net.py:7', 'ttir.cos']
    """
    names = {op_name, op_name.partition(".")[2]}
    if place is None:
        return names
    path, _, traced = place.origin.partition(" at ")
    for whole, separator in {(path, "."), (path, "/"), (place.module, ".")}:
        parts = whole.split(separator)
        ends = range(len(parts) + 1)
        names.update(separator.join(parts[i:j]) for j in ends for i in range(j) if whole)
    own = (f"{file}:{place.line}" for file in (place.file, short_path(place.file)))
    for line in (*own, (traced or path).rpartition(":")[0], place.provenance):
        parts = line.replace("\\", "/").split("/")
        names.update([line, *("/".join(parts[i:]) for i in range(len(parts)))] if line else ())
    return names
