"""Spell an update at each user's own position as the library's op for it.

Needs: ops placed; fold conversions afterwards. Guarantees: each `update_cache` on the device has
one position, as tt-mlir's runtime assumes. It is for text: a binary keeps the op whole.

    update_cache(%cache, %x, %positions)
        ->    paged_update_cache(%cache, permute(%x) : a user to a core, %positions)
"""

from functools import partial
from itertools import groupby

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from tcomp.core.dtypes import TILE, DType, round_up
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.ops.cache import UpdateCache
from tcomp.dialects.ttnn.transformer import PagedUpdateCacheOp
from tcomp.ir.attributes import boolean
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, rewrite
from tcomp.ir.types import spec_of
from tcomp.layout.placement import Core, Layout, Placement, Sharding, Shards, Space
from tcomp.targets.tenstorrent import Device
from tcomp.transforms.ttmetal.device import device_of
from tcomp.transforms.ttnn.placing import converted, needs_of, placed


class UpdatePerUser(Pass):
    name = "ttnn-update-per-user"

    def run(self, module: ModuleOp) -> None:
        rewrite(module, {ttir.UpdateCacheOp.TTNN: partial(_per_user, device_of(module))})


def _per_user(device: Device, op: UpdateCache, emit: Emitter) -> SSAValue | None:
    if not needs_of(op) or spec_of(op.update_index).size == 1:
        return None
    _, heads, users, width = shape_of(op.input)
    shards = Shards(
        Sharding.HEIGHT, (users, 1), (round_up(heads, TILE), width), _cores(device, users)
    )
    by_user = placed(emit, ttir.PermuteOp.TTNN(op.input, [0, 2, 1, 3]))
    entries = converted(emit, by_user, (op.spec.dtype, Placement(Space.L1, Layout.TILE, shards)))
    positions = op.update_index
    if isinstance(positions.owner, ttnn.ToTensorSpecOp):
        positions = positions.owner.input
    if shape_of(positions) != (users,):
        words = converted(emit, positions, (DType.I32, Placement(Space.DRAM, Layout.TILE)))
        positions = placed(emit, ttnn.ReshapeOp(words, (users,)))
    positions = converted(emit, positions, (DType.I32, Placement(Space.DRAM, Layout.ROW_MAJOR)))
    update = PagedUpdateCacheOp.create(
        operands=[op.cache, entries, positions],
        result_types=op.result_types,
        properties={"share_cache": boolean(False)},
    )
    return emit(update)


def _cores(device: Device, count: int) -> tuple[tuple[Core, Core], ...]:
    """The first so many, a row at a time, as the ranges that tt-mlir wants named."""
    rows = groupby(device.cores[:count], key=lambda core: core[0])
    return tuple((row[0], row[-1]) for row in (list(cores) for _, cores in rows))
