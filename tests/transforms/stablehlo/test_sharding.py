"""Shardy, GSPMD and StableHLO's collectives, against what numpy says each chip must hold."""
# ruff: noqa: E501  (A case is one line of a table.)

import numpy as np
import pytest

import tcomp
from tcomp.dialects import ttir
from tcomp.ir.functions import argument_marks, programs, result_marks
from tcomp.ir.mesh import WANTED, mesh_of, sharding_in
from tcomp.pipelines.driver import load_ttir
from tests.harness import refusal
from tests.transforms.stablehlo.programs import applying, body, parse, type_of

MESH = 'sdy.mesh @m = <["x"=2, "y"=4]>'
X = np.arange(32, dtype=np.int32).reshape(8, 4) * 7 % 11 - 3
WHOLE = [0] * 8


def module(function, before=MESH, attributes=""):
    return parse(f"module attributes {{{attributes}}} {{ {before}\n{function} }}")


def negating(argument="", result="", op="", **around):
    return module(f"""func.func @main(%a: <8x4xi32> {{{argument}}}) -> (<8x4xi32> {{{result}}}) {{
        %r = {op or "stablehlo.negate %a : <8x4xi32>"}
        return %r : <8x4xi32> }}""", **around)  # fmt: skip


def starts(sharding):
    """Each chip's first row, and its first column."""
    return [[part.start for part in sharding.ranges(dim)] for dim in range(2)]


def constraints(source):
    return [starts(op.boxes.data) for op in load_ttir(source).walk() if isinstance(op, ttir.ShardingConstraintOp)]  # fmt: skip


def shardy(text):
    return f"sdy.sharding = #sdy.sharding<{text}>"


def frontend(**texts):
    entries = (f'xla.sdy.{key} = "{text.replace(chr(34), chr(92) + "22")}"' for key, text in texts.items())  # fmt: skip
    return f"mhlo.frontend_attributes = {{{', '.join(entries)}}}"


SHARDINGS = {
    "two axes": (shardy('@m, [{"x"}, {"y"}]'), MESH, "2x4", [0, 0, 0, 0, 4, 4, 4, 4], [0, 1, 2, 3] * 2),
    "minor axis first": (shardy('@m, [{"y", "x"}, {}]'), MESH, "2x4", [0, 2, 4, 6, 1, 3, 5, 7], WHOLE),
    "sub-axes": (shardy('@m, [{"y":(2)2}, {"y":(1)2}], replicated={"x"}'), MESH, "2x4", [0, 4] * 4, [0, 0, 2, 2] * 2),
    "open, with priorities": (shardy('@m, [{"x", ?}p1, {?}p0]'), MESH, "2x4", [0] * 4 + [4] * 4, WHOLE),
    "unreduced": (shardy('@m, [{"x"}, {}], unreduced={"y"}'), MESH, "2x4", [0] * 4 + [4] * 4, WHOLE),
    "device ids": (shardy('@m, [{"x"}, {}]'), 'sdy.mesh @m = <["x"=4], device_ids=[3, 0, 2, 1]>', "1x4", [2, 6, 4, 0], [0] * 4),
    "uneven": (shardy('@m, [{"x"}, {}]'), 'sdy.mesh @m = <["x"=3]>', "1x3", [0, 3, 6], [0] * 3),
    "three axes": (shardy('@m, [{"c"}, {"a"}]'), 'sdy.mesh @m = <["a"=2, "b"=2, "c"=2]>', "2x4", [0, 4] * 4, [0] * 4 + [2] * 4),
    "inlined mesh": (shardy('mesh<["a"=2, "b"=1]>, [{}, {"a"}]'), "", "2x1", [0, 0], [0, 2]),
    "empty mesh": (shardy("@none, [{}, {}]"), f"sdy.mesh @none = <[]> {MESH}", "2x4", WHOLE, WHOLE),
    "generic mesh": (shardy('@m, [{"x"}, {}]'), '"sdy.mesh"() <{mesh = #sdy.mesh<["x"=2]>, sym_name = "m"}> : () -> ()', "1x2", [0, 4], [0, 0]),
    "listed devices": ('mhlo.sharding = "{devices=[2,2]0,2,1,3}"', "", "2x2", [0, 4, 0, 4], [0, 0, 2, 2]),
    "iota": ('mhlo.sharding = "{devices=[4,1,2]<=[2,4]T(1,0) last_tile_dim_replicate}"', "", "2x4", [0, 2, 4, 6] * 2, WHOLE),
    "subgroups": ('mhlo.sharding = "{devices=[1,2,2]<=[4] last_tile_dims={replicated} metadata={op_name=\\"a b\\"}}"', "", "2x2", [0] * 4, [0, 0, 2, 2]),
    "frontend attribute": (frontend(sharding='#sdy.sharding<@m, [{}, {"y"}]>') + ', mhlo.sharding = "{replicated}"', MESH, "2x4", WHOLE, [0, 1, 2, 3] * 2),
}  # fmt: skip


