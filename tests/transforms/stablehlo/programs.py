"""Writing small StableHLO programs, and running them in both the runtime and the reference."""

import re

import numpy as np

import tcomp

_SHORT_TYPE = re.compile(r"(?<![\w<])<((?:\d+x)*(?:bf16|u?i\d+|f\d+))>")


def parse(text):
    """`<2x3xf32>` is short for `tensor<2x3xf32>`."""
    return tcomp.parse(_SHORT_TYPE.sub(r"tensor<\1>", text))


def type_of(array):
    dtype = array.dtype.name
    for long, short in (("bool", "i1"), ("float", "f"), ("int", "i")):
        dtype = dtype.replace(long, short)
    return f"<{'x'.join((*map(str, array.shape), dtype))}>"


def types_of(arrays):
    return ", ".join(map(type_of, arrays))


def program(op, inputs, outputs, before="", after=""):
    """`op` gives the results from `%0`, `%1`, ... `TYPE` stands for its function type."""
    arguments = ", ".join(f"%{i}: {type_of(x)}" for i, x in enumerate(inputs))
    results = ", ".join(f"%r#{i}" for i in range(len(outputs)))
    op = op.replace("TYPE", f"({types_of(inputs)}) -> ({types_of(outputs)})")
    return parse(
        f"func.func @main({arguments}) -> ({types_of(outputs)}) {{ {before}\n"
        f"  %r:{len(outputs)} = {op}\n"
        f"  return {results} : {types_of(outputs)}\n}}{after}"
    )


def assert_gives(source, inputs, outputs, rtol=1e-6):
    """As written, and again from the text of what it was read as."""
    for results in (
        tcomp.compile(source).run(*inputs),
        tcomp.interpret(tcomp.parse(str(source)), *inputs),
    ):
        for actual, expected in zip(results, outputs, strict=True):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(actual, expected)
            else:
                np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=rtol)


def body(dtype, *lines, count=2):
    """A region on the scalars %a, %b, .... `T` stands for their type."""
    arguments = ", ".join(f"%{name}: T" for name in "abcd"[:count])
    text = f"{{ ^bb0({arguments}): {' '.join(lines)} }}"
    return re.sub(r"\bT\b", f"<{dtype}>", text)


def applying(function, dtype):
    return body(dtype, f"%z = stablehlo.{function} %a, %b : T", "stablehlo.return %z : T")
