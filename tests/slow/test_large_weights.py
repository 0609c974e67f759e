import numpy as np

import tcomp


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
