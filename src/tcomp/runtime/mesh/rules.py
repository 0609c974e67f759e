"""How an op whose operands vary runs for all chips at once.

A rule takes the builder and the operands, and gives the results. If it gives None, which it does
before it has written anything, the op runs once for each chip.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tcomp.binary.model import ABSENT
from tcomp.core.dtypes import DType, Shape
from tcomp.layout.mesh import Mesh
from tcomp.runtime.kernels import elementwise, movement
from tcomp.runtime.mesh.builder import Builder, Value, widest

Results = list[Value] | None
Rule = Callable[..., Results]

RULES: dict[str, Rule] = {}
TRANSFERS = {
    name for name, kernel in movement.kernels.items() if kernel.function is movement.transfer
}
"""They change no value, so only a watcher has a use for them."""


def _rule(*names: str, dialect: str = "ttnn") -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update((f"{dialect}.{name}", rule) for name in names)
        return rule

    return register


def _shifted(dim: int, x: Value) -> int:
    """A chip's dimension, as its stack's."""
    return dim % x.rank + 2


def _vary(*operands: Value | None) -> bool:
    return any(x and x.varies for x in operands)


# Element by element


@_rule("assign")
def _elementwise(b: Builder, *operands: Value) -> Results:
    tensors, shapes = [x.tensor for x in operands], [b.spec(x.tensor).shape for x in operands]
    if len(set(shapes)) == len({x.stack_shape for x in operands}) == 1:
        return b.again(tensors, shapes[:1])
    return b.again([b.aligned(x, b.results[0].rank) for x in operands])


RULES.update(dict.fromkeys([*elementwise.kernels, *TRANSFERS], _elementwise))


@_rule("map", dialect="host")
def _map(b: Builder, *operands: Value) -> Results:
    """Its formula may read further operands, as scalars."""
    if _vary(*operands[len(b.op.attributes["bodies"][0]["arguments"]) :]):
        return None
    return b.again([b.aligned(x, b.results[0].rank) for x in operands])


@_rule("round", dialect="bfp")
def _round_to_blocks(b: Builder, x: Value) -> Results:
    return b.again([b.stack(x)]) if x.rank else None


# Moving elements


@_rule("reshape")
def _reshape(b: Builder, x: Value) -> Results:
    return b.again([x.tensor], shape=(*x.chips, *b.results[0].shape))


@_rule("permute")
def _permute(b: Builder, x: Value) -> Results:
    order = (_shifted(dim, x) for dim in b.op.attributes["permutation"])
    return b.again([b.stack(x)], permutation=(0, 1, *order))


@_rule("slice_static")
def _slice(b: Builder, x: Value) -> Results:
    begins, ends, step = (b.op.attributes[name] for name in ("begins", "ends", "step"))
    return b.again([b.stack(x)], begins=(0, 0, *begins), ends=(*x.chips, *ends), step=(1, 1, *step))


@_rule("pad")
def _pad(b: Builder, x: Value) -> Results:
    return b.again([b.stack(x)], padding=(0, 0, 0, 0, *b.op.attributes["padding"]))


@_rule("repeat")
def _repeat(b: Builder, x: Value) -> Results:
    return b.again([b.stack(x)], repeat_dims=(1, 1, *b.op.attributes["repeat_dims"]))


@_rule("concat", "repeat_interleave", "gather", "scatter", "sort", "topk")
@_rule("cumsum", "cumprod", "cumulative", "argmax")
def _along(b: Builder, *operands: Value, name: str = "dim") -> Results:
    """The attribute of that name is a dimension of all its operands."""
    if (dim := b.op.attributes.get(name)) is None or not operands[0].rank:
        return None
    return b.again([b.stack(x, b.chips) for x in operands], **{name: _shifted(dim, operands[0])})


RULES["ttnn.softmax"] = partial(_along, name="dimension")
RULES["ttnn.prod"] = partial(_along, name="dim_arg")


@_rule("dynamic_slice", dialect="host")
def _dynamic_slice(b: Builder, x: Value, *starts: Value) -> Results:
    if _vary(*starts):
        return None
    sizes = (*x.chips, *b.op.attributes["slice_sizes"])
    return b.again([b.stack(x), *_starts(b, starts)], slice_sizes=sizes)


@_rule("dynamic_update_slice", dialect="host")
def _dynamic_update_slice(b: Builder, x: Value, update: Value, *starts: Value) -> Results:
    if _vary(*starts):
        return None
    return b.again([b.stack(x, b.chips), b.stack(update, b.chips), *_starts(b, starts)])


def _starts(b: Builder, starts: Sequence[Value]) -> list[int]:
    zero = b.emit("ttnn.full", [], (), DType.I32, shape=(), fill_value=0)
    return [zero, zero, *map(b.plain, starts)]


@_rule("embedding")
def _embedding(b: Builder, indices: Value, table: Value) -> Results:
    if not table.varies:
        return b.again([b.stack(indices), b.plain(table)])
    return b.give(b.instead("mesh.embedding"), [b.stack(indices), b.stack(table)])


# Reductions and norms


@_rule("sum", "mean", "max", "min", "reduce_bitwise_and", "reduce_bitwise_or", "reduce_bitwise_xor")
def _reduce(b: Builder, x: Value) -> Results:
    if not x.rank:
        return None
    dims = b.op.attributes.get("dim_arg")
    axes = (_shifted(dim, x) for dim in (range(x.rank) if dims is None else dims))
    return b.again([b.stack(x)], dim_arg=tuple(axes))


@_rule("rms_norm", "layer_norm", "dit_rms_norm_unary_fused")
def _norm(b: Builder, x: Value, *others: Value | None) -> Results:
    return b.again([b.stack(x, b.chips), *(b.aligned(each, x.rank) for each in others)])


# Matmuls


@_rule("matmul", "linear")
def _matmul(b: Builder, left: Value, right: Value, *bias: Value | None) -> Results:
    if min(left.rank, right.rank) < 2:
        return None
    result = b.results[0].shape
    has_plain_bias = all(x is None or math.prod(x.shape[:-1]) == 1 for x in bias)
    if right.rank == 2 and has_plain_bias and not b.op.attributes["transpose_a"]:
        # A chip then has one matmul, however many matrices it has on the left.
        left = left.viewed(rows := math.prod(left.shape[:-1]), left.shape[-1])
        bias = tuple(x and x.viewed(*x.shape[-1:]) for x in bias)
        result = (rows, result[-1])
    operands = [b.aligned(x, len(result)) for x in (left, right, *bias)]
    return b.again(operands, [(*b.chips, *result)])


# Ops whose first axis is a batch, which the chips join


def _batched(b: Builder) -> list[Shape]:
    return [(b.chips.size * spec.shape[0], *spec.shape[1:]) for spec in b.results]


@_rule("concatenate_heads", "nlp_concat_heads", "nlp_concat_heads_decode", "upsample")
@_rule("split_query_key_value_and_split_heads")
def _all_in_batches(b: Builder, *operands: Value | None) -> Results:
    return b.again([b.folded(x, b.chips) if x else ABSENT for x in operands], _batched(b))


@_rule("group_norm", "batch_norm_inference")
def _first_in_batches(b: Builder, x: Value, *others: Value | None) -> Results:
    return (
        None
        if _vary(*others)
        else b.again([b.folded(x, b.chips), *map(b.plain, others)], _batched(b))
    )


@_rule("rotary_embedding", "rotary_embedding_llama")
def _rotary(b: Builder, x: Value, cos: Value, sin: Value, *matrix: Value) -> Results:
    if _vary(*matrix):
        return None
    angles = [_for_users(b, each, b.chips, x.shape[0]) for each in (cos, sin)]
    return b.again([b.folded(x, b.chips), *angles, *map(b.plain, matrix)], _batched(b))


def _for_users(b: Builder, x: Value | None, chips: Mesh, users: int) -> int:
    """An operand whose first axis may be 1, for all users."""
    return b.folded(x, chips, users) if x and (x.varies or x.shape[0] != 1) else b.plain(x)


def _follow(key: Value, value: Value, *others: Value | None) -> bool:
    """Whether the values vary as the keys do, and the others no more."""
    return value.chips == key.chips == widest(x.chips for x in (key, *others) if x)


def _attended(
    b: Builder, query: Value, key: Value, value: Value, others: Sequence[int], users_at: int
) -> list[Value]:
    """Chips with different keys are more users. Those with the same are more heads of queries.

    So no cache is copied. On 2x4 chips whose rows share keys of 3 heads, queries of 5 users x 6
    heads are cut as (2, 1, 1, 4, 5, 3, 2), turned to (2, 1, 5, 3, 1, 4, 2), and are 10 x 24.
    """
    (rows, columns), shape = key.chips, query.shape
    users, heads, *rest = shape[users_at:]
    sharers = b.chips.rows // rows, b.chips.columns // columns
    cut = (rows, sharers[0], columns, sharers[1], users, key.shape[1], heads // key.shape[1], *rest)
    order = (0, 2, 4, 5, 1, 3, *range(6, len(cut)))
    joined = (*shape[:users_at], key.chips.size * users, math.prod(sharers) * heads, *rest)
    queries = query.tensor if query.chips == b.chips else b.stack(query, b.chips)
    caches = [b.folded(x, key.chips) for x in (key, value)]
    if key.chips == b.chips:
        return b.again([b.reshaped(queries, joined), *caches, *others], [joined])
    turned = b.permuted(b.reshaped(queries, cut), order)
    (result,) = b.again([b.reshaped(turned, joined), *caches, *others], [joined])
    back = b.permuted(b.reshaped(result.tensor, b.spec(turned).shape), np.argsort(order).tolist())
    return [result._replace(tensor=back)]


@_rule("scaled_dot_product_attention")
def _attention(
    b: Builder, query: Value, key: Value, value: Value, mask: Value | None, sink: Value | None
) -> Results:
    mask = mask and mask.viewed(*[1] * (4 - mask.rank), *mask.shape)
    if _vary(sink) or not _follow(key, value, mask):
        return None
    if key.chips != b.chips and (sink or (mask and mask.shape[1] > 1)):
        return None
    users = query.shape[0]
    others = [_for_users(b, mask, key.chips, users), b.plain(sink)]
    return _attended(b, query, key, value, others, users_at=0)


@_rule("prefill_attention")
def _prefill(b: Builder, query: Value, key: Value, value: Value, start: Value) -> Results:
    if start.varies or not _follow(key, value):
        return None
    return _attended(b, query, key, value, [b.plain(start)], users_at=0)


@_rule("scaled_dot_product_attention_decode")
def _decode(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    positions: Value | None,
    sink: Value | None,
) -> Results:
    if _vary(sink) or not _follow(key, value, mask, positions):
        return None
    if key.chips != b.chips and (sink or (mask and mask.shape[2] > 1)):
        return None
    users = query.shape[1]
    last = b.folded(positions, key.chips, users) if positions else ABSENT
    others = [_for_users(b, mask, key.chips, users), last, b.plain(sink)]
    return _attended(b, query, key, value, others, users_at=1)


# Writing caches


def _written(b: Builder, cache: Value, rows: int, starts: Value | None) -> Results:
    op = b.instead("mesh.write_cache", first_user=b.op.attributes.get("batch_offset", 0))
    starts = starts and starts.viewed(math.prod(starts.shape))
    return b.give(op, [b.stack(cache, b.chips), b.broadcast(rows, *b.chips), b.stack(starts)])


@_rule("fill_cache")
def _fill_cache(b: Builder, cache: Value, fill: Value, start: Value | None = None) -> Results:
    return _written(b, cache, b.stack(fill), start)


@_rule("update_cache")
def _update_cache(b: Builder, cache: Value, update: Value, index: Value) -> Results:
    """A chip's update is 1 x Heads x Users x Width."""
    return _written(b, cache, b.permuted(b.stack(update), (0, 1, 4, 3, 2, 5)), index)


