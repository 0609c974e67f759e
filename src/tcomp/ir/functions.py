"""A module's functions, and which of them are programs."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Operation

NAME = "ttir.name"
"""The attribute that names an argument or a result."""


def functions(root: Operation) -> Iterator[FuncOp]:
    """Every function with a body, in file order, however deep in modules."""
    for region in root.regions:
        for op in list(region.ops):
            if not isinstance(op, FuncOp):
                yield from functions(op)
            elif not op.is_declaration:
                yield op


def is_public(function: FuncOp) -> bool:
    return function.sym_visibility is None or function.sym_visibility.data == "public"


def programs(module: ModuleOp) -> list[FuncOp]:
    return [function for function in functions(module) if is_public(function)]


def siblings(function: FuncOp) -> dict[str, FuncOp]:
    """The functions that `function` can call, by name."""
    assert function.parent is not None
    return {op.sym_name.data: op for op in function.parent.ops if isinstance(op, FuncOp)}


def return_of(function: FuncOp) -> ReturnOp:
    terminator = function.get_return_op()
    assert terminator is not None
    return terminator


def argument_attribute(function: FuncOp, index: int, key: str) -> Attribute | None:
    return function.arg_attrs.data[index].data.get(key) if function.arg_attrs else None


def input_names(function: FuncOp) -> list[str]:
    return _names(function.arg_attrs, len(function.args), "arg")


def output_names(function: FuncOp) -> list[str]:
    return _names(function.res_attrs, len(function.function_type.outputs), "out")


def _names(attributes: ArrayAttr[DictionaryAttr] | None, count: int, stem: str) -> list[str]:
    given: Sequence[Attribute | None] = (
        [entry.data.get(NAME) for entry in attributes] if attributes else [None] * count
    )
    names = [
        name.data if isinstance(name, StringAttr) and name.data else f"{stem}{i}"
        for i, name in enumerate(given)
    ]
    # Files address arrays by name, so if names repeat, positions serve for all.
    return names if len(set(names)) == count else [f"{stem}{i}" for i in range(count)]
