"""Only `ir/` uses xDSL's private names, so a new xDSL can break nothing else unannounced."""

import ast
import re
from pathlib import Path

from xdsl.context import Context
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, Use
from xdsl.parser import Parser
from xdsl.printer import Printer

import tcomp

ROOT = Path(tcomp.__file__).parent
PRIVATE = {
    name
    for kind in (Block, BlockArgument, Context, Operation, OpResult, Parser, Printer, Region, Use)
    for base in kind.__mro__
    if base.__module__.startswith("xdsl")
    for name in (*vars(base), *vars(base).get("__annotations__", ()))
    if re.match("_[a-z]", name)
}
MENTION = re.compile(rf"\.({'|'.join(PRIVATE)})\b")


def borrowed(sources):
    """The private names that the sources use, less those that they give to something of theirs."""
    used, own = set(), set()
    for source in filter(MENTION.search, sources):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef):
                own.add(node.name)
            elif isinstance(node, ast.Attribute):
                defines = isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self"
                (own if defines else used).add(node.attr)
    return (used - own) & PRIVATE


def test_only_ir_uses_private_names():
    by_package = {
        path.name: borrowed(
            file.read_text() for file in (*path.rglob("*.py"), path) if file.is_file()
        )
        for path in ROOT.iterdir()
        if path.name != "__pycache__"
    }
    assert {"_operands", "_next_op", "_current_token"} <= by_package.pop("ir")
    assert {package: names for package, names in by_package.items() if names} == {}
