"""For each signature, which dimensions correspond, which are summed over, and which stay whole."""

import math
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from functools import singledispatch

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, Shape
from tcomp.dialects import bfp, host, stablehlo, ttir
from tcomp.dialects.ops.attributes import Combiner
from tcomp.dialects.ops.base import TensorOp, shape_of
from tcomp.ir.attributes import plain
from tcomp.ir.types import is_plain, spec_of
from tcomp.transforms.sharding.factors import Dimension, Factor, Rule, Tensor

_SUMMED = frozenset({"summed"})
_COMBINERS: dict[type[Operation], Combiner] = {
    ttir.SumOp: Combiner.SUM,
    ttir.MeanOp: Combiner.SUM,
    ttir.MaxOp: Combiner.MAX,
    ttir.MinOp: Combiner.MIN,
    ttir.ProdOp: Combiner.PROD,
}


def rule_of(op: Operation) -> Rule | None:
    """None for an op that must have all of its operands whole."""
    values = (*op.operands, *op.results)
    if op.dialect_name() == "ttnn" or not all(is_plain(x) and spec_of(x).size for x in values):
        return None
    return _rule(op)


@singledispatch
def _rule(op: Operation) -> Rule | None:
    return None


def _product(*factors: tuple[Hashable, int]) -> Dimension:
    return tuple(Factor(name, size) for name, size in factors if size > 1)


def _named(value: SSAValue, *names: Hashable | list[Factor]) -> Tensor:
    """A name for each of the first dimensions, or a list of its factors. The others stay whole.

    A dimension of size 1 has no factor, which is all that broadcasting needs.
    """
    shape = shape_of(value)
    return tuple(
        _product(*(name if isinstance(name, list) else [(name, size)])) if size > 1 else ()
        for name, size in zip((*names, *[None] * (len(shape) - len(names))), shape, strict=True)
    )


def _placed(value: SSAValue, names: Mapping[int, Hashable | list[Factor]]) -> Tensor:
    return _named(value, *map(names.get, range(spec_of(value).rank)))


def _vector(value: SSAValue, size: int, name: Hashable | list[Factor]) -> Tensor:
    """A value for each channel, along whichever dimension."""
    return _named(value, *(name if each == size else None for each in shape_of(value)))


def _from_the_end(value: SSAValue, whole: Container[int] = ()) -> Tensor:
    return _named(value, *(None if i in whole else i for i in range(-spec_of(value).rank, 0)))


def _alike(op: Operation, data: Sequence[SSAValue], but: Iterable[int]) -> Rule:
    """The data and the results have the same dimensions, but for some. The rest stays whole."""
    whole = {axis % (rank := spec_of(data[0]).rank) - rank for axis in but}
    operands = [_from_the_end(x, whole) for x in data] + list(map(_named, op.operands[len(data) :]))
    return Rule(tuple(operands), tuple(_from_the_end(x, whole) for x in op.results))


def _differing(a: SSAValue, b: SSAValue) -> list[int]:
    return [i for i, (m, n) in enumerate(zip(shape_of(a), shape_of(b), strict=True)) if m != n]


def _if_uniform(op: TensorOp, combiner: Combiner | None) -> Combiner | None:
    """Partial results have the result's type, so it must be the one that the op computes in."""
    dtype = op.spec.dtype
    is_uniform = op.compute_dtype() is dtype and (dtype, combiner) != (DType.BOOL, Combiner.SUM)
    return combiner if is_uniform else None


def _summing(op: TensorOp, operands: Sequence[Tensor], result: Tensor) -> Rule:
    """A third operand is a bias, which must be added once."""
    combiner = _if_uniform(op, Combiner.SUM)
    coupled = _SUMMED if combiner and len(operands) > 2 else frozenset()
    return Rule(tuple(operands), (result,), combiner, coupled)


@_rule.register
def _elementwise(op: ttir.Elementwise | host.MapOp | bfp.RoundOp) -> Rule:
    return Rule(tuple(map(_from_the_end, op.operands)), (_from_the_end(op.results[0]),))


@_rule.register
def _reshape(op: ttir.Reshape | ttir.SqueezeOp | ttir.UnsqueezeOp) -> Rule:
    before, after = _shared_factors(shape_of(op.operands[0]), op.spec.shape)
    return Rule((before,), (after,))


