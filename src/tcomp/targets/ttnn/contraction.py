"""The rows of matmuls and attention."""

import math
from typing import NamedTuple

from tcomp.core.dtypes import TILE, DType, Shape, format_shape, round_up
from tcomp.core.errors import Error
from tcomp.targets.ttnn.needs import FLOATS, Attributes, Needs, Shapes, batches_broadcast
from tcomp.targets.ttnn.row import PRECISE, Call, Code, Row, Site


def _like_batches(shapes: Shapes, _: Attributes) -> str | None:
    a, b = shapes[:2]
    if min(len(a), len(b)) >= 2 and batches_broadcast(a[:-2], b[:-2]):
        return None
    return f"the device multiplies like batches, not {format_shape(a)} by {format_shape(b)}"


def _matmul(op: Site) -> Call:
    return op.call(
        *op.operands[:2],
        transpose_a=op.get("transpose_a") or None,
        transpose_b=op.get("transpose_b") or None,
        bias=op.operands[2] if len(op.operands) > 2 else None,
        activation=op.get("activation"),
    )


def _tiled_heads(shapes: Shapes, _: Attributes) -> str | None:
    length, width = shapes[0][2:]
    if width % TILE:
        return f"the device takes heads that are a multiple of {TILE} wide, not {width}"
    if any(mask[3] == shapes[1][2] > 1 and mask[2] != length for mask in shapes[3:4]):
        return f"the device takes a mask with a row for each of the {length} queries"
    return None


MOST_USERS = 64
"""To decode, or to write at a position of its own, a user takes a core. A Wormhole has so many."""


def _decodable(shapes: Shapes, attributes: Attributes) -> str | None:
    """Causal attention hides a cache's padding, so there a script takes that for part of it."""
    if (users := shapes[1][0]) > MOST_USERS:
        return f"the device decodes for at most {MOST_USERS} users at once, not {users}"
    if not attributes.get("is_causal", True) and any(size % TILE for size in shapes[1][2:]):
        return (
            f"the device decodes from whole tiles of keys, not from {format_shape(shapes[1][2:])}"
        )
    return None


def scale_of(op: Site) -> float:
    return float(op.attributes.get("scale", max(op.result.shape[-1], 1) ** -0.5))


def _unscaled(op: Site, position: int) -> Code | Call | None:
    """An operand that the library multiplies by the scale and the op does not, so it is divided."""
    operand = op.operands[position]
    if operand is None or op.get("scales_terms") or scale_of(op) == 1:
        return operand
    if not scale_of(op):
        raise Error(f"the library would multiply operand {position} by the scale, 0")
    return Call("ttnn.multiply", operand, 1 / scale_of(op))


def _attend(op: Site, **keywords: object) -> Call:
    heads, mask = op.operands[:3], op.operands[3]
    if mask is None or keywords["attention_sink"] is not None:
        return op.call(*heads, **keywords)
    blind = math.nan if op.get("blind_is_nan") else 0.0
    return Call("device_masked", Code(op.function), *heads, mask=mask, blind=blind, **keywords)


def _attention(op: Site) -> Call:
    return _attend(
        op,
        attn_mask=op.operands[3],
        is_causal=op.get("is_causal"),
        scale=scale_of(op),
        attention_sink=_unscaled(op, 4),
        sliding_window_size=op.get("sliding_window_size"),
    )


class DecodeConfig(NamedTuple):
    grid: Shape
    """Columns and rows of cores. Once it is given these, the library gives a head 16 at most."""
    keys: int
    """How many a core reads at a time. With 0, the library chooses up to 512."""


def decode_config(key: Shape) -> DecodeConfig | None:
    """How to decode, where the library's own way fails.

    It shares its cores among the users' heads of keys, and fails if one gets over 64. And 512 keys
    of a head that is wider than 128 leave too little of L1.

    >>> decode_config((1, 1, 128, 64)), decode_config((1, 8, 128, 64))
    (DecodeConfig(grid=(8, 4), keys=0), None)
    >>> decode_config((1, 4, 4096, 256))
    DecodeConfig(grid=(8, 8), keys=256)
    """
    users, heads, length, width = *key[:2], *(round_up(size, TILE) for size in key[2:])
    most = max(TILE, (512 * 128) >> (width - 1).bit_length())
    keys = most if most < min(length & -length, 512) else 0
    if users * heads <= 2:
        return DecodeConfig((8, 4), keys)
    return DecodeConfig((8, 8), keys) if keys and users <= MOST_USERS else None


def _decode(op: Site) -> Call:
    config = None
    if chosen := decode_config(op.shapes[1]):
        sizes = {"q_chunk_size": 0, "k_chunk_size": chosen.keys}
        config = Call("ttnn.SDPAProgramConfig", compute_with_storage_grid_size=chosen.grid, **sizes)
    if any(size % TILE for size in op.shapes[1][2:]):
        op = op._replace(function="device_ragged_decode")
    return _attend(
        op,
        attn_mask=_unscaled(op, 3),  # tt-metal issue 55337.
        is_causal=op.get("is_causal"),
        scale=scale_of(op),
        cur_pos_tensor=op.operands[4],
        attention_sink=_unscaled(op, 5),
        sliding_window_size=op.get("sliding_window_size"),
        program_config=config,
    )


_MATMUL = Needs(FLOATS, shape_rule=_like_batches)  # Observed.
ATTENTION = {"compute_kernel_config": Code("ATTENTION")}

ROWS = (
    Row("matmul", _MATMUL, _matmul, device_only=PRECISE),
    Row("linear", _MATMUL, _matmul, device_only=PRECISE),
    Row(
        "scaled_dot_product_attention",
        Needs((DType.BF16,), shape_rule=_tiled_heads),  # Observed.
        _attention,
        library="ttnn.transformer.scaled_dot_product_attention",
        device_only=ATTENTION,
    ),
    Row(
        "scaled_dot_product_attention_decode",
        Needs((DType.BF16,), indices=4, index_dtype=DType.I32, shape_rule=_decodable),
        _decode,
        library="ttnn.transformer.scaled_dot_product_attention_decode",
        device_only=ATTENTION,
    ),
)
