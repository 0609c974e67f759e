"""Along which axes of a mesh each tensor differs from chip to chip."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from tcomp.binary.model import Op, Program
from tcomp.layout.mesh import ONE_CHIP, Mesh
from tcomp.runtime.mesh.builder import widest
from tcomp.runtime.mesh.collectives import COLLECTIVES, receipts
from tcomp.runtime.mesh.stacking import after_exchange

Copies = Mapping[int, Mesh]
"""For each tensor, the first two sizes of its stack."""


class Tracer:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self._exchanged: dict[Hashable, Mesh] = {}

    def copies(self, program: Program, inputs: Sequence[Mesh]) -> Copies:
        found = defaultdict[int, Mesh](lambda: ONE_CHIP)
        if self._mesh != ONE_CHIP:
            found.update(zip((port.tensor for port in program.inputs), inputs, strict=True))
            for op in (op for op in (*program.setup, *program.ops) if op.results):
                given = [found[tensor] for tensor in op.operands]
                found.update(zip(op.results, self._results(op, program, given), strict=True))
        return found

    def arguments(self, op: Op, given: Sequence[Mesh]) -> list[Mesh]:
        """Of the programs that a loop or a choice calls. What any trip makes differ, differs."""
        if op.name == "host.case":
            return list(given[1:])
        before, after = None, list(given)
        while after != before:
            before = after
            (verdict,) = self._outputs(op.attributes["condition"], before)
            steps = zip(before, self._outputs(op.attributes["body"], before), strict=False)
            after = [*(widest((verdict, *step)) for step in steps), *before[len(op.results) :]]
        return after

    def _outputs(self, program: Program, inputs: Sequence[Mesh]) -> list[Mesh]:
        found = self.copies(program, inputs)
        return [found[port.tensor] for port in program.outputs]

    def _results(self, op: Op, program: Program, given: Sequence[Mesh]) -> list[Mesh]:
        if op.name == "host.while":
            return self.arguments(op, given)[: len(op.results)]
        if op.name == "host.case":
            branches = (self._outputs(branch, given[1:]) for branch in op.programs)
            return [widest((given[0], *each)) for each in zip(*branches, strict=True)]
        chips = Mesh(*op.attributes["chips"]) if "chips" in op.attributes else widest(set(given))
        if op.name in COLLECTIVES:
            key = op.name, str(op.attributes), program.tensors[op.operands[0]], chips
            if key not in self._exchanged:
                found = receipts(program, op, self._mesh)
                self._exchanged[key] = after_exchange(found, self._mesh, chips)
            chips = self._exchanged[key]
        return [chips] * len(op.results)
