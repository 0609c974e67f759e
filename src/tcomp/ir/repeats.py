"""Reading a line that was read before, but for the names of its values.

A model is a few layers over and over, and the same text on operands of the same types gives the
same op. So only the first of each kind goes through the lexer.
"""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import Block, Operation, SSAValue

from tcomp.ir.definition import copied

_LINE = re.compile(r"%([\w$.-]+) = ([^\n]{1,4000}+)\n\s*(?=%)")
"""With one result, and followed by another op, so that nothing on the next line belongs to it."""
_LOCATION = re.compile(r" loc\((#[\w$.-]+|\"[^\"\\]*\"(:\d+:\d+)?)\)\s*$")
_USE = re.compile(r"%([\w$.-]+)")
_UNCLEAR = re.compile(
    r'\\|//|loc\(|elided|<\.\.\.>|%[\w$.-]+#|^[^"]*+(?:"[^"%]*+"[^"]*+)*+"[^"%]*+%'
)
"""An escape, comment or location, an elided value, one of several results, a `%` in a string."""


class Line(NamedTuple):
    result: str
    body: str
    """Without its `loc(...)`."""
    uses: Sequence[SSAValue]
    form: Hashable
    location: int | None
    """Where its `loc(...)` starts."""
    next_op: int


def line_at(text: str, offset: int, values: Mapping[str, Sequence[SSAValue]]) -> Line | None:
    if (match := _LINE.match(text, offset)) is None:
        return None
    result, body = match.groups()
    location = None
    if found := _LOCATION.search(body):
        body, location = body[: found.start()], match.start(2) + found.start()
    pieces = _USE.split(body)
    try:
        uses = [values[name][0] for name in pieces[1::2]]
    except KeyError:
        return None
    form = (*pieces[::2], *[(uses.index(use), id(use.type)) for use in uses])
    return Line(result, body, uses, form, location, match.end())


class Repeats:
    def __init__(self, shared: Collection[str] = ()) -> None:
        """`shared` names pure ops, of which one serves for all that are alike in a block."""
        self._firsts: dict[Hashable, tuple[Line, Operation]] = {}
        self._shared, self._twins = shared, dict[Hashable, Operation]()

    def twin(self, line: Line, block: Block) -> Operation | None:
        """An earlier op that gives the very same value."""
        return self._twins.get((block, line.form, *line.uses))

    def added(self, line: Line, op: Operation) -> None:
        if op.name in self._shared:
            self._twins[op.parent, line.form, *line.uses] = op

    def remember(self, line: Line, op: Operation) -> None:
        """The line may imply a region, as `applies stablehlo.add` does, but not spell one out."""
        _, *inner = op.walk()
        is_implied = all(isinstance(each.location, UnknownLoc) for each in inner)
        is_clear = {*op.operands} == {*line.uses} and not _UNCLEAR.search(line.body)
        if is_implied and is_clear and len(op.results) == 1:
            self._firsts[line.form] = line, op
            self.added(line, op)

    def copy(self, line: Line) -> Operation | None:
        if (known := self._firsts.get(line.form)) is None:
            return None
        first, op = known
        return copied(op, dict(zip(first.uses, line.uses, strict=True)))
