"""What a source's caller passes and is given, by the source's own word and not by its binary's."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.func import FuncOp

from tcomp.backend.serialize import place_of
from tcomp.binary.model import Port, Program, TensorType
from tcomp.checker.reference.interpreter import interpret
from tcomp.core.dtypes import Array
from tcomp.ir.functions import input_names, output_names, outputs_of
from tcomp.ir.locations import maker_of
from tcomp.ir.mesh import argument_port, result_port
from tcomp.ir.state import hidden_results, states
from tcomp.ir.types import passed_spec
from tcomp.layout.placement import ON_HOST
from tcomp.runtime.arguments import conform, parameters, passed, returned

State = Mapping[str, Array]


def interface_of(function: FuncOp) -> Program:
    """A program with its ports, and no ops."""
    values, count = (*function.args, *outputs_of(function)), len(function.args)
    names = (*input_names(function), *output_names(function))
    holds, hidden = dict[int, str](), {count + i for i in hidden_results(function)}
    for state in states(function):
        holds[state.argument.index] = holds[count + state.result] = state.name
        hidden.update([state.argument.index] * state.is_hidden)
    cuts = [argument_port(function, i) for i in range(count)]
    cuts += [result_port(function, i) for i in range(len(values) - count)]
    ports = tuple(
        Port(
            name,
            i,
            place_of(maker_of(value)),
            state=holds.get(i, ""),
            is_hidden=i in hidden,
            sharding=cut.sharding,
            presharded=cut.presharded,
        )
        for i, (name, value, cut) in enumerate(zip(names, values, cuts, strict=True))
    )
    tensors = tuple(TensorType(passed_spec(value), ON_HOST) for value in values)
    name, location = function.sym_name.data, place_of(function)
    return Program(name, tensors, ports[:count], ports[count:], (), (), location)


def conformed(interface: Program, arrays: Sequence[ArrayLike]) -> dict[int, Array]:
    """A caller's arrays, by their places among the inputs."""
    places = passed(interface, len(arrays))
    given = conform(arrays, parameters(interface, places), interface.location)
    return dict(zip(places, given, strict=True))


def with_state(interface: Program, given: Mapping[int, Array], state: State) -> list[Array]:
    return [given[i] if i in given else state[p.state] for i, p in enumerate(interface.inputs)]


def from_the_start(function: FuncOp, arrays: Sequence[ArrayLike], initial: State) -> list[Array]:
    """The reference's `Binary.run`."""
    interface = interface_of(function)
    results = interpret(function, with_state(interface, conformed(interface, arrays), initial))
    return [np.array(results[i], order="C") for i in returned(interface, len(arrays))]
