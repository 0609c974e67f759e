"""Every way to write a sharding, as Shardy's ops. Inlining would lose some, so this comes first.

Afterwards, only these say how a tensor is cut, and none names a mesh by its symbol:
`sdy.sharding_constraint`, Shardy's collectives, `sdy.manual_computation`, and an `sdy.sharding` on
a program's arguments and results, or on one of GSPMD's boundaries, where it is of the whole side.

    %1 = stablehlo.negate %0 {mhlo.sharding = "{devices=[2]0,1}"}

    %a = stablehlo.negate %0
    %1 = sdy.sharding_constraint %a <mesh<["0"=2], device_ids=[0, 1]>, [{"0"}]>
"""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, ModuleOp, StringAttr
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.parser import Parser
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import ParseError

from tcomp.core.errors import Error, located, plural
from tcomp.dialects import stablehlo
from tcomp.dialects.stablehlo import DeviceMesh, TensorSharding, TensorShardingAttr
from tcomp.ir.functions import (
    Marks,
    argument_marks,
    functions,
    is_public,
    mark_argument,
    mark_result,
    outline,
    result_marks,
    return_of,
)
from tcomp.ir.locations import location_of
from tcomp.ir.rewrite import Emitter, users
from tcomp.ir.types import is_tensor, spec_of
from tcomp.ir.verify import verify_op
from tcomp.ir.walk import walk
from tcomp.transforms.stablehlo import gspmd

AttrT = TypeVar("AttrT", bound=Attribute)
Meshes = dict[str, DeviceMesh]

SHARDY, _GSPMD, _FRONTEND = "sdy.sharding", "mhlo.sharding", "mhlo.frontend_attributes"
_SPELLINGS = (SHARDY, _GSPMD, _FRONTEND)
_ABOUT_SHARDINGS = (
    stablehlo.Sharded,
    stablehlo.Computation,
    stablehlo.CustomCallOp,
    stablehlo.CompositeOp,
    CallOp,
)
"""These may be, even with no attribute but their properties."""


def spell_out(module: ModuleOp, whole: Collection[FuncOp]) -> None:
    """Only the ports of the functions in `whole` are read."""
    for scope in (module, *outline(module)):
        if isinstance(scope, ModuleOp):
            with located(location_of(scope)):
                _declare_meshes(scope)
    for function in functions(module):
        meshes = stablehlo.meshes_around(function)
        if function in whole:
            with located(location_of(function)):
                _ports(function, meshes)
        for op in walk(function)[1:]:
            if op.parent is not None and (op.attributes or isinstance(op, _ABOUT_SHARDINGS)):
                with located(location_of(op)):
                    _op(op, meshes)


def said_of(marks: Marks) -> TensorSharding | None:
    """For a port or a boundary, once it has been spelt out."""
    return given.data if isinstance(given := marks.get(SHARDY), TensorShardingAttr) else None


def said_where_made(value: SSAValue) -> TensorSharding | None:
    """By the argument that it is, or the constraint that gives it."""
    if isinstance(value, BlockArgument) and isinstance(owner := value.block.parent_op(), FuncOp):
        return said_of(argument_marks(owner, value.index))
    return value.owner.said() if isinstance(value.owner, stablehlo.Sharded) else None


def constrained(emit: Emitter, value: SSAValue, sharding: TensorSharding | None) -> SSAValue:
    if sharding is None or not is_tensor(value):
        return value
    sharding.tiles(spec_of(value).rank)
    properties = {"sharding": TensorShardingAttr(sharding)}
    kind = stablehlo.ShardingConstraintOp
    return emit(kind.create(operands=[value], result_types=[value.type], properties=properties))


def constrain(value: SSAValue, sharding: TensorSharding | None, place: Operation) -> None:
    """For all its uses."""
    owner = value.owner
    point = InsertPoint.at_start(owner) if isinstance(owner, Block) else InsertPoint.after(owner)
    if (cut := constrained(Emitter(point, place.location), value, sharding)) is not value:
        value.replace_uses_with_if(cut, lambda use: use.operation is not cut.owner)


def _ports(function: FuncOp, meshes: Meshes) -> None:
    """A private function's become constraints."""
    end, is_program = return_of(function), is_public(function)

    def mark(value: SSAValue, sharding: TensorSharding | None) -> dict[str, Attribute | None]:
        if sharding:
            sharding.tiles(spec_of(value).rank)
        return {_GSPMD: None, SHARDY: sharding and TensorShardingAttr(sharding)}

    for index, argument in enumerate(function.args):
        for sharding in _said(argument_marks(function, index), 1, meshes):
            mark_argument(function, index, mark(argument, sharding if is_program else None))
            constrain(argument, None if is_program else sharding, function)
    for index, value in enumerate(end.operands):
        leaves = _leaves(value)
        shardings = _said(result_marks(function, index), len(leaves), meshes)
        if shardings and is_program and is_tensor(value):
            mark_result(function, index, mark(value, shardings[0]))
            continue
        for leaf, sharding in zip(leaves, shardings, strict=False):
            constrain(leaf, sharding, function)


