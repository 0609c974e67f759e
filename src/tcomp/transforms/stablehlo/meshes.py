"""The mesh of two axes that a StableHLO module runs on. A chip's number is its device's logical id.

Replicas are rows. Otherwise Shardy's first mesh decides, or else the order of GSPMD's devices.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from tcomp.core.dtypes import Array, Shape
from tcomp.core.errors import Error
from tcomp.dialects import stablehlo
from tcomp.dialects.stablehlo import DeviceMesh, ProcessGrid, TensorSharding
from tcomp.ir.mesh import mesh_of, set_mesh
from tcomp.layout.mesh import ONE_CHIP, Mesh
from tcomp.transforms.stablehlo.annotations import said_of


def folded(shape: Shape) -> Mesh:
    """Past two axes, the first that is longer than 1 is the rows, and the rest the columns.

    >>> print(folded((8,)), folded((8, 1)), folded((2, 2, 2)), folded((1, 4, 2)))
    1x8 8x1 2x4 4x2
    """
    if len(shape) > 2 and len(shape := tuple(size for size in shape if size > 1)) > 2:
        shape = (shape[0], math.prod(shape[1:]))
    return Mesh.of(shape)


def mesh_behind(tables: Sequence[Array], count: int) -> Mesh:
    """One whose columns run along an axis of one of these arrays of ids, if there is any such.

    >>> print(mesh_behind([np.array([[0, 4], [1, 5], [2, 6], [3, 7]])], 8))
    2x4
    """
    for ids in tables:
        for axis, size in enumerate(ids.shape):
            steps = np.diff(ids, axis=axis)
            if ids.size == count and 1 < size < count and (steps == count // size).all():
                return Mesh.of((size, count // size))
    return Mesh.of((count,))


def settle_mesh(module: ModuleOp, ops: Sequence[Operation]) -> Mesh:
    """`ops` are its own, with their shardings spelt out. The mesh is set on it."""
    grid, named = stablehlo.declared_grid(module), stablehlo.meshes_around(module).values()
    used = [x.mesh for op in ops for x in _shardings(op) if isinstance(x.mesh, DeviceMesh)]
    meshes = [mesh for mesh in dict.fromkeys([*used, *named]) if mesh.size > 1]
    if len(sizes := sorted({mesh.size for mesh in meshes})) > 1:
        raise Error(f"all meshes must have as many devices, got {' and '.join(map(str, sizes))}")
    grid = grid._replace(partitions=max(sizes, default=grid.partitions))
    tables = [np.reshape(x.device_ids or range(x.size), x.shape) for x in meshes]
    tables += _group_tables(ops, grid)
    count = grid.chips if grid.chips > 1 else max((int(x.max()) + 1 for x in tables), default=1)
    if (own := mesh_of(module)) != ONE_CHIP:
        if grid.chips not in (1, own.size):
            raise Error(f"the module's mesh is {own}, and its shardings are for {count} devices")
        return own
    if grid.replicas > 1 and grid.partitions > 1:
        mesh = Mesh.of(grid)
    elif shardy := [mesh for mesh in meshes if mesh in named or not mesh.device_ids]:
        mesh = folded(shardy[0].shape)
    else:
        mesh = mesh_behind(tables, count)
    if mesh != ONE_CHIP:
        set_mesh(module, mesh)
    return mesh


def grid_of(op: Operation) -> ProcessGrid:
    """Once the mesh is settled."""
    replicas = stablehlo.declared_grid(op).replicas
    return ProcessGrid(replicas, mesh_of(op).size // replicas)


def _shardings(op: Operation) -> Iterator[TensorSharding]:
    for value in op.properties.values():
        if isinstance(value, stablehlo.TensorShardingAttr):
            yield value.data
        elif isinstance(value, stablehlo.ShardingPerValueAttr):
            yield from value.data
    ports = (*(op.arg_attrs or ()), *(op.res_attrs or ())) if isinstance(op, FuncOp) else ()
    yield from filter(None, map(said_of, (op.attributes, *(port.data for port in ports))))


def _group_tables(ops: Sequence[Operation], grid: ProcessGrid) -> Iterator[Array]:
    for op in ops:
        if isinstance(op, stablehlo.Collective) and (groups := op.groups(grid)):
            is_table = isinstance(op, stablehlo.Grouped) and len({*map(len, groups)}) == 1
            yield np.array(groups) if is_table else np.concatenate(groups)
