"""Round the weights of matmuls to the types that are asked for.

A weight is an operand that comes from a constant or a parameter by reshapes, permutes, slices, cuts
and casts, and at most a broadcast over the batch. If neither operand is one, an argument with no
role counts if it is a matrix on the right. Its name is the argument's, or for a constant the one in
its `loc(...)`, or failing that its line. An argument's `ttcore.weight_dtype` wins over the choice
for every weight, and loses to one that names it.

    matmul(%x, %w)      ->      matmul(%x, bfp.round(%w) {format = "bfp8", weight = "w"})
"""

import warnings
from collections.abc import Mapping
from dataclasses import field

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, SSAValue

from tcomp.core import blockfloat
from tcomp.core.dtypes import Array, DType, convert
from tcomp.core.errors import Error
from tcomp.core.options import EVERY_WEIGHT
from tcomp.dialects import bfp, ttir
from tcomp.dialects.ops.base import TensorOp
from tcomp.dialects.ttcore import PACKINGS, WEIGHT_DTYPE, Role, is_weight, role_of
from tcomp.ir.attributes import plain
from tcomp.ir.functions import argument_attribute, input_names, programs
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import WANTED, ShardingAttr, sharding_in
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rebuilt, replace_op, rewrite
from tcomp.ir.types import spec_of, tensor_type
from tcomp.ir.walk import ops_in
from tcomp.layout.mesh import MeshSharding
from tcomp.transforms.common.reshaping import cast
from tcomp.transforms.ttir.evaluation import constant, evaluated
from tcomp.transforms.ttir.weight_patterns import closest_pattern, require_named

_MOVES = (ttir.PermuteOp, ttir.TransposeOp, ttir.ReshapeOp, ttir.SqueezeOp, ttir.UnsqueezeOp)
_ON_A_MESH = (ttir.Boundary, ttir.ShardingConstraintOp, ttir.MeshPartitionOp, ttir.AllGatherOp)
_STEPS = (*_MOVES, *_ON_A_MESH, ttir.SliceStaticOp, ttir.TypecastOp)
_MATMULS = (ttir.MatmulOp, ttir.LinearOp, ttir.DotGeneralOp)
_MARKS = PACKINGS | {"bf16": "bf16", "f32": "f32"}


class RoundWeights(Pass):
    name = "ttir-round-weights"

    choices: Mapping[str, str] = field(default_factory=dict)
    """By name or by pattern. A name wins, and then the longest pattern."""
    obey_marks: bool = True

    def run(self, module: ModuleOp) -> None:
        names = [name for function in programs(module) for name in self._round(function)]
        require_named("weight", names, (key for key in self.choices if key != EVERY_WEIGHT))
        if self.choices and not names:
            reason = "no matmul outside a loop or a branch has a weight"
            warnings.warn(f"--weight-dtype changes nothing: {reason}", stacklevel=1)

    def _choice(self, name: str, marked: str | None) -> str | None:
        key = closest_pattern(name, self.choices) or EVERY_WEIGHT
        return marked if marked and key == EVERY_WEIGHT else self.choices.get(key)

    def _round(self, function: FuncOp) -> list[str]:
        names, arguments, done = [], input_names(function), dict[SSAValue, SSAValue]()
        marked = marked_dtypes(function) if self.obey_marks else {}
        for op in ops_in(function.body.block):
            if not isinstance(op, _MATMULS):
                continue
            for position, may_guess in ((1, False), (0, False), (1, True)):
                weight = _unbatched(operand := op.operands[position])
                if (name := _name_of(weight, function, arguments, may_guess)) is None:
                    continue
                names.append(name)
                emit = Emitter.before(op)
                if weight not in done:
                    choice = self._choice(name, marked.get(_path_to(weight)[0]))
                    done[weight] = _rounded(emit, weight, choice, name)
                if isinstance(repeat := operand.owner, ttir.BroadcastOp) and weight is not operand:
                    repeated = _as_type(operand, spec_of(done[weight]).dtype)
                    op.operands[position] = emit(rebuilt(repeat, [done[weight]], repeated))
                else:
                    op.operands[position] = done[weight]
                if spec_of(done[weight]).dtype is not spec_of(weight).dtype:
                    _widen(op, emit)
                break
        return names