def _leaves(value: SSAValue) -> list[SSAValue]:
    if not isinstance(value.owner, stablehlo.TupleOp):
        return [value]
    return [leaf for part in value.owner.operands for leaf in _leaves(part)]


def _op(op: Operation, meshes: Meshes) -> None:
    target = op.target if isinstance(op, stablehlo.CustomCallOp) else None
    if target in (stablehlo.GLOBAL_TO_LOCAL, stablehlo.LOCAL_TO_GLOBAL):
        return
    if isinstance(op, CallOp) and "xla.sdy.manual_computation_body" in op.callee.string_value():
        op = _manual_computation(op)
    if isinstance(op, stablehlo.Computation):
        _computation(op)
    elif isinstance(op, stablehlo.Sharded):
        _sharded(op, meshes)
    elif isinstance(op, stablehlo.CompositeOp) and op.label.data == "sdy.all_slice":
        _all_slice(op, meshes)
    elif target == stablehlo.SHARDING_GROUP:
        _group(op)
    elif target in stablehlo.BOUNDARIES:
        _boundary(op, meshes, target)
    elif any(key in op.attributes for key in _SPELLINGS):
        values = [leaf for result in op.results for leaf in _leaves(result)]
        shardings = _said(op.attributes, len(values), meshes, _open_dims(op)) if values else []
        op.attributes.pop(SHARDY, None)
        op.attributes.pop(_GSPMD, None)
        if not shardings and '"' in _frontend(op.attributes).get("xla.sdy.sharding", ""):
            reason = "this sharding is not followed, since the module defines no mesh"
            warnings.warn(f"{location_of(op)}: {reason}", stacklevel=1)
        if target in stablehlo.CONSTRAINTS:
            pairs = zip(op.operands, shardings or [None] * len(values), strict=True)
            _replace(op, [constrained(Emitter.before(op), *pair) for pair in pairs])
            return
        for value, sharding in zip(values, shardings, strict=False):
            constrain(value, sharding, op)


def _replace(op: Operation, values: Sequence[SSAValue]) -> None:
    Rewriter.replace_op(op, [], values)


def _sharded(op: stablehlo.Sharded, meshes: Meshes) -> None:
    sharding = (said := op.said()) and stablehlo.resolved(said, meshes)
    if sharding and isinstance(op, stablehlo.ShardyCollective):
        op.out_sharding = TensorShardingAttr(sharding)
    elif isinstance(op, stablehlo.ShardingConstraintOp) and not op.results[0].uses:
        constrain(op.operands[0], sharding, op)  # Shardy then takes it for the operand's own.
        Rewriter.erase_op(op)
    else:
        _replace(op, [constrained(Emitter.before(op), op.operands[0], sharding)])


def _computation(op: stablehlo.Computation) -> None:
    """With no manual axis, its shardings are those of whole values."""
    for key, values in ("in_shardings", op.body.block.args), ("out_shardings", op.results):
        shardings = op.shardings(key, len(values))
        op.properties[key] = stablehlo.ShardingPerValueAttr(tuple(shardings if op.manual else ()))
        for value, sharding in zip(values, () if op.manual else shardings, strict=False):
            constrain(value, sharding, op)


def _all_slice(op: stablehlo.CompositeOp, meshes: Meshes) -> None:
    """tt-mlir's cut of a tensor that every chip has. Its decomposition would send the pieces."""
    given = op.composite_attributes
    said = given.data.get("out_sharding") if isinstance(given, DictionaryAttr) else None
    if isinstance(said, TensorShardingAttr) and len(op.operands) == len(op.results) == 1:
        sharding = stablehlo.resolved(said.data, meshes)._replace(unreduced=())
        boundary = stablehlo.CustomCallOp.create(
            operands=op.operands,
            result_types=op.result_types,
            properties={"call_target_name": StringAttr(stablehlo.TO_SHARDS)},
            attributes={SHARDY: TensorShardingAttr(sharding)},
        )
        _replace(op, [Emitter.before(op)(boundary)])


def _group(op: Operation) -> None:
    number = _frontend(op.attributes).get("xla.sdy.sharding_group_id", "")
    properties = {"group_id": _parsed(number, IntegerAttr)}
    group = stablehlo.ShardingGroupOp.create(operands=op.operands, properties=properties)
    Emitter.before(op).insert(group)
    verify_op(group)
    Rewriter.erase_op(op)


def _boundary(op: Operation, meshes: Meshes, target: str) -> None:
    """Towards the shards, it is the operand that says how it is cut."""
    if target == stablehlo.TO_WHOLE:
        sharding = next(iter(_said(op.attributes, 1, meshes)), None)
    else:
        sharding = said_where_made(op.operands[0])
    op.attributes.pop(_GSPMD, None)
    if sharding:
        op.attributes[SHARDY] = TensorShardingAttr(sharding)


