"""Programs to emit: each op of the library on its own, and a few models."""

import numpy as np

import tcomp


def _method(name, count, **keywords):
    return lambda x: getattr(x(2, 5, 40), name)(*[x(5, 1)] * (count - 1), **keywords)


def _positive(name):
    return lambda x: getattr(x(2, 5, 40, low=0.5), name)()


def _norm(name):
    return lambda x: getattr(x(2, 5, 40), name)(x(40), x(40), epsilon=0.25)


_UNARY = """abs neg sign floor ceil relu exp expm1 sin cos tanh erf sigmoid silu gelu logical_not
    isfinite"""
_BINARY = """add subtract multiply maximum minimum eq ne lt le gt ge logical_and logical_or
    logical_xor"""

OPS = {
    **{name: _method(name, 1) for name in _UNARY.split()},
    **{name: _method(name, 2) for name in _BINARY.split()},
    **{name: _positive(name) for name in ("log", "log1p", "sqrt", "rsqrt", "reciprocal")},
    "tan": lambda x: x(5, 40, low=-1, high=1).tan(),
    "div": lambda x: x(2, 5, 40).div(x(5, 1, low=1)),
    "pow": lambda x: x(5, 40, low=1).pow(x(40)),
    "where": lambda x: (x(5, 1) > x(40)).where(x(5, 40), x(2, 1, 1)),
    "typecast": lambda x: x(5, 40).typecast("i32"),
    "reshape": lambda x: x(2, 5, 40).reshape(10, -1, 8),
    "permute": lambda x: x(2, 5, 40).permute(2, 0, 1),
    "repeat": lambda x: x(2, 5, 1).repeat(2, 1, 3),
    "concat": lambda x: x.graph.concat([x(5, 7), x(5, 40)], -1),
    "slice": lambda x: x(2, 9, 40)[1:, 2:-1:3, -35:],
    "pad": lambda x: x(2, 5, 40).pad([(0, 0), (1, 2), (3, 0)], 2.0),
    "embedding": lambda x: x(2, 7, dtype="i32", low=0, high=9).embedding(x(9, 32)),
    "update_cache": lambda x: x(3, 2, 64, 32).update_cache(
        x(1, 2, 3, 32), x(1, dtype="i32", low=30, high=40)
    ),
    "assign": lambda x: (
        (cache := x(1, 2, 32, 32)).update_cache(x(1, 2, 1, 32), x(1, dtype="i32", low=0)) + cache
    ),
    **{name: _method(name, 1, axis=1) for name in ("sum", "mean", "max", "min")},
    "sum of all": _method("sum", 1),
    "max of two axes": _method("max", 1, axis=(0, 2), keepdims=True),
    "argmax": _method("argmax", 1, axis=2),
    "argmax of an outer axis": _method("argmax", 1, axis=1, keepdims=True),
    "softmax": _method("softmax", 1, axis=-1),
    "softmax of an outer axis": _method("softmax", 1, axis=0),
    "layer_norm": _norm("layer_norm"),
    "layer_norm alone": _method("layer_norm", 1),
    "rms_norm": _norm("rms_norm"),
    "batch_norm": lambda x: x(2, 3, 5, 7).batch_norm_inference(
        x(3), x(3), x(3), x(3, low=1), axis=1, epsilon=0.25
    ),
    "matmul": lambda x: x(2, 5, 40) @ x(40, 7),
    "matmul transposed": lambda x: x(40, 5).matmul(x(7, 40), transpose_a=True, transpose_b=True),
    "linear": lambda x: x(2, 5, 40).linear(x(7, 40), x(7), transpose_b=True),
    "conv2d": lambda x: x(2, 9, 8, 4).conv2d(
        x(6, 2, 3, 2), x(6), stride=(2, 1), padding=(1, 0, 2, 3), dilation=(1, 2), groups=2
    ),
    "max_pool2d": lambda x: x(2, 9, 8, 32).max_pool2d(
        (3, 4), stride=(2, 3), padding=(1, 2, 0, 1), ceil_mode=True
    ),
    "avg_pool2d": lambda x: x(1, 8, 9, 32).avg_pool2d(3, stride=2, padding=1, ceil_mode=True),
    "avg_pool2d of the image alone": lambda x: x(1, 8, 9, 32).avg_pool2d(
        3, stride=2, padding=(1, 0), count_include_pad=False
    ),
}


def _mlp(x):
    hidden = x(32, 64).linear(x.weight(64, 96), x.weight(96)).gelu()
    return (hidden @ x.weight(96, 10) + x.weight(10)).softmax()


def _convolution(x):
    features = x(1, 3, 16, 16).conv2d(x.weight(32, 3, 3, 3), x.weight(32), padding=1, layout="NCHW")
    return features.relu().max_pool2d(2, layout="NCHW")


def _attention(x):
    tokens = x(1, 32, 64)
    normed = tokens.layer_norm(x.weight(64), x.weight(64))
    q, k, v = (
        (normed @ x.weight(64, 64)).reshape(1, 32, 2, 32).permute(0, 2, 1, 3) for _ in range(3)
    )
    mask = x.graph.constant(np.triu(np.full((32, 32), -1e9), 1), x.dtype)
    heads = (q @ k.transpose() * 32**-0.5 + mask).softmax() @ v
    return tokens + heads.permute(0, 2, 1, 3).reshape(1, 32, 64) @ x.weight(64, 64)


MODELS = {
    "broadcast": lambda x: x(1).broadcast_to(512, 512).maximum(x(512, 512)),
    "mlp": _mlp,
    "convolution": _convolution,
    "attention": _attention,
}


class Case:
    """A graph, and arguments for it. Calling it adds an input."""

    def __init__(self, build, dtype):
        self.graph, self.dtype, self.arrays = tcomp.Graph(), dtype, []
        self._random = np.random.default_rng(0)
        results = build(self)
        self.graph.output(*(results if isinstance(results, tuple) else [results]))

    def __call__(self, *shape, dtype=None, low=-3, high=3):
        """Half of the values are whole numbers, so that comparisons meet ties and zeros."""
        tensor = self.graph.input(shape, dtype or self.dtype)
        numpy = tcomp.dtypes.DType.of(tensor.dtype).numpy
        values = self._random.uniform(max(low, 0) if numpy.kind == "u" else low, high, shape)
        whole = self._random.random(shape) < 0.5
        self.arrays.append(
            np.where(whole, np.ceil(values).clip(max=high - 1), values).astype(numpy)
        )
        return tensor

    def weight(self, *shape):
        scale = shape[0] ** -0.5 if len(shape) > 1 else 1
        return self.graph.constant(self._random.normal(size=shape) * scale, self.dtype)
