"""Which tile each matmul gets.

That follows from its sizes, and decides how its operands are packed. A prefill and a decode would
then each want their own copy of a weight, so where programs multiply by weights of one shape, all
take the columns of the tile that suits the matmul with the most rows.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from tcomp.dialects.encoding import EncodingAttr, SetEncodingOp, Use, encoding_of
from tcomp.dialects.linalg import Roles
from tcomp.ir.functions import programs
from tcomp.targets.gpu import GPU
from tcomp.targets.mma import RHS, TiledMMA


class Factor(NamedTuple):
    """What matmuls by one right operand have in common. A size that is None is not known."""

    types: tuple[str, ...]
    columns: int | None
    depth: tuple[int | None, ...]


class Height(NamedTuple):
    rows: int
    batch: int


@dataclass(frozen=True)
class Tiles:
    gpu: GPU
    tallest: Mapping[Factor, Height] = field(default_factory=dict)

    def of(self, use: Use) -> TiledMMA | None:
        """None if no instruction takes its matmul."""
        if (sizes := _sizes(use)) is None:
            return None
        factor, rows, batch = sizes
        if rows is None or (tallest := self.tallest.get(factor)) is None or rows > tallest.rows:
            return self.gpu.tiled_mma(factor.types, rows, factor.columns, batch)
        mma = self.gpu.tiled_mma(factor.types, tallest.rows, factor.columns, tallest.batch)
        return mma and mma.for_rows(rows)


def tallest_products(module: ModuleOp) -> dict[Factor, Height]:
    """For each shape of weight that several programs multiply by."""
    heights = defaultdict[Factor, dict[FuncOp, Height]](dict)
    functions = programs(module)
    for function in functions if len(functions) > 1 else ():
        for factor, rows, batch in filter(None, map(_sizes, _weights_uses(function))):
            if rows is not None:
                own = Height(rows, batch)
                heights[factor][function] = max(own, heights[factor].get(function, own))
    return {factor: max(each.values()) for factor, each in heights.items() if len(each) > 1}


def _weights_uses(function: FuncOp) -> Iterator[Use]:
    """Of the right operands that depend on no argument."""
    variable = set[SSAValue](function.args)
    for op in function.body.block.ops:
        if any(value in variable for inner in op.walk() for value in inner.operands):
            variable.update(op.results)
        elif isinstance(op, SetEncodingOp):
            encoding = encoding_of(op.result)
            if isinstance(encoding, EncodingAttr) and encoding.data.operand_index == RHS:
                yield encoding.data


def _sizes(use: Use) -> tuple[Factor, int | None, int] | None:
    """With the rows, and how many such matmuls there are."""
    roles = Roles.of([chain[0] for chain in use.user_indexing_maps])
    if roles is None or not roles.k:
        return None
    sizes = use.iteration_sizes
    rows, columns = ((sizes[loops[-1]] if sizes else None) if loops else 1 for loops in roles[1:3])
    untiled = (*roles.batch, *roles.m[:-1], *roles.n[:-1])
    batch = math.prod(sizes[loop] or 1 for loop in untiled) if sizes else 1
    depth = tuple(sizes[loop] for loop in roles.k) if sizes else ()
    return Factor(tuple(map(str, use.element_types)), columns, depth), rows, batch
