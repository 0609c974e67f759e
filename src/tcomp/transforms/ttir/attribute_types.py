"""The one type that tt-mlir takes for each of TTIR's attributes, where we read any.

    ttir.index {dim = 1, begin = 0, ...}     ->     ttir.index {dim = 1 : i32, begin = 0 : i32, ...}

The types are those of its include/ttmlir/Dialect/TTIR/IR/TTIROps.td.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from xdsl.ir import Attribute, Operation

from tcomp.dialects.ops.base import signed, unsigned
from tcomp.ir.attributes import f32, i32, i32_array, i32_list, i64, i64_array, plain, si32

_Make = Callable[[Any], Attribute]


def _table(names: dict[_Make, str]) -> dict[str, _Make]:
    return {name: make for make, listed in names.items() for name in listed.split()}


_WINDOW = "kernel stride padding dilation output_padding"
_INTEGERS = _table(
    {
        i32: f"{_WINDOW} groups batch_offset k begin end step scatter.dim gather.dim index.dim "
        "divisor_override topk.dim get_dimension_size.dimension batch_norm_inference.dimension",
        si32: "dim dim0 dim1 softmax.dimension scale_factor index_select.begin "
        "index_select.length index_select.stride",
        i64: "cumsum.dim cumprod.dim arange_dimension num_groups batch_dim channel_dim length_dim "
        "depth_dim height_dim width_dim",
        partial(signed, bits=64): "arange.start arange.end arange.step",
        unsigned: "repeats seed sliding_window_size num_heads num_kv_heads",
    }
)
_LISTS = _table(
    {
        i32_list: "dim_arg begins ends step size reshape.shape",
        i32_array: f"{_WINDOW} scale_factor shape",
        i64_array: "permutation dimensions normalized_shape repeat_dimensions broadcast_dimensions "
        "batch_dims_lhs batch_dims_rhs contract_dims_lhs contract_dims_rhs",
    }
)
_FLOATS = _table({f32: "scale alpha parameter epsilon low high pad.value min max"})
_BY_KIND = {int: _INTEGERS, tuple: _LISTS, float: _FLOATS}


def retype_attributes(op: Operation) -> None:
    stem = op.name.removeprefix("ttir.")
    for name, written in op.properties.items():
        if any(name in table or f"{stem}.{name}" in table for table in _BY_KIND.values()):
            table = _BY_KIND.get(type(value := plain(written)), {})
            if make := table.get(f"{stem}.{name}") or table.get(name):
                op.properties[name] = make(value)
