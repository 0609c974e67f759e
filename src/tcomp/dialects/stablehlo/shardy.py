"""Shardy's ops.

All but a manual computation are on whole tensors, so even a collective changes no value: it says
how its result is cut. The body of a manual computation is what each device does with its own part.
"""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IntegerAttr, StringAttr, TensorType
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
from tcomp.core.errors import Error, plural
from tcomp.dialects.stablehlo.annotations import Identity
from tcomp.dialects.stablehlo.base import Op, Signature, specs_of
from tcomp.dialects.stablehlo.control import Return
from tcomp.dialects.stablehlo.movement import Constant
from tcomp.dialects.stablehlo.shardings import (
    DeviceMesh,
    DeviceMeshAttr,
    ManualAxesAttr,
    ShardingPerValueAttr,
    TensorSharding,
    TensorShardingAttr,
    parse_axes,
)
from tcomp.dialects.stablehlo.syntax import (
    CustomSyntax,
    Properties,
    Types,
    integer,
    parse_argument,
    parse_clause,
)
from tcomp.ir.syntax import peek


class MeshOp(CustomSyntax):
    name = "sdy.mesh"
    sym_name = prop_def(StringAttr)
    mesh = prop_def(DeviceMeshAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name()
        parser.parse_punctuation("=")
        return cls.create(
            properties={"sym_name": name, "mesh": DeviceMeshAttr(DeviceMesh.read(parser))},
            attributes=parser.parse_optional_attr_dict(),
        )


def meshes_around(op: Operation) -> dict[str, DeviceMesh]:
    """By name, those of the modules that it is in, or that it is. The nearest come first."""
    found: dict[str, DeviceMesh] = {}
    scope: Operation | None = op
    while scope is not None:
        for each in scope.regions[0].ops if scope.name == "builtin.module" else ():
            if isinstance(each, MeshOp):
                found.setdefault(each.sym_name.data, each.mesh.data)
        scope = scope.parent_op()
    return found


def resolved(sharding: TensorSharding, meshes: dict[str, DeviceMesh]) -> TensorSharding:
    """With its mesh in place of that mesh's name."""
    if not isinstance(sharding.mesh, str):
        return sharding
    if sharding.mesh not in meshes:
        raise Error(f"the mesh @{sharding.mesh} is not defined in this module")
    return sharding._replace(mesh=meshes[sharding.mesh])


class ShardyConstantOp(Constant):
    name = "sdy.constant"


def _sharding(name: str, parser: Parser) -> Properties:
    return {name: TensorShardingAttr(TensorSharding.read(parser))}


class Sharded(Identity):
    """Gives its operand, and may say how that is cut."""

    def said(self) -> TensorSharding | None:
        given = (x.data for x in self.properties.values() if isinstance(x, TensorShardingAttr))
        return next(given, None)

    def infer(self) -> list[TensorSpec]:
        if len(self.operands) != 1:
            raise self.error(f"takes 1 operand, got {len(self.operands)}")
        return super().infer()


class Constraint(Sharded):
    sharding = prop_def(TensorShardingAttr)

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        operand = parser.parse_unresolved_operand()
        properties |= _sharding("sharding", parser)
        return [operand]


class ShardingConstraintOp(Constraint):
    name = "sdy.sharding_constraint"


class ReshardOp(Constraint):
    name = "sdy.reshard"


class DataFlowEdgeOp(Sharded):
    name = "sdy.data_flow_edge"
    sharding = opt_prop_def(TensorShardingAttr)

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        operand = parser.parse_unresolved_operand()
        if peek(parser) == "sharding":
            properties |= parse_clause(parser, {"sharding": lambda p: _sharding("sharding", p)})
        return [operand]


class FuncDataFlowEdgeOp(Sharded):
    name = "sdy.func_data_flow_edge"


class PropagationBarrierOp(Sharded):
    name = "sdy.propagation_barrier"
    allowed_direction = opt_prop_def()

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        operand = parser.parse_unresolved_operand()
        parser.parse_keyword("allowed_direction")
        parser.parse_punctuation("=")
        parser.parse_identifier()
        return [operand]


class ShardyCollective(Sharded):
    """Its axes follow from how its operand and its result are cut, so they need not be kept."""

    out_sharding = prop_def(TensorShardingAttr)

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        """`{"x"} %0 out_sharding=<...>`, with `[{"x"}, {}]`, `[{"x"}: 0->1]` or no axes at all."""

        def axes() -> None:
            parse_axes(parser)
            if parser.parse_optional_punctuation(":"):
                parser.parse_integer()
                parser.parse_punctuation("->")
                parser.parse_integer()

        if peek(parser) == "{":
            axes()
        parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, axes)
        operand, key = parser.parse_unresolved_operand(), "out_sharding"
        properties |= parse_clause(parser, {key: lambda p: _sharding(key, p)})
        return [operand]


class ShardyAllGatherOp(ShardyCollective):
    name = "sdy.all_gather"
    gathering_axes = opt_prop_def()


class ShardyAllReduceOp(ShardyCollective):
    name = "sdy.all_reduce"
    reduction_axes = opt_prop_def()


class ShardyAllSliceOp(ShardyCollective):
    name = "sdy.all_slice"
    slicing_axes = opt_prop_def()


class ShardyAllToAllOp(ShardyCollective):
    name = "sdy.all_to_all"
    params = opt_prop_def()


class ShardyCollectivePermuteOp(ShardyCollective):
    name = "sdy.collective_permute"


class ShardyReduceScatterOp(ShardyCollective):
    name = "sdy.reduce_scatter"
    reduce_scatter_axes = opt_prop_def()


