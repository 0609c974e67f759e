"""Rewrite TTIR's matmuls, elementwise ops, reductions and data movement as linalg.

Needs: decomposed TTIR. Guarantees: each op rounds as it did, so matmuls and sums of bf16 and f16
accumulate in f32. What linalg cannot say stays TTIR. So do ops on empty tensors, and products of
unsigned ones, each with its reason.

    ttir.linear(%x, %w, %b)     ->      %0 = linalg.matmul ins(%x, %w) outs(%zeros)
                                        linalg.generic ins(%0, %b) { arith.addf }
"""

from collections.abc import Callable, Collection, Mapping

from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from tcomp.core.dtypes import DType
from tcomp.dialects import linalg, ttir
from tcomp.dialects.ops.attention import Attending
from tcomp.dialects.ops.contraction import Contraction
from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, Rule, erase_unused, is_unused, retype, rewrite_ops
from tcomp.ir.types import element_type, is_plain, spec_of
from tcomp.ir.walk import ops_in
from tcomp.targets.gpu import DEFAULT, gpu_named
from tcomp.transforms.linalg.labels import FUSED, label
from tcomp.transforms.ttir.convert_to_linalg import (
    attention,
    cache,
    contraction,
    elementwise,
    indexing,
    movement,
    reduction,
    stablehlo,
    window,
)
from tcomp.transforms.ttir.leave_on_host import explain

_RULES: dict[type[Operation], Rule] = {
    op: rule
    for family in (attention, cache, elementwise, indexing, movement, reduction, stablehlo)
    for op, rule in family.RULES.items()
}

_TAKE_UNSIGNED = _RULES.keys() - attention.RULES.keys()

Obstacle = Callable[[Operation], str | None]
"""Why an op must stay TTIR, if it must."""


class ConvertTTIRToLinalg(Pass):
    name = "convert-ttir-to-linalg"

    target: str = DEFAULT

    def run(self, module: ModuleOp) -> None:
        gpu = gpu_named(self.target)

        def multiplies(factor: DType, total: DType) -> bool:
            return gpu.tiled_mma([factor, factor, total]) is not None

        narrow_factors = [
            narrow
            for narrow, wide in contraction.WIDENINGS.items()
            if multiplies(narrow, wide) or not multiplies(wide, wide)
        ]
        narrow_weights = [
            narrow
            for narrow in (DType.BF16, DType.F16)
            if multiplies(narrow, DType.F32) and not multiplies(DType.F32, DType.F32)
        ]
        rules = attention.rules(narrow_weights)
        convert_to_linalg(module, narrow_factors, type_obstacle, own_rules=rules)


def convert_to_linalg(
    module: ModuleOp,
    narrow_factors: Collection[DType],
    obstacle: Obstacle,
    label_all: bool = False,
    own_rules: Mapping[type[Operation], Rule] | None = None,
) -> None:
    """A matmul takes factors of the types `narrow_factors` from before a cast that widens them.

    `label_all` is for a target that may yet leave any generic on the host.
    """
    rules = _RULES | contraction.rules(narrow_factors) | window.rules(narrow_factors)
    rules |= own_rules or {}

    def convert(op: Operation, emit: Emitter) -> SSAValue | None:
        if type(op) not in rules or is_unused(op):
            return None
        if reason := obstacle(op):
            explain(op, reason)
            return None
        if not isinstance(value := rules[type(op)](op, emit), SSAValue):
            return None
        if (label_all or op.name in FUSED) and isinstance(value.owner, linalg.Structured):
            label(value.owner, [_name(op, value.owner)])
        return value

    for function in functions(module):
        if function.get_return_op() is None:  # A design's runtime sequence, which has no TTIR.
            continue
        _make_signless(function)
        # Backwards, so that a rule sees its operands as TTIR made them.
        rewrite_ops(ops_in(function.body.block), convert, backwards=True)
        erase_unused(ops_in(function.body.block))


def _name(op: Operation, last: linalg.Structured) -> str:
    """The generic after a contraction may run on the host, while the contraction does not."""
    if not isinstance(op, Contraction) or isinstance(last, linalg.Contraction):
        return op.name
    has_bias = len(op.operands) > 2
    return ttir.AddOp.name if has_bias else ttir.TypecastOp.name


def type_obstacle(op: Operation) -> str | None:
    positions = (
        x for i, x in enumerate(op.operands) if isinstance(op, Attending) and not op.is_data(i)
    )
    index = next(positions, None)
    for value in (*op.operands, *op.results):
        may_be_unsigned = type(op) in _TAKE_UNSIGNED or value is index
        if not may_be_unsigned and not linalg.is_signless(linalg.element_of(value)):
            return f"its type, {spec_of(value).dtype}, is unsigned"
        if not spec_of(value).size:
            return f"it has an empty tensor, {spec_of(value)}"
        if not is_plain(value):
            return "it has a tensor with a layout"
    return None


def _make_signless(function: FuncOp) -> None:
    """TTIR may write si32 for what arith calls i32."""
    block = function.body.block
    for value in (*block.args, *(result for op in block.ops for result in op.results)):
        type_ = value.type
        if isinstance(type_, TensorType) and not linalg.is_signless(type_.element_type):
            element = element_type(spec_of(value).dtype)
            retype(value, TensorType(element, type_.shape, type_.encoding))
    function.update_function_type()
