"""Each row for a mesh against numpy, what is refused, and what a chip's memory comes to."""

import numpy as np
import pytest

import tcomp
from tcomp.frontend import text
from tcomp.ir.functions import programs
from tcomp.ir.walk import walk
from tcomp.pipelines.driver import load_ttir
from tests.harness import assert_checks, ops_of, refusal
from tests.ops.mesh import ACROSS, MESH, MODULE, ROWS, SUM, Row, mesh_shard, one

NAMED = {row.name: row for row in ROWS}
TILE_BYTES = 32 * 32 * 4


def changed(name, *edits):
    source = NAMED[name].text()
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    return source


def peak(row):
    return tcomp.inspect(row.source())["peak_bytes"]["dram"]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_runtime_and_the_reference_compute_it(row):
    """The reference is given it once it is printed and read back."""
    arrays = row.arrays()
    wanted = row.oracle(*(x.astype(float) for x in arrays))
    printed = text.to_text(text.parse(text.pieces_of(row.text(), "model.mlir")))
    (ran,) = tcomp.compile(row.source(), fallback=False).run(*arrays)
    (interpreted,) = tcomp.interpret(tcomp.parse(printed), *arrays)
    for got in (ran, interpreted):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, 2e-5 * (got.dtype.kind == "f"), 2e-5)


@pytest.mark.parametrize(
    ("name", "edits", "message"),
    [
        ("ttir.all_gather", ("4x15", "4x10"), "4x5 gives 4x15, but it is declared 4x10"),
        ("ttir.all_gather", ("4x15", "5x15"), "must have shape 4x15"),
        ("ttir.all_gather", ("axis = 1", "axis = 2"), "got cluster_axis 2"),
        ("ttir.reduce_scatter", ("6x5", "7x5"), "of 7, does not divide by 3 chips"),
        ("ttir.mesh_shard", ("6x4", "5x4"), "dimension 0 of 5x4 does not divide by 3 chips"),
        ("ttir.mesh_shard", ("2x2", "3x2"), "shard of 6x4 is 2x2, but it is declared 3x2"),
        ("ttir.mesh_shard", ("1, 0>", "2, 0>"), "it cuts dimension 2, which 6x4 lacks"),
        ("ttir.mesh_shard", ("<devices>", "<maximal>"), "got maximal"),
        ("ttir.all_to_all", ("= 2x3>", "= 3x3>"), "the groups hold 6 chips, and the mesh is 3x3"),
        ("ttir.collective_permute", ("[2, 2]", "[2, 6]"), "names chip 6"),
        ("ttir.distributed_rms_norm", ("<8xf32>", "<1xf32>"), "the weight must end in 8"),
        ("ttir.distributed_rms_norm", ("ui32", "ui32, epsilon = 0.0 : f32"), "must be positive"),
        ("ttnn.distribute_tensor", ("3 : ui32", "2 : ui32"), "it is for 2x2 chips"),
        ("ttnn.rms_norm_pre_all_gather", ("3x32", "3x31"), "must have shape 3x32"),
    ],
)
def test_a_fault_is_refused_at_its_line(name, edits, message):
    said = refusal(lambda: tcomp.compile(tcomp.parse(changed(name, *edits))))
    assert message in said and ":4:" in said.splitlines()[0]


@pytest.mark.parametrize(
    ("name", "edits", "message"),
    [
        ("point_to_point", ("1, 2>", "1, 3>"), "it names chip [1, 3], and the mesh is 2x3"),
        ("point_to_point", ("1, 2>", "1, 0>"), "cannot send to itself"),
        ("identity", ('device"() :', 'device"() {mesh_shape = #ttnn<mesh_shape 3x2>} :'), "3x2"),
    ],
)
def test_a_fault_of_ttnn_is_refused(name, edits, message):
    assert message in refusal(lambda: tcomp.compile(tcomp.parse(changed(name, *edits))))


def test_what_a_transfer_wrote_into_cannot_be_read():
    steps = (*(row := NAMED["point_to_point"]).steps, ("ttnn.add", "0 1", "", "3x4"))
    said = refusal(tcomp.compile, row._replace(steps=steps).source())
    assert "was overwritten by ttnn.point_to_point at <text>:5:" in said


def test_only_an_argument_can_be_cut_already():
    _, cut, *_ = NAMED["identity"].steps
    row = Row("", ("whole rows 6x4",), (("ttnn.neg", "a", "", "rows 6x4"), cut), None)
    assert "its operand must be an argument" in refusal(tcomp.compile, row.source())


@pytest.mark.parametrize(
    "edits",
    [
        ("#ttcore.", "#tt.", "ttcore.", "tt."),
        ("xf32>", 'xf32, #ttcore.tensor_mesh<"mesh">>'),
        ("xf32>", 'xf32, #tt.mesh_sharding<"mesh" : [1, 3(1)]>>'),
        (
            "ttcore.shard_status = #ttcore.shard_status<presharded>",
            "ttcore.runtime_tensor_sharding = #ttcore<runtime_tensor_sharding "
            "shard_status = <presharded>, local_shape = tensor<4x5xf32>>",
        ),
        (
            *("{\n\n", "{\n%e = ttir.empty() : tensor<4x15xf32>\n"),
            *("(%a) <", "(%a, %e) <", "(tensor<4x5xf32>)", "(tensor<4x5xf32>, tensor<4x15xf32>)"),
        ),
    ],
)
def test_an_older_spelling_means_the_same(edits):
    (x,) = (row := NAMED["ttir.all_gather"]).arrays()
    (got,) = tcomp.compile(tcomp.parse(changed(row.name, *edits))).run(x)
    np.testing.assert_array_equal(got, row.oracle(x))


