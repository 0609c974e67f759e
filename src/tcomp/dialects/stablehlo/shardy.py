"""Shardy's ops, as far as one device can mean them.

A sharding of a whole tensor changes no value, so it is ignored on any mesh. A manual computation
is what each device does with its own part, and only a mesh of one device has the whole.
"""

import math
import re
from typing import Self

from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import Operation
from xdsl.irdl import (
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser, UnresolvedOperand

from tcomp.core.dtypes import TensorSpec
from tcomp.dialects.stablehlo.annotations import Identity
from tcomp.dialects.stablehlo.base import Op, Signature, specs_of
from tcomp.dialects.stablehlo.control import Return
from tcomp.dialects.stablehlo.movement import Constant
from tcomp.dialects.stablehlo.syntax import (
    CustomSyntax,
    Properties,
    Types,
    parse_argument,
    skip_angle_brackets,
)
from tcomp.ir.syntax import parse_bracketed_text, peek


class ShardyConstantOp(Constant):
    name = "sdy.constant"


class Sharded(Identity):
    """One device holds the whole tensor, however it is said to be sharded."""

    sharding = opt_prop_def()

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        operand = parser.parse_unresolved_operand()
        skip_angle_brackets(parser)
        return [operand]


class ShardingConstraintOp(Sharded):
    name = "sdy.sharding_constraint"


class ReshardOp(Sharded):
    name = "sdy.reshard"


def _parse_hinted(parser: Parser, hint: str) -> list[UnresolvedOperand]:
    """`%x hint=VALUE`, where the value only steers the spread of shardings."""
    operand = parser.parse_unresolved_operand()
    parser.parse_keyword(hint)
    parser.parse_punctuation("=")
    if parser.parse_optional_identifier() is None:
        parser.parse_integer()
    return [operand]


class PropagationBarrierOp(Identity):
    name = "sdy.propagation_barrier"
    allowed_direction = opt_prop_def()

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        return _parse_hinted(parser, "allowed_direction")


class ShardingGroupOp(Op):
    name = "sdy.sharding_group"
    input = operand_def(TensorType)
    group_id = opt_prop_def()

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        return _parse_hinted(parser, "group_id")

    @classmethod
    def expand_types(cls, types: Types, count: int) -> tuple[Types, Types]:
        return types, ()

    def infer(self) -> list[TensorSpec]:
        return []


class MeshOp(CustomSyntax):
    name = "sdy.mesh"
    sym_name = prop_def(StringAttr)
    mesh = opt_prop_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name()
        parser.parse_punctuation("=")
        if peek(parser) != "<":
            parser.raise_error("expected '<'")
        mesh = StringAttr(parse_bracketed_text(parser).replace('"', "'"))
        return cls.create(
            properties={"sym_name": name, "mesh": mesh},
            attributes=parser.parse_optional_attr_dict(),
        )


def _devices(mesh: object) -> int:
    """Of all the axes that a text names.

    >>> _devices('<["x"=2, "y"=4], device_ids=[...]>')
    8
    """
    return math.prod(int(size) for size in re.findall(r"""["']\s*=\s*(\d{1,9})""", str(mesh)))


class ShardyReturnOp(Return):
    name = "sdy.return"

    def verify_(self) -> None:
        if self.next_op is not None or not isinstance(self.parent_op(), Computation):
            raise self.error("must be the last op of a computation")


class Computation(Op):
    """Runs its body once, on its operands."""

    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    in_shardings = opt_prop_def()
    out_shardings = opt_prop_def()
    body = region_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """`[<"name">] (%x) in_shardings=[...] ... manual_axes={...} (%y: T) {...} : TYPE`"""
        if peek(parser) == "<":
            skip_angle_brackets(parser)
        operands, named = parser.parse_op_args_list(), Properties()

        def shardings(key: str) -> None:
            if parser.parse_optional_keyword(key):
                parser.parse_punctuation("=")
                texts = parser.parse_comma_separated_list(
                    parser.Delimiter.SQUARE, lambda: parse_bracketed_text(parser)
                )
                named[key] = StringAttr(" ".join(texts).replace('"', "'"))

        shardings("in_shardings")
        shardings("out_shardings")
        if parser.parse_optional_keyword("manual_axes"):
            parser.parse_punctuation("=")
            parser.parse_comma_separated_list(parser.Delimiter.BRACES, parser.parse_str_literal)
        arguments = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parse_argument(parser)
        )
        body = parser.parse_region(arguments)
        named |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start, signature = parser.pos, parser.parse_function_type()
        takes, gives = signature.inputs.data, signature.outputs.data
        return cls.assemble(parser, operands, takes, gives, named, start, [body])

    def infer(self) -> list[TensorSpec]:
        last = self.body.block.last_op if self.body.blocks else None
        if not isinstance(last, ShardyReturnOp):
            raise self.error("the body must be one block that ends in sdy.return")
        found = Signature(specs_of(self.body.block.args), specs_of(last.operands))
        wanted = Signature(specs_of(self.inputs), specs_of(self.outputs))
        self.require_signature("the body", found, wanted)
        return wanted.gives


class NamedComputationOp(Computation):
    name = "sdy.named_computation"
    label = opt_prop_def(prop_name="name")


class ManualComputationOp(Computation):
    name = "sdy.manual_computation"
    manual_axes = opt_prop_def()

    def infer(self) -> list[TensorSpec]:
        shardings = f"{self.in_shardings} {self.out_shardings}"
        names = set(re.findall(r"@([\w$.-]+)", shardings))
        meshes = [mesh.mesh for mesh in _meshes_around(self) if mesh.sym_name.data in names]
        if (count := max(map(_devices, [shardings, *meshes]))) > 1:
            raise self.error(f"its mesh has {count} devices, and tcomp compiles for one")
        return super().infer()


def _meshes_around(op: Operation) -> list[MeshOp]:
    if (parent := op.parent_op()) is None or op.parent is None:
        return []
    return [each for each in op.parent.ops if isinstance(each, MeshOp)] + _meshes_around(parent)
