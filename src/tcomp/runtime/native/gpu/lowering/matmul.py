"""`inner_tiled`, as a matmul that is owed."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tcomp.core.dtypes import Shape
from tcomp.runtime.native.expressions import Expression
from tcomp.runtime.native.gpu.affine import axes, flattened, unflattened
from tcomp.runtime.native.gpu.fetches import Element, Running, contents, whole
from tcomp.runtime.native.gpu.kernels.matmul import Matmul, WarpgroupMatmul, summed_as
from tcomp.runtime.native.gpu.lowering.rule import Rules, Site
from tcomp.runtime.native.views import Buffer
from tcomp.targets.mma import ACC, LHS, RHS, TiledMMA

rules = Rules()


@rules.add("iree_codegen.inner_tiled")
def inner_tiled(
    site: Site, *operands: Expression, kind: Mapping[str, Any], loops: Sequence[Shape], **_: Any
) -> Expression:
    mma, acc = TiledMMA.of(**kind), operands[ACC]
    pairs = zip(loops, operands, strict=True)
    trips = {loop: n for own, x in pairs for loop, n in zip(own, x.shape, strict=False)}
    summed = {loop: n for loop, n in trips.items() if loop not in loops[ACC]}
    if 0 in summed.values():
        return acc
    tiles = (*(trips[loop] for loop in loops[ACC]), math.prod(summed.values()))
    *kept, step = axes(tiles)
    counters = [*kept, *unflattened(step, (*summed.values(),))]
    counter = dict(zip((*loops[ACC], *summed), counters, strict=True))

    def factor(operand: int) -> Element:
        x, own = operands[operand], loops[operand]
        counts, size = (
            tuple(trips[loop] for loop in own),
            math.prod(mma.packing(operand).inner_tiles),
        )
        if math.prod(x.shape) != math.prod(counts) * size:
            raise ValueError(f"a factor of {x.shape} is not {counts} tiles of {size}")
        buffer = site.schedule.stored(x, site.types[operand])
        return Element.of(buffer, flattened([counter[loop] for loop in own], counts) * size)

    sums = Buffer(summed_as(mma), math.prod(tiles[:-1]) * math.prod(mma.tile[:2]))
    if [*site.types] != [*mma.intrinsic.types] or sums.size != site.result.size:
        raise ValueError(f"{mma.intrinsic.name} does not give {site.result}")
    kernel = WarpgroupMatmul if mma.intrinsic.family == "NV_WGMMA" else Matmul
    producer = partial(kernel, mma=mma, tiles=tiles, factors=(factor(LHS), factor(RHS)))
    flat = (sums.size,)
    site.schedule.owe(Expression(flat, (Running(sums.dtype),)), whole(sums, flat), producer)
    total = contents(sums, acc.shape)
    return (total if acc.constant == 0 else total + acc).converted(site.result.dtype)
