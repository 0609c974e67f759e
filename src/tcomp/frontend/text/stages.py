"""Finding the programs in a log, and in a file that holds several stages of one compilation."""

import re
from collections.abc import Sequence
from itertools import groupby

from tcomp.ir.parser import Piece

_LOG_LINE = re.compile(
    r"^(?:\x1b\[[\d;]*m)*(?:\d{4}-\d\d-\d\d[ T]\d\d:\d\d|-+ END OF MLIR|MLIR Module \w+|```)",
    re.MULTILINE,
)
_PREFIX = re.compile(
    r"""
    ^(?:(?:\d{4}-[\d-]+T[\d:.]+Z | \(\w+\ pid=\d+\)) (?:\ |$))+     # On each line, from CI or vLLM,
    | ^\d{4}-[\d-]+\ [^\n"]*?[:|]\ (?=\#\w+\ =\ |module\ .*\{$)     # or before a dump's first.
    """,
    re.MULTILINE | re.VERBOSE,
)
_DUMP = re.compile(
    r"""
    ^(?:[#!][\w$.-]+\ =\ .*\n\s*+)*+                    # Aliases,
    module\b.*\{[ \t]*\n (?:(?:[ \t].*)?\n)*+ \}.*      # a module, indented as MLIR prints it,
    (?:\s*^\#loc\d*\ =\ .*)*+                           # its locations,
    (?:\s*^\{-\#\n (?:(?!\#-\}).*\n)*+ \#-\})?          # and its resources.
    """,
    re.MULTILINE | re.VERBOSE,
)
_NAME = re.compile(r"^module (@\S+)", re.MULTILINE)
_STAGES = ("vhlo", "stablehlo", "ttir", "ttnn")
_UNKNOWN = -1


def without_log(piece: Piece) -> list[Piece]:
    """Each module that a log holds. Any other text stays whole, so its mistakes are reported."""
    text, prefixes = _PREFIX.subn("", piece.text)
    if not ((prefixes or _LOG_LINE.search(text)) and (dumps := list(_DUMP.finditer(text)))):
        return [piece]
    piece = Piece(text, piece.file, piece.first_line)
    return [Piece(dump[0], piece.file, piece.locate(dump.start()).line) for dump in dumps]


def last_stages(pieces: Sequence[Piece]) -> list[Piece]:
    """Of the dumps in a row that one module leaves on its way down, only the last."""
    kept = []
    for name, group in groupby(pieces, _module_name) if len(pieces) > 1 else [(None, pieces)]:
        dumps = list(group)
        stages = [_stage(dump) for dump in dumps] if name else []
        if len(set(stages)) < 2 or _UNKNOWN in stages:
            kept += dumps
            continue
        ends = [i for i in range(len(dumps) - 1) if stages[i + 1] < stages[i]]
        kept += [_best(dumps[: end + 1], stages[: end + 1]) for end in (*ends, len(dumps) - 1)]
    return kept


def _best(dumps: Sequence[Piece], stages: Sequence[int]) -> Piece:
    """The last, unless it only repeats the one before with its host code lowered."""
    is_repeat = len(dumps) > 1 and stages[-2] == stages[-1] and "llvm.func" in dumps[-1].text
    return dumps[-2 if is_repeat else -1]


def _module_name(piece: Piece) -> str | None:
    return found[1] if (found := _NAME.search(piece.text)) else None


def _stage(piece: Piece) -> int:
    has = (re.search(rf'= "?{dialect}\.', piece.text) for dialect in _STAGES)
    return max((stage for stage, found in enumerate(has) if found), default=_UNKNOWN)
