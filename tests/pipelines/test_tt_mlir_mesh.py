"""`--emit ttir` and `--emit ttnn` on a mesh: in tt-mlir's words, and with the same values."""

import re

import numpy as np
import pytest

import tcomp
from tcomp.core.options import Options
from tcomp.frontend.text import to_text
from tcomp.ir.functions import mark_argument, mark_result, programs
from tcomp.ir.mesh import WANTED, ShardingAttr, set_mesh
from tcomp.layout.mesh import Mesh, MeshSharding, pieces
from tcomp.pipelines.driver import load_ttir, lower
from tcomp.testing import assert_close
from tests.backend.python import meshes
from tests.backend.python.running import forward_of
from tests.harness import cli

OURS = re.compile(
    r"tcomp\.(wanted|sharding)|ttir\.(un)?shard|sharded_constant|extremum"
    r"|ttnn\.(all_to_all|collective_)|reduce_type<m"
)
GATHERED = "tt-mlir has no maximum or minimum across chips"
every_stage = pytest.mark.parametrize("stage", ["ttir", "ttnn"])


@pytest.fixture
def text(tmp_path):
    def run(source, stage, presharded=None):
        """If `presharded` is given, it must warn of just those ports."""
        (tmp_path / "a.mlir").write_text(source)
        status, out, err = cli("compile", tmp_path / "a.mlir", "--emit", stage)
        warned = re.findall(r"warning: .*: (\w+ \w+) of @\w+ is presharded", err)
        assert (status, len(err.splitlines())) == (0, len(warned) + err.count(GATHERED))
        assert presharded in (None, warned)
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
    printed = text(source, stage, presharded=[])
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


def as_passed(source, printed):
    """Runs the text on whole tensors, which are cut and joined here where it is presharded."""
    program, own = (
        lower(load_ttir(tcomp.parse(x)), Options()).programs[0] for x in (source, printed)
    )
    session = session_of(printed)

    def run(*arrays):
        ports = zip(arrays, program.inputs, own.inputs, strict=False)  # State comes last.
        given = [
            np.broadcast_to(port.sharding.stack(x), own.spec(said).shape) if said.presharded else x
            for x, port, said in ports
        ]
        results = zip(session.run(*given), program.outputs, own.outputs, strict=False)
        return [port.sharding.assemble(x) if said.presharded else x for x, port, said in results]

    return run


@every_stage
def test_a_partitioned_program_reads_back_with_its_values(text, stage):
    source, arrays = meshes.mlp()
    printed = text(source, stage)
    assert {"ttir.mesh_shard", "ttnn.distribute_tensor"} & set(ops_in(printed))
    assert {f"{stage}.all_reduce", f"{stage}.reduce_scatter"} & set(ops_in(printed))
    expected = tcomp.interpret(tcomp.parse(source), *arrays)
    for result, wanted in zip(as_passed(source, printed)(*arrays), expected, strict=True):
        assert_close(result, wanted, atol=1e-4)


def dealt(shape, dim, order):
    """On 2x4, chip i has piece `order[i]` of one dimension."""
    parts = pieces(shape[dim], max(order) + 1)
    return MeshSharding.replicated(Mesh(2, 4), shape).cut(dim, [parts[i] for i in order])


def negation(sharding):
    g = tcomp.Graph()
    g.output(-g.input(sharding.shape, name="x"))
    set_mesh(module := load_ttir(g), sharding.mesh)
    for mark in (mark_argument, mark_result):
        mark(programs(module)[0], 0, {WANTED: ShardingAttr(sharding)})
    return to_text(module)


BOTH, BY_COLUMN = ["argument x", "result out0"], [0, 2, 4, 6, 1, 3, 5, 7]
CUTS = {  # And the ports that are presharded in TTIR, and in TTNN.
    "even": (MeshSharding.along(Mesh(2, 4), (256, 64), (1, 0)), [], []),
    "twice": (dealt((256, 3), 0, range(8)), BOTH, []),
    "twice by column": (dealt((3, 256), 1, BY_COLUMN), BOTH, []),
    "a vector": (dealt((256,), 0, [0, 1, 2, 3] * 2), ["result out0"], []),
    "a vector twice": (dealt((256,), 0, BY_COLUMN), BOTH, []),
    "uneven": (dealt((253, 3), 0, [0, 1, 2, 3] * 2), BOTH, BOTH),
    "out of order": (dealt((256, 3), 0, [1, 0, 2, 3] * 2), BOTH, BOTH),
    "by a part of an axis": (dealt((256, 3), 0, [0, 0, 1, 1] * 2), BOTH, BOTH),
}