def _manual_computation(call: CallOp) -> Operation:
    """XLA passes one as a call between two custom calls, with its attributes on any of them."""

    def is_call_of(op: object, target: str) -> bool:
        return isinstance(op, stablehlo.CustomCallOp) and op.target == target

    before = [x.owner for x in call.operands if is_call_of(x.owner, stablehlo.GLOBAL_TO_LOCAL)]
    after = [x for y in call.results for x in users(y) if is_call_of(x, stablehlo.LOCAL_TO_GLOBAL)]
    around = [op for op in (*before[:1], *after[:1]) if isinstance(op, Operation)]
    first, last = around[0] if before else None, around[-1] if after else None
    if (list(first.results) if first else [], list(last.operands) if last else []) != (
        list(call.operands),
        list(call.results),
    ):
        raise Error(
            f"the body of a manual computation must stand between @{stablehlo.GLOBAL_TO_LOCAL} "
            f"and @{stablehlo.LOCAL_TO_GLOBAL}"
        )
    said = {key: text for op in (call, *around) for key, text in _frontend(op.attributes).items()}
    axes = said.get("xla.sdy.manual_axes", "#sdy<manual_axes{}>")
    properties: dict[str, Attribute] = {"manual_axes": _parsed(axes, stablehlo.ManualAxesAttr)}
    for key in ("in_shardings", "out_shardings"):
        if text := said.get(f"xla.sdy.{key}"):
            properties[key] = _parsed(text, stablehlo.ShardingPerValueAttr)
    body = Block(arg_types=call.operand_types)
    inner = CallOp(call.callee, body.args, call.result_types)
    for op in (inner, stablehlo.ShardyReturnOp.create(operands=inner.results)):
        Emitter(InsertPoint.at_end(body), call.location).insert(op)
    computation = stablehlo.ManualComputationOp.create(
        operands=first.operands if first else (),
        result_types=last.result_types if last else (),
        properties=properties,
        regions=[Region(body)],
    )
    Emitter.before(call).insert(computation)
    verify_op(computation)
    if last:
        _replace(last, computation.results)
    Rewriter.erase_op(call, safe_erase=False)
    if first and not any(result.uses for result in first.results):
        Rewriter.erase_op(first)
    return computation


def _said(
    attributes: Marks, count: int, meshes: Meshes, open_dims: Sequence[int] = ()
) -> Sequence[TensorSharding | None]:
    """Of `count` values, or none at all. XLA writes GSPMD's spelling beside Shardy's."""
    given, kinds = attributes.get(SHARDY), (TensorShardingAttr, stablehlo.ShardingPerValueAttr)
    if given is None and meshes and (text := _frontend(attributes).get("xla.sdy.sharding")):
        given = _parsed(_with_axis_names(text, meshes), *kinds)
    shardings: Sequence[TensorSharding | None]
    if isinstance(given, kinds):
        listed = [given.data] if isinstance(given, TensorShardingAttr) else given.data
        shardings = [stablehlo.resolved(sharding, meshes) for sharding in listed]
    elif given is not None:
        raise Error(f"{SHARDY} must be a sharding, got {given}")
    elif isinstance(written := attributes.get(_GSPMD), StringAttr):
        shardings = gspmd.parse(written.data, open_dims)
        shardings = list(shardings) * (count if len(shardings) == 1 else 1)
    else:
        return []
    if shardings and len(shardings) != count:
        raise Error(f"expected {plural(count, 'sharding')}, got {len(shardings)}")
    return shardings


def _open_dims(op: Operation) -> list[int]:
    config = op.properties.get("backend_config")
    listed = isinstance(config, StringAttr) and re.search(r"unspecified_dims=\[(.*)\]", config.data)
    return list(map(int, re.findall(r"\d{1,9}", listed[1]))) if listed else []


def _frontend(attributes: Marks) -> Mapping[str, str]:
    entries = given.data if isinstance(given := attributes.get(_FRONTEND), DictionaryAttr) else {}
    return {key: value.data for key, value in entries.items() if isinstance(value, StringAttr)}


def _with_axis_names(text: str, meshes: Meshes) -> str:
    """tt-xla numbers the axes of the first mesh, from which torch-xla leaves out one of size 1."""
    names = next(iter(meshes.values())).names
    for index, name in enumerate(names * 2 if len(names) == 1 else names):
        text = text.replace(f'"mesh_idx_{index}"', str(StringAttr(name)))
    return text


def _parsed(text: str, *kinds: type[AttrT]) -> AttrT:
    """An attribute that was passed as a string. Until 2025, its quotes were escaped twice."""
    context = Context()
    context.load_dialect(stablehlo.Shardy)
    with suppress(ParseError):
        if isinstance(found := Parser(context, text.replace('\\"', '"')).parse_attribute(), kinds):
            return found
    raise Error(f"cannot read the frontend attribute {text[:200]!r}")


def _declare_meshes(module: ModuleOp) -> None:
    if not (text := _frontend(module.attributes).get("xla.sdy.meshes")):
        return
    emit = Emitter(InsertPoint.at_end(module.body.block), module.location)
    known = stablehlo.meshes_around(module)
    for name, mesh in _parsed(text, DictionaryAttr).data.items():
        if name not in known:
            op = stablehlo.MeshOp.create(properties={"sym_name": StringAttr(name), "mesh": mesh})
            emit.insert(op)
            verify_op(op)
