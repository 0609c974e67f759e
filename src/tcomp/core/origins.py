"""The module that an op belongs to, from what each framework writes of it, as PyTorch spells it."""

import re
from functools import lru_cache
from typing import NamedTuple

_PLACE = re.compile(r"(?:(.*?) at )?(.+:\d+:\d+)", re.DOTALL)
_TT_XLA = re.compile(
    r"(?:-?\d+\|)?(?:(?:.*\|)?\w+\[([^|]*)\]\|)?([^|]+?)(?::\d+)?\|[^|]*\|(-?\d+)\|[^|]*"
)
_NUMBERED_OP = re.compile(r"[a-z_-]+\d*\.\d+(_\w*)?|[a-z_]+_\d+(_\w*)?")
"""As XLA and tt-mlir name an instruction: `add.367`, `gather.53_permuteOutput`, `softmax_7`."""
_PATH = re.compile(r"[\w-]+(\.[\w-]+)*")
_NOT_A_SCOPE = re.compile(
    r"while|body|cond|scan|closed_call|checkpoint|remat\w*|shard_map|branch_\d+_fun|custom_.*|.*->.*|"
)
_JAX_CALL = re.compile(r"\b(p?jit|pmap|xla_pmap)\([^()]*\)")


class Origin(NamedTuple):
    module: str
    name: str
    """What the source calls the op, if that says no module."""
    place: str
    """The line of Python that it was traced from."""


@lru_cache(maxsize=16384)
def read_origin(origin: str, is_text: bool) -> Origin:
    """`layers.0` is a module in PyTorch, but in MLIR's text `add.0` is only an instruction.

    >>> read_origin("jit(f)/Encoder/layers_0/jit(relu)/max at net.py:8:3", True)
    Origin(module='Encoder.layers_0', name='', place='net.py:8:3')
    >>> read_origin("Net[net]|Linear[net.layers[9].fc]|net.py:40|forward|42|aten__mm", True)
    Origin(module='net.layers.9.fc', name='', place='net.py:42')
    >>> read_origin("add.367", True).module, read_origin("features.3", False).module
    ('', 'features.3')
    """
    name, place = origin, ""
    if found := _PLACE.fullmatch(origin):
        name, place = found[1] or "", found[2]
    if "|" in name:
        if not (found := _TT_XLA.fullmatch(name)):
            return Origin("", "" if name.startswith("unknown|") else name, place)
        line = "" if found[2] == "unknown" else f"{found[2]}:{found[3]}"
        return Origin(module_path(found[1] or ""), "", line or place)
    if "/" in name:
        return Origin(_scopes(name), "", place)
    path = module_path(name)
    # JAX names an op that has no scope by its primitive alone.
    is_op = _NUMBERED_OP.fullmatch(name) or (place and "." not in path)
    if is_text and (is_op or not _PATH.fullmatch(path)):
        return Origin("", name, place)
    return Origin(path if is_text else name, "", place)


def _scopes(name: str) -> str:
    """Without the op at the end, and the transformations and control flow on the way.

    >>> _scopes("jit(f)/transpose(jvp(head))/while/body/mul"), _scopes("/layers.0/fc/MatMul")
    ('head', 'layers.0.fc')
    """
    *scopes, _ = re.sub(r"\w+\(|\)", "", _JAX_CALL.sub("", name)).split("/")
    return ".".join(scope for scope in scopes if not _NOT_A_SCOPE.fullmatch(scope))


def module_path(name: str) -> str:
    """A weight's name, with dots. Dynamo flattens one, and only its numbers still show the joints.

    >>> module_path("params['layers'][0]['w']")
    'params.layers.0.w'
    >>> module_path("getattr_l__self___encoder_stages_2_layer___0___norm_running_var")
    'encoder_stages.2.layer.0.norm.running_var'
    >>> module_path("model.lm_head.parametrizations.weight.original")
    'model.lm_head.weight'
    """
    if flat := re.fullmatch(r"(?:getattr_)*[lL]__self___(.+)", name):
        name = re.sub(r"_+(\d+)(?=_|$)_*", r".\1.", flat[1].replace("__modules__", "_"))
        name = re.sub(r"[._](weight|bias|running_mean|running_var)$", r".\1", name).rstrip(".")
    name = re.sub(r"\.parametrizations(\.\w+)\.original$", r"\1", name)
    return re.sub(r"""\[['"]?([^][]*?)['"]?\]""", r".\1", name).lstrip(".")