@pytest.mark.parametrize("name", SHARDINGS)
def test_a_port_is_marked_with_each_chips_box(name):
    mark, before, mesh, *expected = SHARDINGS[name]
    source = negating(mark, mark, before=before)
    (main,) = programs(load_ttir(tcomp.parse(str(source))))
    assert str(mesh_of(main)) == mesh
    for marks in (argument_marks(main, 0), result_marks(main, 0)):
        assert starts(sharding_in(marks, WANTED)) == expected


def test_a_function_with_no_op_keeps_its_shardings():
    text = 'func.func @f(%a: <8x4xi32> {mhlo.sharding = "{devices=[2,1]0,1}"}) -> <8x4xi32> { return %a : <8x4xi32> }'
    (main,) = programs(load_ttir(parse(text)))
    assert starts(sharding_in(argument_marks(main, 0), WANTED)) == [[0, 4], [0, 0]]


def test_a_composite_does_not_hide_the_shardings_around_it():
    source = module(f"""
        func.func private @body(%a: <8x4xf32>) -> <8x4xf32> {{ return %a : <8x4xf32> }}
        func.func @main(%a: <8x4xf32> {{{shardy(CUT)}, ttcore.shard_status = #ttcore.shard_status<presharded>}}) -> <8x4xf32> {{
          %r = stablehlo.composite "tenstorrent.gelu" %a {{decomposition = @body}} : (<8x4xf32>) -> <8x4xf32>
          return %r : <8x4xf32> }}""")
    assert list(argument_marks(programs(load_ttir(source))[0], 0)) == [WANTED]


CUT, ROWS, SAME = '@m, [{"x"}, {}]', [[0] * 4 + [4] * 4, WHOLE], "(<8x4xi32>) -> <8x4xi32>"
PER_VALUE = f"#sdy.sharding_per_value<[<{CUT}>]>"
CALLEE = (
    "func.func private @f(%b: <8x4xi32> {{{}}}) -> (<8x4xi32> {{{}}}) {{ return %b : <8x4xi32> }}"
)

