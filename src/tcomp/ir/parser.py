"""MLIR text to IR: xDSL's parser, with positions on every op and its pitfalls closed."""

import re
import sys
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    FileLineColLoc,
    LocationAttr,
    ModuleOp,
    UnknownLoc,
    UnregisteredOp,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, TypeAttribute
from xdsl.ir.affine import AffineBinaryOpExpr, AffineMap
from xdsl.parser import AttrParser, Parser, ParserState
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Input, Span, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from tcomp.core import limits
from tcomp.core.dtypes import DType, TensorSpec
from tcomp.core.errors import Error, Location, located, plural
from tcomp.ir import dense
from tcomp.ir.dense import DenseAttr
from tcomp.ir.locations import describe, fused, position, with_origin
from tcomp.ir.opaque import OpaqueOp
from tcomp.ir.repeats import Line, Repeats, line_at
from tcomp.ir.types import check_type, spec_of
from tcomp.ir.walk import link

Parsed = TypeVar("Parsed")

_SEPARATOR = re.compile(r"^[ \t]*// -----.*", re.MULTILINE)
_LOCATION_ALIAS = re.compile(r"^[ \t]*(#[\w$.-]+)\s*=\s*(?=loc\()", re.MULTILINE)
_METADATA = re.compile(r"^[ \t]*(\{-#)", re.MULTILINE)
_RESOURCE = re.compile(r'([\w$.-]+|"[^"\n]*+")\s*:\s*"(0x[^"]*+)"')
_TENSOR_TYPE = re.compile(r"tensor<[^<>]*+>")
_INDEX_LIST = re.compile(r"tensor<([0-9]{1,9})xindex>")
_OP_NAME = re.compile(r'^[ \t]*(?:%[^=\n(){}]*=[ \t]*)?"?(\w+\.[\w.]+)(?!\s*=)\b', re.MULTILINE)
_PLAIN_NAME = re.compile(r"[\w$.-]+")
_AFFINE_DEPTH = 2 * limits.LOWERED_RANK

_KINDS = {
    "a mixture-of-experts op": r"moe_|all_to_all_\w|selective_reduce|sparse_matmul|topk_router",
    "a paged-attention op": r"paged_|chunked_scaled_dot",
    "a quantized op": r"quantize",
    "a training op": r"adamw|dropout|_(training|backward|grad|bw|fw)$",
    "a random sampling op": r"\.sampling$",
}
"""The kinds of op that are left out on purpose, by what their names contain."""


def kind_of(name: str) -> str | None:
    return next((kind for kind, names in _KINDS.items() if re.search(names, name)), None)


class UnregisteredDialect(Error):
    """The refusal of an op that `parse` would keep as an `OpaqueOp`, if it were asked to."""


@dataclass(frozen=True)
class Piece:
    """Text that parses on its own: a file, or the part of one between `// -----` lines."""

    text: str
    file: str
    first_line: int = 1

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    @property
    def dialects(self) -> set[str]:
        """Those that the ops at the starts of its lines name."""
        return {name.partition(".")[0] for name in _OP_NAME.findall(self.text)}

    def locate(self, offset: int) -> Location:
        index = bisect_right(self._line_starts, offset) - 1
        return Location(self.file, self.first_line + index, offset - self._line_starts[index] + 1)


def split(text: str, file: str) -> list[Piece]:
    pieces, line = [], 1
    for part in _SEPARATOR.split(text):
        pieces.append(Piece(part, file, line))
        line += part.count("\n")
    return pieces


def parse(
    piece: Piece,
    context: Context,
    *,
    unregistered: bool = False,
    shared: Collection[str] = (),
    elided: bool = False,
    dynamic: bool = False,
) -> list[Operation]:
    """The piece's top-level ops, not yet verified. With `unregistered`, some may be opaque.

    A line that repeats a `shared` op on the same operands may be read as another name for it.
    With `elided`, a constant whose values the text left out gets a stand-in.
    With `dynamic`, a tensor's type may have a `?`.
    """
    if piece.text.count("\n") > limits.OPS and len(_OP_NAME.findall(piece.text)) > limits.OPS:
        raise Error(f"this text passes the limit of {limits.OPS:,} ops", piece.locate(0))
    parser = None
    try:
        parser = _Parser(piece, context, unregistered, shared, elided, dynamic)
        return parser.parse_top_level()
    except Error as error:
        error.location = error.location or piece.locate(parser.pos if parser else 0)
        raise _with_origin(error, piece, context) from None
    except ParseError as error:
        placed = Error(_reworded(error), piece.locate(error.span.start))
        raise _with_origin(placed, piece, context) from None
    except RecursionError:
        message = "regions, attributes or locations are nested too deeply"
    except ZeroDivisionError:  # xDSL folds the constants of an affine map as it reads them.
        message = "this expression divides by zero"
    except (DiagnosticException, NotImplementedError, OverflowError, ValueError) as error:
        # xDSL lets these out for literals out of range, or of a type that it cannot store.
        message = str(error).partition("\n")[0] or "a literal of this type is not supported"
    raise Error(message, piece.locate(parser.pos if parser else 0))