def marked_dtypes(function: FuncOp) -> dict[SSAValue, str]:
    """The type that `ttcore.weight_dtype` gives each argument that has one."""
    found: dict[SSAValue, str] = {}
    for i, argument in enumerate(function.args):
        if (written := argument_attribute(function, i, WEIGHT_DTYPE)) is None:
            continue
        if not isinstance(written, StringAttr) or written.data not in _MARKS:
            message = f"{WEIGHT_DTYPE} is {', '.join(_MARKS)}, got {written}"
            raise Error(message, location_of(argument) or location_of(function))
        found[argument] = _MARKS[written.data]
    return found


def _unbatched(value: SSAValue) -> SSAValue:
    """The matrices before a broadcast over the batch, so that each is stored once."""
    op = value.owner
    if isinstance(op, ttir.BroadcastOp) and spec_of(op.input).shape[-2:] == op.spec.shape[-2:]:
        return op.input
    return value


def _path_to(value: SSAValue) -> tuple[SSAValue, list[TensorOp]]:
    """Where the value's elements come from, and the ops that bring them, in order."""
    path: list[TensorOp] = []
    while isinstance(op := value.owner, _STEPS):
        path.insert(0, op)
        value = op.operands[0]
    return value, path


def _name_of(
    value: SSAValue, function: FuncOp, arguments: list[str], may_guess: bool
) -> str | None:
    source, _ = _path_to(value)
    if spec_of(value).rank < 2 or not spec_of(value).dtype.is_float or not spec_of(value).size:
        return None
    if isinstance(source, BlockArgument):
        unmarked = role_of(function, source.index) is Role.DEFAULT and spec_of(source).rank == 2
        typed = argument_attribute(function, source.index, WEIGHT_DTYPE) is not None
        counts = is_weight(function, source.index) or typed or (unmarked and may_guess)
        return arguments[source.index] if counts else None
    if isinstance(source.owner, ttir.ConstantOp) and (place := location_of(source.owner)):
        return place.origin or f"{place.file}:{place.line}"
    return None


def _rounded(emit: Emitter, weight: SSAValue, choice: str | None, name: str) -> SSAValue:
    dtype = spec_of(weight).dtype
    if choice == "bf16":
        return cast(emit, cast(emit, weight, DType.BF16), dtype)
    if choice not in blockfloat.FORMATS:
        return weight
    single = weight if dtype is DType.BF16 else cast(emit, weight, DType.F32)
    rounded = emit(bfp.RoundOp(single, choice, name))
    return rounded if dtype is DType.F16 else cast(emit, rounded, dtype)


def _widen(op: TensorOp, emit: Emitter) -> None:
    """f16 does not hold every block float, so a cast to it would keep the weight unpacked."""
    operands = [cast(emit, operand, DType.F32) for operand in op.operands]
    wide = emit(rebuilt(op, operands, _as_type(op.result, DType.F32)))
    replace_op(op, cast(emit, wide, op.spec.dtype))


def _as_type(value: SSAValue, dtype: DType) -> Attribute:
    return tensor_type(spec_of(value)._replace(dtype=dtype))


class FoldRoundedWeights(Pass):
    """Round each constant weight now, so that the binary holds it packed."""

    name = "ttir-fold-rounded-weights"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, {bfp.RoundOp: _fold})


def _fold(op: bfp.RoundOp, emit: Emitter) -> None:
    source, path = _path_to(op.input)

    def rounded(values: Array) -> Array:
        for step in path:
            values = convert(evaluated(step, values), step.spec.dtype)
        return convert(blockfloat.rounded(values, op.format.data), op.spec.dtype)

    if not isinstance(weight := source.owner, ttir.ConstantOp):
        return
    if any(isinstance(step, _ON_A_MESH) for step in path):
        return  # Each chip rounds its part at load.
    marks = {}
    if wanted := sharding_in(weight.attributes, WANTED):
        if (moved := _moved(wanted, path)) is None:
            return  # It is then cut first, and each chip rounds its part at load.
        marks[WANTED] = ShardingAttr(moved)
    how = op.format.data, *((x.name, x.spec, *sorted(x.properties.items())) for x in path)
    elements = weight.value.data.mapped(rounded, op.spec, how)
    op.operands[0] = folded = constant(Emitter(emit.point, weight.location), elements)
    folded.owner.attributes.update(marks)  # type: ignore[union-attr]


def _moved(sharding: MeshSharding, path: list[TensorOp]) -> MeshSharding | None:
    """The same cut, after permutes and casts. None after any other step."""
    for step in path:
        if isinstance(step, ttir.PermuteOp):
            sharding = sharding.permuted(plain(step.permutation))
        elif isinstance(step, ttir.TransposeOp):
            sharding = sharding.permuted(step.permutation())
        elif not isinstance(step, ttir.TypecastOp):
            return None
    return sharding
