"""The custom calls that only a symbolic export has, once the sizes that they take are constants.

custom_call @shape_assertion(%true, %size)           ->    nothing, or a refusal
custom_call @stablehlo.dynamic_top_k(%x, %four)      ->    chlo.top_k(%x, k = 4)
"""

import re
from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from tcomp.core.dtypes import Shape
from tcomp.core.errors import Error
from tcomp.dialects import stablehlo
from tcomp.ir.attributes import i64, i64_array
from tcomp.ir.definition import copied
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.functions import function_named
from tcomp.ir.rewrite import retype
from tcomp.ir.types import spec_of, tensor_type
from tcomp.transforms.stablehlo.sizes import sizes_in

_SHAPE_OPERANDS = "indices_of_shape_operands"
_WINDOW = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")


def made_static(op: stablehlo.CustomCallOp) -> Operation | None:
    """What stands in its place afterwards: another op, the same one, or none."""
    match op.target:
        case "shape_assertion":
            _require(op)
            Rewriter.erase_op(op)
            return None
        case "stablehlo.dynamic_top_k":
            x, k = _operands(op, 2, 2)
            return _replaced(op, stablehlo.TopKOp, [x], k=i64(*sizes_in(op, "k", k, 1)))
        case "stablehlo.dynamic_rng_bit_generator":
            state, shape = _operands(op, 2, 2)
            _give_shape(op, op.results[1], shape)
            algorithm = {key: x for key, x in op.attributes.items() if key == "rng_algorithm"}
            return _replaced(op, stablehlo.RngBitGeneratorOp, [state], **algorithm)
        case "stablehlo.dynamic_reduce_window":
            return _reduce_window(op)
    if isinstance(listed := op.attributes.pop(_SHAPE_OPERANDS, None), DenseAttr):
        _drop_shape_operands(op, listed.plain().ravel().tolist())
    return op


def _require(op: stablehlo.CustomCallOp) -> None:
    """The message has `{0}` for the first operand after the condition."""
    values = [sizes_in(op, "a shape assertion", x, 1)[0] for x in op.operands]
    if not values or not isinstance(message := op.attributes.get("error_message"), StringAttr):
        raise op.error("@shape_assertion takes a condition and an error_message")
    if not values[0]:
        shown = {f"{{{i}}}": str(value) for i, value in enumerate(values[1:])}
        text = message.data.partition("Please see ")[0].rstrip(" ,.")
        raise Error(re.sub(r"\{\d+\}", lambda match: shown.get(match[0], match[0]), text))


def _operands(op: stablehlo.CustomCallOp, takes: int, gives: int) -> Sequence[SSAValue]:
    if (len(op.operands), len(op.results)) != (takes, gives) or not gives:
        raise op.error(
            f"@{op.target} needs {takes} operands and {gives or 'some'} results, "
            f"got {len(op.operands)} and {len(op.results)}"
        )
    return op.operands


def _give_shape(op: stablehlo.Op, result: SSAValue, sizes: SSAValue) -> None:
    shape: Shape = sizes_in(op, "the result's shape", sizes, spec_of(result).rank)
    if min(shape, default=0) < 0:
        raise op.error(f"a size cannot be negative, got {list(shape)}")
    retype(result, tensor_type(spec_of(result)._replace(shape=shape)))


def _drop_shape_operands(op: stablehlo.CustomCallOp, indices: Sequence[int]) -> None:
    """They tell a library's routine how large each result is."""
    if len(indices) != len(op.results) or not set(indices) <= set(range(len(op.operands))):
        raise op.error(f"{_SHAPE_OPERANDS} must name an operand for each result, got {indices}")
    for result, index in zip(op.results, indices, strict=True):
        _give_shape(op, result, op.operands[int(index)])
    op.operands = [x for index, x in enumerate(op.operands) if index not in indices]


def _reduce_window(op: stablehlo.CustomCallOp) -> Operation:
    count = len(op.results)
    *data, padding = _operands(op, 2 * count + len(_WINDOW) + 1, count)
    rank, lists = spec_of(data[0]).rank, zip(_WINDOW, data[2 * count :], strict=True)
    window: dict[str, Attribute] = {key: i64_array(sizes_in(op, key, x, rank)) for key, x in lists}
    sides = np.array(sizes_in(op, "the padding", padding, 2 * rank), np.int64)
    window["padding"] = DenseAttr(Elements(sides.reshape(rank, 2)))
    return _replaced(op, stablehlo.ReduceWindowOp, data[: 2 * count], [_reducer(op)], **window)


def _reducer(op: stablehlo.CustomCallOp) -> Region:
    named = op.called_computations.data if isinstance(op.called_computations, ArrayAttr) else ()
    found = [function_named(name, op) for name in named if isinstance(name, SymbolRefAttr)]
    if len(found) != 1 or found[0] is None or found[0].is_declaration:
        raise op.error(f"@{op.target} must name one function of this module, as its body")
    body = Rewriter.move_region_contents_to_new_regions(copied(found[0], {}).body)
    if (end := body.block.last_op) is not None and end.name == "func.return":
        Rewriter.replace_op(end, stablehlo.ReturnOp.create(operands=end.operands))
    return body


def _replaced(
    op: Operation,
    kind: type[Operation],
    operands: Sequence[SSAValue],
    regions: Sequence[Region] = (),
    /,
    **properties: Attribute,
) -> Operation:
    static = kind.create(
        operands=operands,
        result_types=op.result_types,
        properties=properties,
        regions=regions,
        location=op.location,
    )
    Rewriter.replace_op(op, static)
    return static
