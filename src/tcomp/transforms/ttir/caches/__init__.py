"""Find the writes of KV caches, and the attention over them, in what frameworks export.

Needs: decomposed and fused TTIR with no common subexpressions. Guarantees: the same values but for
rounding, and the same errors, at every position in or outside the cache. A key that no query sees
is no longer read, so a NaN there no longer shows.

    %k = scatter(%cache, broadcast(%at), %x)          %k = update_cache(%cache, %x, %at)
    attention(%q, %k, %v, %keys <= %at)        ->     decode(%q, %k, %v, %at)
"""

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from tcomp.ir.functions import functions
from tcomp.ir.passes import Pass
from tcomp.ir.rewrite import Emitter, Rule, rewrite_ops
from tcomp.ir.state import states
from tcomp.ir.walk import ops_in
from tcomp.transforms.common.cse import CommonSubexpressions
from tcomp.transforms.common.rule_tables import apply_rules, plain_blocks
from tcomp.transforms.ttir import views
from tcomp.transforms.ttir.caches.attention import Attentions
from tcomp.transforms.ttir.caches.indices import Indices
from tcomp.transforms.ttir.caches.masks import Masks
from tcomp.transforms.ttir.caches.writes import Writes
from tcomp.transforms.ttir.profile import Profile


class FuseCaches(Pass):
    """Recognise the writes of KV caches, and causal attention over them."""

    name = "ttir-fuse-caches"

    profile: Profile

    def run(self, module: ModuleOp) -> None:
        blocks = list(plain_blocks(module))
        state = {each.argument for function in functions(module) for each in states(function)}
        _apply(module, blocks, Writes(Indices(), state).rules())
        _apply(module, blocks, Attentions(Masks(), self.profile).rules())


def _apply(module: ModuleOp, blocks: list[Block], rules: Mapping[type[Operation], Rule]) -> None:
    """Each layer's rewrite works out its own positions, which are then merged."""
    rewritten = []

    def noted(op: Operation, emit: Emitter) -> SSAValue | None:
        value = rules[type(op)](op, emit)
        assert value is None or isinstance(value, SSAValue)
        if value:
            rewritten.append(op)
        return value

    for block in blocks:
        rewrite_ops(ops_in(block), dict.fromkeys(rules, noted))
    if rewritten:
        for block in blocks:
            apply_rules(ops_in(block), views.ONE_AT_A_TIME)
        CommonSubexpressions().run(module)
