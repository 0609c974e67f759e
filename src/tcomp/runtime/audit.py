"""A binary's programs, audited together: each runs beside the weights and state of the others."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from tcomp.binary.model import Package, Program
from tcomp.runtime.machine import Machine, machine_for
from tcomp.runtime.usage import Allocation, Usage


@dataclass(frozen=True)
class Audit:
    usages: list[Usage]
    """For each program."""
    weights: list[Allocation]
    """Each once. Of those that are arguments, the ones of the program that takes the most."""
    state: list[Allocation]
    state_on_host: list[Allocation]
    """It takes none of the device's memory."""

    @property
    def fits(self) -> bool:
        return all(usage.fits for usage in self.usages)


def total(allocations: Iterable[Allocation]) -> int:
    return sum(each.stored_bytes for each in allocations)


def audit(package: Package) -> Audit:
    """Raises `Error` for what the target would refuse, but for lack of memory."""
    with package.distrusted():
        machines = [machine_for(package, program) for program in package.programs]
        usages = [machine.audit() for machine in machines]
    sorted_out = list(map(_weights, package.programs, usages))
    weights = {key: held for lasting, _ in sorted_out for key, held in lasting.items()}
    state = {name: held for usage in usages for name, held in usage.state.items()}
    for machine, usage, (own, _) in zip(machines, usages, sorted_out, strict=True):
        others = [held for key, held in weights.items() if key not in own]
        others += [held for name, held in state.items() if name not in usage.state]
        _add(usage, others, machine)
    passed = max((passed for _, passed in sorted_out), key=total, default=[])
    on_host = [held for held in state.values() if not machines[0].occupied(held)]
    on_device = [held for held in state.values() if machines[0].occupied(held)]
    return Audit(usages, [*weights.values(), *passed], on_device, on_host)


def _weights(
    program: Program, usage: Usage
) -> tuple[Mapping[Hashable, Allocation], list[Allocation]]:
    """Those that stay while other programs run, by a key that they share; and the rest."""
    loaded = {t for op in program.setup for t in op.results} if program.globals else set()
    keys: dict[int, Hashable] = {tensor: (id(program), tensor) for tensor in loaded}
    keys |= program.globals
    lasting = {keys[tensor]: held for tensor, held in usage.weights.items() if tensor in keys}
    return lasting, [held for tensor, held in usage.weights.items() if tensor not in keys]


def _add(usage: Usage, others: list[Allocation], machine: Machine) -> None:
    taken = Counter[str]()
    for held in others:
        for space, size in machine.occupied(held).items():
            taken[space] += size
            usage.peaks[space].live.append(held)
    for space, size in taken.items():
        usage.peaks[space].bytes += size
        usage.peaks[space].location = usage.peaks[space].location or machine.program.location
        for moment in usage.history:
            moment[space] += size
