"""`check.*`, as ops and as custom calls: what passes, and what a failure says."""

import numpy as np
import pytest

import tcomp
from tests.harness import cli, refusal
from tests.transforms.stablehlo.programs import parse


def checking(check, actual, expected, dtype):
    if check.startswith("@"):
        check = f"stablehlo.custom_call @check.{check[1:]}(%a, %b) : (T, T) -> ()"
    text = f"""func.func @main() {{
      %a = stablehlo.constant dense<{actual}> : T  %b = stablehlo.constant dense<{expected}> : T
      {check}
      return
    }}"""
    return text.replace("T", f"tensor<2x{dtype}>")


NAN, INF, CLOSE = "0x7FC00000", "0x7F800000", "check.expect_close %a, %b, max_ulp_difference"

CASES = [
    ("@expect_eq", "0.0", "-0.0", "f32", True),
    ("@expect_eq", NAN, NAN, "f32", False),
    ("@expect_eq", 2**62, 2**62 + 1, "i64", False),
    ("@expect_eq", "true", "false", "i1", False),
    ("@expect_close", "0x3F80", "0x3F83", "bf16", True),
    ("@expect_close", "0x3F80", "0x3F84", "bf16", False),
    ("@expect_close", "0x8001", "0x0002", "f16", True),
    ("@expect_close", "0x8002", "0x0002", "f16", False),
    ("@expect_close", "0x3FF0000000000000", "0x3FF0000000000004", "f64", False),
    ("@expect_close", NAN, "0xFFC00001", "f32", True),
    ("@expect_close", INF, "0x7F7FFFFF", "f32", False),
    ("@expect_almost_eq", "1.0", "1.0009", "f32", True),
    ("@expect_almost_eq", "1000.0", "1000.002", "f32", False),
    ("@expect_almost_eq", INF, INF, "f32", True),
    ("@expect_almost_eq", NAN, "1.0", "f32", False),
    ("check.expect_eq %a, %b : T", "[1, 2]", "[1, 3]", "ui8", False),
    ("check.expect_eq_const %a, dense<[1, 2]> : T", "[1, 2]", "0", "i32", True),
    ("check.expect_almost_eq %a, %b : T", "1.0", "1.0009", "f32", False),
    ("check.expect_almost_eq_const %a, dense<1.4> : T, tolerance = 0.5", "1.0", "0.0", "f32", True),
    (f"{CLOSE} = 1 : T, T", "0x3F80", "0x3F82", "bf16", False),
    (f"{CLOSE} = 2, min_ulp_difference = 1 : T, T", "0x3F80", "0x3F82", "bf16", True),
    (f"{CLOSE} = 2, min_ulp_difference = 1 : T, T", "1.0", "1.0", "bf16", False),
]


@pytest.mark.parametrize(("check", "actual", "expected", "dtype", "passes"), CASES)
def test_tolerances(check, actual, expected, dtype, passes):
    source = tcomp.parse(checking(check, actual, expected, dtype))
    for run in (tcomp.compile(source).run, lambda: tcomp.interpret(source)):
        assert run() == [] if passes else "check failed" in refusal(run)


def test_a_failure_exits_1_with_its_place_and_worst_element(tmp_path):
    path = tmp_path / "test.mlir"
    path.write_text(checking("@expect_almost_eq", "[1.5, 4.0]", "[1.0, 2.0]", "f32"))
    outcome = cli("run", path)
    assert outcome.status == 1
    assert outcome.err.startswith(f"{path}:3:7: error: check failed: 2 of 2 elements")
    assert "at [1]: got 4.0, expected 2.0" in outcome.err


def test_a_check_runs_inside_a_branch_that_gives_nothing():
    source = parse("""func.func @main(%p: <i1>, %x: <i8>) {
      "stablehlo.if"(%p) ({
        check.expect_eq_const %x, dense<1> : <i8>
        stablehlo.return
      }, { stablehlo.return }) : (<i1>) -> ()
      return
    }""")
    binary = tcomp.compile(source)
    assert binary.run(False, np.int8(2)) == []
    assert ":3:9: error: check failed" in refusal(binary.run, True, np.int8(2))
