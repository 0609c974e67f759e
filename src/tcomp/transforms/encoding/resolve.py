"""Replace each encoding with the explicit layout that it has on a target.

Guarantees: the same values. Each function's arguments then show the shapes they are passed in.

    tensor<100x40xf32, #encoding<operand_index = 0, ...>>
        ->      tensor<100x40xf32, #layout<innerTileSizes = [128, 16], swizzle = ...>>
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.errors import Error, located
from tcomp.dialects import linalg
from tcomp.dialects.encoding import (
    EncodingAttr,
    LayoutAttr,
    Recoding,
    Use,
    encoding_of,
    with_encoding,
)
from tcomp.dialects.linalg import Axes, Roles
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import retype
from tcomp.ir.types import spec_of
from tcomp.ir.verify import error_at
from tcomp.layout.swizzle import Packing
from tcomp.targets.gpu import DEFAULT, GPU, gpu_named
from tcomp.targets.mma import TiledMMA
from tcomp.transforms.encoding.tiles import Tiles, tallest_products

_TAKE_ENCODINGS = (linalg.Structured, linalg.EmptyOp, Recoding, CallOp, ReturnOp)
_MOST_LOOPS = 24
"""Tiling multiplies a matmul's axes, and numpy has room for only so many."""
_PARAMETERS = {
    "register_bits": "vgpr_space_bits",
    "shared_bytes": "max_workgroup_memory_bytes",
    "load_bits": "max_load_instruction_bits",
    "simds": "simds_per_wgp",
}


class ResolveEncodings(Pass):
    name = "iree-stream-specialize-encodings"

    target: str = DEFAULT

    def run(self, module: ModuleOp) -> None:
        check_encoded_ops(module)
        tallest = tallest_products(module)
        for function in functions(module):
            tiles = Tiles(gpu_for(function, self.target), tallest)
            results = (result for op in function.body.block.ops for result in op.results)
            for value in (*function.args, *results):
                if isinstance(encoding_of(value), EncodingAttr):
                    with located(location_of(function)):
                        layout = LayoutAttr.of(packing_of(value, tiles))
                    retype(value, with_encoding(value.type, layout))
            function.update_function_type()


def has_encoding(op: Operation) -> bool:
    return any(map(encoding_of, (*op.operands, *op.results)))


def check_encoded_ops(module: ModuleOp) -> None:
    for function in functions(module):
        for op in filter(has_encoding, function.walk()):
            if not isinstance(op, _TAKE_ENCODINGS) or op.parent_op() is not function:
                raise error_at(op, "cannot take an encoded tensor here; unset its encoding first")


def described_gpu(op: Operation) -> GPU | None:
    """The `#iree_gpu.target` in the nearest `hal.executable.target`. We keep that as text."""
    text = str(op.attributes.get("hal.executable.target", ""))
    if not (arch := re.search(r'#iree_gpu\.target<\s*arch\s*=\s*"(\w+)"', text)):
        return described_gpu(parent) if (parent := op.parent_op()) else None
    found = {
        name: re.search(rf"{key}\s*=\s*0*([1-9]\d*)", text) for name, key in _PARAMETERS.items()
    }
    figures = {name: int(match[1]) for name, match in found.items() if match}
    listed = re.search(r"\bmma\s*=\s*\[(.*?)\]", text, re.DOTALL)
    if listed is None or len(figures) < len(_PARAMETERS):  # As in IREE, nothing is then tiled.
        return GPU(arch[1], (), 0)
    return GPU(arch[1], tuple(re.findall(r"<\s*(\w+)\s*>", listed[1])), **figures)


def gpu_for(function: FuncOp, target: str) -> GPU:
    default = gpu_named(target)  # An unknown name is refused even where it goes unused.
    return described_gpu(function) or default


def is_tileable(op: linalg.Structured) -> bool:
    """Whether it is a product of matrices, or of batches of them."""
    if (roles := linalg.roles_of(op)) is None or not (roles.m and roles.n):
        return False
    if not all(loops := op.loops()) or len(loops) > _MOST_LOOPS:
        return False
    return all(None not in (linalg.axes_of(affine) or ()) for affine in op.maps())


@lru_cache(maxsize=1024)
def operand_packing(mma: TiledMMA, operand: int, roles: Roles, axes: Axes) -> Packing:
    """For a tensor whose axes are these loops. Of several loops in one role, the last is tiled."""
    m, n, k = (loops[-1] if loops else None for loops in roles[1:])
    tiled: Sequence[int | None] = ((m, k), (n, k), (m, n))[operand]
    return mma.packing(operand).select(
        [tiled.index(loop) if loop is not None and loop in tiled else None for loop in axes]
    )


def packing_of(value: SSAValue, tiles: Tiles) -> Packing:
    """How a tensor is stored. With no instruction for its matmul, that is as it is."""
    encoding, rank = encoding_of(value), len(linalg.extents(value))
    if isinstance(encoding, LayoutAttr):
        return encoding.packing(rank)
    if not isinstance(encoding, EncodingAttr) or not (mma := tiles.of(use := encoding.data)):
        return Packing.plain(rank)
    roles = Roles.of([chain[0] for chain in use.user_indexing_maps])
    assert roles is not None
    chain = use.user_indexing_maps[use.operand_index]
    loops: Axes = tuple(range(chain[0].num_dims))
    for axes in map(linalg.axes_of, chain):
        if axes is None:
            return Packing.plain(rank)
        loops = tuple(None if axis is None else loops[axis] for axis in axes)
    return _for_bitcast(operand_packing(mma, use.operand_index, roles, loops), use, value)


def _for_bitcast(packing: Packing, use: Use, value: SSAValue) -> Packing:
    """If each element stands for several narrower ones, the innermost factor has fewer."""
    if use.original_element_type is None or not packing.inner_tiles:
        return packing
    original, stored = getattr(use.original_element_type, "bitwidth", 0), spec_of(value).dtype
    *others, (*outer, last) = packing.expand_shape
    if not original or last * original % stored.bits:
        raise Error(f"runs of {last} {use.original_element_type} cannot be stored as {stored}")
    split = (*others, (*outer, last * original // stored.bits))
    return replace(packing, inner_tiles=tuple(map(math.prod, split)), expand_shape=split)
