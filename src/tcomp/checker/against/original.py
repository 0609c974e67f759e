"""The source behind `--against`, made to take the arguments of what was compiled from it.

tt-mlir changes the types that the device lacks, and once gave every scalar an axis. So

    func.func @main(%ids: tensor<8xi64>)      becomes      func.func @main(%0: tensor<8xi32>)
                                                             %ids = "ttir.typecast"(%0)

Results keep their types, since narrowing what is expected would hide an overflow.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation
from xdsl.rewriter import InsertPoint

from tcomp.backend.distributions import ANY_INTEGER, distributions
from tcomp.binary.model import Distribution, Family, Program
from tcomp.checker.against.constants import Unrounded
from tcomp.checker.against.cuts import align_arguments, align_results
from tcomp.checker.edges import DIVISORS
from tcomp.checker.weightless import require_weights
from tcomp.core.dtypes import Array, DType, TensorSpec, convert, saturated
from tcomp.core.errors import Error, plural
from tcomp.core.input_shapes import InputShapes
from tcomp.core.options import Options
from tcomp.dialects import ttir
from tcomp.dialects.ops.elementwise import Elementwise
from tcomp.dialects.ops.movement import Movement
from tcomp.frontend.source import Source
from tcomp.ir.functions import (
    argument_marks,
    input_names,
    programs,
    result_marks,
    return_of,
)
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import PRESHARDED, SHARDING, WANTED, argument_port, mesh_of, outer_specs
from tcomp.ir.rewrite import Emitter
from tcomp.ir.state import hidden_results, states
from tcomp.ir.types import is_memref, spec_of, tensor_type
from tcomp.pipelines.driver import load_ttir
from tcomp.pipelines.mesh import on_mesh
from tcomp.transforms.common.keep_caches import next_value
from tcomp.transforms.common.reshaping import cast, reshaped
from tcomp.transforms.ttir.dataflow import Dataflow


class Original(NamedTuple):
    function: FuncOp
    distributions: Sequence[Distribution]
    dtypes: Sequence[DType]
    """Those that its arguments had."""
    arithmetic: Unrounded
    loose: Mapping[FuncOp, Sequence[Operation]]
    """The constants that may have been rounded: the compiled program's, then this one's."""

    def admitted(self, arrays: Sequence[Array]) -> list[Array]:
        """Drawn arguments, with only the values that the source's own types hold."""
        pairs = zip(arrays, self.dtypes, strict=True)
        return [convert(saturated(x, dtype), DType.of(x.dtype)) for x, dtype in pairs]

    def drawing(self, program: Program) -> Program:
        """`program`, drawing its arguments as this asks: fusion hides what a weight is for.

        An index stays in the range that `program` needs, where the source may clamp it.
        """
        ports = (
            port if _is_index(port.distribution) else replace(port, distribution=asked)
            for port, asked in zip(program.inputs, self.distributions, strict=True)
        )
        return replace(program, inputs=tuple(ports))


def _is_index(distribution: Distribution) -> bool:
    return distribution.family is Family.INTEGERS and distribution.second != ANY_INTEGER.second


def originals(compiled: ModuleOp, source: Source, shapes: InputShapes) -> list[Original]:
    """One for each program of `compiled`."""
    module = require_weights(load_ttir(source, shapes))
    declares = any(mesh_of(function).size > 1 for function in programs(module))
    on_mesh(
        module,
        Options() if declares or mesh_of(compiled).size == 1 else Options(mesh=mesh_of(compiled)),
    )
    ours, theirs = programs(compiled), programs(module)
    if len(ours) == len(theirs) == 1 or _names(ours) == _names(theirs):
        return list(map(_adapted, theirs, ours))
    for function in ours:
        name = function.sym_name.data
        if (_names(ours).count(name), _names(theirs).count(name)) != (1, 1):
            listed = ", ".join(f"@{each}" for each in _names(theirs))
            message = f"--against pairs programs by name, and for @{name} its source has {listed}"
            raise Error(message, location_of(function))
    by_name = dict(zip(_names(theirs), theirs, strict=True))
    return [_adapted(by_name[function.sym_name.data], function) for function in ours]


def _names(functions: Sequence[FuncOp]) -> list[str]:
    return [function.sym_name.data for function in functions]


