"""Put one op in place of the pattern that spells it out.

Needs: decomposed TTIR with no common subexpressions, which it leaves decomposed. Guarantees: the
same values but for rounding, with NaN and the infinities in the same places; no step in a coarser
type than before; no work done twice, as a pattern whose parts have other uses is left alone;
and only the fused ops that the back end keeps.

    %e = exp(%x - max(%x));  %e / sum(%e)     ->      softmax(%x)
"""

from functools import partial

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from tcomp.dialects import ttir
from tcomp.dialects.ops.base import TensorOp
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter
from tcomp.ir.walk import ops_in
from tcomp.transforms.common.rule_tables import Rules, apply_rules, plain_blocks, together
from tcomp.transforms.ttir import views
from tcomp.transforms.ttir.fusion import convolution, matmul, simplify
from tcomp.transforms.ttir.fusion.activations import gated, logistic
from tcomp.transforms.ttir.fusion.attention import attention, shared_heads
from tcomp.transforms.ttir.fusion.normalization import affine, mean, norm, softmax
from tcomp.transforms.ttir.fusion.terms import Term, product
from tcomp.transforms.ttir.profile import Fused, Profile


class Fuse(Pass):
    """Recognise softmax, norms, activations, linear and attention, and fold batch norm."""

    name = "ttir-fusing"

    profile: Profile

    def run(self, module: ModuleOp) -> None:
        profile = self.profile
        always = together(
            views.RULES, simplify.rules(profile), matmul.rules(profile), _patterns(profile)
        )
        for block in plain_blocks(module):
            convolves = any(isinstance(op, ttir.ImageConvolution) for op in block.ops)
            rules = together(always, convolution.rules(profile)) if convolves else always
            apply_rules(ops_in(block), rules)


def _patterns(profile: Profile) -> Rules:
    of_product = partial(_of_product, profile)
    after_norm = profile.where_wanted(Fused.NORMALIZATION, affine)
    attending = profile.where_wanted(Fused.ATTENTION, attention)
    return {
        ttir.MultiplyOp: [of_product, after_norm],
        ttir.DivOp: [of_product],
        ttir.ReciprocalOp: [of_product],
        ttir.AddOp: [after_norm],
        ttir.MatmulOp: [attending],
        ttir.TypecastOp: [attending],
        ttir.ScaledDotProductAttentionOp: [shared_heads],
    }


_PRODUCTS = {
    **dict.fromkeys((mean, softmax, norm), Fused.NORMALIZATION),
    **dict.fromkeys((gated, logistic), Fused.ACTIVATION),
}


def _of_product(profile: Profile, root: TensorOp, emit: Emitter) -> SSAValue | None:
    """Most patterns end in a product of factors, so it is read once for them all."""
    if not (dtype := root.spec.dtype).is_float:
        return None
    factors = product(Term.root(root))
    for pattern, fused in _PRODUCTS.items():
        if profile.wants(fused, dtype) and (value := pattern(root, factors, emit)):
            return value
    return None
