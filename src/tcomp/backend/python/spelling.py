"""Values, types and placements as Python source. Whatever a model named stays a literal."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tcomp.binary.model import TensorType
from tcomp.core.blockfloat import FORMATS
from tcomp.core.dtypes import TILE, Array, DType, TensorSpec, convert, round_up
from tcomp.core.errors import Error
from tcomp.layout.placement import Layout, Placement, Sharding, Shards, Space
from tcomp.targets.tenstorrent import STORABLE
from tcomp.targets.ttnn.row import Call, Code

WIDTH = 100
INDENT = "    "


class Listing(Call):
    """A call that gives a list, even of one result."""


def literal(value: Any) -> str:
    r"""
    >>> print(literal((1, -math.inf, "a\n", Code("np.pi"))))
    [1, -np.inf, 'a\n', np.pi]
    >>> print(literal(Call("cast", Call("take", Code("x"), (0, 2), axis=1, out=None), DType.F32)))
    cast(take(x, [0, 2], axis=1), np.float32)
    """
    match value:
        case Code():
            return value
        case Call():
            return call(value.function, *arguments(value))
        case DType():
            return numpy_type(value)
        case Layout():
            return f"ttnn.{value.name}_LAYOUT"
        case np.ndarray():
            return literal(plain(value))
        case tuple() | list():
            return f"[{', '.join(map(literal, value))}]"
        case float() if not math.isfinite(value):
            return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    return repr(value)


def arguments(call: Call) -> list[str]:
    keywords = (f"{name}={literal(value)}" for name, value in call.keywords.items())
    return [*map(literal, call.arguments), *keywords]


def plain(array: Array) -> Any:
    """As Python's numbers, in lists."""
    return (array.astype(float) if DType.of(array.dtype).is_float else array).tolist()


def comment(text: str) -> str:
    r"""
    >>> print(comment("one\ntwo"))
    # one\ntwo
    """
    return "# " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def call(function: str, *arguments: str) -> Code:
    return Code(f"{function}({', '.join(arguments)})")


def numpy_type(dtype: DType) -> Code:
    return Code({DType.BOOL: "bool", DType.BF16: "bfloat16"}.get(dtype, f"np.{dtype.numpy_name}"))


def widened(array: Code, dtype: DType) -> Code:
    return call("widen", array) if dtype in (DType.BF16, DType.F16) else array


def library_type(tensor: TensorType) -> Code:
    (_, dtype), placement = tensor
    if placement.packing:
        return Code(f"ttnn.bfloat{FORMATS[placement.packing]}_b")
    if dtype not in STORABLE:
        raise Error(f"the library stores {', '.join(STORABLE)}, not {dtype}")
    return Code(f"ttnn.{dtype.numpy_name}")


def full(value: Any, spec: TensorSpec) -> Call:
    return Call("np.full", spec.shape, convert(value, spec.dtype), spec.dtype)


def upload(array: Code | Call, tensor: TensorType, function: str = "upload") -> Call:
    placement = tensor.placement
    arguments = [array, Code("device"), library_type(tensor), placement.layout]
    if placement.shards or placement.space is not Space.DRAM:
        arguments.append(memory_config(placement))
    return Call(function, *arguments)


def memory_config(placement: Placement) -> Code:
    if (shards := placement.shards) is None:
        return Code(f"ttnn.{placement.space.name}_MEMORY_CONFIG")
    unit = TILE if placement.layout is Layout.TILE else 1
    spec = call(
        "ttnn.ShardSpec",
        _cores(shards),
        literal([round_up(size, unit) for size in shards.shape]),
        "ttnn.ShardOrientation.ROW_MAJOR",
    )
    kind = f"ttnn.TensorMemoryLayout.{shards.kind.upper()}"
    return call("ttnn.MemoryConfig", kind, f"ttnn.BufferType.{placement.space.name}", spec)


def _cores(shards: Shards) -> Code:
    rows, columns = shards.grid
    if not shards.core_ranges and shards.kind is not Sharding.BLOCK:
        grid = "device.compute_with_storage_grid_size()"
        return call("ttnn.num_cores_to_corerangeset", str(rows * columns), grid, "row_wise=True")
    ranges = [
        call("ttnn.CoreRange", *(f"ttnn.CoreCoord({x}, {y})" for y, x in corners))
        for corners in shards.core_ranges or [((0, 0), (rows - 1, columns - 1))]
    ]
    return call("ttnn.CoreRangeSet", literal(ranges))


def filled(opening: str, items: Sequence[str], closing: str, indent: str = INDENT) -> list[str]:
    """One line if it fits, or else the items on lines of their own, as many to each as fit."""
    whole = f"{indent}{opening}{', '.join(items)}{closing}"
    if len(whole) <= WIDTH or not items:
        return [whole]
    return [indent + opening, *_rows(items, indent + INDENT), indent + closing]


def _rows(items: Iterable[str], indent: str) -> Iterator[str]:
    row = ""
    for item in items:
        if row and len(f"{row} {item},") > WIDTH:
            yield row
            row = ""
        row = f"{row} {item}," if row else f"{indent}{item},"
    yield row
