"""What the partitioner sends between chips, and that the values stay what they were."""

import numpy as np
import pytest

import tcomp
from tcomp.checker.reference.interpreter import interpret
from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects import bfp, ttir
from tcomp.ir.dense import DenseAttr, Elements, Elided
from tcomp.ir.functions import mark_argument, mark_result, programs
from tcomp.ir.mesh import WANTED, ShardingAttr, argument_port, result_port, set_mesh
from tcomp.ir.rewrite import erase_unused
from tcomp.layout.mesh import Mesh, MeshSharding
from tcomp.pipelines.common import optimizing, simplifying
from tcomp.pipelines.driver import load_ttir
from tcomp.transforms.sharding.plan import Cut
from tcomp.transforms.ttir.round_weights import RoundWeights
from tcomp.transforms.ttnn.fuse import PROFILE
from tests.ops.table import CASES
from tests.transforms.sharding.cutting import (
    assert_graph_cuts_anyhow,
    assert_reshapes_cut_anyhow,
    assert_row_cuts_anyhow,
    assert_same_values,
    assert_shifts_cut_anyhow,
    partition,
)

PAIR, ROW, GRID = Mesh(1, 2), Mesh(1, 8), Mesh(2, 4)
ROWS, COLUMNS, COPIES = (None, 0), (None, 1), (None, None)


def cut(build, *inputs, mesh=ROW, results=(), optimize=True):
    """Each input is a shape or an array, and its cut: a dimension for each axis, boxes or None."""
    graph, rng = tcomp.Graph(), np.random.default_rng(0)
    arrays = [
        x if isinstance(x, np.ndarray) else rng.normal(0, 0.3, x).astype(np.float32)
        for x, _ in inputs
    ]
    built = build(*(graph.input(x.shape, DType.of(x.dtype).value) for x in arrays))
    graph.output(*(outputs := built if isinstance(built, tuple) else [built]))
    set_mesh(module := load_ttir(graph), mesh)
    (function,) = programs(module)
    for mark, values, hows in (
        (mark_argument, arrays, [how for _, how in inputs]),
        (mark_result, outputs, results),
    ):
        for i, how in enumerate(hows):
            if isinstance(how, tuple):
                how = MeshSharding.along(mesh, tuple(values[i].shape), how)
            mark(function, i, {WANTED: how and ShardingAttr(how)})
    for step in (*simplifying(), *(optimizing(PROFILE) if optimize else ())):
        step.run(module)
    return assert_same_values(module, arrays), function


def locals_of(function):
    return [argument_port(function, i).local.shape for i in range(len(function.args))]


def mlp(x, up, down):
    return (x @ up).relu() @ down


def layer(x, q, k, v, o, up, down):
    def heads(weight):
        return (x.layer_norm() @ weight).reshape(2, 32, 8, 32).permute(0, 2, 1, 3)

    weights = (heads(q) @ heads(k).transpose(2, 3) * 0.125).softmax(-1)
    x = x + (weights @ heads(v)).permute(0, 2, 1, 3).reshape(2, 32, 256) @ o
    return x + mlp(x.layer_norm(), up, down)


def mlp_inputs(*hows):
    return list(zip([(64, 128), (128, 512), (512, 128)], hows, strict=True))


LAYER = [
    ((2, 32, 256), COPIES),
    *[((256, 256), COLUMNS)] * 3,
    ((256, 256), ROWS),
    ((256, 512), COLUMNS),
    ((512, 256), ROWS),
]


@pytest.mark.parametrize(
    ("build", "inputs", "options", "xla"),
    [
        (mlp, mlp_inputs(ROWS, COPIES, COPIES), {}, []),
        (mlp, mlp_inputs(COPIES, COLUMNS, ROWS), {}, [("all_reduce", 32768)]),
        (mlp, mlp_inputs((0, None), COLUMNS, ROWS), {"mesh": GRID}, [("all_reduce", 16384)]),
        (mlp, mlp_inputs(ROWS, ROWS, ROWS), {}, [("all_gather", 262144)] * 2),
        (lambda x: -x, [((64, 128), ROWS)], {"results": [COLUMNS]}, [("all_to_all", 4096)]),
        (
            lambda x: x.softmax(-1),
            [((64, 128), COLUMNS)],
            {},
            [("all_reduce_extremum", 256), ("all_reduce", 256)],
        ),
        (layer, LAYER, {}, [("all_reduce", 65536)] * 2),
        (layer, LAYER, {"optimize": False}, [("all_reduce", 65536)] * 2),
    ],
)
def test_it_sends_what_xla_does(build, inputs, options, xla):
    """XLA's are those of jaxlib 0.10.2 on 8 devices."""
    assert cut(build, *inputs, **options)[0] == xla


