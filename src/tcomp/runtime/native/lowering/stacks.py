"""The ops that only a program on stacks has: see `runtime.mesh`."""

from tcomp.core.dtypes import DType
from tcomp.runtime.kernels.indexing import checked_starts
from tcomp.runtime.native.expressions import Expression, apply
from tcomp.runtime.native.lowering.caches import written
from tcomp.runtime.native.lowering.rule import Rules, Site, require
from tcomp.scalar import primitives as m

rules = Rules()

_COMBINERS = {"sum": m.add, "max": m.maximum, "min": m.minimum}
_TERMS = 8
"""In one kernel."""


@rules.add("mesh.reduce")
def reduce(site: Site, x: Expression, *, axis: int, kind: str) -> Expression:
    """From the first chip to the last, as numpy's kernel does."""
    require(x.dtype is not DType.BOOL)
    x, cuts = site.schedule.settled(x), [slice(None)] * len(x.shape)
    total, *terms = (
        x.sliced([*cuts[:axis], slice(i, i + 1), *cuts[axis + 1 :]]) for i in range(x.shape[axis])
    )
    for count, term in enumerate(terms, 1):
        total = apply(
            _COMBINERS[kind], total if count % _TERMS else site.schedule.settled(total), term
        )
    return total


@rules.add("mesh.write_cache", indices_from=2)
def write_cache(
    site: Site, cache: Expression, rows: Expression, starts: Expression | None, *, first_user: int
) -> Expression:
    require(cache.dtype is rows.dtype)
    if starts is None:
        return written(site, cache, rows, None, first_user)
    require(DType.I64.holds(starts.dtype) and not starts.dtype.is_float)
    checked = site.schedule.checked(starts, checked_starts, rows.shape[-2], cache.shape[-2])
    return written(site, cache, rows, checked, first_user)
