"""The partitioner on every op, on StableHLO's indexing, and beside XLA's."""

import json

import jax
import numpy as np
import pytest
from jax import lax
from jax import numpy as jnp

import tcomp
from tests.ops.table import CASES
from tests.slow.test_sharded_jax import python
from tests.transforms.sharding import cutting

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.integers(-5, 5, shape).astype(np.float32)


def near(count, *shape):
    """Indices, some of which are out of range."""
    return RANDOM.integers(-2, count + 2, shape).astype(np.int32)


PROGRAMS = {
    "along an axis": (lambda x, i: jnp.take_along_axis(x, i, 1), floats(3, 7, 4), near(7, 3, 5, 4)),
    "batched rows": (jax.vmap(lambda x, i: x[i]), floats(3, 7, 4), near(7, 3, 5)),
    "two indices": (lambda x, i, j: x[i, :, j], floats(5, 4, 7), near(5, 6), near(7, 6)),
    "add": (lambda x, i, u: x.at[i].add(u), floats(7, 5), near(7, 3, 4), floats(3, 4, 5)),
    "max": (jax.vmap(lambda x, i, u: x.at[i].max(u)), floats(3, 7), near(7, 3, 5), floats(3, 5)),
    "window": (lambda x, i: lax.dynamic_slice(x, (i, i), (2, 5)), floats(7, 5), near(7)),
    "update": (
        lambda x, i, u: lax.dynamic_update_slice(x, u, (i, i)),
        *(floats(7, 5), near(7), floats(2, 5)),
    ),
    "sort": (lambda x, y: lax.sort((x, y), 1, num_keys=2), floats(5, 4), floats(5, 4)),
    "branch": (lambda i, x: lax.cond(i > 0, lambda: x @ x, lambda: x.T), near(2), floats(5, 5)),
    "scan": (
        lambda x, w: lax.scan(lambda c, w: ((c @ w).T, c.sum(0)), x, w),
        *(floats(5, 5), floats(3, 5, 5)),
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_stablehlo_keeps_its_values(name):
    function, *arrays = PROGRAMS[name]
    text = jax.jit(function).lower(*arrays).as_text()
    for seed in range(6):
        cutting.assert_cuts_anyhow(tcomp.parse(text), list(map(np.asarray, arrays)), seed)


def test_every_op_keeps_its_values():
    for seed in range(len(CASES)):
        cutting.assert_row_cuts_anyhow(seed)


def test_random_graphs_keep_their_values():
    for seed in range(100, 140):
        cutting.assert_graph_cuts_anyhow(seed)
        cutting.assert_reshapes_cut_anyhow(seed)


def test_it_sends_no_more_than_xla():
    for name, (ours, xla) in json.loads(python("-m", "tests.slow.against_xla")).items():
        assert 0 < ours[0] <= xla[0] and ours[1] <= xla[1], name
