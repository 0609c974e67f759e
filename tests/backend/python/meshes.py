"""Programs on a mesh, for scripts and for tt-mlir's text."""

import numpy as np

from tcomp.core.dtypes import DType, convert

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