@every_stage
@pytest.mark.parametrize("name", CUTS)
def test_a_chip_holds_and_sends_what_it_does_in_the_binary(text, stage, name):
    sharding, in_ttir, in_ttnn = CUTS[name]
    source = negation(sharding)
    printed = text(source, stage, in_ttir if stage == "ttir" else in_ttnn)
    compiled, read = (
        tcomp.compile(tcomp.parse(each)).summary()["programs"][0] for each in (source, printed)
    )
    assert read["collectives"] == compiled["collectives"] == {"count": 0, "bytes": 0}
    assert read["peak_bytes"] == compiled["peak_bytes"]
    x = np.arange(np.prod(sharding.shape), dtype="f").reshape(sharding.shape)
    np.testing.assert_array_equal(as_passed(source, printed)(x)[0], -x, strict=True)


def test_the_library_is_given_no_dimension_twice(text):
    printed = text(negation(CUTS["twice by column"][0]), "ttnn")
    assert re.search(r"\[<shard, 2 : i64>, <shard, 1 : i64>\].*\(tensor<3x4x64xf32", printed)
    assert re.search(r"dims = \[2 : i32, 1 : i32\].*\(tensor<3x1x32xf32", printed)


def test_the_warning_says_what_each_chip_has(tmp_path):
    (tmp_path / "a.mlir").write_text(negation(MeshSharding.along(Mesh(1, 2), (3, 512), (None, 0))))
    assert (
        "argument x of @main is presharded, since tt-mlir cannot say its cut. Each chip has 2x512 "
        "(4.0 KiB) of 3x512 (6.0 KiB), padded at the end: [0:2, 0:512] [2:3, 0:512]\n"
    ) in cli("compile", tmp_path / "a.mlir", "--emit", "ttnn")[2]


def maximum(shape, mesh):
    tensor = f"tensor<{shape}xf32>"
    body = f"""func.func @main(%x: {tensor} {meshes.PRESHARDED}) -> {tensor} {{
      %0 = "ttir.all_reduce_extremum"(%x) <{{cluster_axis = 1 : ui32,
        reduce_type = #ttcore.reduce_type<max>}}> : ({tensor}) -> {tensor}
      return %0 : {tensor} }}"""
    return meshes.on_mesh(body, mesh)


@every_stage
def test_it_warns_where_a_maximum_moves_more(tmp_path, stage):
    def warning(mesh):
        (tmp_path / "a.mlir").write_text(maximum("32x32", mesh))
        return cli("compile", tmp_path / "a.mlir", "--emit", stage)[2]

    assert "each chip receives 12.0 KiB for 1 op, where the binary's receives 6.0 KiB" in warning(
        "2x4"
    )
    assert not warning("4x2")


def test_it_warns_where_the_text_does_not_fit(tmp_path):
    """The binary needs six times the tensor, and the text, which slices what it gathers, seven."""
    (path := tmp_path / "a.mlir").write_text(maximum("16384x30720", "2x4"))
    assert cli("compile", path, "--target", "t3000", "-o", tmp_path / "a.tcb")[0] == 0
    _, _, err = cli("compile", path, "--target", "t3000", "--emit", "ttnn")
    assert "may not fit: each chip holds up to 13.1 GiB of DRAM, and there is 12.0 GiB" in err
    assert not cli("compile", path, "--emit", "ttnn", "--target", "blackhole")[2].count("not fit")


@every_stage
def test_state_is_presharded(text, stage):
    source, ones, sums = meshes.counter()
    printed = text(source, stage, presharded=["argument arg0"])
    assert printed.count("shard_status<presharded>") == 3
    run = as_passed(source, printed)
    assert [run(ones)[0].tolist() for _ in sums] == sums


def test_ttir_that_was_written_for_each_chip_stays_as_it_is(text):
    printed = text(meshes.mlp()[0], "ttir")
    assert ops_in(text(printed, "ttir")) == ops_in(printed)


def test_a_device_of_one_chip_is_not_passed_on(text):
    source = meshes.counter()[0].replace(
        "  func.func", "  ttcore.device @default_device = <chipIds = [0]>\n  func.func", 1
    )
    assert "chipIds" not in text(source, "ttir")
    assert re.findall(r"chipIds = \[.*?\]", text(source, "ttnn")) == ["chipIds = [0, 1]"]
