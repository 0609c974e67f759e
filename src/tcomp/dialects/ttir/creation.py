"""TTIR's ops that make a tensor."""

from xdsl.irdl import irdl_op_definition, prop_def

from tcomp.dialects.signatures.creation import Constant, Creation, Full
from tcomp.dtypes import Array, Shape
from tcomp.ir.attributes import IntList, plain
from tcomp.ir.dense import DenseAttr, Elements


@irdl_op_definition
class ConstantOp(Constant):
    name = "ttir.constant"

    def __init__(self, array: Array) -> None:
        elements = Elements(array)
        super().__init__(declared=elements.spec, value=DenseAttr(elements))


@irdl_op_definition
class FullOp(Full):
    name = "ttir.full"
    shape = prop_def(IntList)


class Uniform(Creation):
    shape = prop_def(IntList)

    def infer_shape(self) -> Shape:
        return tuple(plain(self.shape))


@irdl_op_definition
class ZerosOp(Uniform):
    name = "ttir.zeros"


@irdl_op_definition
class OnesOp(Uniform):
    name = "ttir.ones"


@irdl_op_definition
class EmptyOp(Creation):
    """A tensor whose contents do not matter. Here they are zeros."""

    name = "ttir.empty"
    assembly_format = "`(` `)` attr-dict `:` type($result)"

    def infer_shape(self) -> Shape:
        return self.spec.shape
