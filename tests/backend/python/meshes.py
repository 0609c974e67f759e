"""Programs on a mesh, for scripts and for tt-mlir's text."""

import numpy as np

import tcomp
from tcomp.core.dtypes import DType, convert
from tcomp.dialects import ttir
from tcomp.frontend.text import to_text
from tcomp.ir.functions import mark_argument, programs
from tcomp.ir.mesh import WANTED, ShardingAttr, set_mesh
from tcomp.ir.types import spec_of
from tcomp.layout.mesh import Mesh, MeshSharding
from tcomp.pipelines.driver import load_ttir

PRESHARDED = "{ttcore.shard_status = #ttcore.shard_status<presharded>}"


def on_mesh(body, mesh="2x2"):
    return f'module attributes {{ttcore.meshes = #ttcore.meshes<[<"mesh" = {mesh}>]>}} {{{body}}}'


def exchanges(dtype):
    """Every collective, on a tensor that each chip is given, and an argument for it."""
    vector, longer, shorter = (f"tensor<{size}x{dtype}>" for size in (4, 8, 2))
    ops = [
        ("all_gather", "all_gather_dim = -1 : si32, cluster_axis = 0 : ui32", longer),
        ("all_reduce", f"cluster_axis = 1 : ui32, {_by('sum')}", vector),
        ("all_reduce_extremum", f"cluster_axis = 0 : ui32, {_by('min')}", vector),
        *(
            ("reduce_scatter", f"cluster_axis = 1 : ui32, scatter_dim = 0 : si32, {kind}", shorter)
            for kind in map(_by, ("sum", "max"))
        ),
        ("mesh_partition", "dim = 0 : si32", f"tensor<1x{dtype}>"),
        (
            "all_to_all",
            f"{_chips('replica_groups', [[3, 0], [1, 2]])}, split_count = 2 : si32, "
            "split_dim = 0 : si32, concat_dim = 0 : si32",
            vector,
        ),
        ("collective_broadcast", _chips("replica_groups", [[2, 0, 1, 3]]), vector),
        *(
            ("collective_permute", _chips("source_target_pairs", pairs), vector)
            for pairs in ([[0, 3], [1, 0]], [[1, 1], [2, 3]], [[0, 0], [1, 2], [2, 1], [3, 3]])
        ),
    ]
    lines = [
        f'%{i} = "ttir.{name}"(%x) <{{{properties}}}> : ({vector}) -> {result}'
        for i, (name, properties, result) in enumerate(ops)
    ]
    types = ", ".join(result for *_, result in ops)
    lines.append(f"return {', '.join(f'%{i}' for i in range(len(ops)))} : {types}")
    body = "\n".join(lines)
    source = on_mesh(f"func.func @main(%x: {vector} {PRESHARDED}) -> ({types}) {{\n{body}\n}}")
    values = np.random.default_rng(0).permutation(16).reshape(2, 2, 4) + 1
    return source, convert(values, DType(dtype))


def _by(kind):
    return f"reduce_type = #ttcore.reduce_type<{kind}>"


def _chips(name, table):
    return f"{name} = dense<{table}> : tensor<{len(table)}x{len(table[0])}xi64>"


def cut(source, mesh, dims_by_shape):
    """The source as text, in which arguments and constants are wanted cut as their shapes say."""
    module, mesh = load_ttir(source), Mesh(*mesh)
    set_mesh(module, mesh)

    def wish(value):
        dims = dims_by_shape.get(shape := spec_of(value).shape)
        return {WANTED: ShardingAttr(MeshSharding.along(mesh, shape, dims))} if dims else {}

    for program in programs(module):
        for argument in program.args:
            mark_argument(program, argument.index, wish(argument))
        for op in program.body.ops:
            op.attributes.update(wish(op.result) if isinstance(op, ttir.ConstantOp) else {})
    return to_text(module)


def mlp():
    """On 2x2: one argument is cut evenly, one unevenly, and one dimension over both axes."""
    random, g = np.random.default_rng(0), tcomp.Graph()
    x, scale, offset = g.input((4, 32)), g.input((5,)), g.input((8, 3))
    up, down = (g.constant(random.normal(size=shape), "f32") for shape in ((32, 63), (63, 5)))
    hidden = (x @ up).relu()
    g.output(hidden @ down * scale, hidden.max(-1), hidden, -offset)
    dims = {(4, 32): (0, None), (5,): (None, 0), (8, 3): (0, 0), (32, 63): (None, 1)}
    arrays = [random.normal(size=each.shape).astype("f") for each in (x, scale, offset)]
    return cut(g, (2, 2), dims), arrays


def counter():
    """State that is cut unevenly and starts from values of its own, and what two runs give."""
    g, initial = tcomp.Graph(), np.arange(6.0).reshape(3, 2)
    total = g.state(initial, "f32", name="total")
    g.assign(total, following := total + g.input((3, 2)))
    g.output(following.sum(0))
    return cut(g, (1, 2), {(3, 2): (None, 0)}), np.ones((3, 2), "f"), [[9, 12], [12, 15]]
