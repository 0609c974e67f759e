"""Compute in types that the device has, at the cost of range or precision.

Guarantees: no op works in a type of `NARROWED`, and with `bf16` none in f32 but those that
`mixed_precision` finds or `keep_f32` picks. Functions and ops on the host keep their types, but
for state (`narrow_state`). It only adds casts and changes types, so without rounding the program
is the same.

    %1 = add(%arg0, %arg0) : i64          %0 = typecast(%arg0) : i32
    return %1                     ->      %1 = add(%0, %0) : i32
                                          return typecast(%1) : i64
"""

from functools import partial

from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from tcomp.core.dtypes import DType
from tcomp.dialects import bfp, ttir
from tcomp.dialects.ops.base import Precision, Signature, TensorOp
from tcomp.dialects.ops.creation import Constant, Full
from tcomp.dialects.ops.elementwise import Typecast, Where
from tcomp.dialects.ops.sharding import ShardedConstant
from tcomp.ir.functions import functions
from tcomp.ir.locations import maker_of
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, retype, users
from tcomp.ir.types import is_plain, is_tensor, spec_of, tensor_type
from tcomp.ir.walk import ops_in
from tcomp.transforms.ttir.mixed_precision import MixedPrecision, has_finer_attributes
from tcomp.transforms.ttir.narrow_state import narrow_state
from tcomp.transforms.ttir.op_patterns import matching

NARROWED = {
    DType.F64: DType.F32,
    DType.F16: DType.BF16,
    DType.I64: DType.I32,
    DType.U64: DType.U32,
}
_CONSTANTS = (Constant, Full, ShardedConstant)
_LONG = (DType.I64, DType.U64)
_IN_BF16 = NARROWED | {DType.F64: DType.BF16, DType.F32: DType.BF16}
_IN_F32 = NARROWED | {DType.F16: DType.F32}


class NarrowTypes(Pass):
    name = "ttir-element-type-normalization"

    bf16: bool = False
    keep_f32: tuple[str, ...] = ()

    def run(self, module: ModuleOp) -> None:
        bodies = [function for function in functions(module) if function.get_return_op()]
        kept = matching([op for body in bodies for op in body.body.ops], self.keep_f32)
        mixed = MixedPrecision(bodies, kept)
        usual = _IN_BF16 if self.bf16 else NARROWED
        for body in bodies:
            _Narrower(body, mixed, usual).run()
        narrow_state(module, usual)


class _Narrower:
    def __init__(self, function: FuncOp, mixed: MixedPrecision, usual: dict[DType, DType]) -> None:
        self._block, self._mixed, self._usual = function.body.block, mixed, usual
        self._casts: dict[tuple[SSAValue, DType], SSAValue] = {}

    def run(self) -> None:
        ops = ops_in(self._block)
        declared = {op: [_dtype(value) for value in op.operands] for op in ops}
        computed = {op: _working_dtype(op) for op in ops if _can_narrow(op)}
        for op in ops:
            wanted = declared[op]
            if isinstance(op, Signature) and op in computed:
                wanted = self._narrow(op, computed[op], wanted)
            op.operands = list(map(partial(self._as, op), op.operands, wanted))

    def _narrow(
        self, op: Signature, computed: DType, declared: list[DType | None]
    ) -> list[DType | None]:
        """Retypes the op's results, and gives the types that its operands must then have."""
        table = _IN_F32 if self._is_wide(op) else self._usual
        before = spec_of(op.results[0]).dtype
        for result in op.results:
            spec = spec_of(result)
            retype(result, tensor_type(spec._replace(dtype=table.get(spec.dtype, spec.dtype))))
        if isinstance(op, Typecast) and op.spec.dtype is DType.BF16 and before is not DType.BF16:
            self._saturate(op)
        if isinstance(op, Typecast) and before is DType.BOOL and declared[0] in _LONG:
            return [DType.F32]  # It becomes a comparison with 0, which f32 gets right for all.
        if isinstance(op, Typecast | bfp.RoundOp):  # Either would round twice.
            return [None]
        wanted: list[DType | None] = []
        for position, dtype in enumerate(declared):
            if op.is_data(position) or (isinstance(op, Where) and dtype is computed):
                wanted.append(table.get(computed) or (dtype and table.get(dtype, dtype)))
            else:
                wanted.append(dtype and _IN_F32.get(dtype, dtype))
        return wanted

    def _is_wide(self, op: Signature) -> bool:
        if isinstance(op, bfp.RoundOp):  # bf16 holds its result, so that is for its users to say.
            return any(user in self._mixed.wide for user in users(op.result))
        if op not in self._mixed.wide:
            return False
        data = [_dtype(value) for i, value in enumerate(op.operands) if op.is_data(i)]
        rounds = op.PRECISION is Precision.ROUNDS or has_finer_attributes(op)
        return rounds or isinstance(op, Typecast) or set(data) != {DType.BF16}

    def _as(self, user: Operation, value: SSAValue, dtype: DType | None) -> SSAValue:
        if dtype is None or dtype is _dtype(value):
            return value
        if (value, dtype) not in self._casts:
            self._saturate(cast := ttir.TypecastOp(value, dtype))
            emit = Emitter(InsertPoint.before(user), maker_of(value).location)
            self._casts[value, dtype] = emit(cast)
        return self._casts[value, dtype]

    def _saturate(self, cast: Typecast) -> None:
        """Models use the ends of their types as sentinels, which must not become infinite."""
        overflows = _dtype(cast.input) in (DType.F32, DType.F64) and cast.spec.dtype.bits < 32
        if is_constant(cast.input) or (overflows and cast.input in self._mixed.masks):
            cast.attributes[ttir.SATURATING] = UnitAttr()


def is_constant(value: SSAValue) -> bool:
    return isinstance(value.owner, _CONSTANTS)


def crosses_64_bits(op: Operation) -> bool:
    """A cast that no reshape should move through: devices hold only its narrow side."""
    return isinstance(op, Typecast) and 64 in (spec_of(op.input).dtype.bits, op.spec.dtype.bits)


def _dtype(value: SSAValue) -> DType | None:
    return spec_of(value).dtype if is_tensor(value) else None


def _working_dtype(op: Operation) -> DType:
    assert isinstance(op, Signature)
    return op.compute_dtype() if isinstance(op, TensorOp) else op.operand_dtype()


def _can_narrow(op: Operation) -> bool:
    """A constant is left for each of its users to cast, and an op on bits keeps its types."""
    if not isinstance(op, Signature) or isinstance(op, _CONSTANTS):
        return False
    values = list(filter(is_tensor, (*op.operands, *op.results)))
    if not op.depends_on_width():
        return all(map(is_plain, values))
    for dtype in (spec_of(value).dtype for value in values):
        if dtype.bits == 64:
            raise op.error(
                f"works on the bits of {dtype}, so it cannot be narrowed to {NARROWED[dtype]}; "
                "compile without --narrow and --dtype"
            )
    return False
