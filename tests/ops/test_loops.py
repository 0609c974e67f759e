"""tt-mlir's loops, which are unrolled."""

import numpy as np
import pytest

import tcomp
from tests.ops.ttnn.program import laid_out

_LOOP = """
func.func private @three() -> T {
  %0 = "ttnn.full"() <{fill_value = 3 : i32, shape = #ttnn.shape<2x2>}> : () -> T
  return %0 : T
}
func.func private @body(%x: T, %y: T, %fixed: T) -> (T, T) {
  %0 = ttcore.load_cached(@three, []) : () -> T
  %1 = "ttnn.multiply"(%y, %0) : (T, T) -> T
  "ttnn.deallocate"(%0) : (T) -> ()
  "ttnn.deallocate"(%y) : (T) -> ()
  %2 = "ttnn.add"(%1, %fixed) : (T, T) -> T
  "ttnn.deallocate"(%1) : (T) -> ()
  "ttnn.deallocate"(%fixed) : (T) -> ()
  return %2, %x : T, T
}
func.func @main(%a: T, %b: T) -> T {
  %0 = "ttcore.while_loop"(%a, %b, %a) <{body_program = @body, state_count = 2 : i32,
    initial = #ttcore.loop_bound<1>, limit = #ttcore.loop_bound<LIMIT>,
    step = #ttcore.loop_bound<2>, output_indices = array<i32: 1>}> : (T, T, T) -> T
  return %0 : T
}
"""


def looping(limit):
    text = _LOOP.replace("LIMIT", str(limit)).replace("T", laid_out("2x2"))
    return tcomp.compile(tcomp.parse(text))


@pytest.mark.parametrize("limit", [-3, 2, 8])
def test_a_loop_makes_its_trips(limit):
    x, y = a, b = np.arange(8, dtype=np.float32).reshape(2, 2, 2)
    for _ in range(1, limit, 2):
        x, y = 3 * y + a, x
    np.testing.assert_array_equal(looping(limit).run(a, b), [y])


def test_more_trips_take_no_more_memory():
    few, many = (looping(limit).summary()["programs"][0]["peak_bytes"] for limit in (8, 30))
    assert few == many


@pytest.mark.parametrize(
    ("limit", "message"), [("0, 2 : i32", "count of trips is a constant"), (10**12, "unrolled")]
)
def test_a_loop_that_cannot_be_unrolled_is_refused(limit, message):
    with pytest.raises(tcomp.Error, match=message):
        looping(limit)
