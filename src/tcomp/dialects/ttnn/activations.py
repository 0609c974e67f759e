"""Binary ops with functions fused onto their operands and their result."""

from xdsl.dialects.builtin import ArrayAttr, FloatAttr, StringAttr, f32
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition, prop_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tcomp.core.dtypes import DType
from tcomp.dialects.ops.elementwise import Binary
from tcomp.ir.attributes import PlainAttribute, plain
from tcomp.targets.ttnn.activations import FUSED, Activation


@irdl_attr_definition
class ActivationAttr(Data[Activation], PlainAttribute):
    """`<op_type = leaky_relu, params = [0.25 : f32]>`"""

    name = "ttnn.unary_with_param"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Activation:
        written = []
        with parser.in_angle_brackets():
            parser.parse_keyword("op_type")
            parser.parse_punctuation("=")
            function = parser.parse_identifier()
            if parser.parse_optional_punctuation(","):
                parser.parse_keyword("params")
                parser.parse_punctuation("=")
                written = parser.parse_comma_separated_list(
                    parser.Delimiter.SQUARE, parser.parse_attribute
                )
                if not all(isinstance(each, FloatAttr) for each in written):
                    parser.raise_error("the parameters must be floats")
        return (function, *map(plain, written))

    def print_parameter(self, printer: Printer) -> None:
        listed = ", ".join(str(FloatAttr(value, f32)) for value in self.data[1:])
        parameters = f", params = [{listed}]" if listed else ""
        printer.print_string(f"<op_type = {self.data[0]}{parameters}>")

    def plain(self) -> Activation:
        return self.data


ACTIVATION_LISTS = ("input_tensor_a_activations", "input_tensor_b_activations", "activations")


class FusedBinaryOp(Binary):
    """`activations(function(a_activations(lhs), b_activations(rhs)))`, rounded once.

    In text it is the op that `function` names, with the three lists. Here it is an op of its own,
    under the library's name for its kernel, so that no pass can take it for a plain `add`.
    """

    name = "ttnn.binary_ng"
    function = prop_def(StringAttr)
    input_tensor_a_activations = prop_def(ArrayAttr[ActivationAttr])
    input_tensor_b_activations = prop_def(ArrayAttr[ActivationAttr])
    activations = prop_def(ArrayAttr[ActivationAttr])

    def compute_dtype(self) -> DType:
        return self.operand_dtype()

    def verify_(self) -> None:
        super().verify_()
        for key in ACTIVATION_LISTS:
            for name, *parameters in plain(self.properties[key]):
                if name not in FUSED:
                    raise self.error(f"{key} may name {', '.join(sorted(FUSED))}, got {name}")
                if (wanted := FUSED[name].parameters) and len(parameters) != wanted:
                    raise self.error(f"{name} takes {wanted} parameter, got {parameters}")
                if name == "round" and any(parameters):
                    raise self.error(f"round keeps no decimals here, got {parameters}")
                if not (self.operand_dtype().is_float or FUSED[name].function in _ON_INTEGERS):
                    raise self.error(f"{name} needs floats, got {self.operand_dtype()}")


_ON_INTEGERS = "abs bitwise_not neg relu relu6 sign square logical_not eq ne lt le gt ge".split()  # noqa: SIM905
