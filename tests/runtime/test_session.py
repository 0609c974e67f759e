import numpy as np
import pytest

import tcomp

TARGETS = ["cpu", "wormhole", "sm_80", "npu2"]


def running_total(dtype="f32"):
    g = tcomp.Graph()
    total = g.state(np.arange(4), dtype, name="total")
    g.assign(total, new := total + g.input((4,), dtype, name="x"))
    g.output(new)
    return g


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("strict", [False, True])
def test_sessions_are_independent_and_a_binary_starts_afresh(target, strict, tmp_path):
    tcomp.compile(running_total(), target=target).save(tmp_path / "a.tcb")
    binary, x = tcomp.load(tmp_path / "a.tcb"), np.ones(4, np.float32)
    first, second = binary.session(), binary.session()
    results = [each.run(x, strict=strict)[0] for each in (first, first, second, binary, first)]
    assert [result[1] for result in results] == [2, 3, 2, 2, 4]
    assert first.state()["total"].tolist() == [3, 4, 5, 6]
    first.reset()
    assert first.run(x)[0].tolist() == [1, 2, 3, 4]