def _with_origin(error: Error, piece: Piece, context: Context) -> Error:
    """The op was not read as far as its `loc(...)`, which ends its line."""
    if (place := error.location) is None or place.file != piece.file:
        return error
    starts, index = [*piece._line_starts, len(piece.text)], place.line - piece.first_line
    if (offset := piece.text.rfind(" loc(", starts[index], starts[index + 1])) >= 0:
        with suppress(ParseError, RecursionError):
            (parser := _Parser(piece, context))._resume_from(offset)
            error.location = replace(place, origin=describe(parser.parse_attribute()))
    return error


def _reworded(error: ParseError) -> str:
    message = error.msg[:1].lower() + error.msg[1:].rstrip("!.")
    if "expected" not in message or "unexpected" in message or " got " in message:
        return message
    rest = error.span.input.content[error.span.start :][:20].split()
    return f"{message}, got {repr(rest[0]) if rest else 'the end of the text'}"


class _Lexer(MLIRLexer):
    # Possessive, or a string that is never closed takes exponential time to refuse.
    _STRING = re.compile(r'"(?:[^"\\\n]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        match = self._STRING.match(self.input.content, start_pos)
        if match is None:
            span = Span(start_pos, self.pos, self.input)
            raise ParseError(span, "this string is not closed on its line, or has a bad escape")
        self.pos = match.end()
        # Always text: xDSL would make bytes of a name with an escaped accent.
        return Token(MLIRTokenKind.STRING_LIT, StringLiteral(start_pos, self.pos, self.input))


class _Parser(Parser):
    def __init__(
        self,
        piece: Piece,
        context: Context,
        unregistered: bool = False,
        shared: Collection[str] = (),
        elided: bool = False,
        dynamic: bool = False,
    ) -> None:
        super().__init__(context, "")
        AttrParser.__init__(self, ParserState(_Lexer(Input(piece.text, piece.file))), context)
        self._piece = piece
        self._text = piece.text
        self._unregistered = unregistered
        self._elided, self._dynamic = elided, dynamic
        self._opaque_names: list[str] = []  # Of the ops that are being read, outermost first.
        self._name_start = 0  # Of the last op.
        self._depth = 0
        self._shared, self._repeats = shared, Repeats(shared)
        self._tensor_types: dict[str, TypeAttribute] = {}
        # Location aliases and resources may follow their uses, so find them first.
        self._location_aliases = {m[1]: m.end() for m in _LOCATION_ALIAS.finditer(self._text)}
        trailer = _METADATA.search(self._text)
        resources = _RESOURCE.finditer(self._text, trailer.start() if trailer else sys.maxsize)
        self._resources = {match[1].strip('"'): match for match in resources}

    def parse_top_level(self) -> list[Operation]:
        ops = []
        while (token := self._current_token).kind is not MLIRTokenKind.EOF:
            if token.kind in (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT):
                self._consume_token()
                self.parse_punctuation("=", " after the alias's name")
                self.attribute_aliases[token.text] = self.parse_attribute()
                self._tensor_types, self._repeats = {}, Repeats(self._shared)
            elif token.kind is MLIRTokenKind.FILE_METADATA_BEGIN:
                self._resume_from(self._find("#-}", self.pos))
            else:
                ops.append(self.expect(self.parse_optional_operation, "expected an op"))
        return ops

    def _find(self, closer: str, start: int) -> int:
        """The offset just past the next `closer`."""
        if (end := self._text.find(closer, start)) < 0:
            self.raise_error(f"the closing '{closer}' is missing")
        return end + len(closer)

    def _position(self, offset: int) -> FileLineColLoc:
        here = self._piece.locate(offset)
        return position(here.file, here.line, here.column)

    def _nested(self, parse: Callable[..., Parsed], *arguments: Any) -> Parsed:
        if self._depth >= limits.NESTING:
            self.raise_error(f"this is nested too deeply, past the limit of {limits.NESTING}")
        self._depth += 1
        try:
            return parse(*arguments)
        finally:
            self._depth -= 1

    def parse_optional_attribute(self) -> Attribute | None:
        return self._nested(super().parse_optional_attribute)

    def parse_affine_map(self) -> AffineMap:
        """A long sum is read by a loop, but is a deep tree to all that walks it afterwards."""
        start, affine = self.pos, super().parse_affine_map()
        level, depth = affine.results, 0
        while level:
            operations = (each for each in level if isinstance(each, AffineBinaryOpExpr))
            level = tuple(side for each in operations for side in (each.lhs, each.rhs))
            depth += 1
        if depth > _AFFINE_DEPTH:
            self.raise_error(f"this map passes the limit of {_AFFINE_DEPTH} nested ops", start)
        return affine

    # Ops

    def _parse_block_body(self, block: Block) -> None:
        while True:
            line = self._add_repeats(block)
            if (op := self.parse_optional_operation()) is None:
                return
            block.add_op(op)
            if line and self.pos == line.next_op:
                self._repeats.remember(line, op)

    def _add_repeats(self, block: Block) -> Line | None:
        """All that come next, past the lexer. Gives the line that ends them, if it may recur."""
        start, values = self.pos, self.ssa_values
        while (line := line_at(self._text, start, values)) and line.result not in values:
            if twin := self._repeats.twin(line, block):
                values[line.result], start = twin.results, line.next_op
                continue
            if (op := self._repeats.copy(line)) is None:
                break
            op.location = self._position(start)
            if line.location is not None:
                self._resume_from(line.location)
                op.location = with_origin(
                    op.location, self.parse_optional_location() or UNKNOWN_LOC
                )
            self._register_ssa_definition(line.result, op.results, self._current_token.span)
            link(op, block)
            self._repeats.added(line, op)
            start = line.next_op
        if start != self.pos:
            self._resume_from(start)
        return line

    def parse_operation(self) -> Operation:
        here, start = self._position(self.pos), self._current_token.span
        op = super().parse_operation()
        if op.successors:
            self.raise_error("branches between blocks are not supported", start)
        if isinstance(op, OpaqueOp):
            op.set_name(self._opaque_names.pop())
        if isinstance(op, ModuleOp | FuncOp):  # They are walked before they are verified.
            self._check_outline(op, start)
        op.location = with_origin(here, op.location)
        return op

    def _check_outline(self, op: ModuleOp | FuncOp, start: Span) -> None:
        if len(op.regions) != 1:
            self.raise_error(f"{op.name} must have one region, got {len(op.regions)}", start)
        if isinstance(op, ModuleOp) and not op.body.blocks:
            op.body.add_block(Block())  # As `module {}` has.

    def _parse_op_result_list(self) -> list[tuple[Span, int]]:
        results = super()._parse_op_result_list()
        self._name_start = self.pos
        return results

    def _parse_op_result(self) -> tuple[Span, int]:
        span, count = super()._parse_op_result()
        if count < 1:
            self.raise_error("a name stands for at least 1 result", span)
        if count > len(self._text):  # xDSL would make room for them all.
            self.raise_error(f"{count:,} results cannot all have their types here", span)
        return span, count

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        start = self._current_token.span
        region = self._nested(super().parse_optional_region, arguments)
        if region is None or region.first_block is None:
            return region
        if region.first_block is not region.last_block:
            self.raise_error(f"a region must be one block, got {len(region.blocks)}", start)
        for written, argument in zip(arguments or (), region.block.args, strict=False):
            argument.location = with_origin(self._position(written.name.start), argument.location)
        return region

    def resolve_operand(self, operand: Any, type: Any) -> Any:
        # xDSL would take this for a forward reference, which straight-line code never has.
        if operand.operand_name not in self.ssa_values:
            self.raise_error(f"{operand.span.text} is used but not defined above", operand.span)
        return super().resolve_operand(operand, type)

    def _known_op(self, name: str) -> type[Operation] | None:
        found = self.ctx.get_optional_op(name, dialect_stack=self._parser_state.dialect_stack)
        return None if found is UnregisteredOp else found  # xDSL lists its stand-in as an op.

    def _get_op_by_name(self, name: str) -> type[Operation]:
        """Refuses with every unknown op in the text: one attempt shows all that is missing."""
        if (op_class := self._known_op(name)) is not None:
            return op_class
        here = self._name_start + self._text.startswith('"', self._name_start)
        if not (self._unregistered and self._may_be_opaque(name, here)):
            raise self._unsupported(name, here)
        self._opaque_names.append(name)
        return OpaqueOp

    def _may_be_opaque(self, name: str, offset: int) -> bool:
        """As in MLIR: in generic form, and of no known dialect, where it may be a misspelling."""
        is_generic = self._text[offset - 1 : offset] == '"' and _PLAIN_NAME.fullmatch(name)
        known = (*self.ctx.registered_dialect_names, "tt")
        return bool(is_generic) and name.partition(".")[0] not in known

    def _unknown_ops(self) -> list[re.Match[str]]:
        unknown = [m for m in _OP_NAME.finditer(self._text) if self._known_op(m[1]) is None]
        if self._unregistered:
            return [m for m in unknown if not self._may_be_opaque(m[1], m.start(1))]
        return unknown

    def _unsupported(self, name: str, here: int) -> Error:
        firsts, counts = {name: here}, Counter[str]()
        for match in self._unknown_ops():
            firsts.setdefault(match[1], match.start(1))
            counts[match[1]] += 1
        lines = [f"op '{name}' is not supported"]
        if kind := kind_of(name):
            lines[0] += f": it is {kind}"
        elif self._unregistered and self._text[here - 1 : here] != '"':
            lines[0] += ": only in generic form can an op of an unknown dialect be kept"
        if len(firsts) > 1:
            lines[0] += "; the unsupported ops are:"
            lines += [
                f"  {op}{f' ({kind})' if (kind := kind_of(op)) else ''}: "
                f"{plural(counts[op] or 1, 'use')}, first at {self._piece.locate(offset)}"
                for op, offset in firsts.items()
            ]
        refusal = UnregisteredDialect if self._may_be_opaque(name, here) else Error
        return refusal("\n".join(lines), self._piece.locate(here))

    # Types and constants

    def parse_optional_type(self) -> TypeAttribute | None:
        start = self.pos
        written = _TENSOR_TYPE.match(self._text, start)
        if written and (known := self._tensor_types.get(written[0])) is not None:
            self._resume_from(written.end())
            return known
        parsed = super().parse_optional_type()
        if parsed is not None:
            try:
                with located(self._piece.locate(start)):
                    parsed = check_type(parsed, dynamic=self._dynamic)
            except Error as error:
                # Quantized types come before their ops, which explain more.
                ops = (m for m in self._unknown_ops() if kind_of(m[1]))
                raise next((self._unsupported(m[1], m.start(1)) for m in ops), error) from None
            if written:
                self._tensor_types[written[0]] = parsed
        return parsed

    def _parse_constant_type(self) -> TensorSpec:
        self.parse_punctuation(":", " after the constant")
        if indices := _INDEX_LIST.match(self._text, self.pos):  # As XLA's layout hints are.
            self._resume_from(indices.end())
            return TensorSpec((int(indices[1]),), DType.I64)
        return spec_of(check_type(self.parse_type()))

    def _parse_elided(self, what: str, key: str | None = None) -> DenseAttr:
        """Each is like no other, unless they have one `key`."""
        if not self._elided:
            raise Error(
                f"{what} has no data here; export the file with its weights, "
                "which only tcomp inspect can do without"
            )
        return DenseAttr(dense.Elided(self._parse_constant_type(), key or object()))

    def _parse_builtin_dense_attr(self) -> Any:
        if self._current_token.kind is not MLIRTokenKind.LESS:
            self.raise_error("expected '<' after dense")
        start = self.pos + 1
        end = self._find(">", start)
        self._resume_from(end)
        with located(self._piece.locate(start)):
            if (text := self._text[start : end - 1]) in ("...", "__elided__"):
                return self._parse_elided("this constant")
            return DenseAttr(dense.decode(text, self._parse_constant_type()))

    def _parse_builtin_dense_resource_attr(self) -> Any:
        with located(self._piece.locate(self.pos)):
            with self.in_angle_brackets():
                key = self.parse_identifier_or_str_literal()
            if key not in self._resources:
                return self._parse_elided(f"resource '{key}'", None if key == "__elided__" else key)
            blob = memoryview(dense.from_hex(self._resources[key][2]))[4:]  # After its alignment.
            return DenseAttr(dense.from_bytes(blob, self._parse_constant_type()))

    # Locations

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        if token.kind is MLIRTokenKind.HASH_IDENT and token.text not in self.attribute_aliases:
            if token.text not in self._location_aliases:
                if re.fullmatch(r"#loc\d*", token.text):  # They end a dump, and are often cut off.
                    self._consume_token()
                    return UnknownLoc()
                self.raise_error(f"location alias {token.text} is not defined")
            self._resume_from(self._location_aliases[token.text])
            self.attribute_aliases[token.text] = self.parse_attribute()
            self._resume_from(token.span.start)
        if self.parse_optional_keyword("fused"):
            metadata = None
            if self.parse_optional_punctuation("<"):
                metadata = self.parse_attribute()
                self.parse_punctuation(">")
            parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
            return fused(parts, metadata)
        location = super()._parse_location()
        if self.parse_optional_keyword("to"):  # A range, `"f":3:4 to :9`: keep its start.
            self.parse_optional_integer()
            self.parse_punctuation(":")
            self.parse_integer()
        return location
