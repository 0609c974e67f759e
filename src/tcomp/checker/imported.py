"""Was the model imported right? The framework's own results, against the reference's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.ir import Operation

from tcomp.checker.compare.arrays import Comparison, Tolerance, Verdict, compare
from tcomp.checker.declared import Declared
from tcomp.checker.reference.interpreter import first_op
from tcomp.core import progress
from tcomp.core.dtypes import Array, DType
from tcomp.dialects.ops.elementwise import Typecast
from tcomp.frontend.oracle import CannotRun, Oracle
from tcomp.ir.functions import cone, outputs_of
from tcomp.ir.locations import location_of


def against(oracle: Oracle, declared: Declared, tolerance: Tolerance) -> list[Comparison]:
    """One for each result. Raises `CannotRun` if the framework is no oracle here."""
    progress.show(f"running {oracle.name}")
    ours = declared.results
    try:
        theirs = oracle.run(declared.inputs)
    except (CannotRun, MemoryError):
        raise
    except Exception as error:  # Whatever a framework raises.
        reason = str(error).strip().partition("\n")[0]
        detail = f"{oracle.name} gives no result, but {type(error).__name__}: {reason}"
        return [Comparison(Verdict.INCONCLUSIVE, detail)] * len(ours)
    if len(theirs) != len(ours):
        detail = f"{oracle.name} gives {len(theirs)} results, not {len(ours)}"
        return [Comparison(Verdict.FAIL, detail, np.inf)] * len(ours)

    answers = []
    for i, result in enumerate(theirs):
        if not (tolerance.is_explicit and (answer := compare(result, ours[i], tolerance)).ok):
            answer = declared.compare(i, result)
        answer = replace(answer, detail=f"{oracle.name} against the reference: {answer.detail}")
        if answer.verdict is Verdict.FAIL and (cast := _undefined_cast(declared, i)):
            reason = f"the cast at {location_of(cast)} is of a float that its integers cannot hold"
            answer = Comparison(Verdict.INCONCLUSIVE, f"{answer.detail}; {reason}")
        answers.append(answer)
    return answers


def _undefined_cast(declared: Declared, index: int) -> Operation | None:
    """PyTorch leaves such a cast to the processor."""
    function = declared.function
    ops = cone(function, [outputs_of(function)[index]])
    casts = {op for op in ops if isinstance(op, Typecast) and op.spec.dtype.numpy.kind in "iu"}

    def overflows(op: Operation, operands: Sequence[Array], results: Sequence[Array]) -> bool:
        if op not in casts or not DType.of(operands[0].dtype).is_float:
            return False
        return not (np.abs(operands[0].astype(np.float64) - results[0]) < 1).all()

    return first_op(function, declared.inputs, overflows) if casts else None