def _adapted(original: FuncOp, compiled: FuncOp) -> Original:
    for function in (compiled, original):
        if any(map(is_memref, function.args)):
            raise Error("--against compares tensors, and this takes memrefs", location_of(function))
    names, wanted = input_names(original), input_names(compiled)
    order = list(map(names.index, wanted) if sorted(names) == sorted(wanted) else range(len(names)))
    old = [original.args[i] for i in order]
    align_arguments(compiled, original, old)
    takes = [argument_port(original, argument.index).outer for argument in old]
    _require_alike("argument", compiled, outer_specs(compiled)[0], original, takes)
    _keep_same_state(original, compiled, old)
    align_results(compiled, original)
    _require_alike("result", compiled, outer_specs(compiled)[1], original, outer_specs(original)[1])

    dtypes = [spec_of(argument).dtype for argument in old]
    asked, block = _distributions(original), original.body.block
    emit = Emitter(InsertPoint.at_start(block), original.location)
    for argument, passed in zip(old, compiled.args, strict=True):
        spec, (shape, dtype) = spec_of(passed), spec_of(argument)
        spec = spec if spec.size == spec_of(argument).size == 1 else spec._replace(shape=shape)
        new = block.insert_arg(tensor_type(spec), len(block.args), argument.location)
        argument.replace_all_uses_with(reshaped(emit, cast(emit, new, dtype), shape))
        block.erase_arg(argument)
    if attributes := original.arg_attrs:
        original.arg_attrs = ArrayAttr(attributes.data[i] for i in order)
    original.update_function_type()
    arithmetic = Unrounded.of(compiled, original)
    sides = ((compiled, original), (original, compiled))
    loose = {side: arithmetic.loose_constants(side, other) for side, other in sides}
    return Original(original, [asked[i] for i in order], dtypes, arithmetic, loose)


def _keep_same_state(
    original: FuncOp, compiled: FuncOp, arguments: Sequence[BlockArgument]
) -> None:
    """Give it the hidden results of `compiled`, as only one of the two may mark its caches."""
    hidden, its_hidden = hidden_results(compiled), hidden_results(original)
    if not (hidden or its_hidden):
        return
    done = return_of(original)
    given = [(value, result_marks(original, i)) for i, value in enumerate(done.operands)]
    known = {state.argument: given[state.result] for state in states(original)}
    results = [each for i, each in enumerate(given) if i not in its_hidden]
    for state in sorted(states(compiled), key=lambda state: state.result):
        argument = arguments[state.argument.index]
        if state.result in hidden and argument in known:
            results.insert(state.result, known[argument])
        elif state.result in hidden and (value := next_value(original, argument)):
            results.insert(state.result, (value, argument_marks(original, argument.index)))
    done.operands = [value for value, _ in results]
    cuts = (
        {k: marks[k] for k in (SHARDING, PRESHARDED, WANTED) if k in marks} for _, marks in results
    )
    original.res_attrs = ArrayAttr(map(DictionaryAttr, cuts))


def divides_integers(op: Operation) -> bool:
    return isinstance(op, ttir.DivOp | ttir.RemainderOp) and not op.compute_dtype().is_float


def _distributions(function: FuncOp) -> list[Distribution]:
    """No divisor is 0, since two compilers need not agree on what that gives."""
    ops = function.body.ops
    divisors = (op.operands[1] for op in ops if divides_integers(op))
    sources = Dataflow(ops).upstream(divisors, lambda op: isinstance(op, Movement | Elementwise))
    pairs = zip(function.args, distributions(function), strict=True)
    return [DIVISORS if arg in sources and asked == ANY_INTEGER else asked for arg, asked in pairs]


def _require_alike(
    what: str,
    compiled: FuncOp,
    ours: Sequence[TensorSpec],
    original: FuncOp,
    theirs: Sequence[TensorSpec],
) -> None:
    def refusal(here: object, there: object) -> Error:
        return Error(
            f"this was not compiled from {location_of(original)}: {here} here, and {there} there",
            location_of(compiled),
        )

    if len(ours) != len(theirs):
        raise refusal(f"it has {plural(len(ours), what)}", len(theirs))
    for i, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        if a.shape not in (b.shape, (*b.shape, 1)) and not a.size == b.size == 1:
            raise refusal(f"{what} {i} is {a}", b)
