"""The rows of ops that rearrange and index."""

from tcomp.core.dtypes import DType
from tcomp.layout.placement import Layout
from tcomp.targets.tenstorrent import STORABLE
from tcomp.targets.ttnn.needs import SIGNED, WORDS, Attributes, Needs, Shapes
from tcomp.targets.ttnn.row import Call, Row, Site, passing


def _forward(_: Shapes, attributes: Attributes) -> str | None:
    backward = any(step < 0 for step in attributes.get("step", ()))
    return "the device takes no negative step" if backward else None


def _slice_static(op: Site) -> Call:
    """The library takes no index from the end."""
    slices = map(slice, op.get("begins"), op.get("ends"), op.get("step"))
    ranges = [range(size)[each] for size, each in zip(op.shapes[0], slices, strict=True)]
    begins = [each.start if each else 0 for each in ranges]
    ends = [0 if not each else each.stop if each.stop >= 0 else None for each in ranges]
    return op.call(*op.operands, begins, ends, op.get("step"))


def _slice_dynamic(op: Site) -> Call:
    x, begins, _ends = op.operands
    return op.call(x, begins, op.result.shape, op.get("step") or (1,) * op.result.rank)


def _pad(op: Site) -> Call:
    sizes = op.get("padding")
    return op.call(*op.operands, list(zip(sizes[::2], sizes[1::2], strict=True)), op.get("value"))


def _flat(shapes: Shapes, _: Attributes) -> str | None:
    # The library does not refuse these: it returns the wrong shape.
    rank = len(shapes[0])
    return f"the device takes indices of rank 1 or 2, not {rank}" if rank not in (1, 2) else None


def _along_dim(op: Site, **keywords: object) -> Call:
    x, *rest = op.operands
    return op.call(x, op.get("dim"), *rest, **keywords)


def _no_extremum(_: Shapes, attributes: Attributes) -> str | None:
    combiner = attributes["scatter_reduce_type"]
    return f"the device does not combine by {combiner}" if combiner in ("min", "max") else None


def _scatter(op: Site) -> Call:
    names = {"invalid": None, "sum": "add", "prod": "multiply", "min": "amin", "max": "amax"}
    return _along_dim(op, reduce=names[op.get("scatter_reduce_type")])


def _reshape(op: Site) -> Call:
    return op.call(*op.operands, op.result.shape)


def _concat(op: Site) -> Call:
    return op.call(op.operands, op.get("dim"))


_WORDS = Needs(WORDS, layout=None)  # Observed.
_STORABLE = Needs(STORABLE, layout=None)

ROWS = (
    Row("reshape", _WORDS, _reshape, numpy="np.reshape", copies=True),
    Row("repeat", _WORDS, passing("repeat_dims"), numpy="np.tile", copies=True),
    Row("repeat_interleave", _WORDS, passing("repeats", "dim"), numpy="np.repeat", copies=True),
    Row("concat", _WORDS, _concat, numpy="np.concatenate", copies=True),
    Row("permute", _STORABLE, passing("permutation"), numpy="np.transpose", copies=True),
    Row("assign", _STORABLE, numpy="np.copy", copies=True, names_memory=True),
    Row(
        "slice_static",
        Needs(WORDS, layout=None, shape_rule=_forward),  # Observed.
        _slice_static,
        library="ttnn.slice",
    ),
    Row(
        "slice_dynamic",
        Needs(WORDS, Layout.ROW_MAJOR, indices=1, index_operands=2, shape_rule=_forward),
        _slice_dynamic,
        library="device_slice_at",
    ),
    Row("pad", Needs(WORDS, Layout.ROW_MAJOR), _pad),  # Tiles cannot be padded at the front.
    Row(  # Observed.
        "embedding",
        Needs((DType.BF16,), Layout.ROW_MAJOR, 0, result_layout=Layout.TILE, shape_rule=_flat),
        lambda op: op.call(*op.operands, layout=op.placement.layout),
    ),
    Row("gather", Needs(WORDS, indices=1, index_layout=Layout.TILE), _along_dim),
    Row("scatter", Needs(SIGNED, Layout.ROW_MAJOR, indices=1, shape_rule=_no_extremum), _scatter),
)
