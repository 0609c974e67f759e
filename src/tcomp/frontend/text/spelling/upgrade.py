"""Rewriting tt-mlir's spellings, of any era, as ours, before they are verified."""

from importlib import import_module

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    ModuleOp,
    StringAttr,
    TensorType,
)
from xdsl.rewriter import Rewriter

from tcomp.core.errors import located
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.attention import MaskedAttending
from tcomp.dialects.ops.base import Signature
from tcomp.dialects.ops.collectives import MeshOp
from tcomp.dialects.ops.pooling import Averaging
from tcomp.dialects.ops.window import Windowed
from tcomp.dialects.ttnn.transformer import PagedUpdateCacheOp
from tcomp.frontend.text.spelling.activations import fuse_binary, lift_activation
from tcomp.frontend.text.spelling.configs import keep_config
from tcomp.frontend.text.spelling.edits import become, respell, written_on
from tcomp.frontend.text.spelling.hints import set_hints_aside
from tcomp.frontend.text.spelling.meshes import upgrade_mesh_op
from tcomp.frontend.text.spelling.names import current_name
from tcomp.frontend.text.spelling.older import drop_destination, upgrade_attributes
from tcomp.frontend.text.spelling.synonyms import read_as_synonym
from tcomp.frontend.text.spelling.ttir import upgrade_ttir
from tcomp.frontend.text.spelling.ttnn import upgrade_ttnn
from tcomp.frontend.text.spelling.windows import join_sides, read_window
from tcomp.ir.attributes import boolean, i32
from tcomp.ir.functions import functions
from tcomp.ir.locations import location_of
from tcomp.ir.opaque import OpaqueOp
from tcomp.ir.rewrite import Emitter, users
from tcomp.ir.walk import walk


def upgrade(module: ModuleOp) -> None:
    for function in functions(module):
        if function.arg_attrs:
            function.arg_attrs = ArrayAttr(
                DictionaryAttr({current_name(key): value for key, value in entry.data.items()})
                for entry in function.arg_attrs
            )
        for op in walk(function):
            drop_destination(op)
        for op in walk(function):
            if isinstance(op, Signature):
                with located(location_of(op)):
                    _upgrade_op(op)
        for op in walk(function):
            if isinstance(op, ttir.EmptyOp) and len(op.results) == 1:
                _restore_empty(op)
            elif isinstance(op, OpaqueOp):
                op.add_captures()


def _restore_empty(op: ttir.EmptyOp) -> None:
    """`tensor.empty` is read as TTIR's, which it is not if linalg uses it or encodes it."""
    theirs = ("linalg", "tensor", "iree_codegen", "iree_encoding")
    encoded = isinstance(t := op.result.type, TensorType) and t.encoding.name.startswith("iree_")
    if encoded or any(user.dialect_name() in theirs for user in users(op.result)):
        empty = import_module("tcomp.dialects.linalg").EmptyOp.create(result_types=op.result_types)
        op.result.replace_all_uses_with(Emitter.before(op)(empty))
        Rewriter.erase_op(op)


def _upgrade_op(op: Signature) -> None:
    if isinstance(op, MeshOp):
        upgrade_mesh_op(op)
    if op.name.startswith("ttir."):
        upgrade_ttir(op, written_on(op))
    else:
        keep_config(op)
        lift_activation(op)
        upgrade_attributes(op)
        read_window(op)
        set_hints_aside(op)
        upgrade_ttnn(op, written_on(op))
        fuse_binary(op)
        read_as_synonym(op)
    written = written_on(op)
    match op:
        case ttir.GeluOp() | ttnn.GeluOp() if written.get("approximate") == StringAttr("tanh"):
            respell(op, ["approximate"], {})
            become(op, ttir.GeluTanhOp if isinstance(op, ttir.GeluOp) else ttnn.GeluTanhOp)
        case MaskedAttending() if (
            op.TWIN and len(op.operands) > 3 and "scales_terms" not in written
        ):
            respell(op, [], {"scales_terms": boolean(True)})
        case PagedUpdateCacheOp() if len(op.operands) > 3:
            raise op.error("a page table is not supported: with one, it is a paged-attention op")
        case Averaging() if written.get("divisor_override") == i32(0):
            respell(op, ["divisor_override"], {})
        case Windowed():
            join_sides(op)
