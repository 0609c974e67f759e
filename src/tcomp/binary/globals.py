"""What a binary's programs have in common: state by name, and weights by number."""

from collections import Counter
from dataclasses import replace

from tcomp.binary.model import Package, Port, Program, TensorType


def stateless(package: Package) -> Package:
    """Its programs as the pure functions that they are, whose every port is passed or returned."""

    def ordinary(ports: tuple[Port, ...]) -> tuple[Port, ...]:
        return tuple(replace(port, state="", is_hidden=False) for port in ports)

    programs = tuple(
        replace(program, inputs=ordinary(program.inputs), outputs=ordinary(program.outputs))
        for program in package.programs
    )
    return replace(package, programs=programs, state={})


def state_ports(program: Program) -> list[Port]:
    return [port for port in (*program.inputs, *program.outputs) if port.state]


def require_consistent(package: Package) -> None:
    """Raises `ValueError` unless the programs agree on each global."""
    weights: dict[int, TensorType] = {}
    for program in package.programs:
        taken, given = (
            Counter(port.state for port in ports if port.state)
            for ports in (program.inputs, program.outputs)
        )
        if taken != given or taken.total() > len(taken):
            raise ValueError(f"@{program.name} does not take and give each state once")
        if any(port.is_hidden and not port.state for port in (*program.inputs, *program.outputs)):
            raise ValueError(f"@{program.name} hides a port that is not state")
        for port in state_ports(program):
            initial, spec = package.state[port.state], program.spec(port)
            if (initial.shape, initial.dtype) != (spec.shape, spec.dtype.numpy):
                raise ValueError(f"state '{port.state}' does not start as {spec}")
        for tensor, number in program.globals.items():
            if weights.setdefault(number, program.tensors[tensor]) != program.tensors[tensor]:
                raise ValueError(f"global {number} has two types")
