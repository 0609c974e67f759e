"""Programs for a mesh, in few words."""

import re

import numpy as np

import tcomp

SUM, MAX = (f"reduce_type = #ttcore.reduce_type<{kind}>" for kind in ("sum", "max"))


def axis(number):
    return f"cluster_axis = {number} : ui32"


def table(name, rows):
    return f"{name} = dense<{rows}> : tensor<{len(rows)}x{len(rows[0])}xi64>"


def boundary(direction, dims, pieces):
    """The properties of a `mesh_shard`."""
    return (
        f"shard_direction = #ttcore.shard_direction<{direction}>, "
        "shard_type = #ttcore.shard_type<devices>, "
        f"shard_dims = array<i64: {str(dims)[1:-1]}>, shard_shape = array<i64: {str(pieces)[1:-1]}>"
    )


def module(mesh, body, **types):
    """Each capital letter in `types` stands for a tensor, and `{cut}` for presharded."""
    body = re.sub(r"\b[A-Z]\b", lambda letter: f"tensor<{types[letter[0]]}>", body)
    body = body.replace("{cut}", "{tcomp.presharded}")
    meshes = f'ttcore.meshes = #ttcore.meshes<[<"mesh" = {mesh}>]>'
    return tcomp.parse(f"module attributes {{{meshes}}} {{{body}}}")


def one_op(name, properties, given, result, mesh="2x3", operands=1):
    """It takes and gives stacks."""
    names = [f"%{i}" for i in range(operands)]
    body = f"""
    func.func @main({", ".join(f"{name}: T {{cut}}" for name in names)}) -> (R {{cut}}) {{
      %r = "ttir.{name}"({", ".join(names)}) <{{{properties}}}> : ({", ".join("T" * operands)}) -> R
      return %r : R
    }}"""
    return module(mesh, body, T=given, R=result)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
