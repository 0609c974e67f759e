"""The types and attributes of lower dialects that the ops here name."""

from enum import StrEnum
from typing import ClassVar

from xdsl.ir import Data, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import Shape
from tcomp.dialects.syntax import Keyword
from tcomp.ir.attributes import PlainAttribute


@irdl_attr_definition
class DeviceType(ParametrizedAttribute, TypeAttribute):
    name = "ttnn.device"


@irdl_attr_definition
class ShapeAttr(Data[Shape], PlainAttribute):
    name = "ttnn.shape"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        with parser.in_angle_brackets():
            return tuple(parser.parse_dimension_list())

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{'x'.join(map(str, self.data))}>")

    def plain(self) -> Shape:
        return self.data


class Combiner(StrEnum):
    SUM = "sum"
    MEAN = "mean"
    MAX = "max"
    MIN = "min"
    STD = "std"
    VAR = "var"
    PROD = "prod"
    LOGSUMEXP = "logsumexp"
    REPLACE = "invalid"


SCATTERING = (Combiner.SUM, Combiner.PROD, Combiner.MIN, Combiner.MAX, Combiner.REPLACE)


@irdl_attr_definition
class ReduceTypeAttr(Keyword[Combiner], PlainAttribute):
    name = "ttcore.reduce_type"

    CHOICES: ClassVar = tuple(Combiner)

    def plain(self) -> str:
        return self.data.value
