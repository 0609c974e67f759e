"""`--emit ttir` and `--emit ttnn` on a mesh: in tt-mlir's words, and with the same values."""

import re

import numpy as np
import pytest

import tcomp
from tcomp.core.options import Options
from tcomp.pipelines.driver import load_ttir, lower
from tcomp.testing import assert_close
from tests.backend.python import meshes
from tests.backend.python.running import forward_of
from tests.harness import cli

OURS = re.compile(
    r"tcomp\.(wanted|sharding)|ttir\.(un)?shard|sharded_constant|extremum"
    r"|ttnn\.(all_to_all|collective_)|reduce_type<m"
)
every_stage = pytest.mark.parametrize("stage", ["ttir", "ttnn"])


@pytest.fixture
def text(tmp_path):
    def run(source, stage, *flags):
        (tmp_path / "a.mlir").write_text(source)
        status, out, err = cli("compile", tmp_path / "a.mlir", "--emit", stage, *flags)
        assert (status, err) == (0, "")
        assert not OURS.search(out)
        return out

    return run


def session_of(text):
    return tcomp.compile(tcomp.parse(text)).to("numpy").session()


def ops_in(text):
    return re.findall(r'"(tt\w+\.\w+)"\(', text)


@every_stage
def test_every_collective(text, stage, tmp_path):
    source, x = meshes.exchanges("f32")
    printed = text(source, stage)
    assert "tcomp." not in printed
    assert "local_shape = tensor<4xf32>>" in printed
    expected = tcomp.interpret(tcomp.parse(source), x)
    script = forward_of(tmp_path, lower(load_ttir(tcomp.parse(printed)), Options()))
    for run in (session_of(printed).run, script):
        for result, wanted in zip(run(x), expected, strict=True):
            np.testing.assert_array_equal(result, wanted, strict=True)


def test_what_the_runtime_needs_of_ttnn(text):
    printed = text(meshes.exchanges("f32")[0], "ttnn")
    assert "meshShape = 2x2, chipIds = [0, 1, 2, 3]" in printed
    assert "mesh_shape = #ttnn<mesh_shape 2x2>" in printed
    assert re.search(r'reduce_scatter".*fp32_dest_acc_en = true.*\(tensor<1x1x1x4xf32', printed)
    assert re.search(r'all_gather".*\(tensor<1x4xf32', printed)
    hops = re.findall(r"coord = array<i64: (\d), (\d)>, \w+ = array<i64: (\d), (\d)>", printed)
    assert {(a == c, b == d) for a, b, c, d in hops} == {(True, False), (False, True)}


@every_stage
def test_callers_pass_and_get_whole_tensors(text, stage):
    source, arrays = meshes.mlp()
    printed = text(source, stage)
    assert {"ttir.mesh_shard", "ttnn.distribute_tensor"} & set(ops_in(printed))
    assert {f"{stage}.all_reduce", f"{stage}.reduce_scatter"} & set(ops_in(printed))
    expected = tcomp.interpret(tcomp.parse(source), *arrays)
    for result, wanted in zip(session_of(printed).run(*arrays), expected, strict=True):
        assert_close(result, wanted, atol=1e-4)


@every_stage
def test_state_is_presharded(text, stage):
    source, ones, sums = meshes.counter()
    printed = text(source, stage)
    assert printed.count("shard_status<presharded>") == 2
    session = session_of(printed)
    assert [session.run(ones)[0].tolist() for _ in sums] == sums


def test_ttir_that_was_written_for_each_chip_stays_as_it_is(text):
    printed = text(meshes.mlp()[0], "ttir")
    assert ops_in(text(printed, "ttir")) == ops_in(printed)


def test_a_device_of_one_chip_is_not_passed_on(text):
    source = meshes.counter()[0].replace(
        "  func.func", "  ttcore.device @default_device = <chipIds = [0]>\n  func.func", 1
    )
    assert "chipIds" not in text(source, "ttir")
    assert re.findall(r"chipIds = \[.*?\]", text(source, "ttnn")) == ["chipIds = [0, 1]"]
