"""Which updates of state need no memory beside the state's own, for the audits."""

from collections import Counter
from collections.abc import Collection

from tcomp.binary.model import Program


def in_state(program: Program, overwriting: Collection[str]) -> set[int]:
    """The results of ops with those names, whose first operand is state that nothing else reads."""
    uses = Counter(tensor for op in program.ops for tensor in op.operands)
    uses.update(port.tensor for port in program.outputs)
    state = {port.tensor for port in program.inputs if port.state}
    found = set(state)
    for op in program.ops:
        if op.name in overwriting and op.operands[0] in found and uses[op.operands[0]] == 1:
            found.update(op.results)
    return found - state
