"""Where an op came from.

Every op holds its position in the file that we read. If that file gave it a `loc(...)` of its own,
the two are fused, ours first.
"""

from collections.abc import Sequence
from functools import lru_cache

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from tcomp.core.errors import Location


def position(file: str, line: int, column: int) -> FileLineColLoc:
    """Every op has one of its own, so it is spared xDSL's check of its fields' types."""
    made = object.__new__(FileLineColLoc)
    vars(made).update(filename=_string(file), line=_integer(line), column=_integer(column))
    return made


_string = lru_cache(maxsize=256)(StringAttr)


def _integer(value: int) -> IntAttr:
    vars(made := object.__new__(IntAttr)).update(data=value)
    return made


def fused(parts: Sequence[LocationAttr], metadata: Attribute | None = None) -> FusedLoc:
    return FusedLoc(ArrayAttr(parts), NoneAttr() if metadata is None else metadata)


def with_origin(here: FileLineColLoc, origin: LocationAttr) -> LocationAttr:
    return here if type(origin) is UnknownLoc else fused([here, origin])


def maker_of(value: SSAValue) -> Operation | BlockArgument:
    """What has the value's location: its op, or the argument itself."""
    maker = value if isinstance(value, BlockArgument) else value.owner
    assert isinstance(maker, Operation | BlockArgument)
    return maker


def location_of(subject: Operation | BlockArgument) -> Location | None:
    match subject.location:
        case FileLineColLoc() as here:
            origin = ""
        case FusedLoc(locations=parts):
            here, original = parts.data  # type: ignore[attr-defined]
            origin = describe(original)
        case _:
            return None
    return Location(here.filename.data, here.line.data, here.column.data, origin)


def describe(location: Attribute) -> str:
    """The outermost name and the innermost file position that a `loc(...)` holds."""
    name = ""
    while True:
        match location:
            case NameLoc():
                name, location = name or location.desc.data, location.location
            case CallSiteLoc():
                location = location.callee
            case FusedLoc(locations=parts):
                location = next(iter(parts.data), NoneAttr())  # type: ignore[attr-defined]
            case FileLineColLoc() if location.line.data:
                place = f"{location.filename.data}:{location.line.data}:{location.column.data}"
                return f"{name} at {place}" if name else place
            case _:
                return name
