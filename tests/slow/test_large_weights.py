import numpy as np
import pytest

import tcomp
from tests.harness import refusal
from tests.runtime.test_weights_fit import GIB, chain, inspected


def test_weights_past_four_gibibytes(tmp_path):
    """Both the first table's size and the second's offset need more than 32 bits."""
    large, small = np.zeros((2**20 + 64, 1024), np.float32), np.eye(4, 1024, dtype=np.float32)
    large[-1] = np.arange(1024)
    graph = tcomp.Graph()
    last = graph.input((1,), "i32")
    graph.output(last.embedding(large), (last & 3).embedding(small))
    tcomp.compile(graph).save(path := tmp_path / "large.tcb")
    try:
        assert path.stat().st_size > 2**32
        rows = tcomp.load(path).run(np.int32([len(large) - 1]))
        np.testing.assert_array_equal(rows, [large[-1:], small[-1:]])
    finally:
        path.unlink()


@pytest.mark.parametrize("use", [lambda x, w: x @ w, lambda x, w: x @ w.T], ids=["plain", "turned"])
@pytest.mark.parametrize("optimize", [True, False])
def test_eighty_packed_arguments(use, optimize):
    graph, how = chain(80, 16384, use=use), {"weight_dtype": "bfp8", "optimize": optimize}
    summary = inspected(graph, **how)
    assert 21.25 * GIB <= summary["peak_bytes"]["dram"] < 22.5 * GIB
    assert not summary["fits"]
    assert "does not fit" in refusal(tcomp.compile, graph, **how)
    assert inspected(chain(40, 16384, use=use), **how)["fits"]
