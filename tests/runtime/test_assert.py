"""`host.assert`, in the runtime of each family of targets, in the reference and in a script."""

import numpy as np
import pytest

import tcomp
from tcomp.core.options import Options
from tcomp.pipelines.driver import load_ttir, lower
from tests.backend.python.running import forward_of
from tests.harness import function, refusal

T = "tensor<2x2xf32>"


def asserting(bounds=""):
    """Nothing but the assertion reads `%0`."""
    return tcomp.parse(
        function(
            f"%a: {T}",
            f'%0 = "ttir.neg"(%a) : ({T}) -> {T}',
            f'"host.assert"(%0) <{{message = "it\'s wrong"{bounds}}}> : ({T}) -> ()',
            f'%1 = "ttir.abs"(%a) : ({T}) -> {T}',
        )
    )


CASES = [
    ("", [[np.nan, 2], [-1, 1]], [[1, 2], [0, 0]], "it's wrong"),
    (", within = array<i64: -2, 0>", [[0, 2], [1, 1]], [[0, 2], [3, 1]], "it's wrong, got -3.0"),
    (", within = array<i64: -2, 0>", [[0, 2], [1, 1]], [[0, 2], [np.nan, 1]], "got nan"),
]


@pytest.mark.parametrize(("bounds", "good", "bad", "message"), CASES)
def test_it_stops_the_program_with_the_place_and_the_value(tmp_path, bounds, good, bad, message):
    source, good, bad = asserting(bounds), np.float32(good), np.float32(bad)
    runs = [tcomp.compile(source, target=target).run for target in ("wormhole", "npu2", "gfx942")]
    for run in (*runs, lambda x: tcomp.interpret(source, x)):
        np.testing.assert_array_equal(run(good)[0], abs(good))
        said = refusal(run, bad)
        assert said.startswith("<text>:3:1: error: ") and said.endswith(f"{message} at [1, 0]")
    forward = forward_of(tmp_path, lower(load_ttir(source), Options()))
    np.testing.assert_array_equal(forward(good)[0], abs(good))
    with pytest.raises(ValueError, match=message):
        forward(bad)


def test_it_takes_two_bounds():
    assert "within needs 2 entries" in refusal(asserting, ", within = array<i64: 1>")
