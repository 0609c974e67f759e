"""Prints the collectives that we and XLA make for some programs: how many, and their elements.

XLA_FLAGS=--xla_force_host_platform_device_count=8 python -m tests.slow.against_xla
"""

import json
import math
import re

import jax
import numpy as np
from jax import numpy as jnp
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import tcomp

_COLLECTIVE = re.compile(r"= (.*?) (all-\w+|all-to-all|collective-permute|reduce-scatter)\(")
ROW, GRID = (1, 8), (2, 4)
TOKENS = np.arange(64, dtype=np.int32).reshape(4, 16)


def mlp(x, up, down):
    return jax.nn.relu(x @ up) @ down


def layer(x, q, k, v, o, up, down):
    """The last einsum contracts over the heads and their width together."""
    q, k, v = (jnp.einsum("bsd,dhe->bshe", jax.nn.standardize(x), w) for w in (q, k, v))
    weights = jax.nn.softmax(jnp.einsum("bshe,bthe->bhst", q, k) / 4)
    x += jnp.einsum("bshe,hed->bsd", jnp.einsum("bhst,bthe->bshe", weights, v), o)
    return x + mlp(jax.nn.standardize(x), up, down)


def loss(ids, table):
    scores = jax.nn.log_softmax(table[ids] @ table.T)
    return -jnp.take_along_axis(scores, ids[..., None], -1).mean()


def mlp_inputs(*specs):
    return list(zip([(64, 128), (128, 512), (512, 128)], specs, strict=True))


WEIGHTS = [
    *[((256, 8, 32), P(None, "y"))] * 3,
    ((8, 32, 256), P("y")),
    ((256, 512), P(None, "y")),
    ((512, 256), P("y")),
]
PROGRAMS = {
    "columns, then rows": (ROW, mlp, mlp_inputs(P(), P(None, "y"), P("y"))),
    "and the batch": (GRID, mlp, mlp_inputs(P("x"), P(None, "y"), P("y"))),
    "batch and rows": (ROW, mlp, mlp_inputs(P("y"), P("y"), P("y"))),
    "softmax": (ROW, jax.nn.softmax, [((64, 128), P(None, "y"))]),
    "heads": (ROW, layer, [((2, 32, 256), P()), *WEIGHTS]),
    "and the sequence": (GRID, layer, [((4, 16, 256), P("x", "y")), *WEIGHTS]),
    "vocabulary": (GRID, loss, [(TOKENS, P("x")), ((96, 32), P("y"))]),
    "gradient": (GRID, jax.grad(loss, 1), [(TOKENS, P("x")), ((96, 32), P())]),
}


def traffic(shape, function, inputs):
    mesh, rng = Mesh(np.reshape(jax.devices(), shape), ("x", "y")), np.random.default_rng(0)
    arrays = [x if x is TOKENS else rng.normal(0, 0.1, x).astype(np.float32) for x, _ in inputs]
    given = jax.device_put(arrays, [NamedSharding(mesh, spec) for _, spec in inputs])
    lowered = jax.jit(function).lower(*given)
    compiled, binary = lowered.compile(), tcomp.compile(lowered)
    np.testing.assert_allclose(binary.run(*arrays)[0], compiled(*given), rtol=1e-4, atol=1e-4)
    types = [found[1] for found in _COLLECTIVE.finditer(compiled.as_text())]
    shapes = (json.loads(shape) for each in types for shape in re.findall(r"\[[\d,]*\]", each))
    ours = binary.summary()["programs"][0]["collectives"]
    return [ours["count"], ours["bytes"] // 4], [len(types), sum(map(math.prod, shapes))]


if __name__ == "__main__":
    print(json.dumps({name: traffic(*program) for name, program in PROGRAMS.items()}))
