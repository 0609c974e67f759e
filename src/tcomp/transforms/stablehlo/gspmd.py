"""GSPMD's `mhlo.sharding` strings, as Shardy's shardings on meshes of their own.

    {devices=[4,1,2]<=[2,4]T(1,0) last_tile_dim_replicate}

is the ids 0 to 7 as a 2x4 array, transposed, and reshaped to 4x1x2: the rows of a matrix are in 4
pieces, its columns are whole, and 2 devices hold each piece.
"""

import math
import re
from collections.abc import Collection

import numpy as np

from tcomp.core import limits
from tcomp.core.dtypes import Shape
from tcomp.core.errors import Error
from tcomp.dialects.stablehlo import DeviceMesh, DimensionSharding, MeshAxis, TensorSharding

MANUAL = "<manual>"
"""The name of the axis along which devices run a manual computation."""

_LIST = r"\d{1,9}(?:,\d{1,9})*"
_TILED = re.compile(
    rf"devices=\[(?P<shape>{_LIST})\]"
    rf"(?:<=\[(?P<iota>{_LIST})\](?:T\((?P<order>{_LIST})\))?|(?P<ids>{_LIST}))"
    r"(?:(?P<copied>last_tile_dim_replicate)|last_tile_dims=\{(?P<roles>[a-z,]+)\})?"
)
_MAXIMAL = re.compile(r"maximaldevice=(\d{1,9})")
_ENTRY = re.compile(r"\{((?:[^{}]|\{[^{}]*\})*)\}")
_ASIDE = re.compile(r'metadata=\{(?:[^{}"]|"[^"]*"|\{[^{}]*\})*\}|/\*.*?\*/|shard_(as|like) \d+|\s')


def parse(text: str, open_dims: Collection[int] = ()) -> list[TensorSharding | None]:
    """One, or those of a tuple. None is for `{unknown}` and `{manual}`, which ask for nothing.

    >>> print(*parse("{{devices=[2,1,2]0,2,1,3 last_tile_dim_replicate}, {manual}}"))
    <mesh<["0"=2, "1"=1, "replicated"=2], device_ids=[0, 2, 1, 3]>, [{"0"}, {"1"}]> None
    """
    bare = _ASIDE.sub("", text)
    bare = bare[1:-1] if bare.startswith("{{") else bare
    entries = _ENTRY.findall(bare)
    try:
        if ",".join(f"{{{entry}}}" for entry in entries) != bare:
            raise ValueError
        return [_sharding(entry, open_dims) for entry in entries]
    except ValueError:
        raise Error(f"cannot read the sharding {text[:200]!r}") from None


def _sharding(text: str, open_dims: Collection[int]) -> TensorSharding | None:
    if text in ("", "unknown", "manual"):
        return None
    if text in ("replicated", "unreduced"):
        return TensorSharding(DeviceMesh())
    if lone := _MAXIMAL.fullmatch(text):
        return TensorSharding(DeviceMesh(device_ids=(int(lone[1]),)))
    if not (tiled := _TILED.fullmatch(text)):
        raise ValueError
    shape = _numbers(tiled["shape"])
    roles = tiled["roles"].split(",") if tiled["roles"] else ["replicated"] * bool(tiled["copied"])
    if (rank := len(shape) - len(roles)) < 0 or not {*roles} <= {
        "manual",
        "replicated",
        "unreduced",
    }:
        raise ValueError
    mesh = DeviceMesh(
        (*map(str, range(rank)), *(MANUAL if x == "manual" else x for x in roles)),
        shape,
        _ids(tiled),
    )
    mesh.verify()
    dims = tuple(DimensionSharding((MeshAxis(str(i)),), i in open_dims) for i in range(rank))
    return TensorSharding(mesh, dims, (), tuple(MeshAxis(x) for x in roles if x == "unreduced"))


def _ids(tiled: re.Match[str]) -> Shape:
    if tiled["ids"]:
        return _numbers(tiled["ids"])
    shape = _numbers(tiled["iota"])
    if not 0 < math.prod(shape) <= limits.CHIPS:
        raise Error(f"a mesh has 1 to {limits.CHIPS} devices, got {math.prod(shape):,}")
    order = _numbers(tiled["order"]) if tiled["order"] else None
    return tuple(np.arange(math.prod(shape)).reshape(shape).transpose(order).ravel().tolist())


def _numbers(text: str) -> Shape:
    return tuple(map(int, text.split(",")))
