"""The ops of a generic's body. Most are xDSL's; here are those that it lacks or gets wrong."""

import struct
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    Signedness,
    UnrealizedConversionCastOp,
    f32,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Dialect, Operation, SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import ConstantLike, Pure

from tcomp.core.dtypes import Array, DType, convert
from tcomp.dialects.base import DialectOp
from tcomp.dialects.collect import gather, parts
from tcomp.ir import dense
from tcomp.ir.attributes import plain
from tcomp.ir.definition import initialize
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.types import dtype_of, tensor_type
from tcomp.ir.verify import error_at, verify_op
from tcomp.scalar import arith as spelt
from tcomp.scalar.function import Function
from tcomp.scalar.tracing import Tracer

_PREDICATES = {
    "arith.cmpi": arith.CMPI_COMPARISON_OPERATIONS,
    "arith.cmpf": arith.CMPF_COMPARISON_OPERATIONS,
}


def element_of(value: SSAValue) -> Attribute:
    """The type of a tensor's or a memref's elements, or of a scalar."""
    element: Attribute = getattr(value.type, "element_type", value.type)
    return element


def scalar_dtype(value: SSAValue) -> DType:
    """The type of a scalar, or of a tensor's elements. An index is held as an i64."""
    element = element_of(value)
    return DType.I64 if type(element) is IndexType else dtype_of(element)


def predicate_of(op: Operation) -> str:
    """How a comparison compares: "olt", "ne" and so on."""
    return _PREDICATES[op.name][int(plain(op.properties["predicate"]))]


class ConstantOp(DialectOp):
    """A scalar or a tensor. xDSL's cannot hold our dense constants."""

    name = "arith.constant"
    value = prop_def(IntegerAttr | FloatAttr | DenseAttr)
    result = result_def()
    traits = traits_def(Pure(), ConstantLike())

    def __init__(self, value: IntegerAttr | FloatAttr | DenseAttr) -> None:
        initialize(self, result_types=[_type_of(value)], properties={"value": value})

    @staticmethod
    def of(number: Any, type_: Attribute) -> "ConstantOp":
        if isinstance(type_, AnyFloat):
            rounded = float(convert(number, dtype_of(type_)))
            return ConstantOp(_float(struct.pack("d", rounded), type_))
        assert isinstance(type_, IntegerType | IndexType)
        return ConstantOp(_integer(int(number), type_))

    def array(self) -> Array:
        if isinstance(self.value, DenseAttr):
            return self.value.data.array
        return convert(np.array(plain(self.value)), scalar_dtype(self.result))

    def verify_(self) -> None:
        if (held := _type_of(self.value)) != self.result.type:
            raise self.error(f"the value is {held}, but the result is {self.result.type}")
        scalar_dtype(self.result)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, start = parser.parse_optional_attr_dict(), parser.pos
        if not isinstance(value := parser.parse_attribute(), IntegerAttr | FloatAttr | DenseAttr):
            parser.raise_error(f"expected a number or dense<...>, got {value}", start)
        op = cls(value)
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(" ")
        if isinstance(self.value, FloatAttr):
            printer.print_string(f"{dense.encode(Elements(self.array()))} : {self.result.type}")
        else:
            printer.print_attribute(self.value)


@lru_cache(maxsize=4096)
def _float(bits: bytes, type_: AnyFloat) -> FloatAttr:
    """By its bits, since -0.0 equals 0.0."""
    return FloatAttr(struct.unpack("d", bits)[0], type_)


_integer = lru_cache(maxsize=4096)(IntegerAttr)


def _type_of(value: IntegerAttr | FloatAttr | DenseAttr) -> Attribute:
    return tensor_type(value.data.spec) if isinstance(value, DenseAttr) else value.type


@irdl_op_definition
class RemFOp(arith.FloatingPointLikeBinaryOperation):
    name = "arith.remf"
    traits = traits_def(Pure())


