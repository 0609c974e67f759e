"""Where in the user's Python a node came from."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import torch
from torch.fx import Node

from tcomp.core.errors import Location

_FRAME = re.compile(r'^\s*File "(.+)", line (\d+)', re.MULTILINE)

# A file that was exported elsewhere names that machine's copy of PyTorch.
_NOT_THE_USERS = re.compile(
    rf"^<|^{re.escape(str(Path(torch.__file__).parent))}[\\/]|-packages[\\/]torch[\\/]"
)


def place_of(node: Node, whole: Location) -> Location:
    """The innermost line outside PyTorch, with the path of the module that ran it as origin."""
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    origin = modules[-1] if modules else ""
    line = _users_line(node.meta.get("stack_trace") or "")
    return Location(*line, 1, origin) if line else replace(whole, origin=origin)


@lru_cache(maxsize=1024)
def _users_line(stack_trace: str) -> tuple[str, int] | None:
    for file, line in reversed(_FRAME.findall(stack_trace)):
        if not _NOT_THE_USERS.search(file) or file in ("<string>", "<stdin>"):
            return file, int(line)
    return None
