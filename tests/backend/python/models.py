"""Small models with weights of their own, as rows like those of the op table."""

import numpy as np

from tests.ops.case import between, case, indices


def _weights(like):
    random = np.random.default_rng(0)

    def weight(*shape, fan_in=1):
        return like._graph.constant(random.normal(0, fan_in**-0.5, shape), like.dtype)

    return weight


def _mlp(x):
    weight = _weights(x)
    hidden = x.linear(weight(64, 96, fan_in=64), weight(96)).gelu()
    return hidden @ weight(96, 10, fan_in=96) + weight(10)


def _convolution(images):
    weight = _weights(images)
    features = images.conv2d(weight(32, 3, 3, 3, fan_in=27), weight(32), padding=1, layout="NCHW")
    return features.max_pool2d(2, layout="NCHW")


def _attention(tokens):
    weight = _weights(tokens)
    q, k, v = (
        (tokens @ weight(64, 64, fan_in=64)).reshape(1, 32, 2, 32).permute(0, 2, 1, 3)
        for _ in range(3)
    )
    causal = tokens._graph.constant(np.triu(np.full((32, 32), -1e9), 1), tokens.dtype)
    heads = (q @ k.transpose() * 32**-0.5 + causal).softmax() @ v
    return tokens + heads.permute(0, 2, 1, 3).reshape(1, 32, 64) @ weight(64, 64, fan_in=64)


def _model(name, build, *shapes):
    return case(name, build, None, *shapes, dtypes=("f32", "bf16"))


BROADCAST = _model("broadcast", lambda a, b: a.broadcast_to(b.shape).maximum(b), (1,), (512, 512))
MLP = _model("mlp", _mlp, (32, 64))
MODELS = [
    BROADCAST,
    MLP,
    _model("convolution", _convolution, (1, 3, 16, 16)),
    _model("attention", _attention, (1, 32, 64)),
]

SHARDED = """
#rows = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>,
  memref<2x4x!ttcore.tile<32x32, f32>, #ttnn.buffer_type<dram>>, <interleaved>>
#halves = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x2>,
  memref<2x2x!ttcore.tile<32x32, f32>, #ttnn.buffer_type<l1>>, <width_sharded>,
  core_ranges = <[#ttnn.core_range<(0,0), (1,0)>]>>
!dram = tensor<64x128xf32, #rows>
!l1 = tensor<64x128xf32, #halves>
func.func @main(%x: !dram) -> !dram {
  %0 = "ttnn.to_memory_config"(%x) : (!dram) -> !l1
  "ttnn.deallocate"(%x) : (!dram) -> ()
  %1 = "ttnn.neg"(%0) : (!l1) -> !dram
  "ttnn.deallocate"(%0) : (!l1) -> ()
  return %1 : !dram
}"""
"""Finished TTNN, whose layouts are the user's."""


def _sinking(q, k, v, sink):
    return q.scaled_dot_product_attention(k, v, sink=sink, scale=0.125)


def _decoding(q, k, v, at, mask, sink):
    return q.scaled_dot_product_attention_decode(k, v, at, mask, sink=sink, scale=0.125)


_KEYS = between(-1, 1, 1, 2, 32, 32)
SINK = _model("sink", _sinking, _KEYS, _KEYS, _KEYS, between(2, 4, 1, 2, 1, 1))
DECODE = _model(
    "decode", _decoding, (1, 1, 2, 32), _KEYS, _KEYS, indices(32, 1), (1, 1, 2, 32), (2, 32)
)