@irdl_op_definition
class ErfcOp(math.FloatingPointLikeUnaryMathOperation):
    name = "math.erfc"
    traits = traits_def(Pure())


SignCastOp = UnrealizedConversionCastOp
"""How MLIR goes between an unsigned integer and the signless one that has its bits."""


def is_sign_cast(op: Operation) -> bool:
    if not isinstance(op, SignCastOp) or not len(op.operands) == len(op.results) == 1:
        return False
    source, result = op.operands[0].type, op.results[0].type
    return isinstance(source, IntegerType) and signless_type(source) == signless_type(result)


_LEFT_OUT = {
    *("arith.addui_extended", "arith.mului_extended", "arith.mulsi_extended"),
    *("math.ctlz", "math.cttz", "math.ctpop", "math.ipowi"),
}

_OURS: tuple[type[Operation], ...] = (ConstantOp, RemFOp, ErfcOp)

SCALAR_OPS = {
    op.name: op
    for op in (*arith.Arith.operations, *math.Math.operations, *_OURS)
    if op.name not in _LEFT_OUT
}


ARITH = Dialect("arith", parts("arith", Operation, SCALAR_OPS), list(arith.Arith.attributes))
MATH = gather("math", SCALAR_OPS)


def is_scalar_op(op: Operation) -> bool:
    return op.name in SCALAR_OPS


def check_scalar_op(op: Operation) -> None:
    """Its own verifier, and the rules of MLIR's that xDSL leaves out."""
    verify_op(op)
    for value in (*op.operands, *op.results):
        if not isinstance(op, ConstantOp) and not is_signless(element_of(value)):
            raise error_at(op, f"takes signless integers, such as i8, but has {value.type}")
    if op.name in _PREDICATES:
        number, count = plain(op.properties["predicate"]), len(_PREDICATES[op.name])
        if number not in range(count):
            raise error_at(op, f"the predicate must be from 0 to {count - 1}, got {number}")
    if op.name in ("arith.extf", "arith.truncf"):
        source, result = scalar_dtype(op.operands[0]), scalar_dtype(op.results[0])
        narrow, wide = (source, result) if op.name == "arith.extf" else (result, source)
        if narrow.bits >= wide.bits:
            raise error_at(op, f"cannot go from {source} to {result}: {wide} is not the wider")


def _spellings(*tables: Mapping[str, Function]) -> dict[Function, str]:
    """The first for each function. Not a shift's: arith leaves the large amounts undefined."""
    pairs = [(function, name) for table in tables for name, function in table.items()]
    return {function: name for function, name in reversed(pairs) if "arith.sh" not in name}


_ON_FLOATS = _spellings(spelt.ON_FLOATS)
_ON_INTEGERS = _spellings(spelt.ON_EITHER, spelt.ON_SIGNED)
_ON_TRUTHS = _spellings(spelt.ON_EITHER, spelt.ON_UNSIGNED, spelt.ON_SIGNED)
"""True is the greater truth value, but as a signed bit it is -1."""
_ON_UNSIGNED = _spellings(spelt.ON_EITHER, spelt.ON_UNSIGNED)


def spelling_of(function: Function, dtype: DType) -> str | None:
    if dtype.is_float:
        return _ON_FLOATS.get(function)
    if dtype is DType.BOOL:
        return _ON_TRUTHS.get(function)
    return (_ON_INTEGERS if dtype.is_signed else _ON_UNSIGNED).get(function)


