"""A transformer layer, in which to plant faults."""

from tests.harness import graph_of, normal

TOKENS, HEADS, WIDTH = 24, 4, 32


def _layer(x):
    def dense(x, seed, rows=WIDTH, columns=WIDTH):
        weight = x._graph.constant(normal(rows, columns, seed=seed) / rows**0.5, "f32")
        return x.linear(weight, normal(columns, seed=seed))

    def heads(x):
        return x.reshape(TOKENS, HEADS, -1).permute(1, 0, 2)

    h = x.layer_norm(normal(WIDTH, seed=7), normal(WIDTH, seed=8))
    q, k, v = (heads(dense(h, seed)) for seed in range(3))
    scores = q @ k.transpose() * 0.35 - normal(HEADS, 1, TOKENS)
    attended = scores.softmax(-1) @ v
    x = x + dense(attended.permute(1, 0, 2).reshape(TOKENS, WIDTH), 3)
    hidden = dense(x.rms_norm(normal(WIDTH, seed=9)), 4, columns=64)
    gated = hidden.gelu() * hidden.tanh()
    return x + dense(gated, 5, rows=64)


def layer():
    return graph_of(_layer, (TOKENS, WIDTH))