CONSTRAINTS = {
    "constraint": (f"sdy.sharding_constraint %a <{CUT}> : <8x4xi32>", ""),
    "generic": (f'"sdy.reshard"(%a) <{{sharding = #sdy.sharding<{CUT}>}}> : {SAME}', ""),
    "unused": (f"sdy.sharding_constraint %a <{CUT}> : <8x4xi32> %s = stablehlo.abs %a : <8x4xi32>", ""),
    "edge": (f"sdy.data_flow_edge %a sharding=<{CUT}> : <8x4xi32>", ""),
    "on an op": (f"stablehlo.abs %a {{sdy.sharding = {PER_VALUE}}} : <8x4xi32>", ""),
    "on a call": (f"func.call @f(%a) {{sdy.sharding = {PER_VALUE}}} : {SAME}", CALLEE.format("", "")),
    "on a callee's argument": (f"func.call @f(%a) : {SAME}", CALLEE.format(shardy(CUT), "")),
    "on a callee's result": (f"func.call @f(%a) : {SAME}", CALLEE.format("", shardy(CUT))),
    "named computation": (f'sdy.named_computation<"f">(%a) out_shardings=[<{CUT}>] (%b: <8x4xi32>) {{ sdy.return %b : <8x4xi32> }} : {SAME}', ""),
    "no manual axis": (f"sdy.manual_computation(%a) in_shardings=[<{CUT}>] out_shardings=[<@m, [{{?}}, {{?}}]>] manual_axes={{}} (%b: <8x4xi32>) {{ sdy.return %b : <8x4xi32> }} : {SAME}", ""),
    "all_slice": (f'sdy.all_slice [{{"x"}}, {{}}] %a out_sharding=<{CUT}> : <8x4xi32>', ""),
    "all_reduce": (f'sdy.all_reduce {{"y"}} %a out_sharding=<{CUT}> : <8x4xi32>', ""),
    "all_to_all": (f'sdy.all_to_all [{{"x"}}: 1->0] %a out_sharding=<{CUT}> : <8x4xi32>', ""),
    "collective_permute": (f"sdy.collective_permute %a out_sharding=<{CUT}> : <8x4xi32>", ""),
    "GSPMD": (f'stablehlo.custom_call @Sharding(%a) {{mhlo.sharding = "{{devices=[2,1,4]<=[8] last_tile_dim_replicate}}"}} : {SAME}', ""),
    "XLA's result": (f"stablehlo.custom_call @xla.sdy.FuncResultSharding(%a) {{{frontend(sharding=PER_VALUE)}}} : {SAME}", ""),
    "tt-xla's": (f"stablehlo.custom_call @tt.sharding_constraint(%a) {{{frontend(sharding=PER_VALUE.replace('x', 'mesh_idx_0'))}}} : {SAME}", ""),
}  # fmt: skip


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_a_sharding_anywhere_else_is_a_constraint(name):
    op, callee = CONSTRAINTS[name]
    text = str(negating(op=op, before=f"{MESH} {callee}"))
    assert constraints(tcomp.parse(text.replace("return %r", "return %s") if name == "unused" else text)) == [ROWS]  # fmt: skip


def grouped(mark):
    group = "sdy.sharding_group %{} group_id=7 : <4x8xi32>"
    return module(f"""func.func @main(%a: <4x8xi32> {{{mark}}}, %b: <4x8xi32>) -> <4x8xi32> {{
        {group.format("a")} {group.format("b")} return %b : <4x8xi32> }}""")  # fmt: skip


def test_a_group_is_cut_as_its_sharded_member():
    assert constraints(grouped(shardy(CUT))) == [[[0] * 4 + [2] * 4, WHOLE]]


def manual(inner, ins='{"x", "y"}, {}', outs='{"x", "y"}, {}', axes='"x", "y"', types=("<1x4xi32>", "<1x4xi32>", "<8x4xi32>"), more="", **around):  # fmt: skip
    """`inner` gives `%r` from `%b`."""
    takes, gives, result = types
    return module(f"""func.func @main(%a: <8x4xi32>) -> {result} {{
        %m = sdy.manual_computation(%a) in_shardings=[<@m, [{ins}]>] out_shardings=[<@m, [{outs}]{more}>] manual_axes={{{axes}}} (%b: {takes}) {{
          {inner}
          sdy.return %r : {gives}
        }} : (<8x4xi32>) -> {result}
        return %m : {result} }}""", **around)  # fmt: skip


UNHEEDED = {
    "one device": (lambda: negating(shardy("@one, []"), before=f"{MESH} sdy.mesh @one = <[], device_ids=[3]>"), "placed on one device"),
    "no mesh": (lambda: negating(op=CONSTRAINTS["tt-xla's"][0], before=""), "defines no mesh"),
    "a group": (lambda: grouped(""), "each is cut on its own"),
    "a free axis": (lambda: manual('%r = sdy.sharding_constraint %b <@m, [{}, {"y"}]> : <4x4xi32>', '{"x"}, {}', '{"x"}, {}', '"x"', ("<4x4xi32>", "<4x4xi32>", "<8x4xi32>")), ":4:.*its other axes are not followed"),
}  # fmt: skip


