"""One chip's part of a whole value, and the ops that bring it into another form.

Each works on a tensor with a dimension for each digit, in which the chips hold plain boxes.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from tcomp.core.dtypes import Array
from tcomp.dialects import ttir
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.rewrite import Emitter
from tcomp.transforms.common.reshaping import reshaped, splat
from tcomp.transforms.sharding.collectives import mesh_at
from tcomp.transforms.sharding.cuts import (
    Cuts,
    Plain,
    aligned,
    contains,
    flat,
    local_shape,
    sharding_of,
    whole_like,
)
from tcomp.transforms.sharding.reshard import mask_padding, reshard


class Shard(NamedTuple):
    value: SSAValue
    cuts: Cuts
    is_zero_padded: bool = False

    def moved(self, emit: Emitter, want: Cuts) -> "Shard":
        pairs = list(map(aligned, self.cuts, want))
        if not all(pairs):
            both = zip(self.cuts, pairs, strict=True)
            between = tuple(cut if pair else whole_like(cut) for cut, pair in both)
            return self.moved(emit, between).moved(emit, want)
        before, after = (flat(d for pair in pairs if pair for d in pair[i]) for i in range(2))
        if _starts_with(before, after):
            return Shard(self.value, want)
        x, mesh = reshaped(emit, self.value, local_shape(before)), mesh_at(emit)
        x = reshard(emit, x, sharding_of(before, mesh), sharding_of(after, mesh))
        return Shard(reshaped(emit, x, local_shape(want)), want)

    def masked(self, emit: Emitter, dims: Sequence[int], fill: float | Array = 0) -> SSAValue:
        """With `fill` where those dimensions are padded."""
        digits = [(dim, digit) for dim, cut in enumerate(self.cuts) for digit in cut.digits]
        padded = [
            i
            for i, (dim, digit) in enumerate(digits)
            if dim in dims and min(map(len, digit.ranges)) < digit.local
        ]
        if not padded or (self.is_zero_padded and fill == 0):
            return self.value
        sharding = sharding_of(self.cuts, mesh_at(emit))
        x = mask_padding(emit, reshaped(emit, self.value, sharding.local), sharding, padded, fill)
        return reshaped(emit, x, local_shape(self.cuts))


def _starts_with(have: Plain, want: Plain) -> bool:
    """Whether the same tensor does for both, since what is not wanted lies in the padding."""
    return (
        local_shape(have) == local_shape(want)
        and contains(have, want)
        and all(
            held.start == wanted.start or not wanted
            for a, b in zip(have, want, strict=True)
            for held, wanted in zip(a.ranges, b.ranges, strict=True)
        )
    )


def constant_shard(emit: Emitter, elements: Elements, cuts: Cuts) -> Shard:
    """Programs that share the elements share the stack, which is a view of them if it can be."""
    if elements.is_splat:
        return Shard(splat(emit, elements.stored, local_shape(cuts)), cuts)
    sharding = sharding_of(cuts, mesh_at(emit))
    spec = elements.spec._replace(shape=(*sharding.chips, *local_shape(cuts)))

    def stacked(whole: Array) -> Array:
        return sharding.stack(whole.reshape(sharding.shape)).reshape(spec.shape)

    stack = DenseAttr(elements.mapped(stacked, spec, sharding))
    return Shard(emit(ttir.ShardedConstantOp(stack)), cuts, is_zero_padded=True)
