"""A whole script: its programs, a table of their inputs, and the support that they use."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from tcomp.backend.python import spelling
from tcomp.backend.python.excerpt import excerpt_for
from tcomp.backend.python.function import FunctionWriter
from tcomp.backend.python.mesh_function import MeshFunctionWriter, from_shards, is_cut, to_shards
from tcomp.backend.python.spelling import INDENT, call, filled, literal
from tcomp.backend.python.weights import Weights
from tcomp.binary.globals import state_ports
from tcomp.binary.model import STANDARD_NORMAL, Family, Package, Port, Program, TensorType
from tcomp.layout.mesh import ONE_CHIP
from tcomp.targets.ttnn.row import Call, Code

_HEADING = '''"""Compiled by tcomp for {target}, as calls into Tenstorrent's ttnn library.

Run this file (see --help), or import it, and
`with opened() as device: forward(device, *arrays)`.
"""'''

_CONFIGS = {
    "PRECISE": """\
# The library's defaults give up accuracy for speed.
PRECISE = ttnn.WormholeComputeKernelConfig(
    math_fidelity=ttnn.MathFidelity.HiFi4, math_approx_mode=False, fp32_dest_acc_en=True
)""",
    "ATTENTION": """\
# On a card, fp32_dest_acc_en=True is worth a try. The simulator cannot run attention with it.
ATTENTION = ttnn.WormholeComputeKernelConfig(
    math_fidelity=ttnn.MathFidelity.HiFi4, math_approx_mode=False, fp32_dest_acc_en=False
)""",
}

_ENTRY = f'if __name__ == "__main__":\n{INDENT}main()'


class Script(NamedTuple):
    text: str
    weights: Weights
    """If there are any, the script needs them beside it."""


def generate(package: Package, weights_file: str) -> Script:
    weights, shared = Weights(), dict[int, Code]()
    names = list(_function_names(package))
    is_mesh = package.mesh != ONE_CHIP
    writer = partial(MeshFunctionWriter, mesh=package.mesh) if is_mesh else FunctionWriter
    functions = [
        definition
        for program, name in zip(package.programs, names, strict=True)
        for definition in writer(program, name, weights).definitions(shared)
    ]
    state = "\n".join(_state_table(package, weights))
    settings = [f"WEIGHTS = Path(__file__).with_name({weights_file!r})"] * bool(weights)
    settings += [f"MESH = {tuple(package.mesh)}"] * is_mesh
    settings += [text for name, text in _CONFIGS.items() if any(f"={name}" in f for f in functions)]
    rows = [line for pair in zip(package.programs, names, strict=True) for line in _row(*pair)]
    table = "\n".join(["PROGRAMS = [", *rows, "]"])
    table += f"\n\nopened = {'opened_mesh' if is_mesh else 'opened_card'}"

    imports, support = excerpt_for("\n".join([*settings, *functions, state, table, _ENTRY]))
    head = "\n\n".join([_HEADING.format(target=package.target), imports, *settings])
    return Script("\n\n\n".join([head, *functions, *support, state, table, _ENTRY]) + "\n", weights)


def _function_names(package: Package) -> Iterator[str]:
    """Like the programs' own, but safe and distinct."""
    for index, program in enumerate(package.programs):
        number = index if len(package.programs) > 1 else ""
        yield f"run{number}_{re.sub(r'[^A-Za-z0-9]+', '_', program.name)[:60]}"


def _state_table(package: Package, weights: Weights) -> Iterator[str]:
    ports = {port.state: (each, port) for each in package.programs for port in state_ports(each)}
    yield "STATE = {" + "}" * (not ports)
    for name, (program, port) in ports.items():
        initial = weights.spell(package.state[name], program.spec(port))
        parts = [f"lambda: {literal(initial)}", *_storing(port, program.tensors[port.tensor])]
        yield from filled(f"{name!r}: State(", parts, "),")
    yield from ["}"] * bool(ports)


def _storing(port: Port, tensor: TensorType) -> Iterator[str]:
    """A `State`'s `store` and `read`, where its own will not do."""
    shards, on_device = to_shards(Code("array"), port), tensor.placement.on_device
    if on_device:
        sent = spelling.upload(shards, tensor, "distribute" if is_cut(port) else "upload")
        yield f"lambda array, device: {literal(sent)}"
    elif is_cut(port):
        yield f"lambda array, device: each_chip(np.array, {literal(shards)})"
    if is_cut(port):
        kept = Call("collect", Code("kept")) if on_device else Code("kept")
        yield f"lambda kept: {literal(from_shards(kept, port))}"


def _row(program: Program, function: str) -> Iterator[str]:
    inner = INDENT * 2
    yield f"{INDENT}Program("
    yield f"{inner}{program.name!r},"
    yield f"{inner}{function},"
    inputs = [_input(program, port) for port in program.inputs if not port.is_hidden]
    outputs = [port for port in program.outputs if not port.is_hidden]
    yield from filled("inputs=[", inputs, "],", inner)
    yield from filled("outputs=[", [repr(port.name) for port in outputs], "],", inner)
    if state_ports(program):
        caches = [f"{i}: {port.state!r}" for i, port in enumerate(outputs) if port.state]
        yield from filled("state={", caches, "},", inner)
    yield f"{INDENT}),"


def _input(program: Program, port: Port) -> str:
    (shape, dtype), (family, first, second) = program.spec(port), port.distribution
    arguments = [repr(port.name), repr(shape), spelling.numpy_type(dtype)]
    if family is Family.INTEGERS:
        # No more than the type counts exactly: bf16 would round an index up, out of range.
        exact = 2 / dtype.epsilon if dtype.is_float else 2 ** (dtype.bits - dtype.is_signed)
        arguments.append(repr(("integers", int(first), int(min(second, exact)))))
    elif port.distribution != STANDARD_NORMAL:
        arguments.append(f"({family.name.lower()!r}, {first:.4g}, {second:.4g})")
    arguments += [f"state={port.state!r}"] * bool(port.state)
    return call("Input", *arguments, *["presharded=True"] * bool(port.presharded))
