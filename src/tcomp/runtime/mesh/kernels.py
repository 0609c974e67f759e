"""Kernels that only a stacked program has. Their tensors are stacks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tcomp.core.dtypes import Array
from tcomp.layout.mesh import Mesh
from tcomp.runtime.kernels.host.control import Callee, branch_of, owned_results, require_within
from tcomp.runtime.kernels.indexing import checked_indices, checked_starts
from tcomp.runtime.kernels.kernel import Kernels

kernels = Kernels("mesh")

_COMBINERS = {"sum": np.add, "max": np.maximum, "min": np.minimum}


def place(chip: int, mesh: Mesh, chips: Sequence[int]) -> tuple[int, int]:
    """Where a chip's entry is, in a stack whose first two sizes are `chips`.

    >>> place(6, Mesh(2, 4), (2, 4)), place(6, Mesh(2, 4), (1, 4)), place(6, Mesh(2, 4), (2, 1))
    ((1, 2), (0, 2), (1, 0))
    """
    row, column = divmod(chip, mesh.columns)
    return row % chips[0], column % chips[1]


def entry(stack: Array, chip: int, mesh: Mesh) -> Array:
    return stack[(*place(chip, mesh, stack.shape), ...)]


def stacked(entries: Sequence[Array], chips: Mesh) -> Array:
    return np.stack(entries).reshape(*chips, *entries[0].shape)


def combined(terms: Sequence[Array] | Array, kind: str) -> Array:
    """From the first to the last, so that every way to run an all-reduce gives the same bits."""
    total = np.array(terms[0])
    for term in terms[1:]:
        _COMBINERS[kind](total, term, out=total)
    return total


@kernels.add("reduce")
def reduce(x: Array, *, axis: int, kind: str) -> Array:
    return combined(x[:, None] if axis == 0 else x.swapaxes(0, 1)[:, :, None], kind)


@kernels.add("call")
def call(*operands: Any, function: Callable[..., list[Array]]) -> list[Array]:
    return function(*operands)


@kernels.add("embedding", exact=True, takes_narrow=lambda op: [1])
def embedding(indices: Array, weight: Array) -> Array:
    tables = weight.reshape(*weight.shape[:2], *weight.shape[-2:])
    rows, columns, *_ = np.indices((*tables.shape[:2], *[1] * (indices.ndim - 2)), sparse=True)
    found: Array = tables[
        rows, columns, checked_indices(indices, tables.shape[2], "rows of the table")
    ]
    return found


@kernels.add("write_cache", exact=True)
def write_cache(
    cache: Array, rows: Array, starts: Array | None, *, first_user: int, out: Array | None = None
) -> Array:
    """A chip's rows are Users x Heads x Rows x Width, and it has a start for each user or all."""
    users, _, count, _ = rows.shape[2:]
    first = np.zeros(1, int) if starts is None else checked_starts(starts, count, cache.shape[4])
    written = cache.copy() if out is None else out
    own = written[:, :, first_user : first_user + users]
    if first.size == 1:
        own[..., first.item() : first.item() + count, :] = rows
    else:
        row, column, user, i = np.indices((*own.shape[:3], count), sparse=True)
        own[row, column, user, :, first[..., None] + i] = rows.swapaxes(3, 4)
    return written


@kernels.add("while", exact=True)
def while_(
    *operands: Array,
    condition: Callee,
    body: Callee,
    limit: int,
    apart: Callee,
    results: Sequence[object],
) -> list[Array]:
    """`apart` takes over from the step at which the chips disagree."""
    carried, fixed, steps = list(operands[: len(results)]), operands[len(results) :], 0
    while (holds := condition(*carried, *fixed)[0]).any():
        if not holds.all():
            return apart(*carried, *fixed, steps=steps)
        require_within(steps, limit)
        carried = body(*carried, *fixed, spare=len(carried) if steps else 0)
        steps += 1
    return owned_results(carried, operands)


@kernels.add("case", exact=True)
def case(index: Array, *operands: Array, branches: Sequence[Callee], apart: Callee) -> list[Array]:
    chosen, *others = {branch_of(each, len(branches)) for each in index.flat}
    if others:
        return apart(index, *operands)
    return owned_results(branches[chosen](*operands), operands)
