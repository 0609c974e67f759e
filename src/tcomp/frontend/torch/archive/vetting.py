"""What a saved graph may say, so that neither loading nor running it runs code of its author's.

PyTorch looks a graph's ops up as Python attributes, evaluates its symbolic sizes, and pastes its
names into the Python that it generates. So every string must be a plain name, unless its field has
another rule here. That also holds for fields that a later PyTorch adds.
"""

import ast
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache
from typing import Any

import torch
from torch._export.serde import schema
from torch._export.serde.serialize import _SYM_OPS
from torch.utils._sympy import functions

from tcomp.core.errors import Error

_DEVICES = ("cpu", "cuda", "meta", "mps", "xpu")
_METADATA = ("stack_trace", "nn_module_stack", "torch_fn")
"""Of a node. The rest is dropped: `source_fn_stack` names attributes to look up."""

_REACH_OUTSIDE = ("aten::from_file", "aten::_print")
"""The only ops of the dispatcher's `aten` and `prims` that touch a file or a stream."""

_HIGHER_ORDER = {
    "torch.ops.higher_order.associative_scan": (0,),
    "torch.ops.higher_order.cond": (1, 2),
    "torch.ops.higher_order.map_impl": (0,),
    "torch.ops.higher_order.scan": (0,),
    "torch.ops.higher_order.while_loop": (0, 1),
    "torch.ops.higher_order.wrap_with_autocast": (4,),
    "torch.ops.higher_order.wrap_with_set_grad_enabled": (1,),
}
"""With the positions of the operands that each calls."""

_VMAP_AND_JVP = """
    lazy_load_decompositions _add_batch_dim _remove_batch_dim _vmap_increment_nesting
    _vmap_decrement_nesting _make_dual _unpack_dual _unwrap_for_grad _enter_dual_level
    _exit_dual_level _jvp_increment_nesting _jvp_decrement_nesting
""".split()  # noqa: SIM905
_FUNCTIONS = {
    *(f"{function.__module__}.{function.__name__}" for function in _SYM_OPS),
    *("math.ceil", "math.floor", "_operator.abs", "_operator.not_", "torch.sym_sum"),
    *(f"torch._functorch.predispatch.{name}" for name in _VMAP_AND_JVP),
}

_SYMPY = """
    Integer Rational Add Mul Pow Abs Max Min Mod floor ceiling Piecewise ExprCondPair And Or Not
    Eq Ne Equality Unequality LessThan GreaterThan StrictLessThan StrictGreaterThan
""".split()  # noqa: SIM905
_SYMBOLIC_FUNCTION = re.compile(
    "|".join([*_SYMPY, *functions.__all__, r"(OpaqueUnary|Bitwise)Fn_\w+"])
)
_SYMBOL = re.compile(r"(s|u|zf|zuf)[0-9]+|true|false|oo|int_oo")


def untrusted(reason: str) -> Error:
    return Error(
        f"{reason}, so loading this file could run code; if you trust it, load it in Python: "
        "tcomp.compile(torch.export.load(path))"
    )


def require_path(text: str) -> None:
    """Of a weight. Modules may have any names, and PyTorch puts the odd ones in double quotes."""
    if not text.isprintable() or re.search(r'["\\]|(^|\.)__[^.]*__($|\.)', text):
        raise untrusted(f"{text[:80]!r} is not a plain path of a weight")


def _require_name(text: str) -> None:
    if not re.fullmatch(r"(?!(self|torch|__\w+__)\Z)\w*", text, re.ASCII):
        raise untrusted(f"{text[:80]!r} is not a plain name")


def _require_device(text: str) -> None:
    if text not in _DEVICES:
        raise untrusted(f"the device {text[:80]!r} is none of {', '.join(_DEVICES)}")


def _inert(text: str) -> None:
    """PyTorch only stores it, or quotes it with `repr`."""


_RULES: dict[str, Callable[[str], None]] = {
    **dict.fromkeys(("parameter_name", "buffer_name", "tensor_constant_name"), require_path),
    **dict.fromkeys(("as_string", "as_strings", "torch_version", "range_constraints"), _inert),
    **dict.fromkeys(("in_spec", "out_spec"), _inert),  # `simplify_signature` wrote these.
    "opset_version": _inert,
    "type": _require_device,
}


