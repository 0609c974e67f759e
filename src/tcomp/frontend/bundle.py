"""Several sources as one module, whose programs share their weights and their state."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation

from tcomp.core.errors import Error, plural
from tcomp.ir.dense import DenseAttr
from tcomp.ir.functions import programs, siblings
from tcomp.ir.locations import location_of
from tcomp.ir.state import states
from tcomp.ir.walk import walk


def require_names(sources: Mapping[Any, Any]) -> None:
    if not sources:
        raise Error("a dict of sources needs at least one")
    for name in sources:
        if not (isinstance(name, str) and name):
            raise Error(f"each key of a dict of sources is the name of a program, got {name!r}")


def state_names(modules: Mapping[str, ModuleOp]) -> set[str]:
    return {state.name for name in modules for state in states(_program(name, modules[name]))}


def joined(modules: Mapping[str, ModuleOp]) -> ModuleOp:
    """Takes the modules apart. Each has one program, which gets its key for a name."""
    chosen = {name: _program(name, module) for name, module in modules.items()}
    whole, taken = ModuleOp([]), set(modules)
    whole.location = next(iter(modules.values())).location
    for name, module in modules.items():
        _rename(chosen[name], name, taken)
        if module.attributes or not all(isinstance(op, FuncOp) for op in module.ops):
            whole.body.block.add_op(module)  # Its meshes, devices and the like stay its own.
        else:
            whole.body.block.add_ops(list(map(module.body.block.detach_op, list(module.ops))))
    _share_constants(whole)
    return whole


def _share_constants(module: ModuleOp) -> None:
    """Equal ones become one object, so that what a pass makes of it serves every program."""
    firsts: dict[DenseAttr, DenseAttr] = {}
    for op in walk(module):
        if isinstance(value := op.properties.get("value"), DenseAttr):
            op.properties["value"] = firsts.setdefault(value, value)


def _program(name: str, module: ModuleOp) -> FuncOp:
    if len(found := programs(module)) != 1:
        message = f"each source in a dict is one program, and {name} has"
        raise Error(f"{message} {plural(len(found), 'public function')}", location_of(module))
    return found[0]


def _rename(program: FuncOp, name: str, taken: set[str]) -> None:
    """The functions beside it give way to the names that are `taken`, and then take their own."""
    functions, renamed = siblings(program), {program.sym_name.data: name}
    for old in functions:
        if old not in renamed and old in taken:
            choices = (f"{old}_{n}" for n in count())
            renamed[old] = next(new for new in choices if new not in taken and new not in functions)
        taken.add(renamed.get(old, old))
    for old, function in functions.items():
        function.sym_name = StringAttr(renamed.get(old, old))
        for op in function.walk():
            _redirect(op, renamed)


def _redirect(op: Operation, renamed: Mapping[str, str]) -> None:
    def redirected(value: Attribute) -> Attribute:
        if type(value) is SymbolRefAttr and value.string_value() in renamed:
            return SymbolRefAttr(renamed[value.string_value()])
        if type(value) is ArrayAttr and any(type(item) is SymbolRefAttr for item in value):
            return ArrayAttr(map(redirected, value))
        return value

    for table in (op.properties, op.attributes):
        table.update({key: redirected(value) for key, value in table.items()})
