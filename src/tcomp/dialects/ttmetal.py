"""ttmetal: buffers at addresses, and the reads that move them between cores.

Addresses and sizes are in bytes. A core is `[row, column]` and a DRAM channel is `[number]`. A
buffer has the same address in each of its banks.
"""

from xdsl.dialects.builtin import I64, DenseArrayBase, FloatAttr, IntegerAttr, TensorType
from xdsl.irdl import (
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.traits import HasParent, NoTerminator

from tcomp.dialects.base import DialectOp
from tcomp.dialects.collect import gather
from tcomp.ir.types import spec_of
from tcomp.ir.verify import error_at


class AllocOp(DialectOp):
    name = "ttmetal.alloc"
    address = prop_def(IntegerAttr[I64])
    size = prop_def(IntegerAttr[I64])
    result = result_def(TensorType)
    assembly_format = "`at` $address `size` $size attr-dict `:` type($result)"


class ArgAllocOp(DialectOp):
    """Where the caller puts an argument."""

    name = "ttmetal.arg_alloc"
    argument = operand_def(TensorType)
    address = prop_def(IntegerAttr[I64])
    size = prop_def(IntegerAttr[I64])
    assembly_format = "$argument `at` $address `size` $size attr-dict `:` type($argument)"


class DeallocOp(DialectOp):
    name = "ttmetal.dealloc"
    input = operand_def(TensorType)
    assembly_format = "$input attr-dict `:` type($input)"


class _Move(DialectOp):
    result = result_def(TensorType)

    def verify_(self) -> None:
        specs = {spec_of(value) for value in (*self.operands, *self.results)}
        if len(specs) > 1:
            raise self.error(f"moves one type, not {' and '.join(sorted(map(str, specs)))}")
        if self.operand_types[1:] not in ((), self.result_types):
            raise self.error("the result must have the destination's type")


class HostWriteOp(_Move):
    """The result is the buffer `output`, now written."""

    name = "ttmetal.host_write"
    input = operand_def(TensorType)
    output = operand_def(TensorType)
    fill = opt_prop_def(FloatAttr)


class HostReadOp(_Move):
    name = "ttmetal.host_read"
    input = operand_def(TensorType)


class DispatchOp(_Move):
    """Work for the cores that hold `output`, which is first set to `fill` if there is one."""

    name = "ttmetal.dispatch"
    input = operand_def(TensorType)
    output = operand_def(TensorType)
    fill = opt_prop_def(FloatAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def verify_(self) -> None:
        super().verify_()
        for op in self.body.ops:
            if not op.has_trait(_IN_DISPATCH):
                raise error_at(op, f"cannot stand inside {self.name}")


_IN_DISPATCH = HasParent(DispatchOp)


class NocReadOp(DialectOp):
    """`size` contiguous bytes, once for each trip of the loops that `counts` gives."""

    name = "ttmetal.noc_async_read"
    source = prop_def(DenseArrayBase[I64])
    source_address = prop_def(IntegerAttr[I64])
    destination = prop_def(DenseArrayBase[I64])
    destination_address = prop_def(IntegerAttr[I64])
    size = prop_def(IntegerAttr[I64])
    counts = opt_prop_def(DenseArrayBase[I64])
    source_strides = opt_prop_def(DenseArrayBase[I64])
    destination_strides = opt_prop_def(DenseArrayBase[I64])
    traits = traits_def(_IN_DISPATCH)
    assembly_format = (
        "$destination `at` $destination_address `from` $source `at` $source_address `size` $size "
        "(`repeat` $counts^ `by` $destination_strides `from` $source_strides)? attr-dict"
    )


class TilizeOp(DialectOp):
    """Each core turns its own shard into tiles."""

    name = "ttmetal.tilize"
    traits = traits_def(_IN_DISPATCH)
    assembly_format = "attr-dict"


class UntilizeOp(DialectOp):
    name = "ttmetal.untilize"
    traits = traits_def(_IN_DISPATCH)
    assembly_format = "attr-dict"


TTMetal = gather("ttmetal", globals())
