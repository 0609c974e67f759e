"""A generic's body, as expressions on its loops."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from tcomp.core.dtypes import DType, Shape
from tcomp.layout.access import row_major_strides
from tcomp.runtime.kernels.linalg.scalars import Body
from tcomp.runtime.native.arith import computed
from tcomp.runtime.native.expressions import Expression, Fold
from tcomp.runtime.native.gpu import affine
from tcomp.runtime.native.gpu.affine import axes
from tcomp.runtime.native.gpu.fetches import (
    Counter,
    Element,
    Inside,
    Running,
    compact,
    contents,
    is_large,
)
from tcomp.runtime.native.gpu.kernels.loops import Spread
from tcomp.runtime.native.gpu.lowering.rule import Bound, Site
from tcomp.runtime.native.views import Buffer
from tcomp.scalar import primitives as m


def has_folds(x: Expression) -> bool:
    return any(isinstance(step, Fold) for step in x.steps)


def evaluate(
    site: Site, body: Mapping[str, Any], arguments: Sequence[Expression], wanted: Sequence[int]
) -> list[Expression]:
    loops, types = body["loops"], [DType.of(name) for name in body["types"]]
    values, needed = dict(enumerate(arguments)), Body(body).needed_for(wanted)
    for number, step in enumerate(body["steps"], len(arguments)):
        if number not in needed:
            continue
        operands = [values[each] for each in step["operands"]]
        if "value" in step:
            values[number] = Expression.full(loops, step["value"], types[number])
        elif "loop" in step:
            values[number] = Expression(loops, (Counter(DType.I64, axes(loops)[step["loop"]]),))
        elif step["op"] == "tensor.extract":
            values[number] = _extracted(site, step, loops, *operands)
        else:
            declared = [types[each] for each in step["operands"]]
            x = computed(step, operands, declared, types[number])
            is_cut = is_large(x, 2) and not body.get("reduced") and not has_folds(x)
            values[number] = site.schedule.copied(x, x.dtype) if is_cut else x
    return [values[each] for each in wanted]


def _extracted(
    site: Site, step: Mapping[str, Any], loops: Shape, table: Expression, *indices: Expression
) -> Expression:
    if not indices:
        return table
    (element,), base, further = table.steps, affine.ZERO, list[Expression]()
    assert isinstance(element, Element)
    walks = zip(indices, table.shape, row_major_strides(table.shape), strict=True)
    for axis, (index, size, stride) in enumerate(walks):
        last = index.steps[-1]
        if isinstance(last, Counter) and Inside.of(last.index, size).is_certain:
            base += last.index * stride
        else:
            require_inside(site, index, size, axis, step)
            further.append(index * stride)
    if not further:
        return Expression(loops, (Element.of(element.buffer, base),))
    steps = reduce(Expression.__add__, further).steps
    return Expression(loops, (*steps, Element.of(element.buffer, base, len(steps) - 1)))


def require_inside(
    site: Site, index: Expression, size: int, axis: int, step: Mapping[str, Any] = {}
) -> None:
    """Or else the run fails. The layers of a model share their positions, and so one check."""
    if any(isinstance(each, Running) for each in index.steps):
        raise NotImplementedError("an index that depends on its own reduction")
    if (least := compact(index), size) not in site.checked:
        site.checked.add((least, size))
        site.bounds.append(Bound(site.schedule.place.op, _farthest(site, least), step, axis, size))


def _farthest(site: Site, index: Expression) -> Buffer:
    """Unsigned, a negative index is the greatest."""
    unsigned, buffer = index.converted(DType.U64), Buffer(DType.U64, 1)
    spread = Spread.of(unsigned.shape, (*range(len(index.shape)),), rows_are_dense=True)
    site.schedule.owe(unsigned.folded(m.maximum), Element.of(buffer, affine.ZERO), spread)
    return site.schedule.stored(contents(buffer, ()), DType.U64)
