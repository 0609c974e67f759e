"""TTIR and TTNN that are to be handed to tt-mlir.

What it would take and compute otherwise is refused. What it cannot run at all, or may lack room
for, is printed with a warning, since tcomp reads that back.
"""

import warnings

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import TILE
from tcomp.core.errors import Error, byte_size, plural
from tcomp.core.options import Options
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.attention import Attending, DecodeAttention, PrefillAttention
from tcomp.dialects.ops.base import Signature, shape_of
from tcomp.dialects.ops.cache import CacheWrite, FillCache
from tcomp.dialects.ops.collectives import AllReduceExtremum
from tcomp.dialects.ops.sharding import (
    Boxed,
    MeshShard,
    ShardedConstant,
    ShardingConstraintOp,
    ShardType,
)
from tcomp.dialects.ttcore.placed import has_layout, placement_of
from tcomp.ir.attributes import plain
from tcomp.ir.functions import programs
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import SHARDING, WANTED, mesh_of
from tcomp.ir.rewrite import users
from tcomp.ir.types import is_tensor, spec_of
from tcomp.ir.verify import error_at
from tcomp.ir.walk import walk
from tcomp.layout.placement import Space
from tcomp.pipelines.common import simplifying
from tcomp.pipelines.driver import lower_to
from tcomp.pipelines.mesh import on_mesh
from tcomp.targets.tenstorrent import STORABLE
from tcomp.transforms.sharding.partition import Partition
from tcomp.transforms.sharding.spell_out_mesh import SpellOutMesh
from tcomp.transforms.sharding.spell_out_ports import declare_presharded
from tcomp.transforms.ttir.spell_out import SpellOut
from tcomp.transforms.ttmetal.device import device_of
from tcomp.transforms.ttnn.footprint import footprint
from tcomp.transforms.ttnn.register_device import forget_machine, register_device

STAGES = ("ttir", "ttnn")
_OURS_ON_A_MESH = (Boxed, ShardingConstraintOp, ShardedConstant, AllReduceExtremum)


def export(stage: str, module: ModuleOp, options: Options) -> None:
    """From inlined TTIR to one of `STAGES`, in place."""
    if stage == "ttir":
        if options.dtype or options.weight_dtypes:
            warnings.warn(
                "--dtype and --weight-dtype change nothing here: TTIR keeps the source's types",
                stacklevel=1,
            )
        if mesh_of(on_mesh(module, options)).size > 1 and _needs_partition(module):
            for step in (*simplifying(), Partition(), SpellOutMesh()):
                step.apply(Context(), module)
        SpellOut().run(module)
    else:
        lower_to(stage, module, options)
    if mesh_of(module).size > 1:
        if stage == "ttnn":
            _warn_unless_it_fits(module)
        forget_machine(module)
        if stage == "ttnn":
            register_device(module)
        for program in programs(module):
            declare_presharded(program)
    ops = list(walk(module))
    for op in ops:
        if isinstance(op, Signature) and (what := _unspoken(op)):
            raise error_at(op, f"tt-mlir has no word for {what}; emit it from TTIR with no layouts")
    if ours := [(op, reason) for op in ops if (reason := _only_ours_because(op))]:
        first, reason = ours[0]
        if not options.fallback and first.dialect_name() == "host":
            raise error_at(first, f"only tcomp can run it, and fallback is off: {reason}")
        may_narrow = stage == "ttnn" and not options.narrow
        warnings.warn(
            f"{location_of(first)}: tt-mlir cannot run this text, for {plural(len(ours), 'op')} "
            f"that only tcomp has. {first.name}: {reason}"
            + "; --narrow may put more on the device"
            * may_narrow,
            stacklevel=1,
        )
    elif stage == "ttnn":
        _require_held_types(ops)


def _warn_unless_it_fits(module: ModuleOp) -> None:
    """Collectives that are spelt out may hold more than the binary's do."""
    device = device_of(module)

    def in_dram(value: SSAValue) -> int:
        if not has_layout(value) or (placement := placement_of(value)).space is not Space.DRAM:
            return 1  # With 0, a weight that is cut on the host would count whole.
        return device.stored_bytes(spec_of(value), placement)

    if (needed := footprint(module, in_dram).total) > device.dram_capacity:
        warnings.warn(
            f"{location_of(programs(module)[0])}: this text may not fit: each chip holds up to "
            f"{byte_size(needed)} of DRAM, and there is {byte_size(device.dram_capacity)}; "
            "compile the text to audit it",
            stacklevel=1,
        )


def _needs_partition(module: ModuleOp) -> bool:
    """False for a program that was written for each chip, in tt-mlir's words of today."""
    ports = (
        each.data for f in programs(module) for each in (*(f.arg_attrs or ()), *(f.res_attrs or ()))
    )
    return any(WANTED in marks or SHARDING in marks for marks in ports) or any(
        WANTED in op.attributes or isinstance(op, _OURS_ON_A_MESH) or _is_retired(op)
        for op in walk(module)
    )


def _is_retired(op: Operation) -> bool:
    return isinstance(op, MeshShard) and op.shard_type.data is ShardType.IDENTITY


def _unspoken(op: Signature) -> str | None:
    if op.meaning is ttir.GeluTanhOp:
        return "the tanh GELU"
    if isinstance(op, PrefillAttention) or (isinstance(op, FillCache) and op.start):
        return "a start in the cache"
    is_called = op.dialect_name() == "ttnn" and ttnn.ON_HOST_BECAUSE not in op.attributes
    if is_called and op.name == "ttnn.update_cache" and spec_of(op.operands[2]).size > 1:
        return "a position for each user in this op"
    if not isinstance(op, Attending):
        return None
    if isinstance(op, ttir.ScaledDotProductAttentionDecodeOp) and op.window():
        return "decoding in a sliding window"
    is_ragged = any(size % TILE for size in shape_of(op.operands[1])[2:])
    if is_ragged and is_called and isinstance(op, DecodeAttention):
        return "decoding from a part of a tile"
    if plain(op.properties.get("blind_is_nan")):
        return "blind_is_nan"
    is_unscaled = op.TWIN and op.terms() and op.term_factor() != op.factor()
    return "a sink or a mask that the scale leaves alone" if is_unscaled else None


def _only_ours_because(op: Operation) -> str | None:
    if ttnn.ON_HOST_BECAUSE in op.attributes:
        return str(plain(op.attributes[ttnn.ON_HOST_BECAUSE]))
    if isinstance(op, CacheWrite) and any(map(op.is_before_in_block, users(op.written))):
        return "the cache is read as it was, after its update"
    return "TTIR has no such op" if op.dialect_name() == "host" else None


def _tensors(op: Operation) -> list[SSAValue]:
    values = op.args if isinstance(op, FuncOp) and not op.is_declaration else op.results
    return list(filter(is_tensor, values))


def _require_held_types(ops: list[Operation]) -> None:
    for op in ops:
        for value in filter(has_layout, _tensors(op)):
            if (dtype := spec_of(value).dtype) not in STORABLE:
                raise Error(
                    f"tt-mlir's runtime holds {', '.join(STORABLE)}, not {dtype}; "
                    "--narrow gives it a type that it holds",
                    location_of(op),
                )
