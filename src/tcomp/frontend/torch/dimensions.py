"""What an export says of its dynamic dimensions, held against the shapes that the user gives.

Each is a symbol, or is derived from one, as `2*s0 + 1` is. Inputs that have one symbol share that
size. A symbol has a range, and the trace may have taken more for granted: its guards.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.fx import Node

from tcomp.core.dtypes import Shape
from tcomp.core.errors import Error
from tcomp.core.input_shapes import Declared, InputShapes
from tcomp.frontend.torch.arrays import is_static

GUARDS = "tcomp.guards"
"""The key of a saved program's guards in its module's `meta`, where PyTorch will not run them."""


def chosen_shapes(program: ExportedProgram, given: InputShapes) -> dict[Node, Shape]:
    """For the user's tensors. It is empty if none is dynamic."""
    nodes = program.graph.find_nodes(op="placeholder")
    roles = zip(nodes, program.graph_signature.input_specs, strict=True)
    passed = [node for node, role in roles if role.kind.name == "USER_INPUT"]
    for node in passed:
        if not is_static(node.meta.get("val")):
            raise Error(f"input '{node.name}' is a dynamic number; export it as a static one")
    tensors = [node for node in passed if isinstance(node.meta.get("val"), torch.Tensor)]
    inputs = [Declared(x.name, list(map(_written, x.meta["val"].shape))) for x in tensors]
    if not any(x.is_dynamic for x in inputs):
        return {}
    shapes = dict(zip(tensors, given.within("main").fix(inputs), strict=True))
    guards = program.graph_module.meta.get(GUARDS) or getattr(program, "_guards_code", ())
    ranges = {size: _allowed(bounds, guards) for size, bounds in program.range_constraints.items()}
    _require_dimensions(shapes, ranges)
    for guard in guards:
        _require_guard(guard, {node.name: shapes.get(node) for node in passed})
    return shapes


def _written(size: Any) -> int | str:
    return int(size) if is_static(size) else str(size)


def _require_dimensions(
    shapes: Mapping[Node, Shape], ranges: Mapping[Any, tuple[float, float]]
) -> None:
    dimensions = [
        (own.node.expr, size, f"dimension {axis} of '{node.name}'")
        for node, shape in shapes.items()
        for axis, (own, size) in enumerate(zip(node.meta["val"].shape, shape, strict=True))
        if not is_static(own)
    ]
    # Plain symbols first, since other dimensions follow from them.
    dimensions.sort(key=lambda row: (not row[0].is_Symbol, len(row[0].free_symbols)))
    values: dict[sympy.Symbol, sympy.Integer] = {}
    origins: dict[sympy.Symbol, str] = {}
    for expression, size, where in dimensions:
        stated = f"{where} is given as {size}"
        if (left := expression.xreplace(values)).free_symbols:
            symbol, value = _solved(left, size, stated)
            values[symbol], origins[symbol] = value, f"{where} is {size}"
        elif left != size:
            reasons = " and ".join(sorted(origins[each] for each in expression.free_symbols))
            raise Error(f"{stated}, but must be {left}: it is {expression}, and {reasons}")
        if (bounds := ranges.get(expression)) is not None:
            _require_within(size, *bounds, stated)


def _solved(expression: sympy.Expr, size: int, stated: str) -> tuple[sympy.Symbol, sympy.Integer]:
    """
    >>> _solved(2 * sympy.Symbol("s0") + 1, 7, "")
    (s0, 3)
    """
    symbol, *others = expression.free_symbols
    line = None if others else expression.as_poly(symbol)
    if line is None or line.degree() != 1:
        raise Error(f"{stated}, but is exported as {expression}, which no input's shape settles")
    slope, offset = line.all_coeffs()
    if not (value := (size - offset) / slope).is_Integer or value < 0:
        raise Error(f"{stated}, but must be {expression} for a whole {symbol}")
    return symbol, value


def _allowed(bounds: Any, guards: Sequence[str]) -> tuple[float, float]:
    """PyTorch writes a size that the user did not bound as 2 or more, and lets 0 and 1 through.

    Such a range has no end, unless a guard has given it one.
    """
    least, most = float(bounds.lower), float(bounds.upper)
    is_open = most == math.inf or any(re.search("[<>]", guard) for guard in guards)
    return 0 if least == 2 and is_open else least, most


def _require_within(size: int, least: float, most: float, stated: str) -> None:
    if not least <= size <= most:
        span = f"of {least:.0f} and more" if most == math.inf else f"from {least:.0f} to {most:.0f}"
        raise Error(f"{stated}, but the program is exported for sizes {span}")


# Guards are Python, such as `L['x'].size()[0] % 2 == 0`, and are read here without being run.

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    **{each.__name__: each for each in (abs, float, int, max, min, round)},
    **{f"math.{each.__name__}": each for each in (math.ceil, math.floor, math.sqrt, math.trunc)},
    "math.log2": math.log2,
    "torch._sym_sqrt": math.sqrt,
    "torch.sym_float": float,
    "torch.sym_max": max,
    "torch.sym_min": min,
}
_SIZE = re.compile(r"L((?:\[[^\[\]]+\]|\.\w+)+?)\.size\(\)\[(\d+)\]")


def _require_guard(guard: str, shapes: Mapping[str, Shape | None]) -> None:
    """`shapes` has every input of the user's, with None for one that is no tensor."""
    if re.search(r"\.(stride|storage_offset)\(", guard):  # A binary's arguments have no layout.
        return
    sizes = {}

    def size(match: re.Match[str]) -> str:
        name = _input_at(match[1], list(shapes))
        sizes[f"{name}.shape[{match[2]}]"] = value = (shapes[name] or ())[int(match[2])]
        return str(value)

    try:
        holds = _value(ast.parse(_SIZE.sub(size, guard), mode="eval").body)
    except ZeroDivisionError:
        holds = False
    except (ArithmeticError, LookupError, RecursionError, SyntaxError, TypeError, ValueError):
        raise Error(
            f"the export holds only if {guard[:200]}, which tcomp cannot tell; "
            "export the program at the shapes that you need"
        ) from None
    if not holds:
        rule = _SIZE.sub(lambda m: f"{_input_at(m[1], list(shapes))}.shape[{m[2]}]", guard)
        given = " and ".join(f"{name} is {value}" for name, value in sizes.items())
        raise Error(f"the export holds only if {rule}, but {given}")


def _input_at(path: str, names: list[str]) -> str:
    """An export names each input for its path among the arguments.

    >>> _input_at("['batch']['IDs']", ["x", "batch_ids"]), _input_at("['flat_args'][0]", ["x"])
    ('batch_ids', 'x')
    """
    first, *rest = (key.strip("'\"") for key in re.findall(r"(?<=\[)[^\]]+|(?<=\.)\w+", path))
    if first == "flat_args":
        return names[int(rest[0])]
    for keys in ([first, *rest], rest):  # A name leaves out `**kwargs`.
        if (name := re.sub(r"[^a-z0-9]", "_", "_".join(keys).lower())) in names:
            return name
    raise KeyError(path)


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(int() | float() as value):
            return value
        case ast.UnaryOp(op, operand):
            return _FUNCTIONS[type(op)](_value(operand))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return _FUNCTIONS[type(op)](_value(left), _value(right))
        case ast.BoolOp(op, operands):
            return (all if isinstance(op, ast.And) else any)(map(_value, operands))
        case ast.IfExp(test, body, otherwise):
            return _value(body if _value(test) else otherwise)
        case ast.Call(function, operands, []):
            return _FUNCTIONS[ast.unparse(function)](*map(_value, operands))
    raise ValueError(node)
