"""Give each piece of state the one placement that its ops ask for most.

Needs: layouts, with conversions folded. Guarantees: a state's argument and its result have one
type, in every program, so that one run can start from the buffer that another left.

    @f(%cache : in DRAM {tcomp.state}) {                   @f(%cache : on the host {tcomp.state}) {
      %new = update(to_tensor_spec(%cache) : host)    ->     %new = update(%cache)
      return to_tensor_spec(%new) : in DRAM }                return %new }
"""

from collections import Counter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from tcomp.dialects import ttnn
from tcomp.ir.functions import programs
from tcomp.ir.passes import Pass
from tcomp.transforms.common.shared_state import SharedState, shared_states
from tcomp.transforms.ttnn.fold_conversions import only_moves


class PlaceState(Pass):
    name = "ttnn-place-state"

    def run(self, module: ModuleOp) -> None:
        for state in shared_states(module):
            state.store_as(_most_wanted(state), ttnn.ToTensorSpecOp)
        for function in programs(module):
            function.update_function_type()


def _most_wanted(state: SharedState) -> Attribute:
    declared = state.ports[0].argument.type
    votes = Counter({declared: 0})
    for use in state.reads():
        votes[use.operation.results[0].type if only_moves(use.operation) else declared] += 1
    for value in (ports.following for ports in state.ports if ports.is_written):
        votes[value.owner.operands[0].type if only_moves(value.owner) else value.type] += 1
    return max(votes, key=votes.__getitem__)
