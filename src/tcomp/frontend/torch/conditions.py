"""The Python numbers in an assertion such as `torch._check(n.item() > 0)`, as scalar tensors."""

import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.fx import Node

from tcomp.core.dtypes import DType
from tcomp.core.errors import Error
from tcomp.frontend.graph.tensor import Tensor
from tcomp.frontend.torch.arithmetic import floor_divide, floor_remainder
from tcomp.frontend.torch.selection import true_count
from tcomp.frontend.torch.values import Builder, Stored, cast, type_of

aten = torch.ops.aten

_ON_TENSORS: dict[Any, Callable[..., Tensor]] = {
    **{
        getattr(operator, name): getattr(operator, name)
        for name in "eq ne lt le gt ge add sub mul truediv pow neg abs and_ or_".split()  # noqa: SIM905
    },
    operator.floordiv: floor_divide,
    operator.mod: floor_remainder,
    torch.sym_not: Tensor.logical_not,
    torch.sym_ite: Tensor.where,
    torch.sym_max: Tensor.maximum,
    torch.sym_min: Tensor.minimum,
    torch.sym_float: lambda x: cast(x, DType.F64),
}


def tensors_behind(number: Any) -> Iterator[Node]:
    """The nodes whose values `evaluated` reads."""
    if not isinstance(number, Node):
        return
    if isinstance(number.meta.get("val"), torch.Tensor):
        yield number
    elif (mask := _counted_mask(number)) is not None:
        yield mask
    else:
        for operand in number.all_input_nodes:
            yield from tensors_behind(operand)


def evaluated(graph: Builder, number: Any, values: Mapping[Node, Any]) -> Tensor:
    if not isinstance(number, Node):
        return graph.constant(number)
    if number.target is aten._local_scalar_dense.default:
        return _item(graph, values[number.args[0]])
    if (mask := _counted_mask(number)) is not None:
        return _item(graph, true_count(values[mask]))
    if number.target not in _ON_TENSORS:
        raise Error(f"its condition uses {getattr(number.target, '__name__', number.target)}")
    operands = [evaluated(graph, operand, values) for operand in number.args]
    known = [x.array.item() for x in operands if isinstance(x, Stored)]
    if len(known) == len(operands):
        return graph.constant(number.target(*known))
    return _ON_TENSORS[number.target](*operands)


def _item(graph: Builder, x: Tensor) -> Tensor:
    """In the type of Python's number."""
    dtype = type_of(x)
    dtype = dtype if dtype is DType.BOOL else DType.F64 if dtype.is_float else DType.I64
    if isinstance(x, Stored):
        return graph.constant(x.array.reshape(()), dtype)
    return cast(x.reshape(()), dtype)


def _counted_mask(number: Node) -> Node | None:
    """The mask whose true elements this size counts, as that of `x[mask]` does."""
    if number.target is not aten.sym_size.int:
        return None
    chosen = number.args[0]
    if chosen.target is aten.nonzero.default:
        return chosen.args[0]
    if chosen.target is aten.index.Tensor:
        mask, *others = filter(None, chosen.args[1])
        return mask if not others and mask.meta["val"].dtype is torch.bool else None
    return None
