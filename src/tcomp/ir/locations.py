"""Where an op came from.

Every op holds its position in the file that we read. If that file gave it a `loc(...)` of its own,
the two are fused, ours first.
"""

from collections.abc import Sequence
from dataclasses import replace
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
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from tcomp.core.errors import Location
from tcomp.core.origins import module_path
from tcomp.ir.functions import NAME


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
    place = Location(here.filename.data, here.line.data, here.column.data, origin)
    if isinstance(subject, BlockArgument) and not place.module:
        path = module_path(_name_of(subject))
        return replace(place, origin=path) if "." in path else place
    return place


def _name_of(argument: BlockArgument) -> str:
    function = argument.block.parent_op()
    if not isinstance(function, FuncOp) or function.arg_attrs is None:
        return ""
    attributes = function.arg_attrs.data[argument.index : argument.index + 1]
    name = attributes[0].data.get(NAME) if attributes else None
    return name.data if isinstance(name, StringAttr) else ""


def called_from(call: LocationAttr, inner: LocationAttr) -> LocationAttr:
    """Of an op that is inlined. JAX names a function's ops from the call on, whoever calls it."""
    outer, own = _scope_of(call), _scope_of(inner)
    if not (outer and own and "/" in outer.desc.data):
        return inner
    here = inner.locations.data[0]  # type: ignore[union-attr]
    return fused([here, NameLoc(StringAttr(f"{outer.desc.data}/{own.desc.data}"), own.location)])


def _scope_of(location: LocationAttr) -> NameLoc | None:
    origin = location.locations.data[-1] if isinstance(location, FusedLoc) else None  # type: ignore[attr-defined]
    return origin if isinstance(origin, NameLoc) else None


def describe(location: Attribute) -> str:
    """The outermost name and the innermost file position that a `loc(...)` holds.

    tt-forge nests an op's name in its modules', each written as `Class::attribute`.
    """
    name = ""
    while True:
        match location:
            case NameLoc() if name and "::" in location.desc.data:
                attribute = location.desc.data.rpartition("::")[2]
                name, location = f"{attribute}/{name}".removeprefix("/"), location.location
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
