"""Attention that arrives as one op, on a matrix unit that takes no f32."""

import numpy as np
import pytest

import tcomp
from tests.harness import assert_checks, graph_of, ops_of


def attention(query, key, value, mask):
    return query.scaled_dot_product_attention(key, value, mask, scale=1.0)


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_both_products_are_tiled(dtype):
    graph = graph_of(attention, (1, 4, 5, 8), *[(1, 2, 9, 8)] * 2, (1, 1, 5, 9), dtype=dtype)
    assert ops_of(graph, target="sm_80")["iree_codegen.inner_tiled"] == 2
    assert_checks(graph, target="sm_80", fallback=False)


def test_a_weight_below_the_range_of_f16_still_counts_and_a_blind_query_gives_zero():
    query, key = np.zeros((2, 1, 1, 2, 1), np.float16)
    value = np.float16([0, 60000]).reshape(1, 1, 2, 1)
    mask = np.float16([0, -18, -np.inf, -np.inf]).reshape(1, 1, 2, 2)
    graph = graph_of(attention, query.shape, key.shape, value.shape, mask.shape, dtype="f16")
    (result,) = tcomp.compile(graph, target="sm_80").run(query, key, value, mask)
    np.testing.assert_allclose(result.ravel(), [60000 * np.exp(-18), 0], rtol=2e-3)
