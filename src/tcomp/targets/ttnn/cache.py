"""The rows of ops that write a KV cache, and of the attention that reads one from a position.

Each stays whole in a binary, at any position. The library wants whole tiles and takes positions as
numbers, so in a script each is a few calls, none of which copies the cache.
"""

import math

from tcomp.core.dtypes import TILE, DType
from tcomp.targets.ttnn.contraction import ATTENTION, MOST_USERS, scale_of
from tcomp.targets.ttnn.needs import FLOATS, Attributes, Needs, Shapes
from tcomp.targets.ttnn.row import Call, Row, Site, passing


def _all_users(shapes: Shapes, _: Attributes) -> str | None:
    # The library does not refuse fewer: it writes the input's padding to the others.
    (users, *_cache), (*_heads, given, _width), positions = shapes
    if given != users:
        return f"the device updates all {users} users of a cache, not {given}"
    if math.prod(positions) > MOST_USERS:
        return f"the device writes at most {MOST_USERS} users at positions of their own"
    return None


def _whole_tiles(shapes: Shapes, _: Attributes) -> str | None:
    # With no start it is the library's own op, which overwrites the rest of the last tile.
    length, has_start = shapes[1][2], len(shapes) > 2
    ragged = not has_start and length % TILE and length != shapes[0][2]
    return f"the device fills whole tiles of {TILE} positions, not {length}" if ragged else None


def _prefill(op: Site) -> Call:
    return op.call(*op.operands, scale=scale_of(op), **op.named("sliding_window_size"))


ROWS = (
    Row(
        "update_cache",
        Needs(FLOATS, indices=2, shape_rule=_all_users),
        lambda op: op.call(*op.operands),
        library="device_update_cache",
        copies=True,
        in_place=True,
    ),
    Row(
        "fill_cache",
        Needs(FLOATS, indices=2, index_dtype=DType.I32, shape_rule=_whole_tiles),
        passing("batch_offset"),
        library="device_fill_cache",
        copies=True,
        in_place=True,
    ),
    Row(
        "prefill_attention",
        Needs((DType.BF16,), indices=3, index_dtype=DType.I32),
        _prefill,
        library="device_prefill_attention",
        device_only=ATTENTION,
    ),
)
