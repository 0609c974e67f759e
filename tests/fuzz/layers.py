"""Random stacks of layers in f16 and bf16, which give a GPU's kernels much to fuse.

The other fuzzer's graphs are small and seldom multiply. These span several tiles, and put moves,
reductions and second readers between their products.
"""

import math
import random

from tests.runtime.gpu.models import Builder

_SIZES = [1, 2, 3, 5, 8, 12, 16, 24, 33, 48, 64, 70, 96, 128, 130, 192, 300]
_MOST_ELEMENTS = 40_000


class Layers(Builder):
    def __init__(self, number):
        self.draw = random.Random(number)
        super().__init__(self.draw.choice(["f16", "bf16", "bf16", "f32"]))
        self.values = []

    def build(self):
        """With no arrays, since the check draws its own."""
        x = self.input(*self.draw.choice([(), (2,), (3,)]), self.size(130), self.size(130))
        moves = [self.permute, self.reshape, self.slice, self.pad, self.concat]
        others = [self.join, self.reduce, self.normalize, self.activate, self.convolve, self.gram]
        for _ in range(self.draw.randint(3, 8)):
            self.values.append(x)
            x = self.draw.choice([self.project] * 4 + moves + others)(x)
            x = x if math.prod(x.shape) <= _MOST_ELEMENTS else self.values[-1]
        self.graph.output(x, *self.draw.sample(self.values, self.draw.randint(0, 1)))
        return self.graph, None

    def size(self, most=300):
        return self.draw.choice([size for size in _SIZES if size <= most])

    def axis(self, x):
        return self.draw.randrange(len(x.shape))

    def project(self, x):
        return self.linear(x, self.size())

    def gram(self, x):
        return x @ x.transpose() * (1 / x.shape[-1])

    def permute(self, x):
        return x.permute(self.draw.sample(range(len(x.shape)), len(x.shape)))

    def reshape(self, x):
        left, shape = math.prod(x.shape), []
        for _ in range(self.draw.randint(1, 3)):
            shape.append(self.draw.choice([size for size in _SIZES if left % size == 0]))
            left //= shape[-1]
        return x.reshape(left, *shape)

    def slice(self, x):
        cuts = [slice(None)] * len(x.shape)
        size = x.shape[axis := self.axis(x)]
        start = self.draw.choice([0, size // 2, self.draw.randrange(size)])
        stop = self.draw.choice([None, self.draw.randint(start + 1, size)])
        cuts[axis] = slice(start, stop, self.draw.choice([1, 1, 2]))
        return x[tuple(cuts)] if self.draw.random() < 0.8 else x.reverse(axis)

    def pad(self, x):
        widths = [[self.draw.choice([0, 0, 1, 8]) for _ in range(2)] for _ in x.shape]
        return x.pad(widths, self.draw.choice([0, 1.5]))

    def concat(self, x):
        pieces = [x, -x, x * 0.5, x.relu(), x][: self.draw.randint(2, 5)]
        return self.graph.concat(pieces, self.axis(x))

    def join(self, x):
        return x + self.draw.choice([y for y in self.values if y.shape == x.shape]).tanh()

    def reduce(self, x):
        reduced = getattr(x, self.draw.choice(["mean", "max"]))(self.axis(x), keepdims=True)
        return self.draw.choice([lambda: reduced, lambda: x - reduced])()

    def normalize(self, x):
        return self.draw.choice([self.norm, lambda x: x.softmax(self.axis(x))])(x)

    def activate(self, x):
        return getattr(x, self.draw.choice(["relu", "gelu", "silu", "cos"]))()

    def convolve(self, x):
        if x.shape[-1] > 130:
            return x
        images = x.reshape(*(1, 1, *x.shape)[-4:])
        y = self.convolution(
            images, self.size(70), self.draw.choice([1, 3]), stride=self.draw.randint(1, 2)
        )
        return self.draw.choice([lambda: y, lambda: y.max_pool2d(3, stride=2, padding=1)])()
