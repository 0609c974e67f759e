"""Our IR as tt-mlir spells it: with what it requires, and with our meaning where it has a default.

    "ttnn.softmax"(%x) <{dimension = 1 : si32}>

is printed with `numericStable = true`, and with the compute config that tt-mlir's pipeline sets.
What tt-mlir has no word for keeps its own name here. `ttir-spell-out` removes that.
"""

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute

from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.attention import Attending, DecodeAttention
from tcomp.dialects.ops.base import Signature, shape_of, signed
from tcomp.dialects.ops.collectives import ReduceScatter
from tcomp.dialects.ops.convolution import FlatConvolution
from tcomp.dialects.ops.elementwise import Binary
from tcomp.dialects.ops.pooling import FlatPooling
from tcomp.dialects.ops.sorting import Sort, TopK
from tcomp.dialects.ttcore import LoadCachedOp
from tcomp.dialects.ttcore.placed import has_layout
from tcomp.dialects.ttnn.activations import ACTIVATION_LISTS
from tcomp.dialects.ttnn.creation import ArangeOp
from tcomp.frontend.text.spelling.activations import restore_activations
from tcomp.frontend.text.spelling.windows import print_window
from tcomp.ir.attributes import boolean, i32, plain, si32, verbatim
from tcomp.ir.functions import is_public, outputs_of
from tcomp.ir.mesh import mesh_of
from tcomp.ir.opaque import OpaqueOp
from tcomp.ir.walk import walk
from tcomp.targets.ttnn.contraction import decode_config

_PRECISE = verbatim(
    "ttnn.device_compute_kernel_config", "math_fidelity = hifi4, fp32_dest_acc_en = true"
)
_TABLES_IN_DRAM = verbatim("ttnn.conv2d_config", "config_tensors_in_dram = true")
"""As in scripts: a hundred different shapes would fill L1-small."""
_PRECISE_SUM = verbatim(
    "ttnn.device_compute_kernel_config",
    "math_fidelity = hifi4, math_approx_mode = false, fp32_dest_acc_en = true, "
    "packer_l1_acc = false",
)
_FIRST_CHIP = verbatim("ttnn.mesh_offset", "0x0", is_opaque=True)
_TAKE_COMPUTE_CONFIG = (
    *(ttir.SumOp, ttir.MeanOp, ttir.MaxOp, ttir.MinOp, ttir.SoftmaxOp, ttir.RMSNormOp),
    *(ttir.MatmulOp, ttir.LinearOp, ttir.Conv2dOp, ttir.ConvTranspose2dOp),
    ttnn.BatchNormInferenceOp,
)
_BOUNDS = ("start", "end", "step")
_FUNCTION_TYPE = "tt.function_type"


def downgrade(module: ModuleOp) -> ModuleOp:
    """For printing, in place."""
    for op in walk(module):
        print_window(op)
        restore_activations(op)
    for op in walk(module):
        if isinstance(op, OpaqueOp):
            op.drop_captures()
        elif isinstance(op, FuncOp) and is_public(op) and _is_for_runtime(op):
            _mark(op)
        elif isinstance(op, ttnn.GetDeviceOp) and (mesh := mesh_of(op)).size > 1:
            op.mesh_shape = verbatim("ttnn.mesh_shape", str(mesh), is_opaque=True)
            op.mesh_offset = op.mesh_offset or _FIRST_CHIP
        elif isinstance(op, Signature):
            _state_meaning(op)
            if op.dialect_name() == "ttnn" and all(map(has_layout, op.tensor_operands())):
                for key, value in _configuration(op).items():
                    op.properties.setdefault(key, op.attributes.pop(key, value))
    return module


def _is_for_runtime(program: FuncOp) -> bool:
    values = [] if program.is_declaration else [*program.args, *outputs_of(program)]
    encodings = {value.type.encoding.name for value in values if isinstance(value.type, TensorType)}
    return encodings == {"ttnn.ttnn_layout"} and all(
        op.dialect_name() != "ttir" for op in program.body.ops
    )


def _mark(program: FuncOp) -> None:
    """tt-mlir's binaries leave out a function that does not say what it is for."""
    program.attributes.setdefault(_FUNCTION_TYPE, StringAttr("forward_device"))
    for op in program.body.ops:
        if isinstance(op, LoadCachedOp):
            op.function().attributes.setdefault(_FUNCTION_TYPE, StringAttr("const_eval"))


def _state_meaning(op: Signature) -> None:
    match op:
        case _ if op.meaning is ttir.SoftmaxOp:  # Or it gives zeros for scores near 100.
            op.properties["numericStable"] = boolean(True)
        case Sort():
            op.properties["stable"] = boolean(True)
        case ArangeOp():  # They were signless in older dumps.
            op.properties |= {key: signed(plain(op.properties[key]), 64) for key in _BOUNDS}
        case TopK():
            op.properties["sorted"] = boolean(True)
            op.properties["dim"] = (i32 if isinstance(op, ttir.TopKOp) else si32)(plain(op.dim))
        case ttir.TypecastOp() if isinstance(op.input.owner, ttir.TypecastOp):
            op.properties["conservative_folding"] = boolean(True)  # Or the first would not round.
        case Attending() if op.dialect_name() == "ttnn":
            is_scaled = plain(op.properties.pop("scales_terms", None))
            if not is_scaled and op.terms() and op.factor() != 1:
                op.properties["scales_terms"] = boolean(False)


def _configuration(op: Signature) -> dict[str, Attribute]:
    """What a call into the library needs, if it does not have its own."""
    if isinstance(op, FlatConvolution):
        return {"compute_config": _PRECISE, "conv2d_config": _TABLES_IN_DRAM}
    if isinstance(op, FlatPooling):
        return {"config_tensors_in_dram": boolean(True)}
    if op.meaning in _TAKE_COMPUTE_CONFIG:
        return {"compute_config": _PRECISE}
    if isinstance(op, ReduceScatter):
        return {"compute_config": _PRECISE_SUM}
    if isinstance(op, Binary) and op.meaning is not ttir.Atan2Op:
        return dict.fromkeys(ACTIVATION_LISTS, ArrayAttr([]))
    if isinstance(op, DecodeAttention) and (chosen := decode_config(shape_of(op.key))):
        cores = "compute_with_storage_grid_size = #ttnn.core_coord<{}, {}>".format(*chosen.grid)
        body = f"{cores}, q_chunk_size = 0, k_chunk_size = {chosen.keys}"
        return {"program_config": verbatim("ttnn.sdpa_program_config", body)}
    return {}
