"""A row of the op table: how to build it, what to feed it, and what PyTorch calls it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import tcomp
from tcomp.checker.compare.arrays import Tolerance, Verdict
from tcomp.checker.compilation import Compilation
from tcomp.checker.examination import examine
from tcomp.core.dtypes import DType, TensorSpec, convert
from tcomp.core.options import Options

FLOATS = ("f32", "bf16", "f16", "f64")
NUMBERS = (*FLOATS, "i32", "i8", "i64", "ui8")
EVERY_TYPE = (*NUMBERS, "i1")

RAGGED = (3, 33, 37)
"""More than one tile each way, and no whole number of them."""


class Input(NamedTuple):
    shape: tuple
    draw: Callable
    dtype: str | None = None
    """None for the type that the row is run with."""


def signed(*shape):
    def draw(random, dtype):
        if dtype.is_float:
            return random.normal(0, 2, shape)
        return random.integers(-5 * dtype.is_signed, 2 if dtype is DType.BOOL else 6, shape)

    return Input(shape, draw)


def between(low, high, *shape):
    return Input(shape, lambda random, _: random.uniform(low, high, shape))


def positive(*shape):
    return between(1, 4, *shape)


def one_of(values, *shape):
    return Input(shape, lambda random, _: random.choice(values, shape))


def mask(*shape, true=0.5):
    return Input(shape, lambda random, _: random.random(shape) < true, "i1")


def indices(count, *shape, dtype="i32"):
    return Input(shape, lambda random, _: random.integers(0, count, shape), dtype)


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable | str
    """From `Tensor`s to one or more, or the body of a function that returns %0, with TYPE."""
    oracle: Callable
    """From the `torch` module and its tensors, to the same."""
    inputs: tuple
    dtypes: tuple

    def arrays(self, dtype):
        random = np.random.default_rng(0)
        types = [DType.of(given.dtype or dtype) for given in self.inputs]
        return [convert(x.draw(random, t), t) for x, t in zip(self.inputs, types, strict=True)]

    def source(self, dtype):
        if isinstance(self.build, str):
            body = self.build.replace("TYPE", dtype)
            result = body.rpartition(" ")[2]
            specs = map(TensorSpec.of, self.arrays(dtype))
            arguments = ", ".join(f"%arg{i}: tensor<{spec}>" for i, spec in enumerate(specs))
            return tcomp.parse(
                f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %0 : {result}\n}}"
            )
        graph = tcomp.Graph()
        built = self.build(*(graph.input(x.shape, x.dtype or dtype) for x in self.inputs))
        graph.output(*(built if isinstance(built, tuple | list) else [built]))
        return graph

    def assert_agrees(self, dtype, **options):
        """With the reference, in the default mode and in strict mode."""
        compilation = Compilation(self.source(dtype), Options(**options), Tolerance())
        for strict in (False, True):
            report = examine(compilation, 0, self.arrays(dtype), strict=strict).report
            assert report.verdict is Verdict.PASS, str(report)


def case(name, build, oracle, *inputs, dtypes=FLOATS):
    """An input may be just a shape."""
    inputs = tuple(x if isinstance(x, Input) else signed(*x) for x in inputs)
    return Case(name, build, oracle, inputs, dtypes)


def same(name, *inputs, torch_name=None, dtypes=FLOATS):
    """A method of `Tensor` that takes only tensors, as its PyTorch function does."""
    return case(
        name,
        lambda x, *others: getattr(x, name)(*others),
        lambda t, *tensors: getattr(t, torch_name or name)(*tensors),
        *inputs,
        dtypes=dtypes,
    )


def written(name, op, attributes, result, oracle, *inputs, dtypes=("f32", "bf16")):
    """An op, or a spelling of one, that only text has."""
    inputs = case(name, None, oracle, *inputs).inputs
    operands = ", ".join(f"%arg{i}" for i in range(len(inputs)))
    types = ", ".join(f"tensor<{'x'.join(map(str, x.shape))}x{x.dtype or 'TYPE'}>" for x in inputs)
    body = f'%0 = "ttir.{op}"({operands}) <{{{attributes}}}> : ({types}) -> tensor<{result}>'
    return Case(name, body, oracle, inputs, dtypes)
