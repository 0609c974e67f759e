"""A pass that is a little wrong fails the check, however deep in a network."""

import pytest

from tests.checker.test_questions import (
    After,
    each_precision,
    epsilon,
    first_verdict,
    six_layers,
    times,
)


@each_precision
@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        (After("ttir.linear", times([[1.0]]), 2), "ok"),
        (After("ttir.linear", times([[1.01]]), 2), "FAILED"),
        (After("ttir.linear", times([[1.0]] * 7 + [[0.0]]), 0), "FAILED"),
        (After("ttir.add", times([[1.05]]), 11), "FAILED"),
        (After("ttir.layer_norm", epsilon, 4), "FAILED"),
    ],
    ids=["none", "one layer", "one row", "the result", "epsilon"],
)
def test_a_faulty_pass_at_any_depth(fault, verdict, dtype, options):
    for passes in ([fault], {"canonicalize": fault}):
        assert first_verdict(*six_layers(dtype), passes=passes, **options) == verdict
