"""Programs that the quick and the slow tests share."""

import numpy as np

import tcomp

TYPES = ("f32", "bf16", "i8", "i16", "i32")


def graph(function, *shapes, dtype="f32"):
    g = tcomp.Graph()
    g.output(function(*(g.input(shape, dtype) for shape in shapes)))
    return g


def matmul(m, k, n, dtype="f32"):
    return graph(lambda a, b: a @ b, (m, k), (k, n), dtype=dtype)


def ragged_mlp():
    g, random = tcomp.Graph(), np.random.default_rng(0)
    x = g.input((7, 53), "f32")
    for width in (37, 101, 10):
        weight = random.normal(0, x.shape[1] ** -0.5, (x.shape[1], width))
        x = (x @ g.constant(weight, "f32") + g.constant(random.normal(size=width), "f32")).relu()
    g.output(x.softmax(-1))
    return g


def attention():
    def block(x, *weights):
        q, k, v = ((x @ w).reshape(2, 11, 3, 8).permute(0, 2, 1, 3) for w in weights[:3])
        mixed = ((q @ k.permute(0, 1, 3, 2)) * 8**-0.5).softmax(-1) @ v
        return x + mixed.permute(0, 2, 1, 3).reshape(2, 11, 24) @ weights[3]

    return graph(block, (2, 11, 24), *[(24, 24)] * 4)


def random_graph(random):
    sizes = [int(size) for size in random.choice([1, 2, 3, 5, 8, 17, 33, 70], 5)]
    dtype, (b, c, m, k, n) = random.choice(TYPES), sizes

    def thinned(*shape):
        return tuple(size if random.random() < 0.6 else 1 for size in shape)

    match random.integers(4):
        case 0:
            return graph(lambda x, y: x @ y, (*thinned(b), m, k), (*thinned(b), k, n), dtype=dtype)
        case 1:
            return graph(lambda x, y: (x @ y.permute(1, 0)).abs(), (b, m, k), (n, k), dtype=dtype)
        case 2:
            shapes = [(c, m, n), thinned(c, m, n), thinned(m, n)]
            return graph(lambda x, y, z: x * y - z, *shapes, dtype=dtype)
    order = random.permutation(3).tolist()
    return graph(lambda x: x.permute(*order), (m, k, n), dtype=dtype)
