import numpy as np

from tests.ops.case import case, indices, mask, one_of, written

_HALF_FIRST = ("bf16", "f16", "f64", "f32")


def _attend(t, query, key, value, bias=None, sink=None, **how):
    """A sink is the score of one more key, whose value is zero."""
    if sink is not None:
        key, value = (t.nn.functional.pad(x, (0, 0, 0, 1)) for x in (key, value))
        scores = (*query.shape[:3], key.shape[2] - 1)
        bias = t.zeros(scores) if bias is None else bias.expand(scores)
        bias = t.cat([bias, sink.expand(*scores[:3], 1)], -1)
    return t.nn.functional.scaled_dot_product_attention(
        query, key, value, bias, enable_gqa=True, **how
    )


def _attention(name, length, keys, *others, how=None, oracle=None):
    how = how or {}
    return case(
        f"attention-{name}",
        lambda q, k, v, *rest: q.scaled_dot_product_attention(
            k, v, *rest[:1], sink=rest[1] if rest[1:] else None, **how
        ),
        oracle or (lambda t, *operands: _attend(t, *operands, **how)),
        (2, 4, length, 8),
        (2, 2, keys, 8),
        (2, 2, keys, 8),
        *others,
        dtypes=_HALF_FIRST,
    )


def _band(back, ahead):
    return lambda t, *operands: _attend(t, *operands, t.ones(140, 140).triu(-back).tril(ahead) > 0)


def _decode(t, query, key, value, bias, sink=None):
    return _attend(t, query.permute(1, 2, 0, 3), key, value, bias, sink).permute(2, 0, 1, 3)


def _causal(t, positions, window):
    behind = positions[..., None] - t.arange(64)
    return (behind >= 0) & (behind < (window or 64))


def _prefill(name, window):
    return case(
        name,
        lambda q, k, v, at: q.prefill_attention(k, v, at, sliding_window=window),
        lambda t, q, k, v, at: _attend(t, q, k, v, _causal(t, at + t.arange(5), window)),
        (2, 4, 5, 8),
        (2, 2, 64, 8),
        (2, 2, 64, 8),
        indices(60, 1),
        dtypes=_HALF_FIRST,
    )


def _heads(x, heads):
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


_DECODING = (1, 3, 4, 8), (3, 2, 64, 8), (3, 2, 64, 8), indices(64, 3)

CASES = [
    _attention("plain", 5, 35),
    _attention("causal", 140, 140, how={"is_causal": True, "scale": 0.25}),
    _attention("added-mask", 5, 35, (2, 1, 5, 35)),
    _attention("hidden-rows", 35, 3, mask(1, 4, 35, 3)),
    written(
        "attention-blind-is-nan",
        "scaled_dot_product_attention",
        "is_causal = false, scale = 1.0, blind_is_nan = true, "
        "operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>",
        "1x2x35x8xTYPE",
        lambda t, q, k, v, m: (q @ k.mT + m).softmax(-1) @ v,
        (1, 2, 35, 8),
        (1, 2, 3, 8),
        (1, 2, 3, 8),
        one_of([0, -np.inf], 1, 2, 35, 3),
    ),
    _attention("sink", 5, 35, (1, 4, 1, 35), (1, 4, 1, 1)),
    _attention("window", 140, 140, how={"sliding_window": 7}, oracle=_band(3, 3)),
    _attention(
        "causal-window", 140, 140, how={"is_causal": True, "sliding_window": 7}, oracle=_band(6, 0)
    ),
    case(
        "attention-decode",
        lambda q, k, v, at: q.scaled_dot_product_attention_decode(k, v, at),
        lambda t, q, k, v, at: _decode(t, q, k, v, t.arange(64) <= at.view(3, 1, 1, 1)),
        *_DECODING,
        dtypes=_HALF_FIRST,
    ),
    case(
        "attention-decode-window",
        lambda q, k, v, at: q.scaled_dot_product_attention_decode(k, v, at, sliding_window=7),
        lambda t, q, k, v, at: _decode(t, q, k, v, _causal(t, at.view(3, 1, 1), 7)),
        *_DECODING,
        dtypes=_HALF_FIRST,
    ),
    _prefill("attention-prefill", None),
    _prefill("attention-prefill-window", 3),
    case(
        "attention-decode-mask",
        lambda q, k, v, at, m, s: q.scaled_dot_product_attention_decode(k, v, at, m, sink=s),
        lambda t, q, k, v, at, m, s: _decode(t, q, k, v, m.transpose(1, 2), s[:, :1, None]),
        *_DECODING,
        (3, 1, 4, 64),
        (4, 32),
        dtypes=_HALF_FIRST,
    ),
    case(
        "concatenate_heads",
        lambda x: x.concatenate_heads(),
        lambda t, x: x.transpose(1, 2).flatten(2),
        (2, 3, 5, 8),
    ),
    case(
        "split_heads",
        lambda x: x.split_query_key_value_and_split_heads(4, kv_heads=2),
        lambda t, x: list(map(_heads, x.split([32, 16, 16], -1), (4, 2, 2))),
        (2, 5, 64),
    ),
    case(
        "split_heads-two-inputs",
        lambda x, kv: x.split_query_key_value_and_split_heads(2, kv, transpose_key=True),
        lambda t, x, kv: (_heads(x, 2), _heads(kv[..., :16], 2).mT, _heads(kv[..., 16:], 2)),
        (2, 5, 16),
        (2, 7, 32),
    ),
]
