"""A row of TTNN, which is laid out in tiles in DRAM."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tcomp
from tcomp.core.dtypes import DType, TensorSpec, convert
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.layout.placement import Layout, Placement, Space


def spec(text):
    """f32, unless it says otherwise."""
    sizes, dtype = re.fullmatch(r"([\dx]*?)x?([a-wyz]\w+)?", text).groups()
    return TensorSpec(tuple(map(int, sizes.split("x"))), DType.of(dtype or "f32"))


def laid_out(text):
    layout = Layout.ROW_MAJOR if text.startswith("rows ") else Layout.TILE
    return str(placed_type(spec(text.removeprefix("rows ")), Placement(Space.DRAM, layout)))


class Step(NamedTuple):
    """Operands are named `a`, `b`, ... for arguments, by number for results, and `device`."""

    op: str
    operands: str
    attributes: str
    results: str


class Program(NamedTuple):
    name: str
    arguments: tuple
    steps: tuple
    oracle: Callable
    """From the arguments, with floats as float64, to the results of the last step."""

    def arrays(self):
        """Integers are below 12, and from -2 if they have a sign."""
        random, specs = np.random.default_rng(0), (spec(x.split()[-1]) for x in self.arguments)
        return [
            convert(
                random.normal(0, 1, shape)
                if t.is_float
                else random.integers(-2 * t.is_signed, 12, shape),
                t,
            )
            for shape, t in specs
        ]

    def text(self):
        types = dict(zip("abcdefg", map(laid_out, self.arguments), strict=False))
        signature = ", ".join(f"%{name}: {each}" for name, each in types.items())
        lines, made = ['%device = "ttnn.get_device"() : () -> !ttnn.device'], []
        types["device"] = "!ttnn.device"
        for op, operands, attributes, results in self.steps:
            given = list(map(laid_out, results.split(", ")))
            made += (names := [str(len(made) + i) for i in range(len(given))])
            taken = ", ".join(types[name] for name in operands.split())
            types.update(zip(names, given, strict=True))
            lines.append(
                f'{_values(names)} = "ttnn.{op}"({_values(operands.split())}) <{{{attributes}}}>'
                f" : ({taken}) -> ({', '.join(given)})"
            )
        if self.steps[0].op != "empty":  # A destination is its op's result.
            lines += [f'"ttnn.deallocate"(%{n}) : ({types[n]}) -> ()' for n in made[: -len(names)]]
        lines.append(f"return {_values(names)} : {', '.join(given)}")
        body = "\n".join(lines)
        return f"func.func @main({signature}) -> ({', '.join(given)}) {{\n{body}\n}}"

    def source(self):
        return tcomp.parse(self.text())


def _values(names):
    return ", ".join(f"%{name}" for name in names)


def one(op, attributes, results, oracle, *arguments, name=None, device=False):
    """A single op on all the arguments."""
    operands = " ".join([*"abcdefg"[: len(arguments)], *["device"] * device])
    return Program(name or op, arguments, (Step(op, operands, attributes, results),), oracle)