@pytest.mark.parametrize("name", UNHEEDED)
def test_a_sharding_that_is_not_followed_draws_a_warning(name):
    source, message = UNHEEDED[name]
    with pytest.warns(UserWarning, match=message):
        load_ttir(source())


CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"
GLOBAL = f"{CHANNEL}, use_global_device_ids"
BY_ROW, BY_COLUMN = [[0, 1, 2, 3], [4, 5, 6, 7]], [[0, 4], [1, 5], [2, 6], [3, 7]]
MIXED, UNEVEN = [[5, 0, 3, 6], [1, 7, 4, 2]], [[0, 5, 2, -1], [1, -1, -1, -1], [3, 4, 6, 7]]
DIFFERENCE = body("i32", "%z = stablehlo.subtract %a, %b : T", "stablehlo.return %z : T").replace("%a", "%p").replace("%b", "%q")  # fmt: skip


def collective(name, groups, settings=GLOBAL, reducer=None, gives="<1x4xi32>"):
    table = "source_target_pairs" if name == "collective_permute" else "replica_groups"
    listed = f"dense<{groups}> : {type_of(np.array(groups))}" if groups else "dense<> : <0x0xi64>"
    region = reducer and (reducer if "{" in reducer else applying(reducer, "i32").replace("%a", "%p").replace("%b", "%q"))  # fmt: skip
    properties = ", ".join(filter(None, [f"{table} = {listed}", settings]))
    return f'%r = "stablehlo.{name}"(%b) <{{{properties}}}> {f"({region})" if region else ""} : (<1x4xi32>) -> {gives}'


def within(groups, function):
    """Row i is what chip i gets: `function` of its group's rows and its place there, or zeros."""
    places = {chip: (list(filter((-1).__ne__, group)), i) for group in groups for i, chip in enumerate(group)}  # fmt: skip
    rows = [function(X[places[chip][0]], places[chip][1]) if chip in places else 0 * X[0] for chip in range(8)]  # fmt: skip
    return np.array(rows, np.int32).reshape(8, -1)


def folding(function):
    return lambda rows, i: function.reduce(rows)


COLLECTIVES = {
    "sum": (collective("all_reduce", BY_ROW, reducer="add"), within(BY_ROW, folding(np.add))),
    "maximum of all": (collective("all_reduce", [], reducer="maximum"), within([range(8)], folding(np.maximum))),
    "product": (collective("all_reduce", BY_COLUMN, reducer="multiply"), within(BY_COLUMN, folding(np.multiply))),
    "bitwise or": (collective("all_reduce", MIXED, reducer="or"), within(MIXED, folding(np.bitwise_or))),
    "any reducer": (collective("all_reduce", MIXED, reducer=DIFFERENCE), within(MIXED, folding(np.subtract))),
    "uneven groups": (collective("all_reduce", UNEVEN, reducer="add"), within(UNEVEN, folding(np.add))),
    "as tt-mlir writes it": (collective("all_reduce", BY_COLUMN, CHANNEL, "minimum"), within(BY_COLUMN, folding(np.minimum))),
    "one replica's partitions": (collective("all_reduce", [[0]], CHANNEL, "add"), within([range(8)], folding(np.add))),
    "one replica alone": (collective("all_reduce", [[0]], "", "add"), X),
    "scattered sum": (collective("reduce_scatter", BY_ROW, f"{GLOBAL}, scatter_dimension = 1 : i64", "add", "<1x1xi32>"), within(BY_ROW, lambda rows, i: rows.sum(0)[i])),
    "scattered xor": (collective("reduce_scatter", MIXED, f"{GLOBAL}, scatter_dimension = 1 : i64", "xor", "<1x1xi32>"), within(MIXED, lambda rows, i: np.bitwise_xor.reduce(rows)[i])),
    "gather": (collective("all_gather", MIXED, f"{GLOBAL}, all_gather_dim = 1 : i64", gives="<1x16xi32>"), within(MIXED, lambda rows, i: rows)),
    "all to all": (collective("all_to_all", MIXED, f"{CHANNEL}, split_dimension = 1 : i64, concat_dimension = 1 : i64, split_count = 4 : i64"), within(MIXED, lambda rows, i: rows[:, i])),
    "permute": (collective("collective_permute", [[0, 5], [5, 2]], CHANNEL), np.eye(8, dtype=np.int32)[[1, 1, 5, 1, 1, 0, 1, 1]] * (np.arange(8) != 1) @ X),
    "broadcast": (collective("collective_broadcast", MIXED, CHANNEL), within(MIXED, lambda rows, i: rows[0])),
    "broadcast to some": (collective("collective_broadcast", [[6, 1, 3]], CHANNEL), within([[6, 1, 3]], lambda rows, i: rows[0])),
    "partition id": ("%i = stablehlo.partition_id : <ui32> %c = stablehlo.convert %i : (<ui32>) -> <i32> %r = stablehlo.reshape %c : (<i32>) -> <1x1xi32>", np.arange(8, dtype=np.int32)[:, None]),
}  # fmt: skip


