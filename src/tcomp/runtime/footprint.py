"""The least memory of this machine that a run takes, so that one too large is refused untried."""

from tcomp.binary.model import ABSENT, Program
from tcomp.core.errors import located
from tcomp.core.limits import require_memory
from tcomp.runtime.execute import KERNELS
from tcomp.runtime.kernels.kernel import working_type
from tcomp.runtime.liveness import Liveness
from tcomp.runtime.steps import computing


def working_bytes(program: Program) -> int:
    """The most that is live at once, beside arguments and stored weights. Views are free."""

    def size(tensor: int) -> int:
        spec = program.tensors[tensor].spec
        return spec.size * working_type(spec.dtype).itemsize

    ops = computing((*program.setup, *program.ops))
    liveness = Liveness(ops)
    liveness.keep(port.tensor for port in program.outputs)
    live: dict[int, int] = {}
    now, peak = 0, sum(program.spec(port).nbytes for port in program.outputs)
    for index, op in enumerate(ops):
        kernel = KERNELS.get(op.name)
        if kernel and not kernel.view and set(op.operands) - {ABSENT}:
            live.update(made := {tensor: size(tensor) for tensor in op.results})
            now += sum(made.values())
        # An op may write over an operand, so those that die here are not counted with its results.
        now -= sum(live.pop(tensor, 0) for tensor in liveness.dying(index))
        peak = max(peak, now)
    return peak


def require_room(program: Program, *, has_arguments: bool) -> None:
    arguments = sum(program.spec(port).nbytes for port in program.inputs) * (not has_arguments)
    with located(program.location):
        require_memory(working_bytes(program) + arguments, f"a run of @{program.name}")
