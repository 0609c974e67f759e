"""How much padding a program can afford, found by trying.

The usual budget spends memory to save ops. Where that would overflow the device, ever tighter
budgets are tried on copies of the module, and the first that fits is the one to compile with.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue, Use
from xdsl.passes import ModulePass

from tcomp.core import progress
from tcomp.core.blockfloat import tile_bytes
from tcomp.core.dtypes import TILE
from tcomp.dialects import bfp
from tcomp.dialects.ttcore.placed import placement_of
from tcomp.ir.rewrite import clone
from tcomp.ir.types import spec_of
from tcomp.layout.placement import Layout, Space
from tcomp.targets.tenstorrent import Device, matrix_shape
from tcomp.transforms.ttmetal.device import device_of
from tcomp.transforms.ttnn.budget import USUAL, Budget
from tcomp.transforms.ttnn.footprint import footprint
from tcomp.transforms.ttnn.placing import needs_of

_FORMS = 3
"""As many as a tensor may be in at once: as it was made, in another layout, and in another type."""
_SHARES = (4, 32, 512, 2**16)
"""The budgets to try: the padding of one tensor may take this part of the free memory."""


class Plan(NamedTuple):
    padding: int = USUAL
    """For the passes that have a `Budget`."""
    uses_host: bool = False
    """The last resort: the host does the movement that is still padded."""


def plan_that_fits(
    module: ModuleOp, placing: Callable[[Plan], Iterable[ModulePass]], fallback: bool
) -> Plan:
    """Or else the one that comes closest. `placing` gives the passes from here to the end."""
    device = device_of(module)
    capacity = device.dram_capacity
    tiled = footprint(module, partial(_in_tiles, Budget(device)))
    if tiled.weights + _FORMS * tiled.others <= capacity:
        return Plan()
    bare = footprint(module, _unpadded)
    if bare.weights + bare.others // _FORMS > capacity:
        return Plan()

    paddings = [1 + (capacity - bare.weights) // share for share in _SHARES]
    plans = [Plan(), *map(Plan, paddings)]
    plans += [Plan(padding, uses_host=True) for padding in paddings if fallback]
    peaks = {}
    for plan in plans:
        progress.show("compiling: trying whether the padding fits")
        trial = clone(module)
        for step in placing(plan):
            step.apply(Context(), trial)
        peaks[plan] = footprint(trial, partial(_as_placed, device)).total
        if peaks[plan] <= capacity:
            break
    return min(peaks, key=peaks.__getitem__)


def _unpadded(value: SSAValue) -> int:
    if isinstance(rounding := value.owner, bfp.RoundOp):
        return spec_of(value).size * tile_bytes(rounding.format.data) // TILE**2
    return spec_of(value).size * min(spec_of(value).dtype.itemsize, 4)


def _in_tiles(budget: Budget, value: SSAValue) -> int:
    spec = spec_of(value)
    if isinstance(rounding := value.owner, bfp.RoundOp):
        return math.prod(matrix_shape(spec.shape, Layout.TILE)) * tile_bytes(rounding.format.data)
    if value.uses and all(map(_hands_over, value.uses)):
        return spec.nbytes
    return budget.stored(spec, Layout.TILE)


def _hands_over(use: Use) -> bool:
    """A convolution takes its weights from the host, and makes one matrix of each."""
    needs = needs_of(use.operation)
    return needs is not None and needs.weights_on_host and use.index > 0


def _as_placed(device: Device, value: SSAValue) -> int:
    placement = placement_of(value)
    return device.stored_bytes(spec_of(value), placement) if placement.space is Space.DRAM else 0