@pytest.mark.parametrize("name", COLLECTIVES)
def test_collective(name):
    op, expected = COLLECTIVES[name]
    source = manual(op, types=("<1x4xi32>", type_of(expected[:1]), type_of(expected)))
    np.testing.assert_array_equal(*tcomp.interpret(tcomp.parse(str(source)), X), expected)


def test_booleans_are_reduced_together():
    region = applying("and", "i1").replace("%a", "%p").replace("%b", "%q")
    source = manual(f"""
        %t = stablehlo.convert %b : (<1x4xi32>) -> <1x4xi1>
        %n = stablehlo.not %t : <1x4xi1>
        %s:2 = "stablehlo.all_reduce"(%t, %n) <{{replica_groups = dense<{BY_COLUMN}> : <4x2xi64>, {GLOBAL}}}> ({region}) : (<1x4xi1>, <1x4xi1>) -> (<1x4xi1>, <1x4xi1>)
        %r = stablehlo.or %s#0, %s#1 : <1x4xi1>""", types=("<1x4xi32>", "<1x4xi1>", "<8x4xi1>"))  # fmt: skip
    expected = np.tile((X[:4] != 0) == (X[4:] != 0), (2, 1))
    np.testing.assert_array_equal(*tcomp.compile(source).run(X), expected)


GRID = {
    "across replicas": ("all_reduce", [[0, 1]], "", BY_COLUMN),
    "across both": ("all_reduce", [[0], [1]], CHANNEL, BY_ROW),
    "flattened": ("all_reduce", MIXED, GLOBAL, MIXED),
    "across partitions": ("collective_broadcast", [[3, 0], [1, 2]], CHANNEL, [[3, 0], [1, 2], [7, 4], [5, 6]]),
}  # fmt: skip


@pytest.mark.parametrize("name", GRID)
def test_replicas_take_and_give_each_chips_own(name):
    kind, written, settings, groups = GRID[name]
    op = collective(kind, written, settings, "add" if kind == "all_reduce" else None)
    source = module(
        f"func.func @main(%b: <1x4xi32>) -> (<1x4xi32>, <ui32>) {{ {op} %i = stablehlo.replica_id : <ui32> return %r, %i : <1x4xi32>, <ui32> }}",
        before="",
        attributes="mhlo.num_replicas = 2 : i32, mhlo.num_partitions = 4 : i32",
    )
    found, ids = tcomp.interpret(source, X.reshape(2, 4, 1, 4))
    expected = within(groups, folding(np.add) if kind == "all_reduce" else lambda rows, i: rows[0])
    np.testing.assert_array_equal(found.reshape(8, 4), expected)
    assert ids.tolist() == [[0] * 4, [1] * 4]


SUM_OF_COLUMNS = collective("all_reduce", BY_COLUMN, reducer="add")
IN, OUT = (f"#sdy.sharding_per_value<[<@m, [{{{axes}}}, {{}}]>]>" for axes in ('"x", "y"', '"y"'))
AXES = '#sdy<manual_axes{"x", "y"}>'
BODY = f"func.func private @xla.sdy.manual_computation_body(%b: <1x4xi32>) -> <1x4xi32> {{ {SUM_OF_COLUMNS} return %r : <1x4xi32> }}"
CALLS = """func.func @main(%a: <8x4xi32>) -> <4x4xi32> {{
  %0 = stablehlo.custom_call @{}(%a) {{{}}} : (<8x4xi32>) -> <{}x4xi32>
  {} %3 = stablehlo.custom_call @{}(%2) {{{}}} : (<1x4xi32>) -> <4x4xi32>
  return %3 : <4x4xi32> }}"""
