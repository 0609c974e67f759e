"""TTIR's general convolution, pooling, gather and scatter, which tt-mlir had until 2026.

They were StableHLO's ops in other words, as two training ops that inference also uses still are.
All are read as those:

    "ttir.gather"(%x, %i) <{offset_dims = array<i64: 1>, ...}>

    "stablehlo.gather"(%x, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], ...>}>
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from tcomp.core.dtypes import DType, Shape, TensorSpec, convert
from tcomp.core.errors import Error, plural
from tcomp.dialects import stablehlo, ttir
from tcomp.dialects.ops.base import Signature, resized, shape_of
from tcomp.dialects.ops.creation import Creation
from tcomp.frontend.text.spelling import retired
from tcomp.frontend.text.spelling.edits import integers
from tcomp.ir.attributes import i64, i64_array, plain
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.rewrite import Emitter, replace_op
from tcomp.ir.types import spec_of, tensor_type
from tcomp.ir.verify import verify_op
from tcomp.transforms.common.reshaping import cast, expanded, reshaped, scalar, splat, widened
from tcomp.transforms.stablehlo.window import pooled

DimensionsT = TypeVar("DimensionsT", bound=stablehlo.Dimensions)

_LAYOUT = (
    ("input_batch", "input_feature", "input_spatial_dimensions"),
    ("kernel_output_feature", "kernel_input_feature", "kernel_spatial_dimensions"),
    ("output_batch", "output_feature", "output_spatial_dimensions"),
)
_COMBINERS: dict[type, type[Operation]] = {
    ttir.AddOp: stablehlo.AddOp,
    ttir.MultiplyOp: stablehlo.MultiplyOp,
    ttir.MaximumOp: stablehlo.MaximumOp,
    ttir.MinimumOp: stablehlo.MinimumOp,
}


def upgrade_general(op: Signature, written: Mapping[str, Attribute]) -> None:
    """Replace an op that has lost its destinations, and is not yet verified."""
    old = _General(op, written, Emitter.before(op))
    match op:
        case retired.ConvolutionOp():
            results = [_convolution(old)]
        case retired.PoolingOp():
            pairs = zip(old.operands(len(op.results)), map(spec_of, op.results), strict=True)
            results = [_pooling(old, x, spec) for x, spec in pairs]
        case retired.BatchNormTrainingOp():
            results = list(_batch_norm(old))
        case retired.EmbeddingBackwardOp():
            results = [_summed_rows(old)]
        case ttir.GatherOp():
            results = [_gather(old)]
        case _:
            results = [_scatter(old)]
    replace_op(op, results)


@dataclass(frozen=True)
class _General:
    op: Signature
    written: Mapping[str, Attribute]
    emit: Emitter

    @property
    def spec(self) -> TensorSpec:
        if len(self.op.results) != 1:
            raise self.op.error(f"gives 1 result, got {len(self.op.results)}")
        return spec_of(self.op.results[0])

    def operands(self, *counts: int) -> Sequence[SSAValue]:
        if len(self.op.operands) not in counts:
            wanted = " or ".join([*map(str, counts[:-1]), plural(counts[-1], "operand")])
            raise self.op.error(f"takes {wanted}, got {len(self.op.operands)}")
        return self.op.operands

    def integer(self, name: str) -> int:
        if not isinstance(found := self.written.get(name), IntegerAttr):
            raise self.op.error(f"needs {name}, an integer")
        return int(plain(found))

    def integers(self, name: str) -> Shape:
        found = self.written.get(name)
        if not isinstance(found, ArrayAttr | DenseArrayBase) or len(integers(found)) < len(found):
            raise self.op.error(f"needs {name}, a list of integers")
        return tuple(map(int, integers(found)))

    def lists(self, *names: str, **renamed: str) -> dict[str, Attribute]:
        """Properties of StableHLO's op, by the names that they have here."""
        sources = {name: name for name in names} | renamed
        return {new: i64_array(self.integers(name)) for new, name in sources.items()}

    def padding(self) -> Attribute:
        return DenseAttr(Elements(np.array(self.integers("padding"), np.int64)))

    def dimensions(self, kind: type[DimensionsT]) -> DimensionsT:
        *lists, vector = kind.DEFAULTS
        return kind((*map(self.integers, lists), self.integer(vector)))

    def indices(self, value: SSAValue) -> SSAValue:
        """TTIR lets them be floats."""
        return cast(self.emit, value, DType.I32) if spec_of(value).dtype.is_float else value

    def twin(
        self,
        kind: type[stablehlo.Op],
        operands: Sequence[SSAValue],
        results: Sequence[TensorSpec],
        regions: Sequence[Region] = (),
        /,
        **properties: Attribute,
    ) -> Sequence[SSAValue]:
        """StableHLO's op. What its verifier finds is said of the op that the text has."""
        new = kind.create(
            operands=operands,
            result_types=list(map(tensor_type, results)),
            properties=properties,
            regions=regions,
        )
        self.emit.insert(new)
        for inner in new.walk():
            inner.location = new.location
        try:
            verify_op(new)
        except Error as error:
            raise self.op.error(error.message.removeprefix(f"{new.name}: ")) from None
        return new.results


