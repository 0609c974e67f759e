"""Random cases for each generated kernel, in sizes around its vectors, tiles, blocks and tasks.

python -m tests.runtime.native.ragged FIRST COUNT [avx512 | neon]
"""

import random
import sys
from contextlib import nullcontext

import numpy as np

import tcomp
from tcomp.core.dtypes import DType, convert
from tests.runtime.native.launching import SHAPES, guarded, shaped_for

_SMALL = (1, 1, 2, 3, 5, 6, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33, 48, 64, 65, 97, 130)
_LONG = (256, 300, 523, 1040, 2064, 4111)


class Case:
    def __init__(self, kind, number):
        self.random, self.numbers = random.Random(f"{kind}{number}"), np.random.default_rng(number)
        self.pick, self.graph, self.arrays = self.random.choice, tcomp.Graph(), []
        self.dtype, self.options = self.pick(["f32", "f32", "f32", "bf16", "f16"]), {}
        self.graph.output(self.finished(getattr(self, kind)()))

    def check(self):
        report = tcomp.check(
            self.graph, *self.arrays, target="cpu", device="native", **self.options
        )
        assert "FAILED" not in str(report), f"{report}\n{self.graph}"
        return report.ok

    def sizes(self, count):
        """At most one is long."""
        sizes = [self.pick(_SMALL) for _ in range(count)]
        if self.pick([True, False]):
            sizes[self.random.randrange(count)] = self.pick(_LONG)
        return sizes

    def tensor(self, *shape, is_weight=False, scale=1):
        values = convert(self.numbers.normal(0, scale, shape), DType(self.dtype))
        if is_weight:
            return self.graph.constant(values)
        self.arrays.append(values)
        return self.graph.input(shape, self.dtype)

    def either(self, *shape, scale=1):
        return self.tensor(*shape, is_weight=self.pick([True, True, False]), scale=scale)

    def perhaps(self, *shape):
        return self.either(*shape) if self.pick([True, False]) else None

    def view(self, *shape):
        """An argument, which is sometimes turned or has gaps."""
        how = self.pick(["plain", "plain", "turned", "sliced"])
        if how == "turned":
            order = self.random.sample(range(len(shape)), len(shape))
            return self.tensor(*(shape[a] for a in order)).permute(np.argsort(order).tolist())
        if how == "sliced":
            step = self.pick([1, 2])
            return self.tensor(*shape[:-1], shape[-1] * step + 1)[..., 1:][..., ::step]
        return self.tensor(*shape)

    def finished(self, y):
        for _ in range(self.pick([0, 1, 1, 2, 3])):
            y = self.pick(
                [
                    lambda y: y.relu(),
                    lambda y: y.gelu(),
                    lambda y: y.tanh() * y,
                    lambda y: y + self.view(*y.shape),
                    lambda y: y * self.either(y.shape[-1]),
                    lambda y: y.permute(self.random.sample(range(y.ndim), y.ndim)),
                    lambda y: y.reshape(-1, y.shape[-1]),
                    lambda y: y.pad([(self.pick([0, 1]), self.pick([0, 2])) for _ in y.shape]),
                ]
            )(y)
        return y

    def matmul(self):
        rows, depth, columns = self.sizes(3)
        rows = self.pick([rows, rows, rows, 1, 2])
        left, right = self.pick([((), ())] * 4 + [((3,), ()), ((2,), (2,)), ((2, 1), (1, 3))])
        if packs := self.dtype != "f16" and self.pick([None, None, "bfp8", "bfp4", "bf16"]):
            self.options["weight_dtype"], depth = packs, depth + -depth % self.pick([1, 16, 16, 16])
        is_turned, is_weight = self.pick([True, False]), packs or self.pick([True, False])
        shape = (*right, columns, depth) if is_turned else (*right, depth, columns)
        weight = self.tensor(*shape, is_weight=is_weight, scale=depth**-0.5)
        bias = self.perhaps(columns)
        x = self.view(*left, rows, depth)
        if self.pick([True, False, False, False]):  # With the weight on the left.
            return (weight if is_turned else weight.transpose()) @ x.transpose()
        return x.linear(weight, bias, transpose_b=is_turned)

    def _images(self, channels):
        batch, height, width = self.pick([1, 2]), self.pick([7, 8, 12]), self.pick([7, 9, 19])
        layout = self.pick(["NHWC", "NCHW"])
        shape = (height, width, channels) if layout == "NHWC" else (channels, height, width)
        return self.view(batch, *shape), {"layout": layout, "stride": self.pair(1, 1, 2, 3)}

    def pair(self, *choices):
        return self.pick(choices), self.pick(choices)

    def convolution(self):
        groups = self.pick([1, 1, 1, 2, 3, 17, 40])
        inputs, outputs = self.pair(*((1, 1, 1, 2) if groups > 3 else (*_SMALL, 260)))
        x, how = self._images(groups * inputs)
        size = self.pair(1, 2, 3, 3)
        weight = self.either(groups * outputs, inputs, *size, scale=(inputs * 4) ** -0.5)
        bias = self.perhaps(groups * outputs)
        how |= {"padding": self.pair(0, 1, 2), "dilation": self.pair(1, 1, 2), "groups": groups}
        return self.pick([x, x.relu()]).conv2d(weight, bias, **how)

    def pooling(self):
        x, how = self._images(self.pick(_SMALL))
        how |= {"padding": self.pair(0, 1), "ceil_mode": self.pick([True, False])}
        if self.pick([True, False]):
            return x.max_pool2d(self.pair(2, 3, 5), **how)
        return x.avg_pool2d(self.pair(2, 3, 5), count_include_pad=self.pick([True, False]), **how)

    def attention(self):
        batch, heads, group = self.pick([1, 2]), self.pick([1, 2]), self.pick([1, 3])
        length, keys, width = self.pick(_SMALL), self.pick((*_SMALL, 300)), self.pick(_SMALL)
        how = self.pick(["plain", "causal", "mask", "mask"])
        keys = length if how == "causal" else keys
        q = self.view(batch, heads * group, length, width)
        k, v = (self.view(batch, heads, keys, width) for _ in "kv")
        mask, options = None, {"is_causal": how == "causal"}
        if how == "mask":
            mask = self.view(
                self.pick([1, batch]), self.pick([1, heads * group]), self.pick([1, length]), keys
            )
        elif keys == length:
            options["sliding_window"] = self.pick([None, None, 2, 20])
        sink = self.perhaps(1, heads * group, 1, 1)
        return q.scaled_dot_product_attention(k, v, mask, sink=sink, **options)

    def positions(self, count, stop):
        self.arrays.append(self.numbers.integers(0, stop, count, np.int32))
        return self.graph.input((count,), "i32")

    def cache(self):
        users, heads, group = self.pick([1, 1, 3]), self.pick([1, 2, 7]), self.pick([1, 3, 4, 8])
        length, width = self.pick((*_SMALL, 300, 523)), self.pick(_SMALL)
        k, v = (self.pick([self.view, self.tensor])(users, heads, length, width) for _ in "kv")
        window = self.pick([None, None, 1, 5, 70])
        if self.pick([True, False]):
            count = min(self.pick(_SMALL), length)
            start = self.positions(1, length - count + 1)
            k = k.fill_cache(self.view(users, heads, count, width) * 2, self.pick([start, None]))
            v = v.fill_cache(self.view(1, heads, count, width), start, batch_offset=users - 1)
            q = self.view(users, heads * group, count, width)
            return q.prefill_attention(k, v, start, sliding_window=window)
        at = self.positions(users, length)
        k = k.update_cache(self.view(1, heads, users, width) * 2, at)
        v = v.update_cache(self.view(1, heads, users, width), self.pick([at, at[:1]]))
        q = self.view(1, users, heads * group, self.pick([width, width, 1])) * 2
        q = q.broadcast_to(*q.shape[:3], width)
        sink = self.perhaps(heads * group, 32)
        return q.scaled_dot_product_attention_decode(k, v, at, sliding_window=window, sink=sink)

    def reduction(self):
        x = self.view(*self.sizes(2), *self.pick([(), (3,), (9,)]))
        x = self.pick([x, x, x * x, x + self.either(x.shape[-1])])
        axes = self.random.sample(range(x.ndim), self.pick([1, 1, 2]))
        return getattr(x, self.pick(["sum", "mean", "max", "min"]))(axes, keepdims=True)

    def elementwise(self):
        shape = (*self.pick([(), (3,)]), *self.sizes(2))
        return self.view(*shape) * self.either(*reversed(shape)).permute([*range(len(shape))][::-1])

    def normalization(self):
        x = self.view(self.pick([1, 3]), *self.sizes(2))
        x = self.pick([x, x, x + self.view(*x.shape)])
        if (kind := self.pick(["softmax", "layer_norm", "rms_norm"])) == "softmax":
            return x.softmax(self.pick([-1, -1, 0, 1]))
        return getattr(x, kind)(weight=self.perhaps(x.shape[-1]))


KINDS = (
    "matmul",
    "convolution",
    "pooling",
    "attention",
    "reduction",
    "normalization",
    "elementwise",
)
ALL_KINDS = (*KINDS, "cache")
"""With those whose kernels take too long to compile for the quick tests."""


def main(first, count, shape="host"):
    with shaped_for(SHAPES[shape]) if SHAPES[shape] else nullcontext(), guarded():
        for number in range(int(first), int(first) + int(count)):
            for kind in ALL_KINDS:
                try:
                    Case(kind, number).check()
                except Exception as error:
                    print(kind, number, repr(error)[:400], flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
