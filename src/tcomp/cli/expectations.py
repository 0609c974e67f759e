"""The diagnostics that a test's comments expect, in the notation of mlir-opt."""

import re
from collections.abc import Container, Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from tcomp.core.errors import CheckFailed, Error, Location

if TYPE_CHECKING:
    from tcomp.ir.parser import Piece

_HEAD = re.compile(r"\bexpected-(error|warning|note|remark)(-re)? *+(?=[@{])")
_REST = re.compile(r"(?:@([+-][0-9]{1,9}|above|below|unknown) *+)?\{\{(.*)\}\}")


class Expectation(NamedTuple):
    kind: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    """That of the diagnostic, or None for one that has no line."""
    comment: Location

    def is_met_by(self, error: Error) -> bool:
        place = error.location
        line = place.line if place and place.line and place.file == self.comment.file else None
        as_in_mlir = re.sub(r"^(\w+\.[\w.]+): ", r"'\1' op ", error.message)
        says_it = self.pattern.search(error.message) or self.pattern.search(as_in_mlir)
        return self.kind == "error" and self.line == line and bool(says_it)


def expectations(piece: "Piece") -> Iterator[Expectation]:
    lines = enumerate(piece.text.split("\n"), piece.first_line)
    expecting = {number: line for number, line in lines if _HEAD.search(line)}
    for number, line in expecting.items():
        heads = list(_HEAD.finditer(line))
        ends = [*(head.start() for head in heads[1:]), len(line)]
        for head, end in zip(heads, ends, strict=True):
            comment = Location(piece.file, number, head.start() + 1)
            if (rest := _REST.match(line, head.end(), end)) is None:
                places = "@+N, @-N, @above, @below or @unknown"
                raise Error(
                    f"{head[0].strip()} takes {{{{text}}}}, alone or after {places}", comment
                )
            where, text = rest.groups("+0")
            pattern = _pattern(text, comment) if head[2] else re.compile(re.escape(text))
            yield Expectation(head[1], text, pattern, _line(where, number, expecting), comment)


def _line(where: str, own: int, expecting: Container[int]) -> int | None:
    """`@above` and `@below` mean the nearest line that expects nothing itself."""
    if step := {"above": -1, "below": 1}.get(where):
        return next(line for line in count(own, step) if line not in expecting)
    return None if where == "unknown" else own + int(where)


def _pattern(text: str, comment: Location) -> re.Pattern[str]:
    r"""Literal, but for the regular expressions in double braces.

    >>> _pattern("rank.{{[0-9]+}}", Location("a.mlir")).pattern
    'rank\\.(?:[0-9]+)'
    """
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", text)
    if "{{" in parts[-1]:
        raise Error("a regular expression has no closing }}", comment)
    escaped = (f"(?:{part})" if i % 2 else re.escape(part) for i, part in enumerate(parts))
    try:
        return re.compile("".join(escaped))
    except (re.error, OverflowError, RecursionError) as error:
        raise Error(f"this is not a regular expression: {error}", comment) from None


def mismatches(expected: Sequence[Expectation], errors: Sequence[Error]) -> Iterator[CheckFailed]:
    for error in errors:
        if not any(each.is_met_by(error) for each in expected):
            yield CheckFailed(f"unexpected error: {error.message}", error.location)
    for each in expected:
        if not any(map(each.is_met_by, errors)):
            yield CheckFailed(f'expected {each.kind} "{each.text}" was not produced', each.comment)