def test_what_is_unmarked_takes_the_cut_that_its_users_want():
    def build(x, up, bias, down):
        return (x @ up + bias).relu() @ down

    inputs = ((4, 8), None), ((8, 16), None), ((16,), None), ((16, 8), ROWS)
    sent, function = cut(build, *inputs)
    assert sent == [("all_reduce", 128)]
    assert locals_of(function) == [(4, 8), (8, 2), (2,), (2, 8)]


def test_an_argument_stays_whole_if_any_user_needs_that():
    sent, function = cut(lambda x, y: (x + y, x.cumsum(0)), ((8, 3), None), ((8, 3), ROWS))
    assert (sent, locals_of(function)) == ([], [(8, 3), (1, 3)])
    assert [result_port(function, i).local.shape for i in range(2)] == [(1, 3), (8, 3)]


@pytest.mark.parametrize(("rows", "size"), [(16, 32), (13, 32), (3, 16)])
def test_a_sum_that_is_then_cut_is_scattered(rows, size):
    inputs = ((rows, 20), COLUMNS), ((20, 4), ROWS), ((4,), None)
    sent, _ = cut(lambda x, w, b: (x @ w + b).relu(), *inputs, results=[ROWS])
    assert sent == [("reduce_scatter", size)]


def test_partial_sums_are_added_before_they_are_reduced():
    def build(x, a, b, bias):
        return (x @ a + bias) * 0.5 - (x.relu() @ b + bias)

    sent, _ = cut(build, ((4, 20), None), ((20, 6), ROWS), ((20, 6), ROWS), ((6,), None))
    assert sent == [("all_reduce", 96)]


@pytest.mark.parametrize("heads", [8, 11])
def test_a_cut_survives_being_merged_into_another_dimension(heads):
    def build(x, w):
        return x.reshape(2, -1) @ w.permute(1, 0, 2).reshape(-1, 5)

    sent, _ = cut(build, ((2, 3, heads), (None, 2)), ((heads, 3, 5), None))
    assert sent == [("all_reduce", 40)]


def test_a_partial_sum_shrinks_before_it_is_reduced():
    sent, _ = cut(lambda x, w: (x @ w).sum(0), ((4, 20), None), ((20, 6), ROWS))
    assert sent == [("all_reduce", 24)]


def joined(*parts):
    return parts[0]._graph.concat(list(parts), 0)


@pytest.mark.parametrize(
    ("build", "rows", "result", "expected"),
    [
        (lambda x: x.prod(0), 253, None, [("all_gather", 2048)]),
        (lambda x: x[-1], 256, None, [("all_gather", 2048)]),
        (lambda x: x - x.pad([(1, 0), (0, 0)])[:-1], 256, None, [("collective_permute", 256)]),
        (lambda x: x + joined(x[-3:], x[:-3]), 64, None, [("collective_permute", 768)]),
        (lambda x: x.pad([(0, 20), (0, 0)], 2)[20:], 256, ROWS, [("collective_permute", 5120)]),
        (lambda x: joined(x, x * 2), 4096, ROWS, [("collective_permute", 131072)] * 2),
        # To start so many slices would cost more than these bytes.
        (lambda x: joined(x, x * 2), 256, ROWS, [("all_gather", 65536)] * 2),
        # The scan needs it all anyway.
        (lambda x: x.cumsum(0) + x[-1:], 256, None, [("all_gather", 65536)]),
    ],
)
def test_along_a_cut_only_the_rows_that_a_chip_lacks_are_sent(build, rows, result, expected):
    x = 1 + drawn(rows, 64) / 10
    assert cut(build, (x, ROWS), results=[result])[0] == expected


