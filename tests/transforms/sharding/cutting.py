"""Programs under shardings, partitioned, and held to their unsharded values in the reference.

python -m tests.transforms.sharding.cutting FIRST COUNT
"""

import itertools
import math
import random
import sys
from unittest import mock

import numpy as np

import tcomp
from tcomp.checker.reference.arithmetic import UNROUNDED
from tcomp.checker.reference.interpreter import interpret
from tcomp.core.dtypes import DType, convert
from tcomp.dialects import ttir
from tcomp.ir.functions import functions, mark_argument, mark_result, programs, return_of
from tcomp.ir.mesh import WANTED, ShardingAttr, declared_mesh, set_mesh
from tcomp.ir.rewrite import Emitter
from tcomp.ir.types import spec_of, tensor_type
from tcomp.ir.verify import verify
from tcomp.layout.mesh import Mesh, MeshSharding, pieces
from tcomp.pipelines.driver import load_ttir
from tcomp.transforms.common.reshaping import splat
from tcomp.transforms.sharding import exchange
from tcomp.transforms.sharding.partition import Partition
from tcomp.transforms.sharding.verify import VerifyMesh
from tcomp.transforms.ttir.decompose import Decompose
from tests.fuzz.graphs import Builder
from tests.ops.table import CASES

_PRIMES = {Mesh(1, 2): [2], Mesh(1, 3): [3], Mesh(2, 2): [2, 2], Mesh(2, 3): [2, 3]}


def random_sharding(rng, mesh, shape):
    """Each prime factor of the chips cuts any dimension or none, evenly or at any places."""
    primes, chips = _PRIMES[mesh], list(range(mesh.size))
    if rng.random() < 0.15:
        rng.shuffle(chips)
    places, sharding = np.unravel_index(chips, primes), MeshSharding.replicated(mesh, shape)
    dims = [rng.choice([None, *range(len(shape)), *range(len(shape))]) for _ in primes]
    for dim in sorted(set(dims) - {None}):
        count, index = 1, np.zeros(mesh.size, int)
        for i in rng.sample(range(len(primes)), len(primes)):
            if dims[i] == dim:
                count, index = count * primes[i], index * primes[i] + places[i]
        parts = pieces(shape[dim], count)
        if rng.random() < 0.2:
            edges = sorted(rng.randint(0, shape[dim]) for _ in range(count - 1))
            parts = list(map(range, [0, *edges], [*edges, shape[dim]]))
        sharding = sharding.cut(dim, [parts[i] for i in index])
    return sharding


def _redirect(value, made):
    for use in list(value.uses):
        if use.operation is not made.owner:
            use.operation.operands[use.index] = made


def _spoil_padding(function, argument, mark):
    """A mask that is cut as the argument is has false in its padding. Gives the mask."""
    spec, block = spec_of(argument), function.body.block
    mask = block.insert_arg(tensor_type(spec._replace(dtype=DType.BOOL)), len(block.args))
    function.update_function_type()
    mark_argument(function, mask.index, mark)
    emit = Emitter.before(block.first_op)
    junk = splat(emit, convert(np.nan if spec.dtype.is_float else 127, spec.dtype), ())
    _redirect(argument, emit(ttir.WhereOp(mask, argument, junk)))
    return np.ones(spec.shape, bool)


def mark_at_random(function, mesh, rng):
    """Gives the arrays for the arguments that it adds."""
    masks = []

    def drawn(value, chance):
        is_marked = spec_of(value).size and rng.random() < chance
        return random_sharding(rng, mesh, spec_of(value).shape) if is_marked else None

    for op in list(function.body.ops):
        if isinstance(op, ttir.ConstantOp) and (sharding := drawn(op.result, 0.5)):
            op.attributes[WANTED] = ShardingAttr(sharding)
        for result in op.results:
            if sharding := drawn(result, 0.1):
                emit = Emitter.before(op.next_op)
                _redirect(result, emit(ttir.ShardingConstraintOp(result, sharding)))
    for argument in function.args:
        if sharding := drawn(argument, 0.7):
            mark_argument(function, argument.index, mark := {WANTED: ShardingAttr(sharding)})
            masks.append(_spoil_padding(function, argument, mark))
    for i, value in enumerate(return_of(function).operands):
        if sharding := drawn(value, 0.3):
            mark_result(function, i, {WANTED: ShardingAttr(sharding)})
    return masks


def partition(module):
    """Gives the collectives that send anything, each with the bytes of its result."""
    Partition().run(module)
    verify(module)
    VerifyMesh().run(module)
    ops = [op for function in functions(module) for op in function.body.ops]
    assert not any(isinstance(op, ttir.Boundary | ttir.ShardingConstraintOp) for op in ops)
    assert WANTED not in {key for op in ops for key in op.attributes}
    sent = (op for op in ops if isinstance(op, ttir.Collective) and "partition" not in op.name)
    return [(op.name.removeprefix("ttir."), op.spec.nbytes) for op in sent]


