"""How a saved program is called, restated in tuples and dicts.

A file describes its arguments and results as trees of classes, enums and factories, which PyTorch
imports by name. tcomp needs only the order of the arguments, and the names of the results.
"""

import json
from collections.abc import Mapping
from typing import Any

from torch._export.serde import schema
from torch.utils import _pytree as pytree


def simplify_signature(module: schema.GraphModule) -> None:
    """Afterwards each input is a positional argument, and no submodule has a signature."""
    _, tree = json.loads(module.module_call_graph[0].signature.out_spec)
    fields = {name: kind.field_names for name, kind in module.treespec_namedtuple_fields.items()}
    names = [
        spec.value.name if spec.type == "constant_input" else _name_of(spec.value.arg)
        for spec in module.signature.input_specs
        if spec.type in ("user_input", "constant_input")
    ]
    names = [name or f"arg{i}" for i, name in enumerate(names)]
    in_spec, out_spec = _spec(((0,) * len(names), {})), _spec(_example(tree, fields))
    signature = schema.ModuleCallSignature([], [], in_spec, out_spec, names)
    module.module_call_graph = [schema.ModuleCallEntry("", signature)]
    module.treespec_namedtuple_fields = {}


def _spec(example: Any) -> Any:
    return pytree.treespec_dumps(pytree.tree_structure(example))


def _name_of(argument: schema.Argument) -> str | None:
    return getattr(argument.value, "name", None)


def _example(tree: Mapping[str, Any], fields: Mapping[str, list[str]]) -> Any:
    """A value of the tree's shape, with a dict for whatever names its parts.

    >>> leaf = {"type": None, "context": None, "children_spec": []}
    >>> _example({"type": "a.Output", "context": '["logits"]', "children_spec": [leaf]}, {})
    {'logits': 0}
    """
    if tree["type"] is None:
        return 0
    children = [_example(child, fields) for child in tree["children_spec"]]
    keys = _keys(tree["context"], fields)
    return dict(zip(keys, children, strict=True)) if len(keys) == len(children) else tuple(children)


def _keys(context: Any, fields: Mapping[str, list[str]]) -> list[str | int]:
    """Distinct ones, or none if the context is not known to list them."""
    if isinstance(context, str):
        try:
            context = fields.get(context) or json.loads(context)
        except ValueError:  # A class may write its context as it likes.
            return []
    match context:
        case {"dict_context": list(keys)}:  # A defaultdict.
            pass
        case [list(keys), list()]:  # A dataclass: the fields with a value, and those without.
            pass
        case list(keys):
            pass
        case _:
            return []
    keys = [key.get("name") if isinstance(key, dict) else key for key in keys]  # Of an enum.
    return list(dict.fromkeys(keys)) if all(isinstance(key, str | int) for key in keys) else []
