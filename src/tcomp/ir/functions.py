"""A module's functions, and which of them are programs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    LocationAttr,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import OpTrait

from tcomp.ir.types import is_memref

NAME = "ttir.name"
"""The attribute that names an argument or a result."""
METADATA = "tcomp.metadata"
"""On a module, a dictionary that its binary carries."""

Marks = Mapping[str, Attribute]
"""The attributes of an argument or a result."""
_Entries = ArrayAttr[DictionaryAttr] | None


def functions(root: Operation) -> Iterator[FuncOp]:
    """Every function with a body, in file order, however deep in modules."""
    for block in (block for region in root.regions for block in region.blocks):
        for op in list(block.ops):
            if isinstance(op, FuncOp) and not op.is_declaration:
                yield op
            elif op.regions and not op.results:  # What gives a value, as a core does, holds none.
                yield from functions(op)


def outline(root: Operation) -> Iterator[Operation]:
    """The ops outside functions, and the functions themselves."""
    for op in (op for region in root.regions for block in region.blocks for op in block.ops):
        yield op
        if not isinstance(op, FuncOp):
            yield from outline(op)


class HoldsNoPrograms(OpTrait):
    """For a module whose functions, though public, are only called by those of another."""


def is_hoisted(call: CallOp) -> bool:
    """Whether tt-mlir has moved the callee's body to such a module."""
    return call.callee.string_value().startswith(("hoisted_", "cpu_hoisted_")) or any(
        "hoist" in key for key in call.attributes
    )


def is_public(function: FuncOp) -> bool:
    return function.sym_visibility is None or function.sym_visibility.data == "public"


def programs(module: ModuleOp) -> list[FuncOp]:
    others = {f for op in outline(module) if op.has_trait(HoldsNoPrograms) for f in functions(op)}
    return [each for each in functions(module) if is_public(each) and each not in others]


def siblings(function: FuncOp) -> dict[str, FuncOp]:
    """The functions that `function` can call, by name."""
    assert function.parent is not None
    return {op.sym_name.data: op for op in function.parent.ops if isinstance(op, FuncOp)}


def add_function(caller: FuncOp, stem: str, body: Block, location: LocationAttr) -> FuncOp:
    """A private function before `caller`, named for it. `body` ends in its return."""
    taken, names = siblings(caller), (f"{caller.sym_name.data}_{stem}_{n}" for n in count())
    assert body.last_op is not None
    signature = body.arg_types, body.last_op.operand_types
    function = FuncOp(next(n for n in names if n not in taken), signature, Region(body), "private")
    function.location = body.last_op.location = location
    Rewriter.insert_op(function, InsertPoint.before(caller))
    return function


def return_of(function: FuncOp) -> ReturnOp:
    terminator = function.get_return_op()
    assert terminator is not None
    return terminator


def outputs_of(function: FuncOp) -> list[SSAValue]:
    """What a program gives: the values it returns, then the final contents of its memrefs."""
    returned = done.operands if (done := function.get_return_op()) else ()
    return [*returned, *filter(is_memref, function.args)]


def cone(
    function: FuncOp, values: Sequence[SSAValue], without: Collection[Operation] = ()
) -> list[Operation]:
    """The ops that `values` depend on, in order, if those `without` were given."""
    needed, found = set(values), []
    for op in reversed(function.body.block.ops):
        if not needed.isdisjoint(op.results) and op not in without:
            found.append(op)
            needed.update(op.operands)
    return found[::-1]


def function_named(reference: SymbolRefAttr, user: Operation) -> FuncOp | None:
    caller = user.parent_op()
    while caller is not None and not isinstance(caller, FuncOp):
        caller = caller.parent_op()
    return None if caller is None else siblings(caller).get(reference.string_value())


def functions_named_by(op: Operation, key: str | None = None) -> list[FuncOp]:
    """The functions that the op's properties, or just one, refer to, such as a loop's body."""
    values = op.properties.values() if key is None else [op.properties[key]]
    flat = (item for value in values for item in (value if type(value) is ArrayAttr else [value]))
    named = (function_named(item, op) for item in flat if type(item) is SymbolRefAttr)
    return [function for function in named if function is not None]


def argument_attribute(function: FuncOp, index: int, key: str) -> Attribute | None:
    return argument_marks(function, index).get(key)


def argument_marks(function: FuncOp, index: int) -> Marks:
    return _marks(function.arg_attrs, index)


def result_marks(function: FuncOp, index: int) -> Marks:
    return _marks(function.res_attrs, index)


def _marks(entries: _Entries, index: int) -> Marks:
    return entries.data[index].data if entries and index < len(entries) else {}


def mark_argument(function: FuncOp, index: int, marks: Mapping[str, Attribute | None]) -> None:
    """None takes a mark away."""
    function.arg_attrs = _marked(function.arg_attrs, len(function.args), index, marks)


def mark_result(function: FuncOp, index: int, marks: Mapping[str, Attribute | None]) -> None:
    count = len(return_of(function).operands)
    function.res_attrs = _marked(function.res_attrs, count, index, marks)


def _marked(
    given: _Entries, count: int, index: int, marks: Mapping[str, Attribute | None]
) -> _Entries:
    entries = list(given or ())
    entries += [DictionaryAttr({})] * (count - len(entries))
    merged = {**entries[index].data, **marks}
    entries[index] = DictionaryAttr({k: v for k, v in merged.items() if v is not None})
    return ArrayAttr(entries)


def input_names(function: FuncOp) -> list[str]:
    return _names(function.arg_attrs, len(function.args), "arg")


def output_names(function: FuncOp) -> list[str]:
    return _names(function.res_attrs, len(outputs_of(function)), "out")


def _names(attributes: ArrayAttr[DictionaryAttr] | None, count: int, stem: str) -> list[str]:
    given: list[Attribute | None] = [entry.data.get(NAME) for entry in attributes or ()]
    given += [None] * (count - len(given))
    names = [
        name.data if isinstance(name, StringAttr) and name.data else f"{stem}{i}"
        for i, name in enumerate(given)
    ]
    # Files address arrays by name, so if names repeat, positions serve for all.
    return names if len(set(names)) == count else [f"{stem}{i}" for i in range(count)]
