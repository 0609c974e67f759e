"""The StableHLO and the TTIR that tt-xla's users have saved of real models."""

import json

import numpy as np
import pytest

import tcomp
from tcomp.ir.functions import input_names, programs
from tcomp.ir.types import spec_of
from tcomp.pipelines.driver import load_ttir
from tests.harness import cli


def test_each_is_inspected(corpus):
    paths = [*corpus.glob("dumps/*/stablehlo*.mlir"), *corpus.glob("dumps/*/ttir.mlir")]
    assert paths
    for path in paths:
        status, out, err = cli("inspect", path, "--json")
        assert status == 0, err
        assert json.loads(out)["programs"][0]["peak_bytes"]["dram"] > 0


def test_a_chip_holds_as_much_of_whole_types_as_of_tt_mlirs_local_ones(corpus):
    stages = (corpus / "dumps" / "mesh-gather" / f"{stage}.mlir" for stage in ("stablehlo", "ttir"))
    whole, local = map(tcomp.inspect, stages)
    assert whole["mesh"] == local["mesh"] == [2, 4]
    assert whole["weight_bytes"] == pytest.approx(local["weight_bytes"], rel=1e-3)
    assert whole["programs"][0]["collectives"] == local["programs"][0]["collectives"]


def drawn(random, name, spec):
    """Values that keep a deep model's activations in range."""
    if not spec.dtype.is_float:
        values = random.integers(0, 40, spec.shape)
    elif "running_var" in name:
        values = random.uniform(0.5, 1.5, spec.shape)
    else:
        is_matrix = spec.rank > 1 and "weight" in name
        values = random.normal(
            0, (spec.size / spec.shape[0]) ** -0.5 if is_matrix else 0.5, spec.shape
        )
    return values.astype(spec.dtype.numpy)


@pytest.mark.parametrize("model", ["resnet50", "clip-vision"])
def test_both_stages_give_the_same_names_and_values(corpus, model):
    paths = [corpus / "dumps" / model / f"{stage}.mlir" for stage in ("stablehlo", "ttir")]
    first, second = (programs(load_ttir(path))[0] for path in paths)
    assert input_names(first) == input_names(second)
    random, ports = np.random.default_rng(0), zip(input_names(first), first.args, strict=True)
    arrays = [drawn(random, name, spec_of(argument)) for name, argument in ports]
    results = [tcomp.compile(path, target="cpu").run(*arrays) for path in paths]
    for ours, theirs in zip(*results, strict=True):
        assert np.isfinite(ours).all() and ours.any()
        np.testing.assert_array_equal(ours, theirs)
