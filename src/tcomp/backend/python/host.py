"""How a script spells the ops of the `host` dialect: as calls to `support.host` that give lists."""

from collections.abc import Sequence

from tcomp.core.dtypes import Shape, TensorSpec
from tcomp.core.errors import Error
from tcomp.targets.ttnn.needs import Attributes
from tcomp.targets.ttnn.row import Call, Code

_GATHER = (
    "offset_dims",
    "collapsed_slice_dims",
    "operand_batching_dims",
    "start_indices_batching_dims",
    "start_index_map",
    "index_vector_dim",
)
_SCATTER = (
    "update_window_dims",
    "inserted_window_dims",
    "input_batching_dims",
    "scatter_indices_batching_dims",
    "scatter_dims_to_operand_dims",
    "index_vector_dim",
)


def spell(
    name: str, operands: Sequence[Code], attrs: Attributes, results: Sequence[TensorSpec]
) -> Call:
    count, body = len(results), attrs["bodies"][0] if "bodies" in attrs else attrs.get("body")
    match name:
        case "host.while":
            return Call("while_loop", operands, count, attrs["condition"], body, attrs["limit"])
        case "host.case":
            return Call("switch", operands, attrs["branches"])
        case "host.assert":
            return Call("require", operands[0], attrs["message"], within=attrs.get("within"))
        case "host.check":
            least, most = attrs.get("least"), attrs.get("most")
            return Call("check", *operands, attrs["measure"], least=least, most=most)
        case "host.map":
            return Call("apply", operands, body, results[0].shape)
        case "host.bitcast":
            return Call("reinterpret", *operands, results[0].dtype, results[0].shape)
        case "host.dynamic_slice":
            return Call("dynamic_slice", operands, attrs["slice_sizes"])
        case "host.dynamic_update_slice":
            return Call("dynamic_update_slice", operands)
        case "host.gather":
            numbers = [attrs["dimension_numbers"][key] for key in _GATHER]
            return Call("gather_windows", *operands, results[0].shape, numbers)
        case "host.scatter":
            numbers = [attrs["scatter_dimension_numbers"][key] for key in _SCATTER]
            return Call("scatter_windows", operands, [r.dtype for r in results], body, numbers)
        case "host.reduce":
            return Call("reduce_with", operands, count, body, attrs["dimensions"], results[0].shape)
        case "host.reduce_window":
            axes = _axes(attrs, results[0].rank)
            return Call("reduce_windows", operands, count, body, results[0].shape, axes)
        case "host.select_and_scatter":
            axes = _axes(attrs, results[0].rank)
            return Call("select_and_scatter", operands, results[0].dtype, attrs["bodies"], axes)
        case "host.sort":
            return Call("sort_with", operands, count, body, attrs["dimension"])
        case "host.top_k":
            return Call("top_k", *operands, attrs["k"])
        case "host.cholesky":
            return Call("cholesky", *operands, lower=attrs.get("lower"))
        case "host.triangular_solve":
            flags = ("left_side", "lower", "unit_diagonal", "transpose_a")
            return Call("triangular_solve", *operands, **{flag: attrs.get(flag) for flag in flags})
    raise Error("scripts have no such op")


def _axes(attrs: Attributes, rank: int) -> list[Shape]:
    """For each axis: the window's size, stride and dilation, the base dilation, the low padding.

    >>> _axes({"window_dimensions": (1, 3), "window_strides": (1, 2)}, 2)
    [(1, 1, 1, 1, 0), (3, 2, 1, 1, 0)]
    """
    names = ("window_dimensions", "window_strides", "window_dilations", "base_dilations")
    sizes = [attrs.get(name) or (1,) * rank for name in names]
    low = attrs["padding"].ravel()[::2] if "padding" in attrs else [0] * rank
    return list(zip(*sizes, map(int, low), strict=True))