def vet(part: Any, rule: Callable[[str], None] = _require_name) -> None:
    """Refuse this part of a serialized program, or leave it with only what is safe."""
    match part:
        case str():
            rule(part)
        case list() | dict():
            for item in [*part, *part.values()] if isinstance(part, dict) else part:
                vet(item, rule)
        case schema.Node():
            _vet_node(part)
        case schema.SymExpr():
            part.expr_str = _arithmetic(part.expr_str)
            vet(part.hint)
        case schema.CustomObjArgument():
            raise untrusted(f"the program uses an object of class {part.class_fqn!r:.80}")
        case schema.Argument() if str(part.type) in ("as_operator", "as_string_to_argument"):
            raise untrusted(f"an operand is not data, but {part.value!r:.80}")
        case _ if is_dataclass(part):
            if isinstance(part, schema.GraphModule):
                part.metadata = {}
            for field, value in vars(part).items():
                vet(value, _RULES.get(field, _require_name))


def _vet_node(node: schema.Node) -> None:
    operands = [each.arg for each in node.inputs]
    if node.target not in _tensor_ops():  # Whose schemas say where a string can go.
        if node.target not in _FUNCTIONS and node.target not in _HIGHER_ORDER:
            raise untrusted(f"the program calls {node.target!r:.80}, which is not a tensor op")
        vet([operand.value for operand in operands if operand.type.startswith("as_string")])
    for position in _HIGHER_ORDER.get(node.target, ()):
        is_keyword = (x.name and x.kind != schema.ArgumentKind.POSITIONAL for x in node.inputs)
        if any(is_keyword) or operands[position].type != "as_graph":
            raise untrusted(f"operand {position} of {node.target} is not a graph")
    node.metadata = {key: str(node.metadata[key]) for key in _METADATA if key in node.metadata}
    vet([each.name for each in node.inputs if each.name != "self"])
    vet(operands)
    vet([value for key, value in vars(node).items() if key not in ("target", "inputs", "metadata")])


@cache
def _tensor_ops() -> frozenset[str]:
    """The dispatcher's. TorchScript adds others under the same names, such as `aten.save`."""
    return frozenset(
        f"torch.ops.{name.replace('::', '.')}{'' if '.' in name else '.default'}"
        for name in torch._C._dispatch_get_all_op_names()
        if name.startswith(("aten::", "prims::")) and not name.startswith(_REACH_OUTSIDE)
    )


def _arithmetic(text: str) -> str:
    """A symbolic size, printed afresh so that sympy evaluates just what was read here.

    >>> _arithmetic("Mul(Integer(2), Symbol('u0', integer=True)) >= -s1  # Twice.")
    "Mul(Integer(2), Symbol('u0', integer=True)) >= -s1"
    """
    tree = ast.parse(text, mode="eval").body
    if not _is_arithmetic(tree):
        raise untrusted(f"the size {text[:80]!r} is not plain arithmetic")
    return ast.unparse(tree)


def _is_arithmetic(node: ast.expr) -> bool:
    """sympy evaluates a string wherever it expects a number, so only two classes may have one."""
    match node:
        case ast.Constant(value):
            return isinstance(value, int | float)
        case ast.Name(name):
            return bool(_SYMBOL.fullmatch(name))
        case ast.UnaryOp(operand=operand):
            return _is_arithmetic(operand)
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
            return _is_arithmetic(left) and _is_arithmetic(right)
        case ast.Call(ast.Name("Symbol" | "Float"), [ast.Constant(str(text))], options):
            is_plain = _SYMBOL.fullmatch(text) or re.fullmatch("[-+.e0-9]+", text)
            return bool(is_plain) and all(_is_arithmetic(option.value) for option in options)
        case ast.Call(ast.Name(name), operands, []):
            return bool(_SYMBOLIC_FUNCTION.fullmatch(name)) and all(map(_is_arithmetic, operands))
    return False
