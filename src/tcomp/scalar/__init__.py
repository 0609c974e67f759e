"""The one language of functions on scalars, for the compiler, the runtime and the scripts.

A function is one of the `primitives`, which have StableHLO's names, or one of the `formulas` made
of them. Called on arrays it is its own kernel. Called on traced values it builds IR: see `tracing`.
The reference interpreter has a table of its own, and may not import this package.

>>> import numpy as np
>>> BY_OP["hardsigmoid"](np.array([-4.0, 0.0, 4.0]))
array([0. , 0.5, 1. ])
"""

from tcomp.scalar import formulas, primitives
from tcomp.scalar.function import Function

BY_NAME = {
    function.name: function
    for module in (primitives, formulas)
    for function in vars(module).values()
    if isinstance(function, Function)
}

BY_OP = BY_NAME | {function.op: function for function in BY_NAME.values() if function.op}
"""What each elementwise op of TTIR computes, by the op's name without its dialect."""

BY_TTNN_OP = BY_OP | {
    "pow_tensor": primitives.power,
    "remainder": primitives.floored_remainder,
}
