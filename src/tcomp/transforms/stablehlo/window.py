"""`reduce_window`. With a body of one plain function, it becomes the first of these that fits:

- a cumulative sum or product, which is how JAX writes those;
- max pooling;
- a reshape and a reduction, if the windows lie side by side;
- the function applied to one strided slice for each element of a small window.

The last comes first for a few floats: it rounds after each term, in order, exactly as XLA does.
"""

import itertools
import math
from collections.abc import Sequence
from functools import partial, reduce

from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import host, stablehlo, ttir
from tcomp.dialects.ops.base import shape_of
from tcomp.dialects.stablehlo import Window
from tcomp.ir.rewrite import Emitter, Rule
from tcomp.ir.types import spec_of
from tcomp.transforms.common.reshaping import permuted, reshaped, unpermuted
from tcomp.transforms.stablehlo.elementwise import applied
from tcomp.transforms.stablehlo.hosting import formula_of, on_host
from tcomp.transforms.stablehlo.movement import flipped, padded, sliced
from tcomp.transforms.stablehlo.reduction import accumulands, is_identity, reduced, reduction_for

_FEW = 16
_MOST_SLICES = 64
_SCANS = {"add": ttir.CumSumOp, "multiply": ttir.CumProdOp}


def dilated_and_padded(
    emit: Emitter, x: SSAValue, fill: SSAValue, windows: Sequence[Window]
) -> SSAValue:
    """`x` with the holes and the padding that the windows slide over."""
    low, high = tuple(w.low for w in windows), tuple(w.high for w in windows)
    return padded(emit, x, fill, low, high, tuple(w.base_dilation - 1 for w in windows))


def visited(window: Window, offset: int, positions: int) -> range:
    """What one element of the window falls on as it slides.

    >>> visited(Window(3, stride=2, dilation=5), 1, 4)
    range(5, 13, 2)
    """
    first = offset * window.dilation
    return range(first, first + positions * window.stride, window.stride)


def _reduce_window(op: stablehlo.ReduceWindowOp, emit: Emitter) -> Sequence[SSAValue]:
    operands = accumulands(op, emit)
    functions = formula_of(op.body, []).combiners() or []
    if len(functions) == 1 and (found := _plain(emit, functions[0], op.windows(), *operands)):
        return [found]
    return on_host(host.ReduceWindowOp, op, emit, operands)


def _plain(
    emit: Emitter, function: str, windows: list[Window], x: SSAValue, initial: SSAValue
) -> SSAValue | None:
    count = math.prod(window.size for window in windows)
    found = None
    if not (count <= _FEW and function in _SCANS and spec_of(x).dtype.is_float):
        if is_identity(initial, function):
            found = _scan(emit, function, windows, x)
            if found is None and function == "maximum":
                found = pooled(emit, ttir.MaxPool2dOp, windows, x)
        found = found or _side_by_side(emit, function, windows, x, initial)
    if found is None and count <= _MOST_SLICES:
        return _by_slices(emit, function, windows, x, initial)
    return found


def _moving(windows: Sequence[Window]) -> list[int]:
    return [axis for axis, window in enumerate(windows) if window != Window(1)]


def _scan(emit: Emitter, function: str, windows: list[Window], x: SSAValue) -> SSAValue | None:
    if function not in _SCANS or len(_moving(windows)) != 1 or spec_of(x).dtype is DType.BOOL:
        return None
    (axis,) = _moving(windows)
    size = shape_of(x)[axis]
    if windows[axis] not in (Window(size, low=size - 1), Window(size, high=size - 1)):
        return None
    backward = [axis] if windows[axis].high else []
    return flipped(emit, emit(_SCANS[function](flipped(emit, x, backward), axis)), backward)


def pooled(
    emit: Emitter,
    kind: type[ttir.MaxPool2dOp | ttir.AvgPool2dOp],
    windows: list[Window],
    x: SSAValue,
) -> SSAValue | None:
    shape, moving = shape_of(x), _moving(windows)
    if not spec_of(x).dtype.is_float or (len(shape), len(moving)) != (4, 2):
        return None
    down, across = pair = [windows[axis] for axis in moving]
    if any(
        w.base_dilation > 1 or not 0 <= min(w.low, w.high) <= max(w.low, w.high) <= w.size // 2
        for w in pair
    ):
        return None
    batch, channels = (axis for axis in range(4) if axis not in moving)
    order = [batch, *moving, channels]
    pool = kind(
        permuted(emit, x, order),
        kernel=(down.size, across.size),
        stride=(down.stride, across.stride),
        padding=(down.low, across.low, down.high, across.high),
        dilation=(down.dilation, across.dilation),
        ceil_mode=False,
    )
    return unpermuted(emit, emit(pool), order)


def _side_by_side(
    emit: Emitter, function: str, windows: list[Window], x: SSAValue, initial: SSAValue
) -> SSAValue | None:
    rows = [(w, w.positions(size)) for w, size in zip(windows, shape_of(x), strict=True)]
    apart = any(w.dilation > 1 or (w.stride != w.size and n > 1) for w, n in rows)
    if apart or reduction_for(function, x) is None:
        return None
    covered = {axis: range(n * w.size) for axis, (w, n) in enumerate(rows)}
    x = sliced(emit, dilated_and_padded(emit, x, initial, windows), covered)
    split = [(n, w.size) if w.size > 1 else (n,) for w, n in rows]
    ends = itertools.accumulate(map(len, split))
    within = [end - 1 for end, sizes in zip(ends, split, strict=True) if len(sizes) == 2]
    return reduced(emit, function, reshaped(emit, x, sum(split, ())), initial, within)


def _by_slices(
    emit: Emitter, function: str, windows: list[Window], x: SSAValue, initial: SSAValue
) -> SSAValue:
    shape = tuple(map(Window.positions, windows, shape_of(x)))
    x = dilated_and_padded(emit, x, initial, windows)
    terms = [] if is_identity(initial, function) else [initial]
    for offsets in itertools.product(*(range(window.size) for window in windows)):
        terms.append(sliced(emit, x, dict(enumerate(map(visited, windows, offsets, shape)))))
    return reduce(partial(applied, emit, function), terms)


RULES: dict[type[Operation], Rule] = {
    stablehlo.ReduceWindowOp: _reduce_window,
    stablehlo.SelectAndScatterOp: partial(on_host, host.SelectAndScatterOp),
}
