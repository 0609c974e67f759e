"""Random valid graphs, with the shapes, types and values that compilers get wrong."""

import math
import random

import numpy as np

import tcomp
from tcomp.core.dtypes import DType, convert

_SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 16, 31, 32, 33, 65]
_TYPES = ["f32"] * 8 + ["bf16"] * 3 + ["i32"] * 2 + [dtype.value for dtype in DType]
_MOST_ELEMENTS = 20_000

_UNARY = [
    "abs",
    "neg",
    "sign",
    "relu",
    "floor",
    "ceil",
    "trunc",
    "square",
    "exp",
    "expm1",
    "log",
    "log1p",
    "sqrt",
    "rsqrt",
    "reciprocal",
    "sin",
    "cos",
    "tanh",
    "erf",
    "erfc",
    "sigmoid",
    "silu",
    "gelu",
    "atan",
    "asinh",
    "cbrt",
    "relu6",
    "leaky_relu",
    "hardsigmoid",
    "softsign",
    "mish",
    "exp2",
    "isfinite",
    "logical_not",
    "bitwise_not",
    "signbit",
]
_BINARY = [
    "add",
    "add",
    "add",
    "subtract",
    "multiply",
    "multiply",
    "div",
    "maximum",
    "minimum",
    "remainder",
    "atan2",
    "pow",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "logical_and",
    "logical_or",
    "logical_xor",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
]
_REDUCTIONS = ["sum", "sum", "mean", "max", "min", "prod", "reduce_or", "reduce_and"]