def test_argmax_over_a_cut_axis_finds_the_first_nan_or_the_first_of_equals():
    x = np.array([[-3, -1, -2, -1, -1], [0, 9, 0, np.nan, np.nan], [-np.inf] * 5], np.float32)
    sent, _ = cut(lambda x: x.argmax(1), (x, COLUMNS))
    assert sent == [("all_reduce_extremum", 12)] * 2


@pytest.mark.parametrize(
    "stray", [np.int32(-1), np.int32(11), np.uint8(12), np.int64(2**32), np.float32(np.nan)]
)
def test_an_index_outside_a_cut_table_is_still_an_error(stray):
    ids, table = np.array([[0, 5, 6, 10]], stray.dtype), np.ones((11, 4), np.float32)
    sent, function = cut(lambda i, w: i.embedding(w), (ids, None), ((11, 4), ROWS), mesh=PAIR)
    assert sent == [("all_reduce", 64)]
    with pytest.raises(tcomp.Error, match="is outside the 6 rows"):
        interpret(function, [np.full_like(ids, stray), table])


@pytest.mark.parametrize(
    ("heads", "keys", "mesh", "local"), [(9, 3, PAIR, 6), (28, 4, ROW, 4), (9, 3, ROW, 2)]
)
def test_heads_that_do_not_divide_need_no_traffic(heads, keys, mesh, local):
    def build(x, q, k, v, o):
        parts = [(x @ w).reshape(1, 3, -1, 2).permute(0, 2, 1, 3) for w in (q, k, v)]
        mixed = parts[0].scaled_dot_product_attention(*parts[1:], is_causal=True)
        return mixed.permute(0, 2, 1, 3).reshape(1, 3, -1) @ o

    ranges = Cut(0, keys, heads // keys).ranges(2 * heads, mesh.size)
    mark = MeshSharding.replicated(mesh, (2 * heads, 5)).cut(0, ranges)
    inputs = [(shape, None) for shape in [(1, 3, 5), (5, 2 * heads), *[(5, 2 * keys)] * 2]]
    sent, function = cut(build, *inputs, (mark.shape, mark), mesh=mesh)
    assert sent == [("all_reduce", 60)]
    assert locals_of(function)[1:3] == [(5, 2 * local), (5, 2 * -(-keys // mesh.size))]


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_keep_their_values(seed):
    assert_graph_cuts_anyhow(seed)
    assert_reshapes_cut_anyhow(seed)
    assert_shifts_cut_anyhow(seed)


@pytest.mark.parametrize("first", range(4))
def test_ops_keep_their_values(first):
    """A twelfth of the op table's rows. `cutting` takes them all."""
    for number in range(first, len(CASES), 48):
        assert_row_cuts_anyhow(number)


def marked(text, **cuts):
    """A module on two chips. A word in capitals stands for a mark: a shape and its cut."""
    for word, (shape, dim) in cuts.items():
        sharding = MeshSharding.along(PAIR, shape, (None, dim))
        text = text.replace(word, f"#ttir.sharding<{sharding}>")
    set_mesh(module := load_ttir(tcomp.parse(text)), PAIR)
    return module


def weights_of(module):
    return [op.value.data for op in module.walk() if isinstance(op, ttir.ShardedConstantOp)]


def with_weights(build, *weights, x):
    """Each weight is an array and its cut dimension."""
    graph = tcomp.Graph()
    graph.output(build(graph.input(x.shape, "f32"), *(graph.constant(w) for w, _ in weights)))
    set_mesh(module := load_ttir(graph), PAIR)
    constants = [op for op in module.walk() if isinstance(op, ttir.ConstantOp)]
    for op, (weight, dim) in zip(constants, weights, strict=True):
        if dim is not None:
            op.attributes[WANTED] = ShardingAttr(
                MeshSharding.along(PAIR, weight.shape, (None, dim))
            )
    return module


def drawn(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("down", "expected"), [(0, [("all_reduce", 24)]), (1, [("all_gather", 80)])]
)
def test_weights_that_lie_side_by_side_are_cut_apart(down, expected):
    def build(x, both, bias, down):
        y = x.linear(both, bias)
        return (y[:, :10].silu() * y[:, 10:]) @ down

    weights = (drawn(4, 20), 1), (drawn(20), None), (drawn(10, 3), down)
    module = with_weights(build, *weights, x=drawn(2, 4))
    assert assert_same_values(module, [drawn(2, 4)]) == expected
    assert [each.spec.shape[2:] for each in weights_of(module)][:4] == [(4, 5), (4, 5), (5,), (5,)]


def test_weights_that_the_program_joins_are_left_apart():
    def build(x, gate, up, down):
        y = x @ x._graph.concat([gate, up], 1)
        return (y[:, :10].silu() * y[:, 10:]) @ down

    inputs = ((2, 4), None), ((4, 10), COLUMNS), ((4, 10), COLUMNS), ((10, 3), ROWS)
    assert cut(build, *inputs, mesh=PAIR)[0] == [("all_reduce", 24)]


@pytest.mark.parametrize(
    ("columns", "heads", "rounded"), [(64, 2, 32), (31, 1, 16), (40, 1, 32), (40, 2, 40)]
)
def test_block_floats_keep_their_neighbours(columns, heads, rounded):
    """The halves of 40 would part a block. The cut moves, unless it lies between heads."""

    def build(x, up, down):
        return (x @ up).reshape(2, heads, -1).relu().reshape(2, -1) @ down

    x = drawn(2, 4)
    module = with_weights(build, (drawn(4, columns), 1), (drawn(columns, 3), 0), x=x)
    RoundWeights({"*": "bfp4"}).run(module)
    assert assert_same_values(module, [x]) == [("all_reduce", 24)]
    assert next(op for op in module.walk() if isinstance(op, bfp.RoundOp)).spec.shape[1] == rounded


TWO_PROGRAMS = """
func.func @write(%x: tensor<1x3xf32>, %s: tensor<1x3xf32> {tcomp.state = "s"})
    -> (tensor<1x3xf32> {tcomp.state = "s"}) {
  %w = "ttir.constant"() <{value = dense<0.0> : tensor<1x3xf32>}> {tcomp.wanted = CUT}
    : () -> tensor<1x3xf32>
  %y = "ttir.add"(%x, %w) : (tensor<1x3xf32>, tensor<1x3xf32>) -> tensor<1x3xf32>
  return %y : tensor<1x3xf32>
}
func.func @read(%s: tensor<1x3xf32> {tcomp.state = "s"})
    -> (tensor<1x3xf32>, tensor<1x3xf32> {tcomp.state = "s"}) {
  %w = "ttir.constant"() <{value = dense<0.0> : tensor<1x3xf32>}> : () -> tensor<1x3xf32>
  %y = "ttir.add"(%s, %w) : (tensor<1x3xf32>, tensor<1x3xf32>) -> tensor<1x3xf32>
  return %y, %s : tensor<1x3xf32>, tensor<1x3xf32>
}
"""


@pytest.mark.parametrize(
    "weight", [Elements(drawn(1, 3)), Elided(TensorSpec((1, 3), DType.F32), 0)]
)
def test_programs_agree_on_their_state_and_share_their_weights(weight):
    module = marked(TWO_PROGRAMS, CUT=((1, 3), 1))
    first, second = (op for op in module.walk() if isinstance(op, ttir.ConstantOp))
    first.value = second.value = DenseAttr(weight)
    assert partition(module) == []
    write, read = programs(module)
    ports = argument_port(write, 1), result_port(write, 0), argument_port(read, 0)
    assert {port.sharding for port in (*ports, result_port(read, 1))} == {
        MeshSharding.along(PAIR, (1, 3), COLUMNS)
    }
    one, other = weights_of(module)
    assert one == other and type(one) is type(weight)
    assert one is other or isinstance(one, Elided)


def test_an_even_cut_of_a_weight_is_a_view():
    module = with_weights(lambda x, w: x @ w, (drawn(4, 6), 0), x=drawn(2, 4))
    (whole,) = (op.value.data for op in module.walk() if isinstance(op, ttir.ConstantOp))
    partition(module)
    assert np.shares_memory(whole.array, weights_of(module)[0].array)


UPDATE = """
func.func @main(%x: tensor<7x5xf32> {tcomp.wanted = CUT}, %new: tensor<SIZExf32>,
                %i: tensor<INDEX>) -> tensor<7x5xf32> {
  %0 = "host.dynamic_update_slice"(%x, %new, %i, %i)
    : (tensor<7x5xf32>, tensor<SIZExf32>, tensor<INDEX>, tensor<INDEX>) -> tensor<7x5xf32>
  return %0 : tensor<7x5xf32>
}
"""


@pytest.mark.parametrize("shape", [(1, 5), (3, 2)])
@pytest.mark.parametrize(
    "start", [np.int32(2), np.int8(-3), np.uint32(2**32 - 1), np.int64(2**32)], ids=repr
)
def test_an_update_along_the_cut_needs_no_traffic(shape, start):
    index = start.dtype.name.replace("int", "i")
    text = UPDATE.replace("SIZE", "x".join(map(str, shape))).replace("INDEX", index)
    arrays = [drawn(7, 5), drawn(*shape), np.asarray(start)]
    assert assert_same_values(marked(text, CUT=((7, 5), 0)), arrays) == []


LOOPS = """
func.func @main(%x: tensor<3x5xf32> {tcomp.wanted = BY_ROWS},
                %y: tensor<3x5xf32> {tcomp.wanted = BY_COLUMNS})
    -> (tensor<3x5xf32>, tensor<3x5xf32>) {
  %0 = func.call @sum_up(%x) : (tensor<3x5xf32>) -> tensor<3x5xf32>
  %1 = func.call @sum_up(%y) : (tensor<3x5xf32>) -> tensor<3x5xf32>
  return %0, %1 : tensor<3x5xf32>, tensor<3x5xf32>
}
func.func private @sum_up(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %i = "ttir.constant"() <{value = dense<3> : tensor<i32>}> : () -> tensor<i32>
  %z = "ttir.constant"() <{value = dense<0.0> : tensor<3x5xf32>}> : () -> tensor<3x5xf32>
  %n, %s = "host.while"(%i, %z, %x) <{condition = @goes_on, body = @step}>
    : (tensor<i32>, tensor<3x5xf32>, tensor<3x5xf32>) -> (tensor<i32>, tensor<3x5xf32>)
  return %s : tensor<3x5xf32>
}
func.func private @goes_on(%i: tensor<i32>, %s: tensor<3x5xf32>, %x: tensor<3x5xf32>)
    -> tensor<i1> {
  %0 = "ttir.typecast"(%i) : (tensor<i32>) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func private @step(%i: tensor<i32>, %s: tensor<3x5xf32>, %x: tensor<3x5xf32>)
    -> (tensor<i32>, tensor<3x5xf32>) {
  %one = "ttir.constant"() <{value = dense<1> : tensor<i32>}> : () -> tensor<i32>
  %0 = "ttir.subtract"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %1 = "ttir.add"(%s, %x) : (tensor<3x5xf32>, tensor<3x5xf32>) -> tensor<3x5xf32>
  return %0, %1 : tensor<i32>, tensor<3x5xf32>
}
"""


def test_each_loop_carries_its_own_cut():
    module = marked(LOOPS, BY_ROWS=((3, 5), 0), BY_COLUMNS=((3, 5), 1))
    assert assert_same_values(module, [drawn(3, 5), -drawn(3, 5)]) == []
    (function,) = programs(module)
    assert [result_port(function, i).local.shape for i in range(2)] == [(2, 5), (3, 3)]


FIRST_DECIDES = """
func.func @main(%x: tensor<4xf32>) -> tensor<2xf32> {
  %0 = "ttir.shard"(%x) <{boxes = HALVES}> : (tensor<4xf32>) -> tensor<2xf32>
  %1 = "ttir.unshard"(%0) <{boxes = COPIED}> : (tensor<2xf32>) -> tensor<2xf32>
  %2 = "ttir.sharding_constraint"(%1) <{boxes = SINGLES}> : (tensor<2xf32>) -> tensor<2xf32>
  return %RESULT : tensor<2xf32>
}
"""


@pytest.mark.parametrize(("result", "sent"), [("1", []), ("2", [("collective_broadcast", 8)])])
def test_the_first_chip_decides_where_copies_differ(result, sent):
    cuts = {"HALVES": ((4,), 0), "COPIED": ((2,), None), "SINGLES": ((2,), 0)}
    module = marked(FIRST_DECIDES.replace("RESULT", result), **cuts)
    erase_unused(list(programs(module)[0].body.ops))
    assert assert_same_values(module, [drawn(4)]) == sent
    assert locals_of(programs(module)[0]) == [(2,)]
