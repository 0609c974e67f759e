"""Reading a line that was read before, but for the names of its values.

A model is a few layers over and over, and the same text on operands of the same types gives the
same op. So only the first of each kind goes through the lexer.
"""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tcomp.ir.rewrite import rebuilt

_LINE = re.compile(r"%([\w$.-]+) = ([^\n]{1,4000}+)\n\s*(?=%)")
"""With one result, and followed by another op, so that nothing on the next line belongs to it."""
_LOCATION = re.compile(r" loc\((#[\w$.-]+|\"[^\"\\]*\"(:\d+:\d+)?)\)\s*$")
_USE = re.compile(r"%([\w$.-]+)(#?)")


class Line(NamedTuple):
    result: str
    uses: Sequence[SSAValue]
    form: Hashable
    end: int
    """Where its `loc(...)` starts, if it has one."""
    next_op: int


def line_at(text: str, offset: int, values: Mapping[str, Sequence[SSAValue]]) -> Line | None:
    if (match := _LINE.match(text, offset)) is None:
        return None
    body = _LOCATION.sub("", match[2])
    outside = "".join(body.split('"')[::2])
    pieces = _USE.split(body)
    if any(mark in body for mark in ("\\", "//", "loc(")) or outside.count("%") != body.count("%"):
        return None
    if any(pieces[2::3]) or not all(name in values for name in pieces[1::3]):
        return None
    uses = [values[name][0] for name in pieces[1::3]]
    form = (*pieces[::3], *map(uses.index, uses))
    return Line(match[1], uses, form, match.start(2) + len(body), match.end())


class Repeats:
    def __init__(self) -> None:
        self._firsts: dict[Hashable, tuple[Line, Operation]] = {}

    def remember(self, line: Line, op: Operation) -> None:
        if not op.regions and len(op.results) == 1 and {*op.operands} == {*line.uses}:
            self._firsts[line.form] = line, op

    def copy(self, line: Line) -> Operation | None:
        if line.form not in self._firsts:
            return None
        first, op = self._firsts[line.form]
        same = dict(zip(first.uses, line.uses, strict=True))
        if any(old.type is not new.type for old, new in same.items()):
            return None
        return rebuilt(op, [same[operand] for operand in op.operands], *op.result_types)