@_rule("paged_update_cache")
def _update_unpaged_cache(b: Builder, cache: Value, update: Value, index: Value) -> Results:
    """A chip's update is 1 x Users x Heads x Width, with heads to spare."""
    heads = b.sliced(b.stack(update), *map(range, (*update.stack_shape[:4], cache.shape[1])))
    return _written(b, cache, b.permuted(heads, (0, 1, 3, 4, 2, 5)), index)


# Collectives along an axis. Unlike the rest, these rules are asked even if no operand varies.


def _resized(chips: Mesh, axis: int, size: int) -> Mesh:
    return Mesh(size, chips.columns) if axis == 0 else Mesh(chips.rows, size)


def _of_group(b: Builder, x: Value, axis: int) -> int:
    """With an entry for every member."""
    return b.stack(x, _resized(x.chips, axis, b.mesh[axis]))


def _reduced(b: Builder, x: Value) -> Value:
    axis, kind = b.op.attributes["cluster_axis"], b.op.attributes["reduce_type"]
    chips, dtype = _resized(x.chips, axis, 1), b.results[0].dtype
    terms = [_of_group(b, x, axis)]
    total = b.emit("mesh.reduce", terms, (*chips, *x.shape), dtype, axis=axis, kind=kind)
    return Value(total, chips, x.shape)