class ReplicatedToUnreducedOp(ShardyCollective):
    name = "sdy.replicated_to_unreduced"
    axes = opt_prop_def()


class ShardedToUnreducedOp(ShardyCollective):
    name = "sdy.sharded_to_unreduced"
    axes = opt_prop_def()


class ShardingGroupOp(Op):
    """The values of one group are to be cut alike."""

    name = "sdy.sharding_group"
    input = operand_def(TensorType)
    group_id = prop_def(IntegerAttr)

    @classmethod
    def parse_arguments(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        operand = parser.parse_unresolved_operand()
        properties |= parse_clause(parser, {"group_id": integer("group_id")})
        return [operand]

    @classmethod
    def expand_types(cls, types: Types, count: int) -> tuple[Types, Types]:
        return types, ()

    def infer(self) -> list[TensorSpec]:
        return []


class ShardyReturnOp(Return):
    name = "sdy.return"

    def verify_(self) -> None:
        if self.next_op is not None or not isinstance(self.parent_op(), Computation):
            raise self.error("must be the last op of a computation")


class Computation(Op):
    """Runs its body once, on its operands."""

    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    in_shardings = opt_prop_def(ShardingPerValueAttr)
    out_shardings = opt_prop_def(ShardingPerValueAttr)
    body = region_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        """`[<"name">] (%x) in_shardings=[...] ... manual_axes={...} (%y: T) {...} : TYPE`"""
        named = Properties()
        if peek(parser) == "<":
            with parser.in_angle_brackets():
                named["name"] = StringAttr(parser.parse_str_literal())
        operands = parser.parse_op_args_list()
        for key in ("in_shardings", "out_shardings"):
            if parser.parse_optional_keyword(key):
                parser.parse_punctuation("=")
                named[key] = ShardingPerValueAttr.read(parser)
        if parser.parse_optional_keyword("manual_axes"):
            parser.parse_punctuation("=")
            named["manual_axes"] = ManualAxesAttr(ManualAxesAttr.parse_parameter(parser))
        arguments = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parse_argument(parser)
        )
        body = parser.parse_region(arguments)
        named |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start, signature = parser.pos, parser.parse_function_type()
        takes, gives = signature.inputs.data, signature.outputs.data
        return cls.assemble(parser, operands, takes, gives, named, start, [body])

    @property
    def manual(self) -> tuple[str, ...]:
        """The axes along which the body sees one device's part."""
        return ()

    def shardings(self, key: str, count: int) -> list[TensorSharding]:
        """`in_shardings` or `out_shardings`, with their meshes. Only a manual one needs them."""
        given = self.properties.get(key)
        shardings = given.data if isinstance(given, ShardingPerValueAttr) else ()
        if len(shardings) != count and (shardings or self.manual):
            raise self.error(f"{key} must list {plural(count, 'sharding')}, got {len(shardings)}")
        meshes = meshes_around(self)
        return [resolved(sharding, meshes) for sharding in shardings]

    def local(self, key: str, wholes: Sequence[TensorSpec]) -> list[TensorSpec]:
        """What the body sees of the operands, or gives of the results."""
        parts = []
        for whole, counts in zip(wholes, self._counts(key, wholes), strict=True):
            if any(size % count for size, count in zip(whole.shape, counts, strict=True)):
                raise self.error(f"{whole} cannot be cut evenly in {list(counts)} pieces")
            shape = (size // count for size, count in zip(whole.shape, counts, strict=True))
            parts.append(whole._replace(shape=tuple(shape)))
        return parts

    def whole(self, parts: Sequence[TensorSpec]) -> list[TensorSpec]:
        """The results, from what the body gives."""
        wholes = []
        for part, counts in zip(parts, self._counts("out_shardings", parts), strict=True):
            shape = (size * count for size, count in zip(part.shape, counts, strict=True))
            wholes.append(part._replace(shape=tuple(shape)))
        return wholes

    def _counts(self, key: str, specs: Sequence[TensorSpec]) -> list[Sequence[int]]:
        shardings = self.shardings(key, len(specs))
        if not self.manual:
            return [(1,) * spec.rank for spec in specs]
        counts: list[Sequence[int]] = []
        for sharding, spec in zip(shardings, specs, strict=True):
            self._verify_manual_axes(sharding)
            sharding.tiles(spec.rank)
            counts.append(sharding.along(self.manual).tiles(spec.rank).shape[:-2])
        return counts

    def _verify_manual_axes(self, sharding: TensorSharding) -> None:
        mesh = sharding.devices
        if unknown := [name for name in self.manual if mesh.names and name not in mesh.names]:
            raise self.error(f'the mesh {mesh} has no axis "{unknown[0]}"')
        for dim in sharding.dims:
            are_free = [axis.name not in self.manual for axis in dim.axes]
            if are_free != sorted(are_free):
                raise self.error(f"manual axes must come before free ones, got {dim}")

    def infer(self) -> list[TensorSpec]:
        last = self.body.block.last_op if self.body.blocks else None
        if not isinstance(last, ShardyReturnOp):
            raise self.error("the body must be one block that ends in sdy.return")
        found = Signature(specs_of(self.body.block.args), specs_of(last.operands))
        takes, gives = specs_of(self.inputs), specs_of(self.outputs)
        wanted = Signature(self.local("in_shardings", takes), self.local("out_shardings", gives))
        self.require_signature("the body", found, wanted)
        return gives


class NamedComputationOp(Computation):
    name = "sdy.named_computation"
    label = opt_prop_def(prop_name="name")


class ManualComputationOp(Computation):
    name = "sdy.manual_computation"
    manual_axes = prop_def(ManualAxesAttr)

    @property
    def manual(self) -> tuple[str, ...]:
        return self.manual_axes.data
