"""A formula of the `host` dialect as a Python function, which numpy applies to whole arrays.

(f32, f32) [gt(0, 1) : i1] -> (2)           def body(v0, v1):
                                                ...
                                    ->          v2 = cast(np.greater(v0, v1), bool)
                                                return [v2]
"""

from collections.abc import Sequence

import numpy as np

from tcomp import scalar
from tcomp.backend.python import spelling
from tcomp.backend.python.spelling import INDENT, call, filled, literal
from tcomp.core.dtypes import DType, Shape
from tcomp.targets.ttnn.needs import Attributes
from tcomp.targets.ttnn.row import Code


def define(name: str, formula: Attributes, operands: Sequence[Code]) -> tuple[str, Code]:
    """The function's definition, and the function with the op's `operands` that it reads bound."""
    dtypes = list(map(DType, formula["arguments"]))
    arguments = [Code(f"v{i}") for i in range(len(dtypes))]
    read = {}
    lines = [  # A reduction's body may be wider than its operands.
        f"{INDENT}{argument} = cast({argument}, {spelling.numpy_type(dtype)})"
        for argument, dtype in zip(arguments, dtypes, strict=True)
    ]
    for function, inputs, result, parameters in formula["steps"]:
        dtype = DType(result)
        if function == "operand":
            value = f"operand{parameters[0]}"
            read[value] = operands[parameters[0]]
        elif function == "constant":
            bits = np.array(parameters[0]).astype(f"i{dtype.itemsize}")
            value = literal(spelling.plain(bits.view(dtype.numpy)))
        else:
            typed = [(Code(f"v{i}"), dtypes[i]) for i in inputs]
            value = _step(function, typed, parameters, spelling.numpy_type(dtype))
        lines.append(f"{INDENT}v{len(dtypes)} = cast({value}, {spelling.numpy_type(dtype)})")
        dtypes.append(dtype)
    lines += filled("return [", [f"v{i}" for i in formula["results"]], "]")
    # A map passes all its operands, those that are bound included.
    text = "\n".join(
        [
            *filled(f"def {name}(", [*read, *arguments, *["*_"] * bool(read)], "):", indent=""),
            *lines,
        ]
    )
    return text, call("partial", name, *read.values()) if read else Code(name)


def _step(name: str, inputs: Sequence[tuple[Code, DType]], parameters: Shape, dtype: Code) -> str:
    if name == "bitcast_convert":
        return call("bitcast", inputs[0][0], dtype)
    function = scalar.BY_NAME[name.removeprefix("total_")]
    operands = [x if function.on_bits else spelling.widened(x, own) for x, own in inputs]
    if name.startswith("total_"):
        operands = [call("ordinal", value) for value in operands]
    return call(function.in_scripts, *operands, *map(str, parameters))
