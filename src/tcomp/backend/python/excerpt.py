"""The part of `support`, `tcomp.scalar` and the runtime's kernels that a script uses, as text."""

import ast
import builtins
import re
import symtable
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from tcomp.scalar import primitives

_MODULES = (
    *(f"backend/python/support/{name}.py" for name in ("tensors", "device", "state")),
    *(f"backend/python/support/{name}.py" for name in ("mesh", "collectives")),
    *(f"scalar/{name}.py" for name in ("arrays", "special", "formulas")),
    "backend/python/support/host.py",
    "targets/ttnn/window.py",
    *(f"runtime/kernels/{name}.py" for name in ("kernel", "movement", "indexing", "reduction")),
    *(f"runtime/kernels/{name}.py" for name in ("contraction", "attention", "window")),
    *(f"runtime/kernels/host/{name}.py" for name in ("numerics", "reduction", "indexing")),
    "runtime/kernels/host/control.py",
    "backend/python/support/frame.py",
)
_RUNTIME_ONLY = ("kernels", "stored_as")
"""Each module's registry, and what `support` has a stand-in for."""
_REGISTERS = re.compile(r"kernels\.add\((?!.*binds=True)")
_PRIMITIVE = re.compile(r"\bm\.(\w+)(?=\()")


class _Import(NamedTuple):
    module: str
    member: str | None = None
    alias: str | None = None


_ALWAYS_THERE = {
    "bfloat16": _Import("ml_dtypes", "bfloat16"),
    "cache": _Import("functools", "cache"),
    "partial": _Import("functools", "partial"),
    "ttnn": _Import("ttnn"),
}
"""For generated code; the modules' own imports are added to these."""


class Excerpt(NamedTuple):
    imports: str
    definitions: list[str]


class Kernel(NamedTuple):
    function: str
    keywords: list[str]


class _Index(NamedTuple):
    imports: dict[str, _Import]
    definitions: dict[str, str]
    kernels: dict[str, Kernel]


def kernel_for(op_name: str) -> Kernel | None:
    """
    >>> kernel_for("ttnn.sum")
    Kernel(function='sum_', keywords=['keep_dim', 'dim_arg'])
    """
    return _index().kernels.get(op_name)


def excerpt_for(code: str) -> Excerpt:
    """What `code` names, and what that names in turn."""
    imports, definitions, _ = _index()
    needed: set[str] = set()
    unread = [script := _scope(code)]
    while unread:
        found = set(_globals(unread.pop())) - needed
        needed |= found
        unread += [_scope(definitions[name]) for name in found & definitions.keys()]
    own = {symbol.get_name() for symbol in script.get_symbols() if symbol.is_assigned()}
    undefined = needed - {*own, *definitions, *imports, *vars(builtins), "__file__"}
    assert not undefined, f"the script would use {', '.join(sorted(undefined))} undefined"
    return Excerpt(
        _import_lines([imports[name] for name in sorted(needed & imports.keys())]),
        [text for name, text in definitions.items() if name in needed],
    )


def _scope(code: str) -> symtable.SymbolTable:
    return symtable.symtable(code, "<script>", "exec")


def _globals(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
    for inner in scope.get_children():
        yield from _globals(inner)


@cache
def _index() -> _Index:
    imports, definitions, kernels = index = _Index(dict(_ALWAYS_THERE), {}, {})
    for module in _MODULES:
        source = files("tcomp").joinpath(module).read_text("utf-8")
        for node in ast.parse(source).body:
            match node:
                case ast.Import(names=[ast.alias(name=name, asname=alias)]):
                    imports[alias or name] = _Import(name, alias=alias)
                case ast.ImportFrom(module=str(origin)) if not origin.startswith("tcomp"):
                    imports.update({each.name: _Import(origin, each.name) for each in node.names})
                case (
                    ast.FunctionDef(name=name)
                    | ast.ClassDef(name=name)
                    | ast.Assign(targets=[ast.Name(id=name)])
                ) if not (name in _RUNTIME_ONLY and module.startswith("runtime")):
                    assert name not in definitions, f"{name} is defined twice"
                    lines = source.splitlines()[_first_line(node, module) - 1 : node.end_lineno]
                    definitions[name] = _PRIMITIVE.sub(_in_scripts, "\n".join(lines))
            if isinstance(node, ast.FunctionDef):
                dialect = "host" if "/host/" in module else "ttnn"
                kernel = Kernel(node.name, [keyword.arg for keyword in node.args.kwonlyargs])
                kernels |= {f"{dialect}.{op}": kernel for op in _ops_of(node)}
    return index


def _first_line(node: ast.stmt, module: str) -> int:
    """A kernel's decorators only register it, so they stay behind."""
    if isinstance(node, ast.FunctionDef) and node.decorator_list and "/support/" in module:
        return node.decorator_list[0].lineno
    return node.lineno


def _ops_of(function: ast.FunctionDef) -> Iterator[str]:
    """Those that it runs, by its `@kernels.add(...)`. One that binds needs the runtime."""
    for decorator in function.decorator_list:
        if isinstance(decorator, ast.Call) and _REGISTERS.match(ast.unparse(decorator)):
            yield from map(ast.literal_eval, decorator.args)


def _in_scripts(primitive: re.Match[str]) -> str:
    return str(vars(primitives)[primitive[1]].in_scripts)


def _import_lines(imports: list[_Import]) -> str:
    """The standard library's first, as isort has them."""
    members: dict[str, list[str]] = defaultdict(list)
    lines = []
    for module, member, alias in sorted(imports, key=lambda each: each.module):
        if member:
            members[module].append(member)
        else:
            lines.append((module, f"import {module} as {alias}" if alias else f"import {module}"))
    lines += [(name, f"from {name} import {', '.join(each)}") for name, each in members.items()]
    sections: dict[bool, list[str]] = {True: [], False: []}
    for module, line in lines:
        sections[module.partition(".")[0] in sys.stdlib_module_names].append(line)
    return "\n\n".join("\n".join(section) for section in sections.values())
