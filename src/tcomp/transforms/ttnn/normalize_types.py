"""Take and give only the types that tt-mlir's runtime holds, as its own programs do.

Needs: layouts, with conversions folded. Guarantees: an i1 is a bf16, an i8 or an i16 is an i32, and
an f16 is an f32, with the same values. A 64-bit type becomes one of 32 where that loses nothing, or
with `narrow`. A module that computes on the host is left as it is, since only tcomp can run it.

    func @main(%mask : i1 on the host)            func @main(%mask : bf16 in DRAM)
    where(to_tensor_spec(%mask) : bf16, ...)  ->  where(%mask, ...)
"""

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType, TensorSpec, convert, saturated
from tcomp.dialects import ttir, ttnn
from tcomp.dialects.ops.creation import fill_attribute
from tcomp.dialects.ttnn.attributes import placed_type
from tcomp.ir.attributes import i32
from tcomp.ir.dense import DenseAttr, Elements
from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, erase_unused, retype, users
from tcomp.ir.types import is_tensor, spec_of
from tcomp.ir.walk import ops_in, walk
from tcomp.layout.placement import ON_HOST
from tcomp.targets.tenstorrent import STORABLE
from tcomp.transforms.ttir.narrow_types import NARROWED
from tcomp.transforms.ttnn.placing import converted, default_placement, form_of, placed

_HELD = NARROWED | {
    DType.BOOL: DType.BF16,
    DType.I8: DType.I32,
    DType.I16: DType.I32,
    DType.F16: DType.F32,
}
_Filled = ttnn.ConstantOp | ttnn.ShardedConstantOp | ttnn.FullOp


class NormalizeTypes(Pass):
    name = "ttnn-normalize-types"

    narrow: bool = False

    def run(self, module: ModuleOp) -> None:
        if not any(ttnn.ON_HOST_BECAUSE in op.attributes for op in walk(module)):
            for function in functions(module):
                _Normalizer(self.narrow).run(function)


class _Normalizer:
    def __init__(self, narrow: bool) -> None:
        self._narrow = narrow
        self._declared: dict[SSAValue, DType] = {}
        """The type that a value had, which still says what it can hold."""

    def run(self, function: FuncOp) -> None:
        for argument in filter(is_tensor, function.args):
            shape, dtype = spec_of(argument)
            if (held := _HELD.get(dtype)) and (self._narrow or held.holds(dtype)):
                spec = TensorSpec(shape, held)
                retype(argument, placed_type(spec, default_placement(spec)))
                self._declared[argument] = dtype
        for op in ops_in(function.body.block):
            if isinstance(op, ttnn.ToTensorSpecOp):
                new = self._conversion(op, Emitter.before(op))
            elif isinstance(op, _Filled) and op.spec.dtype in _HELD:
                new = self._constant(op, Emitter.before(op))
            else:
                continue
            if new is not None:
                self._declared.setdefault(new, op.spec.dtype)
                op.result.replace_all_uses_with(new)
        erase_unused(ops_in(function.body.block))
        function.update_function_type()

    def _constant(self, op: _Filled, emit: Emitter) -> SSAValue | None:
        spec = op.spec._replace(dtype=_HELD[op.spec.dtype])
        given = op.element() if isinstance(op, ttnn.FullOp) else op.value.data.stored
        values = saturated(given, spec.dtype)
        if not (self._narrow or np.array_equal(convert(values, op.spec.dtype), given, True)):
            return None
        if isinstance(op, ttnn.FullOp) and (fill := fill_attribute(values)) is not None:
            return placed(emit, ttnn.FullOp(spec, fill))
        if isinstance(op, ttnn.FullOp):
            made: Operation = ttnn.ConstantOp(
                DenseAttr(Elements(np.broadcast_to(values, spec.shape)))
            )
        else:
            stored = op.value.data.spec._replace(dtype=spec.dtype)
            everywhere = np.broadcast_to(values, stored.shape)
            made = type(op)(
                DenseAttr(op.value.data.mapped(lambda _: everywhere, stored, "saturated"))
            )
        retype(constant := emit(made), placed_type(spec, ON_HOST))
        return constant

    def _conversion(self, op: ttnn.ToTensorSpecOp, emit: Emitter) -> SSAValue | None:
        x, wanted = op.input, op.spec.dtype
        if spec_of(x).dtype not in STORABLE:
            return None
        if wanted in STORABLE:
            return x if form_of(x) == form_of(op.result) else None
        source, held = self._declared.get(x, spec_of(x).dtype), _HELD[wanted]
        if wanted.bits == 64 and not self._narrow:
            if not wanted.holds(source):
                return None
            held = held if held.holds(source) else spec_of(x).dtype
        rounds = wanted is DType.F16 and not wanted.holds(source)
        if rounds and not all(isinstance(user, ReturnOp) for user in users(op.result)):
            return None
        x = converted(emit, x, (held, default_placement(op.spec._replace(dtype=held))))
        if wanted in (DType.I8, DType.I16) and not wanted.holds(source):
            return (_saturated if source.is_float else _wrapped)(emit, x, wanted)
        return x


def _saturated(emit: Emitter, x: SSAValue, dtype: DType) -> SSAValue:
    half = 2 ** (dtype.bits - 1)
    return placed(emit, ttir.ClampScalarOp.TTNN(x, -half, half - 1))


def _wrapped(emit: Emitter, x: SSAValue, dtype: DType) -> SSAValue:
    """As an i8, 200 is (200 + 128 & 255) - 128, or -56."""

    def number(n: int) -> SSAValue:
        return placed(emit, ttnn.FullOp(TensorSpec((1,) * spec_of(x).rank, DType.I32), i32(n)))

    half = number(2 ** (dtype.bits - 1))
    shifted = placed(emit, ttir.AddOp.TTNN(x, half))
    low = placed(emit, ttir.BitwiseAndOp.TTNN(shifted, number(2**dtype.bits - 1)))
    return placed(emit, ttir.SubtractOp.TTNN(low, half))
