"""What custom syntax needs of xDSL's parser and context, which have no public name for it."""

import re

from xdsl.context import Context
from xdsl.ir import Attribute, Operation
from xdsl.parser import AttrParser, Parser

_BRACE = re.compile(r'[{}]|"(?:[^"\\\n]++|\\.)*+"|//.*')
"""Or a string or a comment, in which braces do not count."""


def peek(parser: AttrParser) -> str:
    """The next token, which stays unread."""
    return parser._current_token.text


def resume_at(parser: AttrParser, position: int) -> None:
    parser._resume_from(position)


def parse_bracketed_text(parser: AttrParser) -> str:
    """What stands between `<` and its `>`, as it was written."""
    return parser._parse_dialect_symbol_body()


def braced_text(parser: AttrParser) -> str:
    """From the next token, a `{`, to its `}` or the end of the text. It stays unread."""
    text, depth = parser.lexer.input.content, 0
    for mark in _BRACE.finditer(text, parser.pos):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if not depth:
            return text[parser.pos : mark.end()]
    return text[parser.pos :]


def parse_attribute_entry(parser: AttrParser) -> tuple[str, Attribute]:
    """One `name = value` of a dictionary."""
    return parser._parse_attribute_entry()


def op_named(parser: Parser, name: str) -> type[Operation]:
    """A name that no dialect has is a syntax error."""
    return parser._get_op_by_name(name)


def registered_op(context: Context, name: str) -> type[Operation] | None:
    """Makes no stand-in for an unknown op, even where the context allows them."""
    return context._get_known_op(name)
