"""Results that show nothing, since a kernel that ignores its operands would give them too."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from tcomp.checker.compare.arrays import NOT_FINITE, Comparison, Verdict
from tcomp.checker.report import ProgramReport
from tcomp.core.dtypes import Array, DType
from tcomp.dialects.ops.creation import Constant
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.rewrite import clone


def is_blank(result: Array) -> bool:
    """Whether, but for NaN, it is all 0, all 1, or all one infinity."""
    numbers = np.asarray(result)[result == result]
    return bool(result.size) and any((numbers == n).all() for n in (0, 1, np.inf, -np.inf))


def is_nan(result: Array) -> bool:
    return bool(result.size and (result != result).all())


def has_no_number(result: Array) -> bool:
    return bool(result.size and not np.isfinite(result).any())


def are_to_blame(inputs: Sequence[Array], results: Sequence[Array]) -> bool:
    """Whether these arguments, whose results are all blank, are no test of the program.

    Some are, such as those with one NaN among ordinary values, to see it propagate. And a lone
    value may be blank by chance.
    """
    if max(result.size for result in results) == 1:
        return False
    if all(map(has_no_number, results)):
        finite = [np.isfinite(x) for x in inputs if DType.of(x.dtype).is_float and x.size]
        return all(x.all() for x in finite) or not any(x.any() for x in finite)
    is_filled = all((x == x.flat[0]).all() for x in inputs if x.size)
    return is_filled and max(x.size for x in inputs) > 1


def with_finite_constants(module: ModuleOp) -> ModuleOp | None:
    """A copy with 1 for each NaN and infinity among its constants, if there are any."""
    copy, changed = clone(module), False
    for op in copy.walk():
        if isinstance(op, Constant) and not (finite := np.isfinite(op.value.data.stored)).all():
            values = np.where(finite, op.value.data.stored, 1).astype(op.spec.dtype.numpy)
            op.value, changed = DenseAttr(Elements(np.broadcast_to(values, op.spec.shape))), True
    return copy if changed else None


def inconclusive(
    report: ProgramReport, results: Sequence[Array], indices: Iterable[int]
) -> ProgramReport:
    outputs = list(report.outputs)
    for i in (i for i in indices if outputs[i].comparison.ok):
        detail = NOT_FINITE
        if (numbers := results[i][np.isfinite(results[i])]).size:
            detail = f"every value is {float(numbers[0]):g}, as a trivial kernel would give too"
        outputs[i] = outputs[i]._replace(comparison=Comparison(Verdict.INCONCLUSIVE, detail))
    return replace(report, outputs=outputs)