def _shared_factors(before: Shape, after: Shape) -> tuple[Tensor, Tensor]:
    """Each is named for the number of elements that its index steps over.

    >>> def shown(tensor): return [[tuple(factor) for factor in dim] for dim in tensor]
    >>> list(map(shown, _shared_factors((12,), (3, 4))))
    [[[(4, 3), (1, 4)]], [[(4, 3)], [(1, 4)]]]
    >>> list(map(shown, _shared_factors((6, 4), (4, 6))))
    [[[(12, 2), (None, 3)], [(None, 2), (1, 2)]], [[(12, 2), (None, 2)], [(None, 3), (1, 2)]]]
    """

    def spans(shape: Shape) -> list[tuple[int, int]]:
        return [(math.prod(shape[i + 1 :]), math.prod(shape[i:])) for i in range(len(shape))]

    def factors(step: int, extent: int, others: list[tuple[int, int]]) -> Dimension:
        found: list[tuple[Hashable, int]] = []
        above = extent
        for other_step, other_extent in others:
            low, high = math.lcm(step, other_step), math.gcd(extent, other_extent)
            if high > low and high % low == 0:
                found += (None, above // high), (low, high // low)
                above = low
        return _product(*found, (None, above // step))

    first, second = spans(before), spans(after)
    return tuple(factors(*s, second) for s in first), tuple(factors(*s, first) for s in second)


@_rule.register
def _permute(op: ttir.PermuteOp | ttir.TransposeOp) -> Rule:
    order = plain(op.permutation) if isinstance(op, ttir.PermuteOp) else op.permutation()
    return Rule((_named(op.input, *range(len(order))),), (_named(op.result, *order),))


@_rule.register
def _repeat(op: ttir.Repeat) -> Rule:
    sizes = enumerate(zip(op.repeats, shape_of(op.input), strict=True))
    result = tuple(_product((("copies", i), count), (i, size)) for i, (count, size) in sizes)
    return Rule((_named(op.input, *range(op.spec.rank)),), (result,))


@_rule.register
def _repeat_interleave(op: ttir.RepeatInterleave) -> Rule:
    given, axis = _named(op.input, *range(op.spec.rank)), plain(op.dim) % op.spec.rank
    along = given[axis] + _product(("copies", plain(op.repeats)))
    return Rule((given,), ((*given[:axis], along, *given[axis + 1 :]),))


@_rule.register
def _resizing(op: ttir.Slice | ttir.Pad | host.DynamicSliceOp) -> Rule:
    return _alike(op, op.operands[:1], _differing(op.operands[0], op.results[0]))


@_rule.register
def _slice_dynamic(op: ttir.SliceDynamic) -> Rule:
    backwards = [axis for axis, step in enumerate(op.steps()) if step < 0]
    return _alike(op, [op.input], _differing(op.input, op.result) + backwards)


@_rule.register
def _update_slice(op: host.DynamicUpdateSliceOp) -> Rule:
    moving = frozenset(axis - op.spec.rank for axis in _differing(op.operand, op.update))
    whole, starts = _from_the_end(op.operand), map(_named, op.operands[2:])
    operands = (whole, _from_the_end(op.update, moving), *starts)
    return Rule(operands, (whole,), coupled=moving, indexed=moving)


@_rule.register
def _along_one_axis(op: ttir.Concat | ttir.Scan | ttir.Ranking) -> Rule:
    return _alike(op, op.operands, [plain(op.dim)])


@_rule.register
def _host_sort(op: host.SortOp) -> Rule:
    return _alike(op, op.data(len(op.results)), [op.sorted_axis()])


@_rule.register
def _host_top_k(op: host.TopKOp) -> Rule:
    return _alike(op, op.operands, [-1])


@_rule.register
def _reduction(op: ttir.Reducing) -> Rule:
    axes, dims = op.axes(), range(spec_of(op.input).rank)
    kept = [axis for axis in dims if axis not in axes or plain(op.keep_dim)]
    combiner = _if_uniform(op, _COMBINERS.get(type(op)))
    expands = isinstance(op, ttir.MeanOp) or (isinstance(op, ttir.ArgMax) and len(axes) == 1)
    coupled = frozenset(axes if expands else ())
    return Rule((_named(op.input, *dims),), (_named(op.result, *kept),), combiner, coupled)


@_rule.register
def _host_reduce(op: host.ReduceOp) -> Rule:
    count, dims = len(op.results), range(spec_of(op.operands[0]).rank)
    kept = [axis for axis in dims if axis not in op.ints("dimensions")]
    operands = [_named(x, *dims) if i < count else () for i, x in enumerate(op.operands)]
    return Rule(tuple(operands), tuple(_named(x, *kept) for x in op.results))


@_rule.register
def _softmax(op: ttir.Softmax) -> Rule:
    axis = plain(op.dimension) % op.spec.rank - op.spec.rank
    return _alike(op, op.operands, ())._replace(coupled=frozenset({axis}))


@_rule.register
def _norm(op: ttir.TrailingNorm) -> Rule:
    axes = frozenset(range(-len(op.normalized()), 0))
    return _alike(op, [op.input], ())._replace(coupled=axes)


@_rule.register
def _batch_norm(op: ttir.BatchNorm) -> Rule:
    image, axis = _named(op.result, *range(op.spec.rank)), op.channel_axis()
    statistics = (_vector(x, op.spec.shape[axis], axis) for x in op.operands[1:])
    return Rule((image, *statistics), (image,))


@_rule.register
def _group_norm(op: ttir.GroupNorm) -> Rule | None:
    count, groups = op.spec.shape[op.channel_axis()], plain(op.num_groups)
    channels = [Factor("group", groups), Factor(None, count // groups)]
    image = _placed(op.input, {0: "batch", op.channel_axis(): channels})
    vectors = (_named(x, channels) for x in op.operands[1:])
    return None if op.input_mask else Rule((image, *vectors), (image,))


@_rule.register
def _matmul(op: ttir.Contraction) -> Rule | None:
    if op.contracted_shape() not in (op.spec.shape, ()):  # The bias is larger.
        return None
    (a, b), (flip_a, flip_b) = op.factor_shapes(), op.transposes()
    left, right = ["rows", "summed"][-len(a) :], ["summed", "columns"][: len(b)]
    names = [*range(2 - max(len(a), len(b)), 0), *left[:-1], *right[1:]]
    operands = [
        _named(x, *range(2 - spec_of(x).rank, 0), *(last[::-1] if flipped else last))
        for x, last, flipped in zip(op.factors, (left, right), (flip_a, flip_b), strict=True)
    ]
    for bias in op.operands[2:]:
        if not names:
            return None
        operands.append(_named(bias, *names[len(names) - spec_of(bias).rank :]))
    return _summing(op, operands, _named(op.result, *names))


@_rule.register
def _dot_general(op: ttir.DotGeneralOp) -> Rule:
    a, b = op.factors()
    batch = [("batch", i) for i in range(len(a.batch))]
    summed = [("summed", i) for i in range(len(a.contracted))]
    rows, columns = [("rows", i) for i in a.free], [("columns", i) for i in b.free]
    operands = [
        _placed(x.value, dict(zip(x.batch + x.contracted + x.free, names, strict=True)))
        for x, names in ((a, batch + summed + rows), (b, batch + summed + columns))
    ]
    return _summing(op, operands, _named(op.result, *batch, *rows, *columns))


@_rule.register
def _convolution(op: ttir.InAnyLayout) -> Rule | None:
    if "flattened_compat_info" in op.properties:
        return None
    (batch, *_, channels), group = op.image_axes(), Factor("group", plain(op.groups))
    inputs = [group, Factor("summed", shape_of(op.input)[channels] // group.size)]
    outputs = [group, Factor("outputs", op.spec.shape[channels] // group.size)]
    is_transposed = isinstance(op, ttir.TransposedConvolution)
    operands = [
        _placed(op.input, {batch: "batch", channels: inputs}),
        _named(op.weight, *((inputs, "outputs") if is_transposed else (outputs, "summed"))),
        *(_vector(bias, op.spec.shape[channels], outputs) for bias in op.operands[2:]),
    ]
    return _summing(op, operands, _placed(op.result, {batch: "batch", channels: outputs}))


@_rule.register
def _image(op: ttir.Pooling | ttir.Upsample) -> Rule | None:
    return None if "flattened_compat_info" in op.properties else _alike(op, op.operands, (1, 2))


@_rule.register
def _embedding(op: ttir.Embedding) -> Rule:
    dims, leading = range(spec_of(op.input).rank), [None] * (spec_of(op.weight).rank - 2)
    operands = _named(op.input, *dims), _named(op.weight, *leading, "summed", "width")
    return _summing(op, operands, _named(op.result, *dims, "width"))._replace(indexed=_SUMMED)


@_rule.register
def _gather(op: ttir.Gather) -> Rule:
    whole = set(_differing(op.input, op.index)) - {op.along()}
    names: list[Hashable] = [None if axis in whole else axis for axis in range(op.spec.rank)]
    index, names[op.along()] = _named(op.index, *names), "summed"
    return _summing(op, (_named(op.input, *names), index), index)._replace(indexed=_SUMMED)


@_rule.register
def _scatter(op: ttir.Scatter) -> Rule:
    return _alike(op, op.operands, [op.along(), *_differing(op.input, op.index)])


def _by_slices(
    indexing: stablehlo.Indexing, table: SSAValue, indices: SSAValue, slices: SSAValue
) -> tuple[Tensor, Tensor, Tensor]:
    """For StableHLO's gather and scatter. An axis that is indexed and collapsed is named so."""
    shape, sizes = shape_of(table), shape_of(slices)
    places = [("place", i) for i in range(spec_of(indices).rank)]
    names: dict[int, Hashable] = {
        axis: ("indexed", axis) for axis in indexing.collapsed if axis in indexing.indexed
    }
    names |= {a: places[i] for a, i in zip(indexing.batch, indexing.index_batch, strict=True)}
    along: list[Hashable] = [place for i, place in enumerate(places) if i != indexing.vector]
    for axis, dim in zip(indexing.spanned(len(shape)), indexing.window, strict=True):
        if sizes[dim] == shape[axis] and axis not in indexing.indexed:
            names[axis] = axis
        along.insert(dim, names.get(axis))
    index = (None if i == indexing.vector else place for i, place in enumerate(places))
    return _placed(table, names), _named(indices, *index), _named(slices, *along)


@_rule.register
def _host_gather(op: host.GatherOp) -> Rule:
    table, indices, result = _by_slices(op.indexing, op.operand, op.start_indices, op.results[0])
    is_along_axis = not op.indexing.window and len(op.indexing.collapsed) == 1
    coupled = frozenset(("indexed", axis) for axis in op.indexing.indexed if is_along_axis)
    return Rule((table, indices), (result,), coupled=coupled)


@_rule.register
def _host_scatter(op: host.ScatterOp) -> Rule:
    count = len(op.results)
    table, indices, updates = _by_slices(
        op.indexing, op.results[0], *op.operands[count : count + 2]
    )
    scalars = [()] * (len(op.operands) - 2 * count - 1)
    operands = (*[table] * count, indices, *[updates] * count, *scalars)
    dtype = spec_of(op.results[0]).dtype
    adds = op.bodies.data[0].data.combiners() == ["add"] and dtype is not DType.BOOL
    combiner = Combiner.SUM if adds and spec_of(op.operands[0]).dtype is dtype else None
    indexed = frozenset(("indexed", axis) for axis in op.indexing.indexed)
    return Rule(operands, (table,) * count, combiner, indexed=indexed)


@_rule.register
def _fill_cache(op: ttir.FillCache) -> Rule:
    return _alike(op, [op.cache, op.input], [2, *_differing(op.cache, op.input)])


@_rule.register
def _update_cache(op: ttir.UpdateCache) -> Rule:
    count, index = shape_of(op.input)[2], spec_of(op.update_index)
    users = "users" if count == op.spec.shape[0] and index.size in (1, *index.shape) else None
    cache = _named(op.cache, users, "heads", None, "width")
    update = _named(op.input, None, "heads", users, "width")
    return Rule((cache, update, _vector(op.update_index, count, users)), (cache,))


def _heads(op: ttir.Attending, count: int) -> list[Factor]:
    keys = shape_of(op.operands[1])[1]
    return [Factor("key heads", keys), Factor("group", count // keys)]


def _attending(op: ttir.Attending, query: Tensor, *others: Tensor | None) -> Rule:
    keys = _named(op.operands[1], "batch", "key heads")
    return Rule((query, keys, keys, *(each for each in others if each is not None)), (query,))


@_rule.register
def _attention(op: ttir.Attention) -> Rule:
    queries = None if plain(op.is_causal) or op.window() else "queries"
    names = "batch", _heads(op, op.spec.shape[1]), queries
    return _attending(op, _named(op.query, *names), *(_named(x, *names) for x in op.operands[3:]))


@_rule.register
def _prefill_attention(op: ttir.PrefillAttention) -> Rule:
    return _attending(op, _named(op.query, "batch", _heads(op, op.spec.shape[1])), _named(op.start))


@_rule.register
def _decode_attention(op: ttir.DecodeAttention) -> Rule | None:
    mask, positions, sink = op.attention_mask, op.cur_pos_tensor, op.attention_sink
    if sink and shape_of(sink)[0] != op.spec.shape[2]:
        return None
    heads = _heads(op, op.spec.shape[2])
    return _attending(
        op,
        _named(op.query, None, "batch", heads),
        _named(mask, "batch", None, heads) if mask else None,
        _named(positions, "batch") if positions else None,
        _named(sink, heads) if sink else None,
    )


@_rule.register
def _concatenate_heads(op: ttir.ConcatenateHeads) -> Rule:
    given = batch, heads, length, width = _named(op.input, *range(4))
    return Rule((given,), ((batch, length, heads + width),))
