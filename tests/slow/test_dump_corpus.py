"""Dumps of real models, as tt-xla's users have them."""

import json
import os
from pathlib import Path

import pytest

from tests.harness import cli

_CORPUS = Path(os.environ.get("TCOMP_CORPUS", "absent"))
_DUMPS = [*_CORPUS.glob("dumps/*/*.mlir"), *_CORPUS.glob("ttnn/compiled/*.ttnn.mlir")]
_NAMES = sorted(str(path.relative_to(_CORPUS)) for path in _DUMPS)
SINGLE_CHIP = [name for name in _NAMES if "mesh-" not in name]
SMALL = [name for name in _NAMES if "compiled" in name or "sparse-gather" in name]

_OPS = "add subtract, subtract add, multiply add, divide multiply, maximum minimum, relu relu6"
_OPS += ", exp expm1, sum mean, mean sum, max min, gt ge"
_CHANGES = {f'"ttnn.{old}"': f'"ttnn.{new}"' for old, new in map(str.split, _OPS.split(","))} | {
    "descending = false": "descending = true",
    "op_type = exp": "op_type = sigmoid",
    "op_type = rsqrt": "op_type = sqrt",
    "fill_value = 1.250000e-01": "fill_value = 1.280000e-01",
    "fill_value = 100": "fill_value = 99",
    "padding = array<i32: 1, 1, 1, 1>": "padding = array<i32: 2, 0, 1, 1>",
}


@pytest.mark.parametrize("name", SINGLE_CHIP)
def test_a_dump_is_inspected_as_it_is(corpus, name):
    outcome = cli("inspect", corpus / name, "--json")
    assert outcome.status == 0, outcome.err
    (program,) = json.loads(outcome.out)["programs"]
    assert program["peak_bytes"]["dram"] > 0
    assert program["fits"] or "ttnn" not in Path(name).name


@pytest.mark.parametrize("name", SMALL)
def test_small_ttnn_runs_in_simulated_memory(corpus, name):
    outcome = cli("check", corpus / name, "--strict")
    assert outcome.status == 0, outcome.out + outcome.err


def _against_its_source(corpus, name, path):
    return cli("check", path, "--against", corpus / name.replace(".ttnn.", ".stablehlo."))


@pytest.mark.parametrize("name", [name for name in SMALL if "compiled" in name])
def test_tt_mlirs_output_computes_what_its_input_does(corpus, name, tmp_path):
    outcome = _against_its_source(corpus, name, corpus / name)
    assert outcome.status == 0, outcome.out + outcome.err
    lines = (corpus / name).read_text().splitlines()
    for number, line in enumerate(lines):
        for old in (old for old in _CHANGES if old in line):
            changed = [*lines[:number], line.replace(old, _CHANGES[old]), *lines[number + 1 :]]
            (path := tmp_path / "changed.mlir").write_text("\n".join(changed))
            status, out, _ = _against_its_source(corpus, name, path)
            assert (status, "FAILED" in out) == (1, True), f"{old} on line {number + 1}: {out}"
            assert f"changed.mlir:{number + 1}:" in out


def test_a_whole_model_computes_what_its_source_does(corpus):
    folder = corpus / "dumps/clip-vision"
    outcome = cli("check", folder / "ttnn.mlir", "--against", folder / "stablehlo.mlir")
    assert outcome.status == 0, outcome.out + outcome.err


def test_a_dumps_weights_are_not_counted_as_activations(corpus):
    summary = json.loads(cli("inspect", corpus / "dumps/mesh-llama-step/ttnn.mlir", "--json").out)
    assert summary["weight_bytes"] > 100 * summary["activation_bytes"] > 0