class Scalars(Tracer[SSAValue]):
    """Appends scalar ops to a block: `scalars("arith.addf", a, b)`, or `scalars.trace(silu, x)`."""

    def __init__(self, block: Block) -> None:
        self.block = block

    def add(self, op: Operation) -> SSAValue:
        self.block.add_op(op)
        return op.results[0]

    def __call__(self, name: str, *operands: SSAValue, to: Attribute | None = None) -> SSAValue:
        result = to or operands[-1].type
        initialize(op := object.__new__(SCALAR_OPS[name]), operands, [result])
        return self.add(op)

    def constant(self, number: Any, type_: Attribute) -> SSAValue:
        if is_signless(type_):
            return self.add(ConstantOp.of(number, type_))
        bits = signless_type(type_)
        return self.cast(self.constant(convert(number, dtype_of(bits)), bits), type_)

    def signless(self, value: SSAValue) -> SSAValue:
        """The same bits, in a type that arith computes on."""
        return self._with_sign(value, signless_type(value.type))

    def _with_sign(self, value: SSAValue, to: Attribute) -> SSAValue:
        return value if value.type == to else self.add(SignCastOp.get([value], [to]))

    def dtype(self, value: SSAValue) -> DType:
        return scalar_dtype(value)

    def typed_as(self, like: SSAValue, given: Any) -> SSAValue:
        if isinstance(given, SSAValue):
            return self.cast(given, like.type, unsigned=given.type == i1)
        return self.constant(given, like.type)

    def builder(self, function: Function, dtype: DType) -> Callable[..., SSAValue] | None:
        if (spelling := spelling_of(function, dtype)) is None:
            return None
        name, _, predicate = spelling.partition(" ")
        build = partial(self._compare, name, predicate) if predicate else partial(self, name)
        if dtype.is_signed or dtype.is_float or dtype is DType.BOOL:
            return build

        def on_unsigned(*operands: SSAValue) -> SSAValue:
            result = build(*map(self.signless, operands))
            return result if predicate else self._with_sign(result, operands[-1].type)

        return on_unsigned

    def by_type(self, floats: str, integers: str, *operands: SSAValue) -> SSAValue:
        return self(floats if isinstance(operands[0].type, AnyFloat) else integers, *operands)

    def _compare(self, name: str, predicate: str, a: SSAValue, b: SSAValue) -> SSAValue:
        how = {"predicate": IntegerAttr(_PREDICATES[name].index(predicate), i64)}
        return self.add(SCALAR_OPS[name].create(operands=(a, b), result_types=[i1], properties=how))

    def cast(self, value: SSAValue, to: Attribute, unsigned: bool = False) -> SSAValue:
        """As linalg's named ops convert their operands. An unsigned type is read as one."""
        if value.type == to:
            return value
        if not is_signless(to):
            return self._with_sign(self._bits_of_unsigned(value, to, unsigned), to)
        if not is_signless(value.type):
            return self.cast(self.signless(value), to, unsigned=True)
        if IndexType() in (value.type, to):
            value = self.cast(value, i64, unsigned) if unsigned and to == IndexType() else value
            return self("arith.index_cast", value, to=to)
        source, target, sign = dtype_of(value.type), dtype_of(to), "u" if unsigned else "s"
        if source.is_float != target.is_float:
            name = f"fpto{sign}i" if source.is_float else f"{sign}itofp"
        elif not source.is_float:
            name = "trunci" if target.bits < source.bits else f"ext{sign}i"
        else:
            if source.bits == target.bits:  # Between f16 and bf16.
                return self.cast(self.cast(value, f32), to)
            name = "truncf" if target.bits < source.bits else "extf"
        return self(f"arith.{name}", value, to=to)

    def _bits_of_unsigned(self, value: SSAValue, to: Attribute, unsigned: bool) -> SSAValue:
        """A float saturates, and an integer wraps."""
        if isinstance(value.type, AnyFloat):
            value, largest = self("arith.fptoui", value, to=i64), 2 ** dtype_of(to).bits - 1
            if largest < 2**63:
                value = self("arith.minui", value, self.constant(largest, i64))
        return self.cast(value, signless_type(to), unsigned)


def signless_type(type_: Attribute) -> Attribute:
    return IntegerType(type_.bitwidth) if isinstance(type_, IntegerType) else type_


def is_signless(type_: Attribute) -> bool:
    """Whether arith computes on it: it leaves the sign of an integer to each op."""
    return not isinstance(type_, IntegerType) or type_.signedness.data is Signedness.SIGNLESS
