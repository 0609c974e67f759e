"""Loops, branches and checks."""

from collections.abc import Callable, Sequence

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.core.dtypes import Array, convert
from tcomp.core.errors import CheckFailed, Error
from tcomp.runtime.kernels.kernel import Kernels
from tcomp.scalar.arrays import ordinal

kernels = Kernels("host")

Callee = Callable[..., list[Array]]


def owned_results(results: Sequence[Array], operands: Sequence[Array]) -> list[Array]:
    """A function may give back its arguments, whose buffers the caller goes on to reuse."""
    return [x.copy() if any(np.may_share_memory(x, y) for y in operands) else x for x in results]


def require_within(steps: int, limit: int) -> None:
    if steps >= limit:
        raise Error(f"this loop has not ended after {limit:,} steps, which is the limit")


def branch_of(index: Array, count: int) -> int:
    """The last, for an index that is out of range."""
    return int(index) if 0 <= int(index) < count else count - 1


@kernels.add("while", exact=True)
def while_(
    *operands: Array, condition: Callee, body: Callee, limit: int, results: Sequence[object]
) -> list[Array]:
    carried, fixed, steps = list(operands[: len(results)]), operands[len(results) :], 0
    while condition(*carried, *fixed)[0]:
        require_within(steps, limit)
        # What one step gave, the next may overwrite: a scan then copies its outputs only once.
        carried = body(*carried, *fixed, spare=len(carried) if steps else 0)
        steps += 1
    return owned_results(carried, operands)


@kernels.add("case", exact=True)
def case(
    index: Array, *operands: Array, branches: Sequence[Callee], results: object
) -> list[Array]:
    return owned_results(branches[branch_of(index, len(branches))](*operands), operands)


@kernels.add("lowered")
def lowered(*operands: Array, function: str) -> list[Array]:
    raise Error(f"@{function} was already lowered to LLVM, so it can be inspected but not run")


@kernels.add("assert")
def assert_(x: Array, *, message: str, within: Sequence[int] | None = None) -> tuple[()]:
    holds = x != 0 if within is None else (x >= within[0]) & (x <= within[1])
    if not holds.all():
        at = list(map(int, np.unravel_index(holds.argmin(), x.shape)))
        value = "" if within is None else f", got {x[tuple(at)]!s}"
        raise Error(message + value + (f" at {at}" if x.size > 1 else ""))
    return ()


@kernels.add("check", binds=True)
def check_(op: Op, program: Program) -> Callable[[Array, Array], tuple[()]]:
    measure, most, least = (op.attributes[key] for key in ("measure", "most", "least"))
    dtype = program.tensors[op.operands[0]].spec.dtype

    def run(actual: Array, expected: Array) -> tuple[()]:
        gaps = gaps_between(convert(actual, dtype), convert(expected, dtype), measure)
        if (wrong := (gaps > most) | (gaps < least)).any():
            at = np.unravel_index(np.where(wrong, gaps, -1).argmax(), gaps.shape)
            unit = " ULPs" if measure == "ulps" else ""
            span = f"{least:g} to {most:g}" if least else f"at most {most:g}"
            rule = "equal" if measure == "equal" else f"{span}{unit} apart"
            raise CheckFailed(
                f"check failed: {wrong.sum():,} of {wrong.size:,} elements are not {rule}; the "
                f"worst is at {list(map(int, at))}: got {actual[at]!s}, expected {expected[at]!s} "
                f"({gaps[at]:g}{unit} apart)"
            )
        return ()

    return run


def gaps_between(actual: Array, expected: Array, measure: str) -> Array:
    """How far apart the elements are: infinitely, if one is not finite and they do not match."""
    a, b = actual, expected
    if measure == "ulps":  # Both zeros are 0.
        a, b = (ordinal(x).astype(np.int64) + np.signbit(x) for x in (a, b))
    if a.dtype.kind in "iu":  # Subtracted as integers: f64 cannot tell large neighbours apart.
        high, low = np.maximum(a, b).astype(np.uint64), np.minimum(a, b).astype(np.uint64)
        gaps = (high - low).astype(np.float64)
    else:
        gaps = np.abs(a.astype(np.float64) - b.astype(np.float64))
    match = (actual == expected) | ((measure != "equal") & np.isnan(actual) & np.isnan(expected))
    return np.where(match, 0, np.where(np.isfinite(actual) & np.isfinite(expected), gaps, np.inf))
