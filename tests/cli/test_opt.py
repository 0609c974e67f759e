"""What `tcomp opt` says when a test fails. What it accepts is in tests/filecheck/opt."""

import itertools

import pytest
from xdsl.ir.affine import AffineExpr, AffineMap

from tcomp.frontend import text
from tcomp.ir.printer import format_map
from tests.harness import cli

BAD = "my.op"
GOOD = "module {}"


@pytest.mark.parametrize(
    "lines, status, complaints",
    [
        ([BAD], 1, ["1:1: error: unexpected error: op 'my.op' is not supported"]),
        ([GOOD, "// expected-error {{x}}"], 1, ['2:4: error: expected error "x" was not produced']),
        (
            ["// expected-error {{my.op}}", BAD],
            1,
            ["2:1: error: unexpected", "1:4: error: expected"],
        ),
        ([BAD + " // expected-error {{my.*}}"], 1, ["1:1: error: unexpected", "1:10: error: exp"]),
        (
            [BAD + " // expected-error @unknown {{my}}"],
            1,
            ["1:1: error: unexp", "1:10: error: exp"],
        ),
        (
            [BAD + " // expected-warning {{my}}"],
            1,
            ["1:1: error: unexp", "1:10: error: expected war"],
        ),
        (
            [BAD + " // expected-error {{my}} expected-note {{my}}"],
            1,
            ["1:32: error: expected note"],
        ),
        (
            ["// expected-error @+2 {{my}}", "// -----", BAD],
            1,
            ["1:4: error: exp", "3:1: error: un"],
        ),
        (["// expected-error @nowhere {{x}}"], 2, ["1:4: error: expected-error takes {{text}}"]),
        (["// expected-error {{x"], 2, ["1:4: error: expected-error takes {{text}}"]),
        (["// expected-error-re {{a {{(}}}}"], 2, ["1:4: error: this is not a regular expression"]),
        (
            ["// expected-error-re {{a {{b}}"],
            2,
            ["1:4: error: a regular expression has no closing"],
        ),
    ],
)
def test_a_diagnostic_that_differs_is_located(tmp_path, lines, status, complaints):
    (path := tmp_path / "a.mlir").write_text("\n".join(lines))
    outcome = cli("opt", path, "--verify-diagnostics", "--split-input-file")
    said = [line for line in outcome.err.splitlines() if line.startswith(str(path))]
    assert outcome.status == status
    for line, complaint in zip(said, complaints, strict=True):
        assert line.startswith(f"{path}:{complaint}")


def test_an_expected_error_does_not_empty_its_source(tmp_path):
    (path := tmp_path / "a.mlir").write_text(source := BAD + " // expected-error {{my.op}}")
    assert cli("opt", path, "--verify-diagnostics", "-o", path).status == 2
    assert path.read_text() == source


def test_the_flag_is_hinted_at_only_where_it_would_help(tmp_path):
    def is_hinted(command, op):
        (path := tmp_path / "a.mlir").write_text(op)
        outcome = cli(command, path)
        assert outcome.status == 2
        return "--allow-unregistered-dialect" in outcome.err

    assert is_hinted("opt", '"my.op"() : () -> ()')
    assert not is_hinted("compile", '"my.op"() : () -> ()')
    assert not is_hinted("opt", '"ttir.op"() : () -> ()')
    assert not is_hinted("opt", "my.op")


def test_a_printed_map_means_what_it_did():
    i, j = AffineExpr.dimension(0), AffineExpr.symbol(0)
    steps = [lambda e: -e, lambda e: j - e, lambda e: e * -3 + j, lambda e: e // 2, lambda e: e % 5]
    results = tuple(f(g(h(i - 1))) for f, g, h in itertools.product(steps, repeat=3))
    written = f"module attributes {{m = affine_map<{format_map(AffineMap(1, 1, results))}>}} {{}}"
    read = text.parse(text.pieces_of(written, "a")).attributes["m"].data
    for point in ([7], [3]), ([-4], [11]):
        assert read.eval(*point) == AffineMap(1, 1, results).eval(*point)


def test_a_map_too_deep_to_print_is_refused(tmp_path):
    terms = " + ".join(["i mod 3"] * 1000)
    (path := tmp_path / "a.mlir").write_text(f"#long = affine_map<(i) -> ({terms})>")
    assert "1:20: error: this map passes the limit of 128" in cli("opt", path).err
