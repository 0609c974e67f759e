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


@pytest.mark.parametrize("name", [name for name in _NAMES if "mesh-" in name and "ttnn" in name])
def test_ttnn_for_a_mesh_is_refused(corpus, name):
    assert "a multi-device op" in cli("inspect", corpus / name).err