def assert_same_values(module, arrays):
    """Rounding is off, so that only the order of sums in f64 differs. Gives the collectives."""
    (function,) = programs(module)
    expected = interpret(function, arrays, UNROUNDED)
    sent = partition(module)
    for got, wanted in zip(interpret(function, arrays, UNROUNDED), expected, strict=True):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol=1e-6, atol=1e-6)
    return sent


def assert_cuts_anyhow(source, arrays, seed):
    rng, module = random.Random(seed), load_ttir(source)
    if declared_mesh(module):
        return
    set_mesh(module, mesh := rng.choice(list(_PRIMES)))
    if rng.random() < 0.7:
        Decompose().run(module)
    masks = mark_at_random(programs(module)[0], mesh, rng)
    assert_same_values(module, [*arrays, *masks])


def assert_graph_cuts_anyhow(seed):
    assert_cuts_anyhow(*Builder(seed).build(), seed)


def assert_reshapes_cut_anyhow(seed):
    """Dimensions with many divisors, merged and parted again around sums."""
    rng, graph, arrays = random.Random(seed), tcomp.Graph(), []

    def leaf(*shape, below=None):
        values = np.random.default_rng(len(arrays)).integers(below or 5, size=shape)
        arrays.append(values.astype(np.int32 if below else np.float32))
        return graph.input(shape, "i32" if below else "f32")

    def regrouped(x):
        primes = [
            p for size in x.shape for p in (2, 3, 5) for n in range(1, 12) if size % p**n == 0
        ]
        edges = sorted(rng.choices(range(len(primes) + 1), k=rng.randint(1, 3)))
        groups = itertools.pairwise([0, *edges, None])
        return x.reshape(*(math.prod(primes[start:stop]) for start, stop in groups))

    steps = [
        *[regrouped] * 4,
        *[lambda x: x.permute(*rng.sample(range(x.ndim), x.ndim))] * 2,
        lambda x: x @ leaf(x.shape[-1], 6),
        lambda x: x @ leaf(x.shape[-1], 4) - x @ leaf(x.shape[-1], 4) + leaf(4),
        lambda x: x * graph.constant(np.arange(x.shape[-1], dtype=np.float32)),
        lambda x: x - rng.choice([x.sum, x.max, x.mean])(rng.randrange(x.ndim), True),
        lambda x: x.gather(leaf(*x.shape, below=x.shape[0]), 0),
        lambda x: x.repeat_interleave(2, rng.randrange(x.ndim)),
    ]
    x = leaf(*rng.choices([2, 3, 4, 5, 6], k=3))
    for _ in range(rng.randint(2, 6)):
        x = rng.choice(steps)(x) if math.prod(x.shape) < 1000 else x
    graph.output(x)
    assert_cuts_anyhow(graph, arrays, seed)


def assert_shifts_cut_anyhow(seed):
    """Chains of slices, pads and concatenations. For odd seeds, a collective is free to start."""
    rng, graph, arrays = random.Random(seed), tcomp.Graph(), []
    shape, dim = rng.choices([2, 5, 12, 13], k=2), rng.randrange(2)

    def leaf(shape):
        arrays.append(np.random.default_rng(len(arrays)).normal(size=shape).astype(np.float32))
        return graph.input(tuple(shape), "f32")

    def part(x, dim):
        start, stop = sorted(rng.sample(range(x.shape[dim] + 1), 2))
        return x[(*[slice(None)] * dim, slice(start, stop, rng.choice([1, 1, 1, 2])))]

    def padded(x, dim):
        return x.pad([rng.choices(range(3 if i == dim else 1), k=2) for i in (0, 1)], rng.random())

    steps = [
        *[part, padded] * 2,
        lambda x, dim: graph.concat([part(x, dim), part(x, dim)], dim),
        lambda x, dim: graph.concat([x, leaf(x.shape), -x][: rng.randint(2, 3)], dim),
        lambda x, dim: x * leaf(x.shape),
    ]
    values = [leaf(shape)]
    for _ in range(rng.randint(1, 5)):
        values.append(rng.choice(steps)(values[-1], dim ^ (rng.random() < 0.15)))
    graph.output(values[-1] + leaf(values[-1].shape), *rng.sample(values, rng.randrange(2)))
    with mock.patch.object(exchange, "LAUNCH", 0 if seed % 2 else exchange.LAUNCH):
        assert_cuts_anyhow(graph, arrays, seed)


def assert_row_cuts_anyhow(seed):
    """Of the op table: every row in turn, and then again in its next type."""
    round_, row = divmod(seed, len(CASES))
    case = CASES[row]
    dtype = case.dtypes[round_ % len(case.dtypes)]
    assert_cuts_anyhow(case.source(dtype), case.arrays(dtype), seed)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for number in range(first, first + count):
        for check in (
            assert_graph_cuts_anyhow,
            assert_reshapes_cut_anyhow,
            assert_shifts_cut_anyhow,
            assert_row_cuts_anyhow,
        ):
            try:
                check(number)
            except Exception as error:
                print(check.__name__, number, repr(error)[:300])