def _convolution(old: _General) -> SSAValue:
    x, kernel, *biases = old.operands(2, 3)
    layout = _layout(old)
    (result,) = old.twin(
        stablehlo.ConvolutionOp,
        [x, kernel],
        [old.spec],
        dimension_numbers=layout,
        padding=old.padding(),
        feature_group_count=i64(old.integer("feature_group_count")),
        batch_group_count=i64(old.integer("batch_group_count")),
        **old.lists("window_strides", "window_reversal"),
        **old.lists(lhs_dilation="input_dilation", rhs_dilation="weight_dilation"),
    )
    (shape, dtype), feature = old.spec, layout.data[2][1]
    for bias in biases:
        if shape_of(bias) != (wanted := resized((1,) * len(shape), feature, shape[feature])):
            raise old.op.error(f"the bias must have shape {list(wanted)}, got {spec_of(bias)}")
        result = old.emit(ttir.AddOp(result, cast(old.emit, bias, dtype)))
    return result


def _layout(old: _General) -> stablehlo.ConvolutionDimensions:
    """From `#ttir<convolution_layout input_batch = 0, input_spatial_dimensions = 2x3, ...>`."""
    text = str(old.written.get("convolution_layout"))
    fields = dict(re.findall(r"(\w+)\s*=\s*([^,>]*)", text))
    orders = []
    for names in _LAYOUT:
        order = tuple(int(n) for name in names for n in re.findall(r"\d+", fields.get(name, "")))
        if len(order) < 2 or sorted(order) != list(range(len(order))):
            raise old.op.error(
                f"convolution_layout must name each axis once in {', '.join(names)}, "
                f"got {list(order)}"
            )
        orders.append(order)
    return stablehlo.ConvolutionDimensions(tuple(orders))


def _pooling(old: _General, x: SSAValue, result: TensorSpec) -> SSAValue:
    """An average counts the padding."""
    found = re.search(r"\b(Average|Max|Sum)\b", str(old.written.get("pooling_method")))
    if found is None:
        raise old.op.error("needs pooling_method, one of Average, Max and Sum")
    method, emit = found[1], old.emit
    terms = x if method == "Max" else widened(emit, x)
    dtype = spec_of(terms).dtype
    body, initial = (stablehlo.MaximumOp, -math.inf) if method == "Max" else (stablehlo.AddOp, 0)
    if not dtype.is_float:
        initial = max(initial, np.iinfo(dtype.numpy).min if dtype.is_signed else 0)
    (reduced,) = old.twin(
        stablehlo.ReduceWindowOp,
        [terms, splat(emit, convert(initial, dtype), ())],
        [TensorSpec(result.shape, dtype)],
        [_applying(body, dtype)],
        padding=old.padding(),
        **old.lists("window_dimensions", "window_strides", "base_dilations", "window_dilations"),
    )
    if method == "Average":
        summing = reduced.owner
        assert isinstance(summing, stablehlo.ReduceWindowOp)
        if (average := pooled(emit, ttir.AvgPool2dOp, summing.windows(), x)) is not None:
            replace_op(summing, average)
            return cast(emit, average, result.dtype)
        count = scalar(emit, math.prod(old.integers("window_dimensions")), reduced)
        reduced = emit(ttir.DivOp(reduced, expanded(emit, count, result.shape)))
    return cast(emit, reduced, result.dtype)


