"""Make a dynamic StableHLO module static, given the shapes of its programs' arguments.

Needs: ops that fit their definitions; their shapes are verified here. Guarantees: no `?` is left.

Shapes flow forwards through each op's own rule, and arithmetic on sizes is folded on the way. A
function is copied for each set of shapes and sizes that it is called with. For `%x : 2x3xf32`:

    %0 = get_dimension_size %x, dim = 0
    %1 = reshape %0 : 1xi32                    ->    %1 = constant [2]
    %2 = dynamic_iota %1 : ?xi32                     %2 = dynamic_iota %1 : 2xi32
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import count
from typing import Any, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    TupleType,
)
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from tcomp.core import limits
from tcomp.core.dtypes import Array, Shape, TensorSpec
from tcomp.core.errors import located, plural
from tcomp.dialects import stablehlo
from tcomp.ir.attributes import plain
from tcomp.ir.definition import copied
from tcomp.ir.functions import functions, siblings
from tcomp.ir.locations import location_of
from tcomp.ir.rewrite import Emitter, retype
from tcomp.ir.types import is_dynamic, spec_of, tensor_type
from tcomp.ir.verify import error_at, verify_definition, verify_op
from tcomp.ir.walk import ops_in, walk
from tcomp.transforms.stablehlo.sizes import constant, constant_of, folded, shape_given
from tcomp.transforms.stablehlo.symbolic import made_static

_CALLEES: dict[type[Operation], str] = {CallOp: "callee", stablehlo.CompositeOp: "decomposition"}


def refine(module: ModuleOp, shapes: Mapping[FuncOp, Sequence[Shape]]) -> None:
    """`shapes` has those of each program's arguments."""
    originals, copies = list(functions(module)), _Copies()
    for program, given in shapes.items():
        specs = (spec_of(x)._replace(shape=s) for x, s in zip(program.args, given, strict=True))
        types = list(map(tensor_type, specs))
        copies.make(program, program.sym_name.data, types, [None] * len(types))
    for function in originals:
        Rewriter.erase_op(function)


class _Copies:
    def __init__(self) -> None:
        self._made: dict[Hashable, FuncOp] = {}
        self._symbols: dict[Block | None, dict[str, FuncOp]] = {}
        """For each module, its functions as they were written, and the copies that are called."""
        self._callers: list[FuncOp] = []
        self._numbers, self._ops = count(), 0

    def make(
        self, function: FuncOp, name: str, types: Sequence[Attribute], sizes: Sequence[Array | None]
    ) -> FuncOp:
        """A static copy. `sizes` has the value of each argument that is known."""
        self._ops += len(walk(function))
        if self._ops > limits.OPS:
            raise error_at(function, f"made static, it would pass the limit of {limits.OPS:,} ops")
        if (end := function.get_return_op()) is None:
            raise error_at(function, "the body must be one block that ends in a return")
        if function.parent not in self._symbols:
            self._symbols[function.parent] = siblings(function)
        copy = copied(function, {})
        copy.sym_name = StringAttr(name)
        Rewriter.insert_op(copy, InsertPoint.before(function))
        for own, argument in zip(function.args, copy.args, strict=True):
            argument.location = own.location
        self._callers.append(function)
        self._region(copy, copy.body, types, sizes)
        self._callers.pop()
        copy.update_function_type()
        with located(location_of(end)):
            _require_fit(end, "result", function.function_type.outputs.data, _returned(copy.body))
        return copy

    def _region(
        self,
        op: Operation,
        region: Region,
        types: Sequence[Attribute],
        sizes: Sequence[Array | None],
    ) -> None:
        if (block := region.first_block) is None:
            return
        _give_types(op, "argument", block.args, types)
        for argument, array in zip(block.args, sizes, strict=True):
            _give_value(argument, array, Emitter(InsertPoint.at_start(block), op.location))
        for inner in ops_in(block):
            with located(location_of(inner)):
                self._op(inner)
        for inner in reversed(ops_in(block)):
            if isinstance(inner, stablehlo.Constant) and not inner.result.uses:
                Rewriter.erase_op(inner)

    def _op(self, op: Operation) -> None:
        if type(op) in _CALLEES:
            self._call(op, _CALLEES[type(op)])
            return
        if isinstance(op, stablehlo.CustomCallOp):
            if (static := made_static(op)) is None:
                return
            verify_definition(op := static)
        for region in op.regions:
            self._region(op, region, *_arguments(op, region))
        if any(map(is_dynamic, op.result_types)):
            _give_types(op, "result", op.results, _result_types(op))
        if isinstance(op, stablehlo.Op):
            verify_op(op)
        if isinstance(op, stablehlo.OneResult) and (array := folded(op)) is not None:
            _give_value(op.result, array, Emitter.before(op))
            Rewriter.erase_op(op)

    def _call(self, op: Operation, key: str) -> None:
        symbols, reference = self._symbols[self._callers[-1].parent], op.properties.get(key)
        name = reference.string_value() if isinstance(reference, SymbolRefAttr) else ""
        if (callee := symbols.get(name)) is None or callee.is_declaration:
            raise error_at(op, f"@{name} is not defined in this module")
        if callee in self._callers:
            raise error_at(op, f"recursion is not supported, but @{name} comes to call itself")
        if len(self._callers) > limits.NESTING:
            raise error_at(op, f"calls are nested past the limit of {limits.NESTING}")
        types, sizes = op.operand_types, list(map(constant_of, op.operands))
        use = (callee, *types, *(None if array is None else array.tobytes() for array in sizes))
        if use not in self._made:
            fresh = next(each for n in self._numbers if (each := f"{name}_{n}") not in symbols)
            self._made[use] = symbols[fresh] = self.make(callee, fresh, types, sizes)
            self._made[use].sym_visibility = StringAttr("private")
        made = self._made[use]
        op.properties[key] = SymbolRefAttr(made.sym_name)
        _give_types(op, "result", op.results, _returned(made.body))
        for result, value in zip(op.results, _end(made.body).operands, strict=True):
            _give_value(result, constant_of(value), Emitter.before(op))