def _dealt(b: Builder, x: Value, axis: int, dim: int) -> Value:
    """`x`, which does not vary along the axis, with a piece for each of its chips.

    Along axis 1 of four chips, (2, 1, 6, 8) is cut as (2, 6, 4, 2), and becomes (2, 4, 6, 2).
    """
    dim, count = dim % x.rank, b.mesh[axis]
    before, size, after = x.shape[:dim], x.shape[dim] // count, x.shape[dim + 1 :]
    cut = b.reshaped(x.tensor, (x.chips.size, *before, count, size, *after))
    order = [a for a in range(x.rank + 2) if a != dim + 1]
    order.insert(axis, dim + 1)
    return Value(b.permuted(cut, order), _resized(x.chips, axis, count), (*before, size, *after))


@_rule("all_reduce", "all_reduce_async", "all_reduce_extremum")
def _all_reduce(b: Builder, x: Value) -> Results:
    return [_reduced(b, x)]


@_rule("reduce_scatter")
def _reduce_scatter(b: Builder, x: Value) -> Results:
    axis, dim = b.op.attributes["cluster_axis"], b.op.attributes["scatter_dim"]
    return [_dealt(b, _reduced(b, x), axis, dim)]


@_rule("mesh_partition")
def _mesh_partition(b: Builder, x: Value) -> Results:
    if (axis := b.op.attributes.get("cluster_axis")) is None or x.chips[axis] > 1:
        return None
    return [_dealt(b, x, axis, b.op.attributes["dim"])]


@_rule("distribute_tensor")
def _distribute(b: Builder, x: Value) -> Results:
    """A view, unless a shard needs padding."""
    cuts = [(axis, dim) for axis, dim in enumerate(b.op.attributes["mapper_config"]) if dim >= 0]
    count = math.prod(b.mesh[axis] for axis, _ in cuts)
    if x.varies or not 0 < count * b.results[0].size == math.prod(x.shape):
        return None
    for axis, dim in cuts:
        x = _dealt(b, x, axis, dim)
    return [x]


@_rule("all_gather")
def _all_gather(b: Builder, x: Value) -> Results:
    """The group's axis moves to just before the dimension, as its coarser digit."""
    axis, dim = b.op.attributes["cluster_axis"], b.op.attributes["all_gather_dim"] % x.rank
    order = [a for a in range(x.rank + 2) if a != axis]
    order.insert(dim + 1, axis)
    joined = b.permuted(_of_group(b, x, axis), order)
    return [Value(joined, _resized(x.chips, axis, 1), b.results[0].shape)]