def _batch_norm(old: _General) -> Sequence[SSAValue]:
    """torch-xla writes a layer norm so, with running statistics that nothing else reads."""
    *operands, mean, variance = old.operands(5)
    if not all(isinstance(x.owner, Creation) for x in (mean, variance)):
        raise old.op.error("it updates running statistics, and training ops are not supported")
    if not isinstance(epsilon := old.written.get("epsilon"), FloatAttr):
        raise old.op.error("needs epsilon, a float")
    results, axis = stablehlo.specs_of(old.op.results), i64(old.integer("dimension"))
    kind = stablehlo.BatchNormTrainingOp
    return old.twin(kind, operands, results, epsilon=epsilon, feature_index=axis)


def _gather(old: _General) -> SSAValue:
    """Until mid-2025, a scalar was a vector of one."""
    (x, indices), shape = old.operands(2), old.spec.shape
    is_scalar = shape == (1,) and spec_of(indices).rank == 1 and not old.integers("offset_dims")
    is_scalar &= old.integer("index_vector_dim") == 0
    (found,) = old.twin(
        stablehlo.GatherOp,
        [x, old.indices(indices)],
        [TensorSpec(() if is_scalar else shape, spec_of(x).dtype)],
        dimension_numbers=old.dimensions(stablehlo.GatherDimensions),
        **old.lists("slice_sizes"),
    )
    return cast(old.emit, reshaped(old.emit, found, shape), old.spec.dtype)


def _scatter(old: _General) -> SSAValue:
    x, indices, updates = old.operands(3)
    dtype = old.spec.dtype
    return old.twin(
        stablehlo.ScatterOp,
        [cast(old.emit, x, dtype), old.indices(indices), cast(old.emit, updates, dtype)],
        [old.spec],
        [_applying(_combiner(old.op), dtype)],
        scatter_dimension_numbers=old.dimensions(stablehlo.ScatterDimensions),
    )[0]


def _summed_rows(old: _General) -> SSAValue:
    """tt-mlir writes any scatter that adds whole rows so. The table only gives its shape."""
    (indices, table, rows), emit, (shape, dtype) = old.operands(3), old.emit, old.spec
    count = spec_of(indices).size
    if len(shape) != 2 or shape_of(table) != shape or spec_of(rows).size != count * shape[1]:
        raise old.op.error(f"needs a row of {old.spec} for each of {count} indices")
    dimensions = stablehlo.ScatterDimensions.of(
        update_window_dims=(1,),
        inserted_window_dims=(0,),
        scatter_dims_to_operand_dims=(0,),
        index_vector_dim=1,
    )
    operands = (
        splat(emit, convert(0, dtype), shape),
        reshaped(emit, old.indices(indices), (count,)),
        reshaped(emit, cast(emit, rows, dtype), (count, shape[1])),
    )
    body = _applying(stablehlo.AddOp, dtype)
    kind = stablehlo.ScatterOp
    return old.twin(kind, operands, [old.spec], [body], scatter_dimension_numbers=dimensions)[0]


def _combiner(op: Signature) -> type[Operation] | None:
    """Until March 2025, a scatter had a body. Since then its updates replace what is there."""
    if not op.regions or (block := op.regions[0].first_block) is None:
        return None
    if len(block.args) == 2 and block.last_op and len(block.last_op.operands) == 1:
        if (given := block.last_op.operands[0]) is block.args[1]:
            return None
        step = given.owner
        on_both = isinstance(step, Operation) and set(step.operands[:2]) == set(block.args)
        if on_both and type(step) in _COMBINERS:
            return _COMBINERS[type(step)]
    raise op.error("the body must give the update, or its sum, product, maximum or minimum")


def _applying(function: type[Operation] | None, dtype: DType) -> Region:
    """A body on two scalars. With no function it gives the second."""
    block = Block(arg_types=[tensor_type(TensorSpec((), dtype))] * 2)
    result: SSAValue = block.args[1]
    if function is not None:
        block.add_op(step := function.create(operands=block.args, result_types=[result.type]))
        result = step.results[0]
    block.add_op(stablehlo.ReturnOp.create(operands=[result]))
    return Region(block)
