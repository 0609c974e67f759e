import numpy as np

from tests.ops.ttnn.program import one


def _rotated(x, cos, sin):
    turned = (x[..., :4] + 1j * x[..., 4:]) * 1j
    return x * cos + np.concatenate([turned.real, turned.imag], -1) * sin


def _llama(rows):
    def oracle(x, cos, sin, matrix):
        return x * cos[:, :, rows] + x @ np.kron(np.eye(2), matrix[0, 0]) * sin[:, :, rows]

    return oracle


def _in_a_tile(x):
    return np.pad(x, [(0, 0), (0, 0), (0, 32 - x.shape[2]), (0, 0)])


def _attended(scores, values):
    return np.exp(scores) / np.exp(scores).sum(-1, keepdims=True) @ values


def _decoded(seen):
    def oracle(query, key, value, *positions):
        scores = np.where(seen(np.arange(32), *positions), query[0] @ key[:, 0].mT / 2, -np.inf)
        return _attended(scores, value[:, 0])[None]

    return oracle


def _decode(name, attributes, segments, seen, *positions):
    attributes += f", scale = 0.5 : f32, operandSegmentSizes = array<i32: 1, 1, 1, {segments}>"
    shapes = "1x1x2x32xbf16", *["1x1x32x32xbf16"] * 2, *positions
    op = "scaled_dot_product_attention_decode"
    return one(op, attributes, shapes[0], _decoded(seen), *shapes, name=f"decode-{name}")


def _normalized(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.25)


def _heads_of(users):
    return np.split(users.reshape(1, -1, 8, 3), [4, 6], 2)


def _updated(cache, update, positions):
    cache[np.arange(2), :, positions] = update[0, :, :3]
    return cache


_HEADS = "num_heads = 4 : ui32, num_kv_heads = 2 : ui32"

PROGRAMS = [
    one("paged_update_cache", "", "2x3x12x4", _updated, "2x3x12x4", "1x2x8x4", "rows 2xui32"),
    one(
        "nlp_concat_heads",
        "",
        "2x1x5x12",
        lambda x: np.dstack(x.swapaxes(0, 1))[:, None],
        "2x3x5x4",
    ),
    one(
        "nlp_concat_heads_decode",
        "num_heads = 3 : ui32",
        "1x1x32x12",
        lambda x: _in_a_tile(x[:, :, :3].reshape(1, 1, 5, 12)),
        "1x5x8x4",
    ),
    one("nlp_create_qkv_heads_decode", _HEADS, "1x5x4x3, 1x5x2x3, 1x5x2x3", _heads_of, "1x1x5x24"),
    one(
        "nlp_create_qkv_heads_decode",
        f"{_HEADS}, slice_size = 2 : ui32, overlap_qk_coregrid = false",
        "1x2x4x3, 1x2x2x3, 1x2x2x3",
        lambda x, at: _heads_of(x[0, 0, at[0] : at[0] + 2]),
        *("1x1x16x24", "1xi32"),
        name="nlp_create_qkv_heads_decode-slice",
    ),
    one(
        "rotary_embedding",
        "",
        "2x3x32x8",
        lambda x, cos, sin: _in_a_tile(_rotated(x, cos[:, :, :5], sin[:, :, :5])),
        *("2x3x5x8", "1x1x9x8", "1x1x9x8"),
    ),
    one(
        "rotary_embedding",
        "token_index = 2 : ui32",
        "1x3x5x8",
        lambda x, cos, sin: _rotated(x, cos[0, 0, 2], sin[0, 0, 2]),
        *("1x3x5x8", "1x1x9x8", "1x1x9x8"),
        name="rotary_embedding-token",
    ),
    one(
        "rotary_embedding",
        "",
        "1x3x5x8",
        _rotated,
        *("1x3x5x8", "1x3x1x8", "1x3x1x8"),
        name="rotary_embedding-users",
    ),
    one(
        "rotary_embedding_llama",
        "",
        "1x2x3x64",
        _llama(slice(3)),
        *("1x2x3x64", "1x1x4x64", "1x1x4x64", "1x1x32x32"),
    ),
    one(
        "rotary_embedding_llama",
        "is_decode_mode = true",
        "1x2x3x64",
        _llama([0]),
        *("1x2x3x64", "1x2x4x64", "1x2x4x64", "1x1x32x32"),
        name="rotary_embedding_llama-decode",
    ),
    one(
        "flash_mla_prefill",
        "head_dim_v = 3 : ui32, operandSegmentSizes = array<i32: 1, 1, 0, 0>",
        "1x2x5x3",
        lambda q, k: _attended(np.where(np.tri(5), q @ k.mT / 2, -np.inf), k[..., :3]),
        *("1x2x5x4", "1x1x5x4"),
    ),
    one(
        "flash_mla_prefill",
        "head_dim_v = 6 : ui32, is_causal = false, operandSegmentSizes = array<i32: 1, 1, 1, 1>",
        "1x2x5x6",
        lambda q, k, v, mask: _attended((q @ k.mT + mask) / 2, v),
        *("1x2x5x4", "1x1x5x4", "1x1x5x6", "1x1x5x5"),
        name="flash_mla_prefill-values",
    ),
    one(
        "indexer_score_dsa",
        "chunk_start_idx = 2 : ui32",
        "1x1x3x6",
        lambda q, k, w: np.where(np.tri(3, 6, 2), ((q @ k.mT).clip(0) * w).sum(1)[None], -np.inf),
        *("1x4x3x8", "1x1x6x8", "1x4x3x1"),
    ),
    _decode("no-positions", "is_causal = false", "0, 0, 0", lambda keys: keys >= 0),
    _decode(
        "last", "is_causal = false, sliding_window_size = 3 : ui32", "0, 0, 0", lambda k: k > 28
    ),
    _decode(
        "window",
        "sliding_window_size = 2 : ui32",
        "0, 1, 0",
        lambda keys, at: (keys == at) | (keys == at - 1),
        "rows 1xi32",
    ),
    one(
        "dit_rms_norm_unary_fused",
        'activation = "relu", epsilon = 0.25 : f32, operandSegmentSizes = array<i32: 1, 1, 1, 1>',
        "3x8",
        lambda x, weight, bias, residual: (_normalized(x + residual) * weight + bias).clip(0),
        *("3x8", "8", "8", "3x8"),
    ),
    one(
        "rms_norm_residual",
        "epsilon = 0.25 : f32",
        "3x8, 3x8",
        lambda x, residual, weight: (_normalized(x + residual) * weight, x + residual),
        *("3x8", "3x8", "8"),
    ),
]