def _end(region: Region) -> Operation:
    assert region.block.last_op is not None
    return region.block.last_op


def _returned(region: Region) -> Sequence[Attribute]:
    return _end(region).operand_types


def _arguments(op: Operation, region: Region) -> tuple[Sequence[Attribute], Sequence[Array | None]]:
    """The types of a region's arguments, and the values of those that are known."""
    types = region.block.arg_types if region.blocks else ()
    match op:
        case stablehlo.Computation():
            parts = op.local("in_shardings", stablehlo.specs_of(op.operands))
            pairs = zip(op.operands, parts, strict=True)
            sizes = [constant_of(x) if spec_of(x) == part else None for x, part in pairs]
            return list(map(tensor_type, parts)), sizes
        case stablehlo.WhileOp():
            kept = _invariant(op)
            sizes = [constant_of(x) if i in kept else None for i, x in enumerate(op.operands)]
            return op.operand_types, sizes
        case stablehlo.ScanOp():
            steps = (_without(spec_of(x), op.axis("dimension", spec_of(x).rank)) for x in op.inputs)
            types = (*map(tensor_type, steps), *(x.type for x in op.inits))
    return types, [None] * len(types)


def _invariant(loop: stablehlo.WhileOp) -> set[int]:
    """The positions of the carried values that the body gives back, or sets to their first."""
    if (body := loop.body.first_block) is None or body.last_op is None:
        return set()
    rows = enumerate(zip(body.last_op.operands, body.args, loop.operands, strict=False))
    return {i for i, (given, taken, first) in rows if given in (taken, first)}


def _without(spec: TensorSpec, axis: int) -> TensorSpec:
    return spec._replace(shape=spec.shape[:axis] + spec.shape[axis + 1 :])


def _result_types(op: Operation) -> Sequence[Attribute]:
    match op:
        case stablehlo.TupleOp():
            return [TupleType(cast(Any, op.operand_types))]
        case stablehlo.GetTupleElementOp() if isinstance(whole := op.operand.type, TupleType):
            return whole.types.data[plain(op.index) :][:1]
        case stablehlo.Computation() if op.body.blocks and op.body.block.ops:
            specs = op.whole(stablehlo.specs_of(_returned(op.body)))
        case stablehlo.ScanOp() if op.inputs and op.body.blocks and op.body.block.ops:
            return _stacked(op)
        case stablehlo.CustomCallOp() if (meant := op.stands_for()) is not None:
            verify_definition(meant)
            specs = _specs(meant) + _specs(op)[len(meant.results) :]
            meant.erase()
        case stablehlo.OneResult() if (shape := shape_given(op)) is not None:
            specs = [op.spec._replace(shape=shape)]
        case stablehlo.Op():
            specs = _specs(op)
        case _:
            raise error_at(op, "has a dynamic shape, which only StableHLO's ops may have")
    for shape, _ in specs:
        if DYNAMIC_INDEX in shape:
            raise error_at(op, "its dynamic shape does not follow from its operands")
        if min(shape, default=0) < 0:
            raise error_at(op, f"a size cannot be negative, got {list(shape)}")
    return list(map(tensor_type, specs))


def _specs(op: stablehlo.Op) -> list[TensorSpec]:
    inferred = op.infer()
    return [inferred] if isinstance(inferred, TensorSpec) else list(inferred)


def _stacked(op: stablehlo.ScanOp) -> list[Attribute]:
    given, axis = _returned(op.body), plain(op.dimension)
    length, cut = spec_of(op.inputs[0]).shape[axis], len(given) - len(op.inits)
    steps = map(spec_of, given[:cut])
    stacks = (TensorSpec((*s[:axis], length, *s[axis:]), dtype) for s, dtype in steps)
    return [*map(tensor_type, stacks), *given[cut:]]


def _give_types(
    op: Operation, role: str, values: Sequence[SSAValue], types: Sequence[Attribute]
) -> None:
    _require_fit(op, role, [value.type for value in values], types)
    for value, type_ in zip(values, types, strict=True):
        retype(value, type_)


def _give_value(value: SSAValue, array: Array | None, emit: Emitter) -> None:
    if array is not None and value.uses:
        value.replace_all_uses_with(constant(emit, array))


def _require_fit(
    op: Operation, role: str, declared: Sequence[Attribute], found: Sequence[Attribute]
) -> None:
    if len(declared) != len(found):
        raise error_at(op, f"declares {plural(len(declared), role)}, but has {len(found)}")
    for index, pair in enumerate(zip(declared, found, strict=True)):
        if not _fits(*pair):
            raise error_at(op, f"{role} {index} is declared {pair[0]}, but comes out as {pair[1]}")


def _fits(declared: Attribute, found: Attribute) -> bool:
    if isinstance(declared, TupleType) and isinstance(found, TupleType):
        parts = declared.types.data, found.types.data
        return len(parts[0]) == len(parts[1]) and all(map(_fits, *parts))
    if not (isinstance(declared, TensorType) and isinstance(found, TensorType)):
        return declared == found
    (shape, dtype), spec = spec_of(declared), spec_of(found)
    if dtype is not spec.dtype or len(shape) != spec.rank:
        return False
    return all(size in (DYNAMIC_INDEX, n) for size, n in zip(shape, spec.shape, strict=True))