class Builder(random.Random):
    """Each `op_` method makes a tensor from another. One that does not apply is dropped."""

    def __init__(self, number):
        super().__init__(number)
        self.numpy = np.random.default_rng(number)
        self.graph, self.arrays, self.pool = tcomp.Graph(), [], []
        self.has_empty, self.has_special = self.random() < 0.1, self.random() < 0.25

    def size(self):
        return 0 if self.has_empty and self.random() < 0.15 else self.choice(_SIZES)

    def shape(self, rank=None):
        rank = self.choice([0, 1, 2, 2, 2, 3, 3, 4, 5]) if rank is None else rank
        shape = [self.size() for _ in range(rank)]
        while math.prod(shape) > _MOST_ELEMENTS // 4:
            shape[self.randrange(rank)] = self.choice([1, 2, 3])
        return shape

    def values(self, shape, dtype):
        dtype = DType.of(dtype)
        if not dtype.is_float:
            return convert(self.numpy.integers(-9 * dtype.is_signed, 10, shape), dtype)
        values = np.array(self.numpy.normal(size=shape))
        if self.has_special and values.size:
            specials = self.numpy.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], 2)
            values.flat[self.numpy.integers(values.size, size=2)] = specials
        return convert(values, dtype)

    def leaf(self, shape, dtype=None, values=None):
        dtype = dtype or self.choice(_TYPES)
        array = self.values(shape, dtype) if values is None else convert(values, DType.of(dtype))
        if self.random() < 0.3:
            is_splat = array.size and self.random() < 0.3
            return self.graph.constant(np.broadcast_to(array.flat[0], shape) if is_splat else array)
        self.arrays.append(array)
        return self.graph.input(shape, dtype)

    def beside(self, x, shape=None):
        """An operand for an op on `x`: one that is there if any fits, and mostly of its type."""
        if shape is None:
            shape = [size if self.random() < 0.7 else 1 for size in x.shape]
            shape = shape[self.choice([0, 0, self.randint(0, x.ndim)]) :]
        fitting = [other for other in self.pool if list(other.shape) == list(shape)]
        if fitting and self.random() < 0.5:
            return self.choice(fitting)
        return self.leaf(shape, x.dtype if self.random() < 0.85 else None)

    def axis(self, x):
        return self.randrange(-x.ndim, x.ndim) if x.ndim else 0

    def indices(self, count, shape):
        if not count:
            raise tcomp.Error("there is nothing to index")
        return self.leaf(
            shape, self.choice(["i32", "i64", "ui32"]), self.numpy.integers(count, size=shape)
        )

    def op_unary(self, x):
        return getattr(x, self.choice(_UNARY))()

    def op_binary(self, x):
        operands = [x, self.beside(x)][:: self.choice([1, -1])]
        return getattr(operands[0], self.choice(_BINARY))(operands[1])

    def op_scalar(self, x):
        return self.choice([x.add, x.multiply, x.div, x.maximum, x.pow])(
            self.choice([0, 1, 2, 0.5])
        )

    def op_where(self, x):
        return (self.beside(x) > 0).where(x, self.beside(x))

    def op_clamp(self, x):
        return x.clamp(*self.choice([(0, 1), (self.beside(x, x.shape), self.beside(x, x.shape))]))

    def op_cast(self, x):
        return x.astype(self.choice(_TYPES))

    def op_reduce(self, x):
        axes = self.choice([None, self.sample(range(x.ndim), self.randint(0, x.ndim))])
        return getattr(x, self.choice(_REDUCTIONS))(axes, self.random() < 0.5)

    def op_along(self, x):
        along = self.choice([x.softmax, x.softmax, x.cumsum, x.argmax, x.reverse])
        return along(self.axis(x))

    def op_sort(self, x):
        return self.choice(x.sort(self.axis(x), descending=self.random() < 0.5))

    def op_norm(self, x):
        weights = [self.beside(x, x.shape[-1:]) for _ in range(self.randint(0, 2))]
        return self.choice([x.layer_norm, x.rms_norm])(*weights)

    def op_spelt_out(self, x):
        """What the optimizer looks for, and near misses of it."""
        axis, other = self.axis(x), self.axis(x)
        other = other if self.random() < 0.2 else axis
        if self.random() < 0.3:
            return x * self.choice([x, x, self.beside(x)]).sigmoid()
        if self.random() < 0.5:
            powers = (x - x.max(axis, True)).exp()
            return powers / powers.sum(other, True)
        centred = self.choice([x, x - x.mean(axis, True)])
        return centred * ((centred * centred).mean(other, True) + 1e-3).rsqrt()

    def op_matmul(self, x):
        batch = self.choice([[], x.shape[:-2], [1] * (x.ndim - 2)])
        sizes, transposed = [*x.shape[-1:], self.size()], self.random() < 0.3
        weight = self.beside(x, [*batch, *sizes[:: -1 if transposed else 1]])
        if self.random() < 0.4:
            return x.linear(weight, self.beside(x, sizes[-1:]), transpose_b=transposed)
        return x.matmul(weight, transpose_b=transposed)

    def op_attention(self, x):
        x = x.reshape([1] * (4 - x.ndim) + list(x.shape))
        keys = [*x.shape[:2], self.size(), x.shape[-1]]
        key, value = self.beside(x, keys), self.beside(x, keys)
        if self.random() < 0.5:
            return (x @ key.transpose() * 0.25).softmax() @ value
        return x.scaled_dot_product_attention(key, value, is_causal=self.random() < 0.5)

    def op_window(self, x):
        x, size = x.reshape([1] * (4 - x.ndim) + list(x.shape)), self.randint(1, 3)
        layout = self.choice(["NHWC", "NCHW"])
        how = {
            "stride": self.randint(1, 2),
            "padding": self.randint(0, size // 2),
            "layout": layout,
        }
        if self.random() < 0.4:
            return self.choice([x.max_pool2d, x.avg_pool2d])(
                size, ceil_mode=self.random() < 0.5, **how
            )
        channels, outputs = x.shape[layout.index("C")], self.choice([1, 4, 5])
        y = x.conv2d(self.beside(x, [outputs, channels, size, size]), **how)
        if self.random() < 0.5:
            return y
        statistics = [self.beside(y, [outputs]) for _ in range(4)]
        return y.batch_norm_inference(
            *statistics[:3], statistics[3].abs() + 1, axis=layout.index("C")
        )

    def op_reshape(self, x):
        shape, rest = [], math.prod(x.shape)
        for _ in range(self.randint(0, 3)):
            shape.append(self.choice([d for d in range(1, 70) if rest % d == 0]))
            rest //= shape[-1]
        return x.reshape(self.sample([*shape, rest], len(shape) + 1))

    def op_permute(self, x):
        return x.permute(self.sample(range(x.ndim), x.ndim))

    def op_broadcast(self, x):
        grown = [self.size() if size == 1 else size for size in x.shape]
        return x.broadcast_to(self.choice([[], [2]]) + grown)

    def op_repeat(self, x):
        if self.random() < 0.3:
            return x.repeat_interleave(2, self.axis(x))
        return x.repeat([self.choice([1, 1, 2, 3]) for _ in x.shape])

    def op_slice(self, x):
        ends = (sorted(self.randint(0, size) for _ in range(2)) for size in x.shape)
        return x[tuple(slice(a, b + 1, self.choice([1, 1, 2])) for a, b in ends)]

    def op_pad(self, x):
        return x.pad(
            [(self.choice([0, 0, 2]), self.choice([0, 1])) for _ in x.shape], self.choice([0, 1])
        )

    def op_concat(self, x):
        axis = self.axis(x)
        shape = [self.size() if i == axis % x.ndim else size for i, size in enumerate(x.shape)]
        return self.graph.concat([x, self.beside(x, shape), x][: self.randint(1, 3)], axis)

    def op_index(self, x):
        if x.ndim == 2:
            return self.indices(x.shape[0], self.shape(self.randint(0, 2))).embedding(x)
        axis = self.axis(x)
        return x.gather(self.indices(x.shape[axis] if x.ndim else 0, x.shape), axis)

    def build(self):
        self.pool.append(self.leaf(self.shape()))
        ops = [getattr(self, name) for name in dir(self) if name.startswith("op_")]
        ops += [
            self.op_unary,
            self.op_matmul,
            self.op_reshape,
            self.op_permute,
            *[self.op_binary] * 3,
        ]
        for _ in range(self.randint(1, 12)):
            try:
                made = self.choice(ops)(self.choice(self.pool[-3:] + self.pool[-1:]))
            except tcomp.Error:
                continue
            if math.prod(made.shape) <= _MOST_ELEMENTS:
                self.pool.append(made)
        self.graph.output(self.pool[-1], *self.choices(self.pool, k=self.randint(0, 2)))
        return self.graph, self.arrays
