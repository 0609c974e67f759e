"""Put one op in place of the formula that spells it out.

Needs: decomposed TTIR with no common subexpressions, which it leaves decomposed. Guarantees: the
same values but for rounding, with NaN and the infinities in the same places; no step in a coarser
type than before; no work done twice, as a formula whose parts have other uses is left alone.

    %e = exp(%x - max(%x));  %e / sum(%e)     ->      softmax(%x)
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp
from tcomp.ir.rewrite import Emitter, rewrite_ops
from tcomp.transforms.common.rule_tables import Rules, first_match, plain_blocks, together
from tcomp.transforms.ttir import views
from tcomp.transforms.ttir.fusion import convolution, matmul, simplify
from tcomp.transforms.ttir.fusion.activations import gated, logistic
from tcomp.transforms.ttir.fusion.attention import attention, shared_heads
from tcomp.transforms.ttir.fusion.normalization import affine, mean, norm, softmax
from tcomp.transforms.ttir.fusion.terms import Term, product


@dataclass(frozen=True)
class Fuse(ModulePass):
    """Recognise softmax, norms, activations, linear and attention, and fold batch norm."""

    name = "ttir-fusing"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in plain_blocks(op):
            convolves = any(isinstance(inner, ttir.ImageConvolution) for inner in block.ops)
            rules = together(_RULES, convolution.rules()) if convolves else _RULES
            rewrite_ops(block.ops, first_match(rules))


def _of_product(root: TensorOp, emit: Emitter) -> SSAValue | None:
    """Most formulas end in a product, so it is read once for them all."""
    if not root.spec.dtype.is_float:
        return None
    factors = product(Term.root(root))
    patterns = (mean, softmax, norm, gated, logistic)
    return next(filter(None, (pattern(root, factors, emit) for pattern in patterns)), None)


_FORMULAS: Rules = {
    ttir.MultiplyOp: [_of_product, affine],
    ttir.DivOp: [_of_product],
    ttir.ReciprocalOp: [_of_product],
    ttir.AddOp: [affine],
    ttir.MatmulOp: [attention],
    ttir.TypecastOp: [attention],
    ttir.ScaledDotProductAttentionOp: [shared_heads],
}
_RULES = together(views.RULES, simplify.RULES, matmul.RULES, _FORMULAS)
