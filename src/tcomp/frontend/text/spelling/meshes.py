"""What tt-mlir has spelt differently for a mesh, and what only its runtime needs of one."""

import re

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, UnregisteredAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from tcomp.core.errors import located
from tcomp.dialects import ttnn
from tcomp.dialects.ops.base import unsigned
from tcomp.dialects.ops.collectives import AllGather, MeshOp, ReduceScatter
from tcomp.dialects.ttcore import DeviceOp
from tcomp.dialects.ttnn.mesh import DistributedRMSNormOp, PointToPointOp
from tcomp.frontend.text.spelling import retired
from tcomp.frontend.text.spelling.edits import SEGMENTS, integers, respell, written_on
from tcomp.ir.attributes import i32_array
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of
from tcomp.ir.mesh import mesh_of, set_mesh
from tcomp.ir.rewrite import users
from tcomp.ir.verify import error_at
from tcomp.ir.walk import ops_in
from tcomp.layout.mesh import ONE_CHIP, Mesh

_RENAMED = {
    AllGather: {"dim": "all_gather_dim"},
    ReduceScatter: {"scatter_split_dim": "scatter_dim", "math_op": "reduce_type"},
    PointToPointOp: {"send_coord": "sender_coord", "receive_coord": "receiver_coord"},
}


def upgrade_mesh_op(op: MeshOp) -> None:
    written = written_on(op)
    renamed = next((names for kind, names in _RENAMED.items() if isinstance(op, kind)), {})
    if older := [name for name in renamed if name in written]:
        respell(op, older, {renamed[name]: written[name] for name in older})
        if not isinstance(op, PointToPointOp) and "cluster_axis" not in written:
            respell(op, [], {"cluster_axis": unsigned(1)})  # Until March 2025, a mesh was a row.
    if isinstance(op, DistributedRMSNormOp) and (segments := integers(written.get(SEGMENTS))):
        respell(op, [SEGMENTS], {SEGMENTS: i32_array((*segments[:4], 0, segments[-1]))})


def declare_mesh(op: DeviceOp | ttnn.GetDeviceOp) -> None:
    """A mesh that was an option of tt-mlir's pipeline shows only in the device."""
    text = op.description.data if isinstance(op, DeviceOp) else str(op.mesh_shape)
    if not (found := re.search(r"mesh_?shape\W+(\d{1,9}(?:x\d{1,9})*)", text, re.IGNORECASE)):
        return
    with located(location_of(op)):
        mesh = Mesh.of([int(size) for size in found[1].split("x")])
    if mesh in (ONE_CHIP, declared := mesh_of(op)):
        return
    if declared != ONE_CHIP:
        raise error_at(op, f"its mesh is {mesh}, and the module's is {declared}")
    module = op.parent_op()
    while not isinstance(module, ModuleOp | None):
        module = module.parent_op()
    assert module is not None
    set_mesh(module, mesh)


def drop_semaphores(module: ModuleOp) -> None:
    """They keep real chips in step, and change no value."""
    for function in functions(module):
        arguments = list(filter(_is_semaphore, function.args))
        made = [op for op in ops_in(function.body.block) if type(op) is retired.CreateSemaphoreOp]
        for semaphore in (*arguments, *(result for op in made for result in op.results)):
            for user in dict.fromkeys(users(semaphore)):
                _drop_use(user, semaphore)
        for op in made:
            Rewriter.erase_op(op)
        for argument in arguments:
            _drop_argument(function, argument.index)


def _is_semaphore(value: SSAValue) -> bool:
    return isinstance(value.type, UnregisteredAttr) and str(value.type) == "!ttnn.global_semaphore"


def _drop_use(op: Operation, semaphore: SSAValue) -> None:
    if isinstance(op, retired.ResetSemaphoreOp) and not op.results:
        Rewriter.erase_op(op)
    else:
        op.operands = [value for value in op.operands if value is not semaphore]


def _drop_argument(function: FuncOp, index: int) -> None:
    function.body.block.erase_arg(function.args[index])
    if function.arg_attrs:
        function.arg_attrs = ArrayAttr(x for i, x in enumerate(function.arg_attrs) if i != index)
    function.update_function_type()