CALL = "%2 = func.call @xla.sdy.manual_computation_body(%0) {{{}}} : (<1x4xi32>) -> <1x4xi32>"
XLA = {"before": BODY, "attributes": frontend(meshes='{m = #sdy.mesh<["x"=2, "y"=4]>}')}

HALVES_ADDED = {
    "Shardy": lambda: manual(SUM_OF_COLUMNS, outs='{"y"}, {}', types=("<1x4xi32>", "<1x4xi32>", "<4x4xi32>")),
    "unreduced": lambda: manual("%r = stablehlo.convert %b : <1x4xi32>", outs='{"y"}, {}', more=', unreduced={"x"}', types=("<1x4xi32>", "<1x4xi32>", "<4x4xi32>")),
    "XLA": lambda: module(CALLS.format("xla.sdy.GlobalToLocalShape", frontend(in_shardings=IN, manual_axes=AXES), 1, CALL.format(""), "xla.sdy.LocalToGlobalShape", frontend(out_shardings=OUT, manual_axes=AXES)), **XLA),
    "older XLA": lambda: module(CALLS.format("xla.sdy.GlobalToLocalShape", "", 1, CALL.format(frontend(in_shardings=IN, out_shardings=OUT, manual_axes=AXES).replace("\\22", "\\\\\\22")), "xla.sdy.LocalToGlobalShape", ""), **XLA),
    "GSPMD": lambda: module(CALLS.format("Sharding", 'mhlo.sharding = "{devices=[8,1]<=[8]}"', 8, '%b = stablehlo.custom_call @SPMDFullToShardShape(%0) {mhlo.sharding = "{manual}"} : (<8x4xi32>) -> <1x4xi32> ' + SUM_OF_COLUMNS.replace("%r", "%2"), "SPMDShardToFullShape", 'mhlo.sharding = "{devices=[4,1,2]<=[2,4]T(1,0) last_tile_dim_replicate}"'), before=""),
    "nested": lambda: manual(f'%r = sdy.manual_computation(%b) in_shardings=[<@m, [{{"x"}}, {{}}]>] out_shardings=[<@m, [{{}}, {{}}]>] manual_axes={{"x"}} (%c: <4x1xi32>) {{ {SUM_OF_COLUMNS.replace("%r", "%s").replace("(%b)", "(%c)").replace("1x4x", "4x1x")} sdy.return %s : <4x1xi32> }} : (<8x1xi32>) -> <4x1xi32>', '{}, {"y"}', '{}, {"y"}', '"y"', ("<8x1xi32>", "<4x1xi32>", "<4x4xi32>")),
}  # fmt: skip


@pytest.mark.parametrize("name", HALVES_ADDED)
def test_every_spelling_of_a_manual_computation(name):
    np.testing.assert_array_equal(*tcomp.compile(HALVES_ADDED[name]()).run(X), X[:4] + X[4:])


def test_tt_mlirs_slice_sends_nothing_and_its_norm_spans_the_group():
    source = module("""
        func.func private @cut(%a: <2x8xf32>) -> <2x2xf32> { %r = stablehlo.constant dense<0.0> : <2x2xf32> return %r : <2x2xf32> }
        func.func @main(%a: <2x8xf32>) -> <2x8xf32> {
          %m = sdy.manual_computation(%a) in_shardings=[<@m, [{}, {}]>] out_shardings=[<@m, [{}, {"y"}]>] manual_axes={"x", "y"} (%b: <2x8xf32>) {
            %c = stablehlo.composite "sdy.all_slice" %b {composite_attributes = {out_sharding = #sdy.sharding<@m, [{}, {"y"}]>}, decomposition = @cut} : (<2x8xf32>) -> <2x2xf32>
            %r = stablehlo.custom_call @tenstorrent.distributed_rms_norm(%c) {tt.composite_attributes = {cluster_axis = 1 : i32, epsilon = 0.5 : f32}} : (<2x2xf32>) -> <2x2xf32>
            sdy.return %r : <2x2xf32>
          } : (<2x8xf32>) -> <2x8xf32>
          return %m : <2x8xf32> }""")
    x = X[:4].reshape(2, 8).astype(np.float32)
    expected = x / np.sqrt((x * x).mean(1, keepdims=True) + 0.5)
    np.testing.assert_allclose(*tcomp.interpret(source, x), expected, rtol=1e-6)


