"""Running programs for an AIE array: a design on its own, or host ops that launch designs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from tcomp.binary.model import Op, Program
from tcomp.dtypes import Array, TensorSpec
from tcomp.errors import Error
from tcomp.runtime import linalg
from tcomp.runtime.aie.array.audit import audit, no_usage
from tcomp.runtime.aie.array.design import Design, is_design
from tcomp.runtime.aie.array.simulate import Simulator
from tcomp.runtime.execute import KERNELS, Executable, require_kernels
from tcomp.runtime.kernels.kernel import Kernel
from tcomp.runtime.machine import Machine, Runner
from tcomp.runtime.usage import Usage
from tcomp.targets.aie import npu

_LAUNCH = "aiex.launch"


class ArrayMachine(Machine):
    """Bytes always move by descriptors here, so `strict` changes nothing."""

    def audit(self, program: Program) -> Usage:
        with _well_formed(program):
            if is_design(program):
                return audit(Design(program), npu(self.target))
            host, designs = _split(program)
            require_kernels(host, _kernels({}))
            needs = {name: audit(design, npu(self.target)) for name, design in designs.items()}
            usage = no_usage()
            for need in (
                needs[op.attributes["design"]] for op in host.walk() if op.name == _LAUNCH
            ):
                usage.descriptors += need.descriptors
                usage.transferred += need.transferred
                for space, peak in need.peaks.items():
                    usage.peaks[space] = max(usage.peaks[space], peak, key=lambda p: p.bytes)
            return usage

    def prepare(self, program: Program, strict: bool) -> Runner:
        with _well_formed(program):
            if is_design(program):
                return partial(_run_design, Simulator(Design(program)), program)
            host, designs = _split(program)
            simulators = {name: Simulator(design) for name, design in designs.items()}
        return Executable(host, _kernels(simulators)).run


@contextmanager
def _well_formed(program: Program) -> Iterator[None]:
    """The compiler has verified what it wrote, so these come only from a damaged binary."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise Error(f"a design in the binary is malformed: {error!r}", program.location) from None


def _split(program: Program) -> tuple[Program, dict[str, Design]]:
    devices = [op.attributes for op in program.setup if op.name == "aie.device"]
    host = replace(program, setup=tuple(op for op in program.setup if op.name != "aie.device"))
    return host, {device["name"]: Design(device["design"]) for device in devices}


def _kernels(simulators: Mapping[str, Simulator]) -> Mapping[str, Kernel]:
    def bind(op: Op, program: Program) -> Callable[..., list[Array]]:
        results = [program.tensors[number].spec for number in op.results]
        return partial(_launch, simulators[op.attributes["design"]], results)

    return {**KERNELS, **linalg.KERNELS, _LAUNCH: Kernel(bind, binds=True, exact=True)}


def _launch(simulator: Simulator, results: Sequence[TensorSpec], *inputs: Array) -> list[Array]:
    buffers = [np.zeros(spec.shape, spec.dtype.numpy) for spec in simulator.design.arguments]
    shapes = [*(tensor.shape for tensor in inputs), *(spec.shape for spec in results)]
    corners = [x[tuple(map(slice, shape)) or ...] for x, shape in zip(buffers, shapes, strict=True)]
    for corner, tensor in zip(corners, inputs, strict=False):
        corner[...] = tensor
    simulator.run(buffers)
    return corners[len(inputs) :]


def _run_design(simulator: Simulator, program: Program, inputs: Sequence[Array]) -> list[Array]:
    pairs = zip(program.inputs, inputs, strict=True)
    buffers = {port.tensor: np.array(array, order="C") for port, array in pairs}
    simulator.run(list(buffers.values()))
    return [buffers[port.tensor] for port in program.outputs]
