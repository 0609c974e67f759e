"""Small models that a GPU must run whole, with sizes that fill no tile."""

import numpy as np

import tcomp
from tcomp.core.dtypes import DType, convert


class Builder:
    def __init__(self, dtype):
        self.graph, self.dtype, self._random = tcomp.Graph(), dtype, np.random.default_rng(0)

    def input(self, *shape):
        return self.graph.input(shape, self.dtype)

    def weight(self, *shape, scale=None, mean=0):
        values = self._random.normal(mean, scale or shape[0] ** -0.5, shape)
        return self.graph.constant(convert(values, DType.of(self.dtype)))

    def linear(self, x, width):
        return x @ self.weight(x.shape[-1], width) + self.weight(width)

    def norm(self, x):
        return x.layer_norm(self.weight(x.shape[-1], mean=1), self.weight(x.shape[-1]))

    def attention(self, x, heads):
        batch, length, width = x.shape
        q, k, v = (
            self.linear(x, width).reshape(batch, length, heads, -1).permute(0, 2, 1, 3)
            for _ in range(3)
        )
        mixed = (q @ k.transpose() * (width // heads) ** -0.5).softmax(-1) @ v
        return self.linear(mixed.permute(0, 2, 1, 3).reshape(x.shape), width)

    def convolution(self, x, channels, size, **options):
        fan_in = x.shape[-1] // options.get("groups", 1)
        kernel = self.weight(channels, fan_in, size, size, scale=(fan_in * size**2) ** -0.5)
        return x.conv2d(kernel, self.weight(channels), padding=size // 2, **options).relu()

    def giving(self, result):
        self.graph.output(result)
        return self.graph


def mlp(dtype):
    b = Builder(dtype)
    return b.giving(b.linear(b.linear(b.input(37, 150), 203).gelu(), 10).softmax(-1))


def attention(dtype):
    b = Builder(dtype)
    return b.giving(b.attention(b.input(2, 45, 96), heads=3))


def transformer(dtype):
    b = Builder(dtype)
    x = b.graph.input((2, 33), "i32").embedding(b.weight(100, 72, scale=1))
    for _ in range(2):
        x = x + b.attention(b.norm(x), heads=2)
        x = x + b.linear(b.linear(b.norm(x), 200).gelu(), 72)
    return b.giving(b.norm(x))


def cnn(dtype):
    b = Builder(dtype)
    x = b.convolution(b.input(2, 19, 21, 3), 24, 3).max_pool2d(3, stride=2, padding=1)
    x = x + b.convolution(b.convolution(x, 24, 3, groups=24), 24, 1)
    x = b.convolution(x, 40, 3, stride=2).avg_pool2d(2)
    return b.giving(b.linear(x.reshape(2, -1), 10))


MODELS = (mlp, attention, transformer, cnn)