REFUSALS = {
    "the mesh @other is not defined": lambda: negating(shardy('@other, [{"x"}, {}]')),
    'has no axis "z"': lambda: negating(shardy('@m, [{"z"}, {}]')),
    "has 1 dimension, and its tensor 2": lambda: negating(shardy('@m, [{"x"}]')),
    "may use each axis once": lambda: negating(shardy('@m, [{"y"}, {"y":(2)2}]')),
    "must be factors of an axis of 4": lambda: negating(shardy('@m, [{"y":(1)3}, {}]')),
    "each device from 0 to 1 once": lambda: negating(before='sdy.mesh @m = <["x"=2], device_ids=[1, 1]>'),
    "a mesh may have 256 devices": lambda: negating(before='sdy.mesh @m = <["x"=1000000, "y"=1000000]>'),
    "as many devices, got 2 and 8": lambda: negating(before=f'{MESH} sdy.mesh @n = <["x"=2]>'),
    "cannot read the sharding '{devices=[2,1]}'": lambda: negating('mhlo.sharding = "{devices=[2,1]}"'),
    "cannot read the frontend attribute": lambda: negating(frontend(sharding="#sdy.sharding<@m")),
    "the body must be 1x4xi32 -> 1x4xi32, got 2x4xi32": lambda: manual("%r = stablehlo.abs %b : <2x4xi32>", types=("<2x4xi32>", "<2x4xi32>", "<8x4xi32>")),
    "cannot be cut evenly in [1, 8] pieces": lambda: manual("%r = stablehlo.abs %b : <1x4xi32>", '{}, {"x", "y"}'),
    "manual axes must come before free ones": lambda: manual("%r = stablehlo.abs %b : <1x4xi32>", axes='"y"'),
    "every axis is manual here": lambda: manual('%r = sdy.all_reduce {"x"} %b out_sharding=<@m, [{}, {}]> : <1x4xi32>'),
    "the result must be 1x16xi32, but is declared 1x4xi32": lambda: manual(collective("all_gather", BY_ROW, f"{GLOBAL}, all_gather_dim = 1 : i64")),
    "cannot be split evenly among 4 devices": lambda: manual(collective("reduce_scatter", BY_ROW, f"{GLOBAL}, scatter_dimension = 0 : i64", "add")),
    "split_count must be the size of a group, 2, got 4": lambda: manual(collective("all_to_all", BY_COLUMN, "split_dimension = 1 : i64, concat_dimension = 1 : i64, split_count = 4 : i64")),
    "may list each id once": lambda: manual(collective("all_reduce", [[0, 1], [1, 2]], reducer="add")),
    "must name each of the devices 0 to 7": lambda: manual(collective("all_reduce", [[0, 1]], reducer="add")),
    "must name only the devices 0 to 7": lambda: manual(collective("collective_permute", [[0, 8]], CHANNEL)),
    "no source or target may repeat": lambda: manual(collective("collective_permute", [[0, 1], [2, 1]], CHANNEL)),
    "gives 8x4xi32, but it is declared 1x4xi32": lambda: module(CALLS.format("SPMDFullToShardShape", "", 1, "%2 = stablehlo.abs %0 : <1x4xi32>", "SPMDShardToFullShape", "")),
}  # fmt: skip


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    found = refusal(lambda: load_ttir(REFUSALS[message]()))
    assert message in found and found.startswith("<text>:")