def test_the_mesh_may_show_only_in_the_device():
    device = ('device"() :', 'device"() <{mesh_shape = #ttnn<mesh_shape 2x3>}> :')
    source = tcomp.parse(changed("ttnn.all_gather", MODULE, "module", *device))
    assert tcomp.inspect(source)["mesh"] == list(MESH)


def test_a_semaphore_is_dropped_from_a_call_too():
    source = f"""{MODULE} {{
      func.func private @wait(%x: T, %s: S) -> T {{
        "ttnn.reset_global_semaphore"(%s) <{{value = 0 : ui32}}> : (S) -> ()
        return %x : T
      }}
      func.func @main(%x: T) -> T {{
        %s = "ttnn.create_global_semaphore"() : () -> S
        %0 = call @wait(%x, %s) : (T, S) -> T
        return %0 : T
      }}}}""".replace("T", "tensor<4xf32>")
    module = load_ttir(tcomp.parse(source.replace("S", "!ttnn.global_semaphore")))
    assert [op.name for op in walk(programs(module)[0]) if op.operands] == ["func.return"]


def test_a_group_of_one_moves_nothing():
    assert not ops_of(tcomp.parse(changed("ttir.all_reduce", "= 2x3>", "= 1x3>")))


def test_no_chip_holds_the_whole_of_an_argument_that_is_cut_already():
    _, cut, *_ = NAMED["identity"].steps
    cut = (cut[0], "a device", cut[2], "32x32")
    assert peak(Row("", ("whole 96x32",), (cut,), None)) == TILE_BYTES


@pytest.mark.parametrize(
    ("op", "attributes", "given", "result", "tiles"),
    [
        ("all_gather", "all_gather_dim = 1 : si32", "32x32", "32x96", 1 + 3),
        ("all_gather", "all_gather_dim = 1 : si32", "32x20", "32x60", 1 + 3 + 2),
        ("reduce_scatter", f"{SUM}, scatter_dim = 1 : si32", "32x96", "32x32", 3 + 6 + 1),
        ("all_reduce", SUM, "32x96", "32x96", 3 + 6 + 1),
        ("all_reduce", SUM, "32x32", "32x32", 1 + 3 + 3),
    ],
)
def test_a_collective_needs_room_for_what_is_on_its_way(op, attributes, given, result, tiles):
    row = one(f"ttnn.{op}", f"{attributes}, {ACROSS}", result, None, given)
    assert peak(row) == tiles * TILE_BYTES


@pytest.mark.parametrize(
    ("op", "attributes", "given", "result"),
    [
        ("all_reduce", SUM, "400000x64x1", "400000x64x1"),
        ("mesh_partition", "dim = 1 : si32", "2x3000003", "2x1000001"),
        ("mesh_partition", "dim = 0 : si32", "3000003", "1000001"),
    ],
)
def test_padding_and_long_rows_are_avoided(op, attributes, given, result):
    row = one(f"ttir.{op}", f"{attributes}, {ACROSS}", result, None, given)
    assert tcomp.inspect(row.source())["fits"]


def test_a_transfer_writes_into_its_destination():
    assert peak(NAMED["point_to_point"]) == 2 * TILE_BYTES


def test_a_partition_that_splits_tiles_is_in_row_major():
    split = one("ttnn.mesh_partition", f"dim = 1 : si32, {ACROSS}", "32x20", None, "32x60")
    assert "would split tiles" in refusal(tcomp.compile, split.source())


@pytest.mark.parametrize("name", ["ttir.distributed_layer_norm", "ttir.reduce_scatter"])
def test_bf16_goes_through_a_collective(name):
    binary = tcomp.compile(NAMED[name].source(), dtype="bf16")
    (got,) = binary.run(*(arrays := NAMED[name].arrays()))
    assert 0 < np.abs(got - NAMED[name].oracle(*arrays)).max() < 0.1


@pytest.mark.parametrize(
    "cut",
    [
        ("ttir.mesh_partition", "b", f"dim = 1 : si32, {ACROSS}", "32x32"),
        ("ttir.mesh_shard", "b", mesh_shard("full_to_shard", "-1, 1", "1, 3"), "32x32"),
    ],
)
def test_a_weight_is_packed_after_it_is_cut(cut):
    row = Row("", ("4x32", "whole 32x96"), (cut, ("ttir.matmul", "a 0", "", "4x32")), None)
    assert tcomp.inspect(row.source(), weight_dtype="bfp8")["weight_bytes"] == 1024 + 64
    assert_checks(row.source(), weight_dtype="bfp8")


def test_a_cache_that_is_cut_already_is_state():
    cut = mesh_shard("full_to_shard", "-1, 1", "1, 3, 1, 1", "identity")
    source = f"""{MODULE} {{
      func.func @main(%c: WHOLE {{ttcore.kv_cache}}, %x: NEW, %i: tensor<1xi32>) -> PART {{
        %0 = "ttir.mesh_shard"(%c) <{{{cut}}}> : (WHOLE) -> PART
        "ttir.update_cache"(%0, %x, %i) <{{batch_offset = 0 : i32}}> : (PART, NEW, tensor<1xi32>) -> ()
        %1 = "ttir.neg"(%0) : (PART) -> PART
        return %1 : PART
      }}}}"""  # noqa: E501
    for name, shape in {"WHOLE": "1x3x4x1", "PART": "1x1x4x1", "NEW": "1x1x1x1"}.items():
        source = source.replace(name, f"tensor<{shape}xf32>")
    session = tcomp.compile(tcomp.parse(source)).session()
    for at in (0, 2):
        (got,) = session.run(np.full((1, 1, 1, 1), at + 1, np.float32), np.array([at], np.int32))
    assert got.reshape(6, 4).tolist() == [[-1, 0, -3, 0]] * 6
