"""Moving a tensor between shardings, against numpy's slices of the whole."""

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.rewriter import InsertPoint

from tcomp.checker.reference.interpreter import interpret
from tcomp.core.dtypes import DType, TensorSpec
from tcomp.dialects import ttir
from tcomp.dialects.ops.attributes import Combiner
from tcomp.ir.functions import mark_argument, mark_result
from tcomp.ir.mesh import PRESHARDED, set_mesh
from tcomp.ir.rewrite import Emitter, erase_unused
from tcomp.ir.types import tensor_type
from tcomp.ir.verify import verify
from tcomp.layout.mesh import Mesh, MeshSharding, pieces
from tcomp.transforms.sharding import collectives
from tcomp.transforms.sharding.reshard import mask_padding, reshard
from tcomp.transforms.sharding.verify import VerifyMesh

JUNK = -7


def on_chips(mesh, parts, build):
    """What each chip gets from its own part, and the collectives that it took."""
    spec = TensorSpec(parts.shape[1:], DType.F32)
    module = ModuleOp([function := FuncOp("f", ([tensor_type(spec)], []))])
    set_mesh(module, mesh)
    block = function.body.block
    block.add_op(ReturnOp(build(Emitter(InsertPoint.at_end(block), module.location), *block.args)))
    erase_unused(list(block.ops))
    function.update_function_type()
    mark_argument(function, 0, {PRESHARDED: UnitAttr()})
    mark_result(function, 0, {PRESHARDED: UnitAttr()})
    verify(module)
    VerifyMesh().run(module)
    (stack,) = interpret(function, [parts.reshape(*mesh, *spec.shape).astype(np.float32)])
    used = [op.name.removeprefix("ttir.") for op in block.ops if isinstance(op, ttir.Collective)]
    return stack.reshape(mesh.size, *stack.shape[2:]), used


def parts_of(whole, sharding):
    parts = np.full((sharding.mesh.size, *sharding.local), JUNK)
    for part, box in zip(parts, sharding.boxes, strict=True):
        part[tuple(slice(len(each)) for each in box)] = whole[np.ix_(*box)]
    return parts


def moved(have, want):
    whole = np.arange(np.prod(have.shape)).reshape(have.shape)
    got, used = on_chips(have.mesh, parts_of(whole, have), lambda e, x: reshard(e, x, have, want))
    expected = parts_of(whole, want)
    np.testing.assert_array_equal(np.where(expected == JUNK, JUNK, got), expected)
    return used


def random_sharding(rng, mesh, shape):
    """Each prime factor of the chips cuts any dimension or none, and chips may be in any order."""
    factors = {4: [2, 2], 6: [2, 3], 8: [2, 2, 2]}[mesh.size]
    dims = rng.integers(-1, len(shape), len(factors))
    order = rng.permutation(mesh.size) if rng.random() < 0.3 else np.arange(mesh.size)
    places, sharding = np.unravel_index(order, factors), MeshSharding.replicated(mesh, shape)
    for dim, size in enumerate(shape):
        count, index = 1, np.zeros(mesh.size, int)
        for i in rng.permutation(np.flatnonzero(dims == dim)):
            count, index = count * factors[i], index * factors[i] + places[i]
        sharding = sharding.cut(dim, [pieces(size, count)[i] for i in index])
    sharding.verify()
    return sharding


@pytest.mark.parametrize("mesh", [Mesh(1, 4), Mesh(2, 3), Mesh(2, 4)])
def test_any_sharding_becomes_any_other(mesh):
    rng = np.random.default_rng(mesh.size)
    for _ in range(50):
        shape = tuple(rng.choice([1, 3, 5, 8, 12], rng.integers(1, 4)).tolist())
        have, want = (random_sharding(rng, mesh, shape) for _ in range(2))
        moved(have, want)
        whole = rng.random(shape)
        np.testing.assert_array_equal(have.assemble(have.stack(whole)), whole)


@pytest.mark.parametrize(
    ("have", "want", "used"),
    [
        ((None, 0), (None, None), ["all_gather"]),
        ((None, None), (0, 1), ["mesh_partition"] * 2),
        ((None, 0), (None, 1), ["all_to_all"]),
        ((0, 1), (0, None), ["all_gather"]),
        ((None, 0), (1, None), ["mesh_partition", "all_gather"]),
        ((0, 0), (0, None), ["all_gather"]),
    ],
)
def test_it_takes_the_plain_way(have, want, used):
    assert moved(*(MeshSharding.along(Mesh(2, 4), (8, 8), dims) for dims in (have, want))) == used


def test_chips_that_trade_boxes_gather_nothing():
    have, want = (MeshSharding.along(Mesh(2, 2), (4, 4), dims) for dims in ((0, 1), (1, 0)))
    assert moved(have, want) == ["collective_permute"]


def test_padding_is_masked():
    rows = MeshSharding.along(Mesh(1, 4), (5, 2), (None, 0))
    parts = parts_of(np.ones((5, 2), int), rows)
    got, _ = on_chips(rows.mesh, parts, lambda emit, x: mask_padding(emit, x, rows, [0, 1], 9))
    np.testing.assert_array_equal(got, np.where(parts == JUNK, 9, parts))


def test_even_shards_are_views():
    whole = np.arange(64).reshape(8, 8)
    stack = MeshSharding.along(Mesh(2, 4), (8, 8), (1, 0)).stack(whole)
    assert np.shares_memory(stack, whole)
    np.testing.assert_array_equal(stack[1, 2], whole[4:6, 4:])


GROUPS = [((0, 1), (2, 3)), ((0, 2), (1, 3)), ((0, 1, 2, 3),), ((3, 0), (1, 2)), ((2, 0, 3, 1),)]


@pytest.mark.parametrize("groups", GROUPS)
def test_collectives_over_any_groups(groups):
    parts = np.random.default_rng(0).integers(1, 9, (4, 4, 3))

    def run(collective, *more):
        return on_chips(Mesh(2, 2), parts, lambda emit, x: collective(emit, x, groups, *more))[0]

    gathered = run(collectives.all_gather, 1)
    for kind in (Combiner.SUM, Combiner.MAX, Combiner.PROD):
        reduced, scattered = (
            run(collectives.all_reduce, kind),
            run(collectives.reduce_scatter, 0, kind),
        )
        for group in map(list, groups):
            expected = getattr(np, kind)(parts[group], 0)
            assert (reduced[group] == expected).all()
            assert (np.concatenate(scattered[group]) == expected).all()
            assert (gathered[group] == np.concatenate(parts[group], 1)).all()
